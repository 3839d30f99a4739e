// Package apiserver runs a real etcd and kube-apiserver, without root.
//
// No other part of Kubernetes runs, so no controller creates Pods or EndpointSlices, collects garbage, or
// finishes deleting a namespace.
package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tailbridge/tailbridge/lab/manifest"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// Families is a cluster's layout of address families, written as its Service ranges.
type Families string

// The four layouts. A dual-stack layout's first family is the default for Services.
const (
	DualStack          Families = "10.96.0.0/16,fd00:10:96::/112"
	DualStackIPv6First Families = "fd00:10:96::/112,10.96.0.0/16"
	IPv4Only           Families = "10.96.0.0/16"
	IPv6Only           Families = "fd00:10:96::/112"
)

// Options adjust a Server. The zero value suits most tests.
type Options struct {
	Families Families // default DualStack
	NoCRDs   bool     // leaves out deploy/crds
	Flags    []string // more flags for kube-apiserver; they override ours
	// Dir keeps data and logs. The default is a temporary directory that Stop removes.
	Dir string
	// NodeAddress makes this the API server of a whole cluster, which Pods reach
	// at that address. The default is to listen on loopback only.
	NodeAddress string
	Port        int // default: a free one
}

// A Server is a running API server with RBAC on.
type Server struct {
	Config     *rest.Config // an administrator's, with no rate limit
	Kubeconfig string       // the same, as a file
	Client     kubernetes.Interface
	Manifests  *manifest.Client
	Dir        string // holds the logs, ca.crt and service-account.key

	options   Options
	port      int
	etcdURL   string
	etcd, api *process.Process
}

const startTimeout = 5 * time.Minute

// New starts a Server that stops when the test ends. To share one between a
// package's tests, call Start in TestMain.
func New(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// Start returns once the API server is ready and serves the CRDs. It runs
// until Stop or the end of this process; ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := &Server{options: options, Dir: options.Dir}
	if err := s.start(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	if s.Dir == "" {
		if s.Dir, err = os.MkdirTemp("", "tailbridge-apiserver-"); err != nil {
			return err
		}
	}
	if s.port = s.options.Port; s.port == 0 {
		if s.port, err = process.FreePort(); err != nil {
			return err
		}
	}
	if err := s.writeCredentials("https://" + net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port))); err != nil {
		return err
	}
	if s.Client, err = kubernetes.NewForConfig(s.Config); err != nil {
		return err
	}
	if s.Manifests, err = manifest.NewClient(s.Config); err != nil {
		return err
	}
	if err := s.startEtcd(ctx); err != nil {
		return err
	}
	if err := s.Resume(ctx); err != nil {
		return err
	}
	if s.options.NoCRDs {
		return nil
	}
	return s.installCRDs(ctx)
}

func (s *Server) startEtcd(ctx context.Context) error {
	program, err := tools.Find(ctx, "etcd")
	if err != nil {
		return err
	}
	port, err := process.FreePort()
	if err != nil {
		return err
	}
	address := fmt.Sprintf("127.0.0.1:%d", port)
	s.etcdURL = "http://" + address
	cmd := exec.Command(program, "--data-dir", s.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", s.etcdURL, "--advertise-client-urls", s.etcdURL, "--listen-peer-urls", "http://127.0.0.1:0")
	if s.etcd, err = process.Start(cmd, s.path("etcd.log")); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return s.etcd.Await(ctx, func(context.Context) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Interrupt kills kube-apiserver, keeping its data and address for Resume.
func (s *Server) Interrupt() { s.api.Kill() }

// Resume starts kube-apiserver after Interrupt and waits until it is ready.
func (s *Server) Resume(ctx context.Context) error {
	program, err := tools.Find(ctx, "kube-apiserver")
	if err != nil {
		return err
	}
	if s.api, err = process.Start(exec.Command(program, s.flags()...), s.path("kube-apiserver.log")); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return s.api.Await(ctx, func(ctx context.Context) error {
		// The API server creates this Service and its namespace once it can allocate addresses.
		get := s.Client.Discovery().RESTClient().Get
		if err := get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		return get().AbsPath("/api/v1/namespaces/default/services/kubernetes").Do(ctx).Error()
	})
}

// Restart is Interrupt and Resume: every connection drops and no data is lost.
func (s *Server) Restart(ctx context.Context) error {
	s.Interrupt()
	return s.Resume(ctx)
}

// PID returns the process ID of kube-apiserver.
func (s *Server) PID() int { return s.api.PID() }

// Stop ends both programs.
func (s *Server) Stop() {
	for _, p := range []*process.Process{s.api, s.etcd} {
		if p != nil {
			p.Kill()
		}
	}
	if s.options.Dir == "" {
		os.RemoveAll(s.Dir)
	}
}

func (s *Server) flags() []string {
	flags := []string{
		"--etcd-servers=" + s.etcdURL,
		"--secure-port=" + strconv.Itoa(s.port),
		"--service-cluster-ip-range=" + string(cmp.Or(s.options.Families, DualStack)),
		"--tls-cert-file=" + s.path("ca.crt"),
		"--tls-private-key-file=" + s.path("tls.key"),
		"--token-auth-file=" + s.path("tokens.csv"),
		"--authorization-mode=RBAC",
		"--service-account-key-file=" + s.path("service-account.key"),
		"--service-account-signing-key-file=" + s.path("service-account.key"),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--allow-privileged",
		"--enable-priority-and-fairness=false",
	}
	if s.options.NodeAddress != "" {
		flags = append(flags, "--bind-address=::", "--advertise-address="+s.options.NodeAddress, "--kubelet-preferred-address-types=InternalIP")
	} else {
		// No controller creates the default ServiceAccount, which the admission plugin would require for a Pod.
		flags = append(flags, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount")
	}
	return append(flags, s.options.Flags...)
}

func (s *Server) installCRDs(ctx context.Context) error {
	root, err := tools.Root()
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(root, "deploy", "crds", "*.yaml"))
	if err != nil {
		return err
	}
	var all []byte
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		all = append(append(all, "\n---\n"...), text...)
	}
	return s.ApplyCRDs(ctx, all)
}

// ApplyCRDs applies the CustomResourceDefinitions in text and waits until their kinds are served.
func (s *Server) ApplyCRDs(ctx context.Context, text []byte) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	definitions, err := s.Manifests.Apply(ctx, "", text)
	if err != nil {
		return err
	}
	return s.api.Await(ctx, func(ctx context.Context) error {
		var errs []error
		for _, definition := range definitions {
			errs = append(errs, s.Manifests.Served(ctx, definition))
		}
		return errors.Join(errs...)
	})
}

func (s *Server) path(name string) string { return filepath.Join(s.Dir, name) }
