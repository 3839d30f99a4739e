// Package release builds and publishes what users install: binaries, images, the chart and plain manifests.
package release

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/lab/image"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

const license = "BSD-3-Clause"

// A Release writes the files of one version into a directory.
type Release struct {
	// ImageExtras, if set, has files and variables to add to the image, and says whether to compress it. The lab adds its
	// certificate authority, and saves the time of compressing.
	ImageExtras *image.Spec

	root, dir  string
	version    string // with the leading v
	registry   string // a host and a path, or empty
	repository string // of the image
}

var semanticVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// New prepares a release in dir. An empty version means the chart's, and
// with an empty registry the image is named plain "tailbridge".
func New(dir, version, registry string) (*Release, error) {
	root, err := tools.Root()
	if err != nil {
		return nil, err
	}
	if version = strings.TrimSpace(version); version == "" {
		if version, err = appVersion(root); err != nil {
			return nil, err
		}
	}
	r := &Release{root: root, version: "v" + strings.TrimPrefix(version, "v"), repository: "tailbridge"}
	if !semanticVersion.MatchString(r.version) {
		return nil, fmt.Errorf("%q is not a version such as v1.2.3 or v1.2.3-rc.1", version)
	}
	if registry = strings.TrimRight(strings.ToLower(strings.TrimSpace(registry)), "/"); registry != "" {
		// Container runtimes would take such a name for an account on Docker Hub.
		if host, _, _ := strings.Cut(registry, "/"); !strings.ContainsAny(host, ".:") {
			return nil, fmt.Errorf("%q does not begin with a host, as registry.example.com/team and localhost:5000 do", registry)
		}
		if strings.Contains(registry, "://") {
			return nil, fmt.Errorf("%q must have no scheme: write it as registry.example.com/team", registry)
		}
		r.registry, r.repository = registry, registry+"/tailbridge"
	}
	if r.dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	return r, os.MkdirAll(r.dir, 0o755)
}

func appVersion(root string) (string, error) {
	text, err := os.ReadFile(filepath.Join(root, "deploy", "chart", "Chart.yaml"))
	if err != nil {
		return "", err
	}
	var chart struct{ AppVersion string }
	err = yaml.Unmarshal(text, &chart)
	return chart.AppVersion, err
}

// Dist builds every file of the release and returns their paths, the checksums last.
func (r *Release) Dist(ctx context.Context, platforms []Platform) ([]string, error) {
	chart, err := r.Chart(ctx)
	if err != nil {
		return nil, err
	}
	builds := []func(context.Context) (string, error){func(ctx context.Context) (string, error) { return r.manifestFile(ctx, chart) }}
	for _, platform := range platforms {
		builds = append(builds,
			func(ctx context.Context) (string, error) { return r.archive(ctx, platform) },
			func(ctx context.Context) (string, error) { return r.billOfMaterials(ctx, platform) })
		if platform.OS == "linux" {
			builds = append(builds, func(ctx context.Context) (string, error) { return r.Image(ctx, platform.Arch) })
		}
	}
	paths := []string{chart}
	for _, build := range builds {
		path, err := build(ctx)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	var sums []byte
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(path))
	}
	path := filepath.Join(r.dir, "SHA256SUMS")
	return append(paths, path), os.WriteFile(path, sums, 0o644)
}

func (r *Release) platformFile(platform Platform, extension string) string {
	return filepath.Join(r.dir, fmt.Sprintf("tailbridge_%s_%s_%s%s", r.version, platform.OS, platform.Arch, extension))
}

// binary builds the program below bin/, where go finds it up to date the next time.
func (r *Release) binary(ctx context.Context, platform Platform) (string, error) {
	path := filepath.Join(r.root, "bin", platform.OS+"_"+platform.Arch, "tailbridge")
	return path, tools.Step("building tailbridge for "+platform.String(), func() error {
		cmd := tools.Go(ctx, "build", "-ldflags=-s -w -X main.version="+r.version, "-o", path, ".")
		if r.ImageExtras == nil {
			// Only the lab's image may be unoptimized, as TAILBRIDGE_QUICK_BUILD asks. A flag overrides GOFLAGS.
			cmd.Args = slices.Insert(cmd.Args, 2, "-gcflags=all=")
		}
		cmd.Dir, cmd.Env = r.root, append(cmd.Env, "GOOS="+platform.OS, "GOARCH="+platform.Arch)
		_, err := process.Output(cmd)
		return err
	})
}
