// Command release is behind `make image` and `make dist`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/tailbridge/tailbridge/lab/release"
)

func main() {
	version := flag.String("version", "", "the version to build (default: the chart's)")
	registry := flag.String("registry", "", "where the image lives, such as registry.example.com/team")
	flag.Parse()
	made, err := run(context.Background(), flag.Arg(0), *version, *registry)
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
	fmt.Println(made)
}

func run(ctx context.Context, target, version, registry string) (made string, err error) {
	r, err := release.New("dist", version, registry)
	switch {
	case err != nil:
		return "", err
	case target == "dist":
		paths, err := r.Dist(ctx, release.Platforms)
		return strings.Join(paths, "\n"), err
	case target != "image":
		return "", errors.New("name a target: image or dist")
	case strings.TrimSpace(registry) == "":
		return r.Image(ctx, runtime.GOARCH)
	}
	return "pushed " + r.ImageName(), r.Push(ctx, release.Platforms)
}
