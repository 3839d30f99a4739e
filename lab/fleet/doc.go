// Package fleet tests several operator processes together: how they behave under handovers, outages and load,
// and what their metrics, logs and traces report. The tests use package rig.
package fleet
