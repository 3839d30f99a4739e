// Command generate rewrites every generated file, or with -check fails if one is stale.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/release"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// files maps paths below the repository's root to what they should hold.
type files map[string][]byte

func main() {
	check := flag.Bool("check", false, "change nothing, and fail if a file is stale")
	flag.Parse()
	if err := run(context.Background(), *check); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, check bool) error {
	root, err := tools.Root()
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	var stale []string
	// The order matters, because a generator can read the files that earlier ones wrote.
	for _, generate := range []func(context.Context) (files, error){fromTypes, chartDefaults, manifests, reference} {
		wanted, err := generate(ctx)
		if err != nil {
			return err
		}
		for path, content := range wanted {
			if found, err := os.ReadFile(path); err == nil && bytes.Equal(found, content) {
				continue
			}
			if check {
				stale = append(stale, path)
			} else if err := os.WriteFile(path, content, 0o644); err != nil {
				return err
			}
		}
	}
	if len(stale) > 0 {
		slices.Sort(stale)
		return fmt.Errorf("run `make generate`, for these are stale:\n  %s", strings.Join(stale, "\n  "))
	}
	return nil
}

// fromTypes derives the deep copies and the CRDs from api/. A chart can read
// only its own directory, so it gets copies of the CRDs.
func fromTypes(ctx context.Context) (files, error) {
	dir, err := os.MkdirTemp("", "tailbridge-generate-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if _, err := process.Output(tools.Go(ctx, "tool", "controller-gen", "object", "crd", "paths=./api", "output:dir="+dir)); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	wanted := files{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		if filepath.Ext(entry.Name()) == ".go" {
			wanted["api/"+entry.Name()] = content
		} else {
			wanted["deploy/crds/"+entry.Name()] = content
			wanted["deploy/chart/files/crds/"+entry.Name()] = content
		}
	}
	return wanted, nil
}

func manifests(ctx context.Context) (files, error) {
	content, err := release.Manifests(ctx, "deploy/chart", "--set", "installCRDs=false")
	return files{"deploy/manifests/tailbridge.yaml": content}, err
}
