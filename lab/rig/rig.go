// Package rig tests the operator without root. It runs real operator processes, with the chart's RBAC, against a
// real API server and a stand-in tailnet.
//
// Each test gets an installation of its own, so tests run in parallel on the
// package's one API server:
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	func TestEgress(t *testing.T) {
//		r := rig.New(t, rig.Options{})
//		service := r.Apply(rig.Egress("ledger"))
//		service.Await(api.ConditionProxyReady, "True")
//		r.AssertQuiet(func() { r.Operators[0].Restart() })
//	}
//
// No Pod really runs. A stand-in plays the StatefulSet controller, the kubelet
// and the proxy; what needs real ones belongs in the lab's scenarios.
package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// Options adjust a Rig. The zero value is one operator.
type Options struct {
	// Replicas is the number of operators to start: 1 if zero, and none if negative.
	Replicas int
	// Flags and Env are added to every operator's, and override the rig's.
	Flags, Env []string
	// Program is the path of the binary to run. The default is that in the environment variable
	// TAILBRIDGE_PROGRAM, and without it one that is built from this checkout.
	Program string
	// Values are --set arguments for the chart, of which only the RBAC is installed.
	Values []string
	// OwnServer, if set, gives the test an API server to itself, and the operator
	// serves all of it. Otherwise it serves only the rig's namespaces, and sees
	// only those tailscale.com resources that came through this rig's Apply.
	OwnServer *apiserver.Options

	// Nodes is the number of Node objects to create. A StatefulSet's Pods are spread over them.
	Nodes int
	// IssueCertificates has each group's replica 0 fill its empty certificate Secrets.
	IssueCertificates bool
	// CollectGarbage deletes what a deleted ProxyGroup owns, as Kubernetes' garbage collector does.
	CollectGarbage bool
}

// A Rig is one installation of the operator. Its methods fail the test on error.
type Rig struct {
	*installation
	t testing.TB
}

type installation struct {
	// Namespace and OtherNamespace are for users' objects.
	Namespace, OtherNamespace, OperatorNamespace string
	Server                                       *apiserver.Server
	Client                                       kubernetes.Interface // an administrator's
	Tailnet                                      *tailnet.Admin
	// Operators has every operator that was started, running or not.
	Operators []*Operator
	// ClientSecretFile is where the operators read their OAuth secret.
	ClientSecretFile string
	Node             *Node

	owner        testing.TB
	options      Options
	dir          string
	tailnetURL   string
	credentials  *rest.Config // the operator's
	writeCounter writeCounter
}

var (
	sharedServer  *apiserver.Server
	installations atomic.Int32

	startSharedServer = sync.OnceValue(func() (err error) {
		sharedServer, err = apiserver.Start(context.Background(), apiserver.Options{})
		return err
	})
	binary = sync.OnceValues(func() (string, error) { return tools.Tailbridge(context.Background()) })
)

// Main runs a package's tests, then stops the API server if they started one.
func Main(m *testing.M) {
	code := m.Run()
	if sharedServer != nil {
		sharedServer.Stop()
	}
	os.Exit(code)
}

// SharedServer returns the package's API server, which Main stops.
func SharedServer(t testing.TB) *apiserver.Server {
	t.Helper()
	if err := startSharedServer(); err != nil {
		t.Fatal(err)
	}
	return sharedServer
}

// New installs the operator for the length of the test, and returns once every shard has an owner. The test
// fails if an operator panics, reports a data race, exits unexpectedly, or is refused a write by the chart's
// RBAC.
func New(t testing.TB, options Options) *Rig {
	t.Helper()
	n := installations.Add(1)
	r := &Rig{t: t, installation: &installation{
		Namespace:         fmt.Sprintf("shop%d", n),
		OtherNamespace:    fmt.Sprintf("depot%d", n),
		OperatorNamespace: fmt.Sprintf("tailscale%d", n),
		owner:             t,
		options:           options,
		dir:               t.TempDir(),
		writeCounter:      writeCounter{callsRead: map[*Operator]int{}},
	}}
	if options.OwnServer != nil {
		r.Server = apiserver.New(t, *options.OwnServer)
	} else {
		r.Server = SharedServer(t)
	}
	r.Client = r.Server.Client
	r.startTailnet()
	r.installChart()
	r.Node = startNode(r)
	if options.Replicas >= 0 {
		for range max(options.Replicas, 1) {
			r.StartOperator()
		}
		r.AwaitShards()
	}
	return r
}

// With returns the same installation, reporting to a subtest.
func (r *Rig) With(t testing.TB) *Rig { return &Rig{installation: r.installation, t: t} }

// Must fails the test if err is not nil.
func (r *Rig) Must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Patience is how long Eventually waits. It is long because tests share the machine, and only the benchmarks check speed.
const Patience = 2 * time.Minute

// Eventually waits until check returns nil, or fails the test with its last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 20 * time.Millisecond; ; pause = min(pause*5/4, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// Eventually calls the function [Eventually] with the rig's test.
func (r *Rig) Eventually(what string, check func() error) {
	r.t.Helper()
	Eventually(r.t, what, check)
}

// TailnetState returns the tailnet's devices, keys and Services, and the calls made to it.
func (r *Rig) TailnetState() tailnet.State {
	r.t.Helper()
	state, err := r.Tailnet.State(context.Background())
	r.Must(err)
	return state
}

// LoginServer is the URL of both stand-in tailnets. The credentials decide which one a call is for.
func (r *Rig) LoginServer() string { return r.tailnetURL }

func (r *Rig) startTailnet() {
	server, err := tailnet.Listen("127.0.0.1:0")
	r.Must(err)
	r.t.Cleanup(func() { server.Close() })
	r.Tailnet, r.tailnetURL = server.Admin(), server.URL
	r.ClientSecretFile = r.path("client_secret")
	r.UseCredentials(tailnet.ClientID, tailnet.ClientSecret)
}

// UseCredentials rewrites the operators' OAuth client, which they read before each call.
// [tailnet.OtherClientID] leads them to another tailnet.
func (r *Rig) UseCredentials(id, secret string) {
	r.t.Helper()
	for path, content := range map[string]string{r.path("client_id"): id, r.ClientSecretFile: secret} {
		r.Must(os.WriteFile(path+".new", []byte(content), 0o600))
		r.Must(os.Rename(path+".new", path))
	}
}

func (r *Rig) path(name string) string { return filepath.Join(r.dir, name) }
