// Package fleet holds the tests of the operator as a set of processes: what
// handovers, outages and load do to it, and what it tells about itself. They
// run on package rig.
package fleet
