package cluster

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tailbridge/tailbridge/lab/image"
	"github.com/tailbridge/tailbridge/lab/internal/headscale"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// These images are in every lab. A lab cannot pull images, so the proxy images are built from Tailscale's own
// programs and given the official names.
const (
	PauseImage    = "lab.test/pause:1"
	ProbeImage    = "lab.test/probe:1"
	ProxyImage    = "docker.io/tailscale/tailscale:" + tools.TailscaleVersion
	K8sProxyImage = "docker.io/tailscale/k8s-proxy:" + tools.TailscaleVersion
	coreDNSImage  = "lab.test/coredns:1"
)

// prepare downloads and builds everything that needs the host's network. It returns the path of lab/cmd/node's
// binary and the images to load.
func prepare(ctx context.Context, options Options) (node string, images map[string]image.Spec, err error) {
	group, groupCtx := errgroup.WithContext(ctx)
	// The downloads overlap with the compiling. The Go programs are built one after another,
	// because two go commands at once would each compile the packages that they share.
	for _, names := range [][]string{
		{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl", "helm"},
		{"containerd", "ctr", "runc", "cni-plugins", "xtables-nft-multi", "ip", "busybox"},
		{"tailscaled", "etcd"},
	} {
		group.Go(func() error {
			for _, name := range names {
				if _, err := tools.Find(groupCtx, name); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		_, err := tools.File(groupCtx, "coredns")
		return err
	})
	if err := group.Wait(); err != nil {
		return "", nil, err
	}
	if images, err = baseImages(ctx, options); err != nil {
		return "", nil, err
	}
	node, err = tools.Build(ctx, "./lab/cmd/node", "lab-node")
	return node, images, err
}

func baseImages(ctx context.Context, options Options) (map[string]image.Spec, error) {
	coreDNS, err := tools.File(ctx, "coredns")
	if err != nil {
		return nil, err
	}
	probe, err := tools.Build(ctx, "./lab/cmd/probe", "lab-probe")
	if err != nil {
		return nil, err
	}
	shell, err := baseFiles(ctx)
	if err != nil {
		return nil, err
	}
	images := map[string]image.Spec{
		PauseImage:   {Files: shell, Entrypoint: []string{"/bin/sleep", "inf"}, User: "65535"},
		coreDNSImage: {Files: []image.File{{Path: "/coredns", Source: coreDNS}}, Entrypoint: []string{"/coredns"}},
		ProbeImage:   {Files: append(shell, image.File{Path: "/bin/probe", Source: probe}), Entrypoint: []string{"/bin/probe"}, Cmd: []string{"serve"}, Env: []string{"PATH=/bin"}},
	}
	proxy, err := TailscaleImage(ctx, "containerboot", "tailscaled", "tailscale")
	if err != nil {
		return nil, err
	}
	if options.Headscale != "" {
		proxy.Env = append(proxy.Env, headscale.PlainDERP)
	}
	if options.Workers > 0 {
		iptables, err := iptablesFiles(ctx)
		if err != nil {
			return nil, err
		}
		proxy.Files = append(proxy.Files, iptables...)
	}
	if images[ProxyImage] = proxy; !options.Lean {
		images[K8sProxyImage], err = TailscaleImage(ctx, "k8s-proxy")
	}
	return images, err
}

// TailscaleImage describes an image that holds Tailscale's programs and runs the first of them, if any. The
// image trusts the lab's CA and gets its certificates from it.
func TailscaleImage(ctx context.Context, programs ...string) (image.Spec, error) {
	files, err := baseFiles(ctx)
	if err != nil {
		return image.Spec{}, err
	}
	var cmd []string
	for _, name := range programs {
		source, err := tools.File(ctx, name)
		if err != nil {
			return image.Spec{}, err
		}
		files = append(files, image.File{Path: "/usr/local/bin/" + name, Source: source})
		if cmd == nil {
			cmd = []string{"/usr/local/bin/" + name}
		}
	}
	trust, err := labTrust()
	return image.Spec{Files: files, Cmd: cmd, Env: append(trust.Env, "PATH=/usr/local/bin:/bin")}, err
}

// labTrust returns the files and variables that make a proxy trust only the lab's CA, get its certificates from
// that CA, and upload no logs.
func labTrust() (image.Spec, error) {
	ca, err := Authority()
	if err != nil {
		return image.Spec{}, err
	}
	return image.Spec{
		Files: []image.File{{Path: "/etc/ssl/certs/ca-certificates.crt", Content: ca.PEM, Mode: 0o644}},
		Env:   []string{"TS_NO_LOGS_NO_SUPPORT=true", "TS_DEBUG_ACME_DIRECTORY_URL=" + acmeDirectory},
	}, nil
}

// baseFiles stand in for Alpine: busybox, and the lab's certificate authority as the only root.
func baseFiles(ctx context.Context) ([]image.File, error) {
	busybox, err := tools.File(ctx, "busybox")
	if err != nil {
		return nil, err
	}
	applets, err := process.Output(exec.CommandContext(ctx, busybox, "--list"))
	if err != nil {
		return nil, err
	}
	trust, err := labTrust()
	if err != nil {
		return nil, err
	}
	files := []image.File{
		{Path: "/bin/busybox", Source: busybox},
		trust.Files[0],
		{Path: "/etc/passwd", Content: []byte("root:x:0:0::/root:/bin/sh\n"), Mode: 0o644},
		{Path: "/tmp", Dir: true, Mode: 0o1777},
		{Path: "/root", Dir: true},
		{Path: "/run", Dir: true},
		{Path: "/var/run", Link: "../run"},
	}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			files = append(files, image.File{Path: "/bin/" + applet, Link: "busybox"})
		}
	}
	return slices.Clip(files), nil
}

// LoadImage builds an image and gives it to every node under name.
func (l *Lab) LoadImage(ctx context.Context, name string, spec image.Spec) error {
	dir, err := os.MkdirTemp(l.inner("/run"), "image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	archive := filepath.Join(dir, "image.tar")
	if err := image.Write(archive, name, spec); err != nil {
		return err
	}
	return l.images(ctx, "import", archive)
}

func (l *Lab) loadImages(ctx context.Context, images map[string]image.Spec) error {
	for _, name := range slices.Sorted(maps.Keys(images)) {
		if err := l.LoadImage(ctx, name, images[name]); err != nil {
			return fmt.Errorf("loading %s: %w", name, err)
		}
	}
	return nil
}

// images runs ctr images on every node.
func (l *Lab) images(ctx context.Context, args ...string) error {
	var nodes errgroup.Group
	for _, node := range append(workers.Names(l.Workers), NodeName) {
		nodes.Go(func() error {
			_, err := l.ctr(ctx, node, append([]string{"images"}, args...)...)
			return err
		})
	}
	return nodes.Wait()
}
