// Package dnsbench measures the nameserver beside other DNS servers, in one
// run. docs/performance.md describes the method.
package dnsbench
