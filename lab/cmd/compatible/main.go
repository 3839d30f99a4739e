// Command compatible fails if the checkout lacks something that the last release offers: an exported Go name, a
// CRD field, a flag, a chart value or a metric. It compares with a record of the release, so it needs no Git history.
// With -record it rewrites that record from the release's source.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/tailbridge/tailbridge/lab/internal/released"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// The record is two files: the Go declarations, and a line for everything else.
const (
	recordDir = "lab/cmd/compatible/testdata"
	goFile    = "declarations.txt"
	textFile  = "release.txt"
)

func main() {
	rewrite := flag.Bool("record", false, "rewrite the record of the release")
	flag.Parse()
	if err := run(context.Background(), *rewrite); err != nil {
		fmt.Fprintln(os.Stderr, "compatible:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rewrite bool) error {
	root, err := tools.Root()
	if err != nil {
		return err
	}
	dir := filepath.Join(root, recordDir)
	if !rewrite {
		return check(ctx, root, released.Commit, dir)
	}
	source, err := released.Source(ctx)
	if err != nil {
		return err
	}
	return record(ctx, source, released.Commit, dir)
}

func heading(commit string) string {
	return "# Written by `make record-release` from the commit " + commit + ". Do not edit.\n"
}

// record describes the source of a commit in dir.
func record(ctx context.Context, source, commit, dir string) error {
	lines, err := describe(ctx, source)
	if err != nil {
		return err
	}
	archive, err := declarations(ctx, source)
	if err != nil {
		return err
	}
	archive.Comment = []byte(heading(commit))
	return errors.Join(
		os.WriteFile(filepath.Join(dir, textFile), []byte(heading(commit)+strings.Join(lines, "\n")+"\n"), 0o644),
		os.WriteFile(filepath.Join(dir, goFile), txtar.Format(archive), 0o644),
	)
}

// check compares a source tree with the record of a commit in dir.
func check(ctx context.Context, source, commit, dir string) error {
	text, err := os.ReadFile(filepath.Join(dir, textFile))
	if err != nil {
		return err
	}
	recorded, current := strings.CutPrefix(string(text), heading(commit))
	if !current {
		return fmt.Errorf("%s does not describe the commit %s: run `make record-release`", textFile, commit)
	}
	lines, err := describe(ctx, source)
	if err != nil {
		return err
	}
	problems, err := comparePackages(ctx, filepath.Join(dir, goFile), source)
	if err != nil {
		return err
	}
	problems = append(problems, compareLines(strings.Split(strings.TrimSpace(recorded), "\n"), lines)...)
	if len(problems) > 0 {
		return fmt.Errorf("these changes break users of the release %.7s:\n  %s", commit, strings.Join(problems, "\n  "))
	}
	return nil
}

// describe returns a sorted line for each thing, other than a Go name, that a source tree offers or requires.
func describe(ctx context.Context, source string) ([]string, error) {
	resources, resourcesErr := describeCRDs(source)
	values, valuesErr := describeValues(source)
	metrics, metricsErr := describeMetrics(source)
	flags, flagsErr := describeFlags(ctx, source)
	lines := slices.Concat(resources, values, metrics, flags)
	slices.Sort(lines)
	return slices.Compact(lines), errors.Join(resourcesErr, valuesErr, metricsErr, flagsErr)
}

// requires marks a line that describes a constraint on a field. Every other line describes something that users can rely on.
const requires = " requires "

// compareLines returns what the release offers and the checkout lacks, and the new constraints on fields that the release has.
func compareLines(release, checkout []string) (problems []string) {
	for _, line := range release {
		if !strings.Contains(line, requires) && !slices.Contains(checkout, line) && !isWidened(line, checkout) {
			problems = append(problems, "no longer true: "+line)
		}
	}
	for _, line := range checkout {
		field, _, isDemand := strings.Cut(line, requires)
		if isDemand && !slices.Contains(release, line) && slices.ContainsFunc(release, func(old string) bool { return strings.HasPrefix(old, field+" ") }) {
			problems = append(problems, "new: "+line)
		}
	}
	return problems
}
