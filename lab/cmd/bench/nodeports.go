package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

var nodeFailureResult = regexp.MustCompile(`BenchmarkNodeFailure/(\d+)-nodes\S*\s+\d+\s+(\d+) ns/op\s+([\d.]+) worst-ms`)

// nodePorts runs the benchmark of package nodeports, which needs an API server but no lab.
func nodePorts(ctx context.Context) error {
	var out string
	if err := tools.Step("nodeports", func() (err error) {
		out, err = process.Output(tools.Go(ctx, "test", "-run=^$", "-bench=NodeFailure", "-benchtime=30x", "github.com/tailbridge/tailbridge/nodeports"))
		return err
	}); err != nil {
		return err
	}
	results := nodeFailureResult.FindAllStringSubmatch(out, -1)
	if len(results) == 0 {
		return fmt.Errorf("no result in:\n%s", out)
	}
	fmt.Print("\n### Replacing a failed node\n\n| Nodes | Mean | Slowest |\n|---|---|---|\n")
	for _, result := range results {
		mean, _ := strconv.ParseFloat(result[2], 64) // the pattern admits only numbers
		worst, _ := strconv.ParseFloat(result[3], 64)
		fmt.Printf("| %s | %.0f ms | %.0f ms |\n", result[1], mean/1e6, worst)
	}
	return nil
}
