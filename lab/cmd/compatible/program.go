package main

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// These match the parts of the program's help text.
var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*)\b`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[^ =\n]+)(=?)(.*)`)
	variable    = regexp.MustCompile(`\$[A-Z][A-Z0-9_]*`)
)

// describeFlags builds the program, and reads each command's flags and their variables from its help.
func describeFlags(ctx context.Context, source string) (lines []string, err error) {
	program := filepath.Join(source, "bin", "tailbridge")
	build := tools.Go(ctx, "build", "-ldflags=-s -w", "-o", program, ".")
	build.Dir = source
	if _, err := process.Output(build); err != nil {
		return nil, err
	}
	help := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, program, append(args, "--help")...)
		cmd.Env = []string{"COLUMNS=1000"} // one line for each flag
		return process.Output(cmd)
	}
	overview, err := help()
	if err != nil {
		return nil, err
	}
	_, commands, _ := strings.Cut(overview, "\nCommands:\n")
	for _, command := range commandLine.FindAllStringSubmatch(commands, -1) {
		text, err := help(command[1])
		if err != nil {
			return nil, err
		}
		lines = append(lines, flagsInHelp(command[1], text)...)
	}
	return lines, nil
}

func flagsInHelp(command, help string) (lines []string) {
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		short, subject, takesValue, meaning := match[1], "flag "+command+" "+match[2], match[3] != "", match[4]
		if takesValue {
			lines = append(lines, subject+" takes a value")
		} else {
			lines = append(lines, subject+" is a switch")
		}
		for _, other := range append(variable.FindAllString(meaning, -1), strings.Fields(short)...) {
			lines = append(lines, subject+" is also set by "+other)
		}
	}
	return lines
}

// describeMetrics finds the metrics that the product's code declares. It reads the
// source because a running program leaves out a metric until it has a series.
func describeMetrics(source string) (lines []string, err error) {
	err = fs.WalkDir(os.DirFS(source), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && (path == "lab" || path == "bin") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(source, path), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if name, isLiteral := metricName(node).(*ast.BasicLit); isLiteral {
				lines = append(lines, "metric "+strings.Trim(name.Value, `"`))
			}
		}
		return nil
	})
	return lines, err
}

// metricName returns the name of the metric that a syntax node declares, or nil if it declares none.
func metricName(node ast.Node) ast.Expr {
	switch node := node.(type) {
	case *ast.CallExpr:
		if types.ExprString(node.Fun) == "prometheus.NewDesc" {
			return node.Args[0]
		}
	case *ast.CompositeLit:
		if kind, qualified := node.Type.(*ast.SelectorExpr); !qualified || types.ExprString(kind.X) != "prometheus" {
			return nil
		}
		for _, element := range node.Elts {
			if field, keyed := element.(*ast.KeyValueExpr); keyed && types.ExprString(field.Key) == "Name" {
				return field.Value
			}
		}
	}
	return nil
}
