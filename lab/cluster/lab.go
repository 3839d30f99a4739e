// Package cluster starts a lab, or attaches to a running one: a real
// Kubernetes cluster and a tailnet, in Linux namespaces of their own.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/manifest"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// Shared is the name of the lab that make lab runs and scenarios attach to.
const Shared = "shared"

// Options say what kind of lab to start.
type Options struct {
	Name      string             // labs of different names can run at once
	Families  apiserver.Families // default dual-stack, IPv4 first
	Domain    string             // default cluster.local
	Bare      bool               // leaves tailbridge and its CRDs out; see Lab.Load
	Lean      bool               // leaves out the k8s-proxy image, which is slow to build
	Monitored bool               // adds Prometheus and Jaeger
	// Workers adds nodes that can fail. The control plane's node then runs only CoreDNS and the
	// scenarios' own Pods, and the proxies use iptables.
	Workers int
	// Headscale is the path of a binary to run in place of the stand-in for the coordination server.
	// Suffix is then the tailnet's MagicDNS suffix, by default tailnet.Domain.
	Headscale, Suffix string
}

// A Lab is a running cluster and tailnet.
type Lab struct {
	Layout
	PID int // of the first process in the lab's namespaces

	Config     *rest.Config         `json:"-"` // an administrator's; works inside the lab and on the host
	Kubeconfig string               `json:"-"`
	Client     kubernetes.Interface `json:"-"`
	Manifests  *manifest.Client     `json:"-"`

	node    *process.Process // nil when attached
	cleanup []func()
}

// ErrNotRunning is Attach's error when there is no lab of that name.
var ErrNotRunning = errors.New("no lab is running; make lab starts one")

var errStopped = errors.New("the lab has stopped")

// waitTimeout limits every wait. It is long because a lab shares the CPU with compilers.
const waitTimeout = 5 * time.Minute

// Supported says whether this machine and user can run a lab.
func Supported() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("the lab runs a real kubelet, so it needs Linux and root; make test needs neither")
	}
	return nil
}

// Start returns a lab that is ready for use. The lab runs until Stop is called or this process ends for any
// reason. ctx limits only the startup.
func Start(ctx context.Context, options Options) (*Lab, error) {
	if err := Supported(); err != nil {
		return nil, err
	}
	if options.Workers < 0 || options.Workers > workers.Max {
		return nil, fmt.Errorf("a lab can have from 0 to %d workers, not %d", workers.Max, options.Workers)
	}
	l := &Lab{Layout: Layout{Families: cmp.Or(options.Families, apiserver.DualStack), Domain: cmp.Or(options.Domain, "cluster.local"), Workers: options.Workers}}
	if l.Suffix = cmp.Or(options.Suffix, tailnet.Domain); options.Headscale != "" {
		var err error
		if l.Headscale, err = exec.LookPath(options.Headscale); err != nil || !filepath.IsAbs(l.Headscale) {
			return nil, fmt.Errorf("%s is not the absolute path of a Headscale binary", options.Headscale)
		}
	} else if options.Suffix != "" {
		return nil, errors.New("only Headscale can have another suffix than " + tailnet.Domain)
	}
	if err := l.start(ctx, options); err != nil {
		l.Stop()
		return nil, err
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context, options Options) error {
	if err := l.lockDir(ctx, options.Name); err != nil {
		return err
	}
	program, images, err := prepare(ctx, options)
	if err != nil {
		return err
	}
	if err := tools.Step("starting Kubernetes and the tailnet", func() error { return l.startNode(ctx, program) }); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return tools.Step("starting cluster DNS", func() error { return l.startAddons(groupCtx, images) })
	})
	if options.Monitored {
		group.Go(func() error {
			return tools.Step("starting Prometheus and Jaeger", func() error { return l.startMonitoring(groupCtx) })
		})
	}
	if !options.Bare {
		group.Go(func() error { return l.Load(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if !options.Bare {
		if err := tools.Step("installing tailbridge", func() error { return l.InstallWithDNS(ctx) }); err != nil {
			return err
		}
	}
	return writeJSON(l.Path("lab.json"), l)
}

// lockDir locks the lab's directory, and deletes what the last run left in it.
func (l *Lab) lockDir(ctx context.Context, name string) (err error) {
	if l.Dir, err = tools.CacheDir("labs", name); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	unlock, err := tools.Lock(ctx, l.Dir+".lock")
	if err != nil {
		return fmt.Errorf("a lab named %s is already running: %w", name, err)
	}
	l.cleanup = append(l.cleanup, unlock)
	return errors.Join(os.RemoveAll(l.Dir), os.Mkdir(l.Dir, 0o700))
}

func (l *Lab) startNode(ctx context.Context, program string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	l.cleanup = append(l.cleanup, func() { listener.Close() })
	l.APIPort = listener.Addr().(*net.TCPAddr).Port
	layout, err := json.Marshal(l.Layout)
	if err != nil {
		return err
	}
	// The shell stays as process 1, to reap the daemons that containerd leaves to it.
	cmd := exec.Command("/bin/sh", "-c", `"$@"; exit $?`, "sh", program, string(layout))
	cmd.SysProcAttr = process.Isolated()
	if l.node, err = process.Start(cmd, l.Path("node.log")); err != nil {
		return fmt.Errorf("%w (the lab must be allowed to make namespaces: in a container, that takes --privileged)", err)
	}
	l.PID = l.node.PID()
	l.cleanup = append(l.cleanup, l.guests().Kill, l.node.Kill)
	go l.Forward(listener, listener.Addr().String())

	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	if err := l.node.Await(ctx, func(context.Context) error {
		_, err := os.Stat(l.Path("started"))
		return err
	}); err != nil {
		return err
	}
	return l.connect()
}

// Attach returns the running lab of that name.
func Attach(ctx context.Context, name string) (*Lab, error) {
	dir, err := tools.CacheDir("labs", name)
	if err != nil {
		return nil, err
	}
	brief, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	if unlock, err := tools.LockShared(brief, dir+".lock"); err == nil {
		unlock()
		return nil, ErrNotRunning
	}
	l := &Lab{}
	if err := tools.Step("waiting for the lab to start", func() error {
		return Poll(ctx, func(context.Context) error { return readJSON(filepath.Join(dir, "lab.json"), l) })
	}); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the lab named %s did not finish starting: see %s", name, dir)
	} else if err != nil {
		return nil, err
	}
	return l, l.connect()
}

func (l *Lab) connect() (err error) {
	l.Kubeconfig = l.Path("kubeconfig")
	if l.Config, err = clientcmd.BuildConfigFromFlags("", l.Kubeconfig); err != nil {
		return err
	}
	l.Config.QPS, l.Config.WarningHandler = -1, rest.NoWarnings{}
	if l.Client, err = kubernetes.NewForConfig(l.Config); err != nil {
		return err
	}
	l.Manifests, err = manifest.NewClient(l.Config)
	return err
}

// Stop ends a lab that this process started. Its logs stay in Dir.
func (l *Lab) Stop() {
	for i := len(l.cleanup) - 1; i >= 0; i-- {
		l.cleanup[i]()
	}
	l.cleanup = nil
}

// Wait blocks until ctx ends, or until a part of a lab that this process started fails.
func (l *Lab) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-l.node.Done():
		return l.node.Blame(errStopped)
	}
}

// Path returns the path of a file in the lab's directory.
func (l Layout) Path(name string) string { return filepath.Join(l.Dir, name) }

// Poll calls check until it succeeds. If waitTimeout passes or ctx ends first, Poll returns check's last error.
func Poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var last error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err // a check cut short by the deadline says less than the one before it
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func writeJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
