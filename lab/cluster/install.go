package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/image"
	"github.com/tailbridge/tailbridge/lab/internal/headscale"
	"github.com/tailbridge/tailbridge/lab/release"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// Release is the name of our Helm release and of the operator's Deployment.
const Release = "tailbridge"

// Builtin reports whether the environment has RUNTIME=builtin. Install then makes that the
// default runtime, in a namespace that enforces the restricted Pod Security level.
func Builtin() bool { return os.Getenv("RUNTIME") == api.RuntimeBuiltin }

const imageRepository = "lab.test/tailbridge"

// A Build is the image and chart of tailbridge that were last loaded into a lab.
type Build struct {
	Image string // named after its content, so that a new build rolls out
	Chart string // the path of the packaged chart
}

// Build returns what Load last put into the lab.
func (l *Lab) Build() (build Build, err error) {
	err = readJSON(l.Path("build.json"), &build)
	return build, err
}

// Load packages this checkout's image and chart as make dist does, and puts them into the lab, for Install.
func (l *Lab) Load(ctx context.Context) error {
	packaged, err := l.Package(ctx)
	if err != nil {
		return err
	}
	return l.LoadPackage(ctx, packaged)
}

// A Package is the files of a release that a cluster needs.
type Package struct{ chart, imageArchive, imageName string }

// Package builds the image and the chart. It is the slow first step of Load, and does not affect running scenarios.
func (l *Lab) Package(ctx context.Context) (Package, error) {
	dir, err := os.MkdirTemp(l.Dir, "release-")
	if err != nil {
		return Package{}, err
	}
	r, err := release.New(dir, "", path.Dir(imageRepository))
	if err != nil {
		return Package{}, err
	}
	r.ImageExtras = &image.Spec{}
	if *r.ImageExtras, err = labTrust(); err != nil {
		return Package{}, err
	}
	if l.Headscale != "" {
		r.ImageExtras.Env = append(r.ImageExtras.Env, headscale.PlainDERP)
	}
	packaged := Package{imageName: r.ImageName()}
	if packaged.imageArchive, err = r.Image(ctx, runtime.GOARCH); err != nil {
		return Package{}, err
	}
	packaged.chart, err = r.Chart(ctx)
	return packaged, err
}

// LoadPackage imports the image into every node and records the build. It is the second step of Load.
func (l *Lab) LoadPackage(ctx context.Context, packaged Package) error {
	defer os.Remove(packaged.imageArchive)
	content, err := os.ReadFile(packaged.imageArchive)
	if err != nil {
		return err
	}
	build := Build{Image: fmt.Sprintf("%s:%.6x", imageRepository, sha256.Sum256(content)), Chart: packaged.chart}
	if err := l.images(ctx, "import", packaged.imageArchive); err != nil {
		return err
	}
	if err := l.images(ctx, "tag", "--force", packaged.imageName, build.Image); err != nil {
		return err
	}
	return writeJSON(l.Path("build.json"), build)
}

// values are the lab's settings of the chart. No scenario should wait a minute
// for a deleted device to be noticed.
const values = `
loginServer: %q
oauth: {clientId: %s, clientSecret: %s}
operatorConfig: {image: {repository: %s, tag: %q, pullPolicy: IfNotPresent}, extraArgs: [--device-check-interval=5s]}
proxyConfig: {firewallMode: %s}
apiServerProxyConfig: {allowImpersonation: "true"}
`

// newerValues are kept apart from values because the last release's chart, which is also installed with values,
// would refuse them.
const newerValues = `certificateNamespaces: [default]`

// Install installs or upgrades the loaded chart and waits for the operators. It applies the lab's own values,
// then the file values.yaml in the lab's directory if it exists, then flags such as "--set", "a=b". The flags of
// an earlier call are not kept.
func (l *Lab) Install(ctx context.Context, flags ...string) error {
	build, err := l.Build()
	if err != nil {
		return err
	}
	_, tag, _ := strings.Cut(build.Image, ":")
	base, newer := l.Path("lab-values.yaml"), l.Path("lab-newer-values.yaml")
	if err := os.WriteFile(newer, []byte(newerValues), 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(base, fmt.Appendf(nil, values, l.podLoginServer(), tailnet.ClientID, tailnet.ClientSecret, imageRepository, tag, l.FirewallMode()), 0o600); err != nil {
		return err
	}
	args := []string{"upgrade", "--install", Release, build.Chart, "--reset-values", "--history-max=2", "--values", base, "--values", newer}
	if l.Headscale != "" {
		args = append(args, "--set-file", "oauth.clientId="+l.Path("client_id"), "--set-file", "oauth.clientSecret="+l.Path("client_secret"))
	}
	if Builtin() {
		args = append(args, "--set", "proxyConfig.defaultRuntime="+api.RuntimeBuiltin)
		if _, err := l.Kubectl(ctx, "label", "--overwrite", "namespace", Namespace, "pod-security.kubernetes.io/enforce=restricted"); err != nil {
			return err
		}
	}
	if _, err := os.Stat(l.Path("values.yaml")); err == nil {
		args = append(args, "--values", l.Path("values.yaml"))
	}
	if _, err := l.Helm(ctx, append(args, flags...)...); err != nil {
		return err
	}
	return l.AwaitRollout(ctx, Namespace, Release)
}

// InstallWithDNS is Install, and then the example DNSConfig at the address
// that the lab's CoreDNS forwards to.
func (l *Lab) InstallWithDNS(ctx context.Context) error {
	if err := l.Install(ctx); err != nil {
		return err
	}
	config, err := Example("dnsconfig.yaml", "10.96.0.53", l.Nameserver())
	if err != nil {
		return err
	}
	if _, err := l.Manifests.Apply(ctx, "", config); err != nil {
		return err
	}
	return l.AwaitRollout(ctx, Namespace, "nameserver")
}

// Example returns a file of deploy/examples, with each pair of old and new text replaced.
func Example(name string, oldnew ...string) ([]byte, error) {
	root, err := tools.Root()
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(root, "deploy", "examples", name))
	return []byte(strings.NewReplacer(oldnew...).Replace(string(text))), err
}
