//go:build e2e && linux

package control_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/control"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
	"github.com/tailbridge/tailbridge/lab/tools"
)

const isolatedVariable = "TAILBRIDGE_CONTROL_TEST_ISOLATED"

var (
	network machine.Network
	admin   *tailnet.Admin
)

// TestMain runs the tests again in a network namespace of their own, with one server.
func TestMain(m *testing.M) {
	if os.Getenv(isolatedVariable) == "" {
		os.Exit(isolate())
	}
	dir, err := os.MkdirTemp("", "tailnet")
	if err == nil {
		err = serve(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if status == 0 {
		os.RemoveAll(dir)
	} else {
		log.Print("logs are in ", dir)
	}
	os.Exit(status)
}

func isolate() int {
	for _, program := range []string{"ip", "tailscale", "tailscaled"} {
		if _, err := tools.Find(context.Background(), program); err != nil {
			log.Fatal(err)
		}
	}
	again := exec.Command(os.Args[0], os.Args[1:]...)
	again.Stdout, again.Stderr, again.Env = os.Stdout, os.Stderr, append(os.Environ(), isolatedVariable+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if err := again.Run(); err != nil {
		log.Print("in a new network namespace, which needs root: ", err)
		return 1
	}
	return 0
}

func serve(dir string) error {
	ctx, address := context.Background(), netip.MustParseAddr("10.200.0.1")
	ip, err := tools.Find(ctx, "ip")
	if err != nil {
		return err
	}
	setup := exec.Command(ip, "-batch", "-")
	setup.Stdin = strings.NewReader("link set lo up\naddress add 10.200.0.1/32 dev lo\n")
	if _, err := process.Output(setup); err != nil {
		return err
	}
	ca, err := tailnet.LoadCA(dir)
	if err != nil {
		return err
	}
	journal, err := os.Create(dir + "/control.log")
	if err != nil {
		return err
	}
	server, err := control.Start(ctx, control.Config{Addr: address, CA: ca, Log: journal})
	if err != nil {
		return err
	}
	network, admin = machine.Network{URL: server.URL, CA: ca, Dir: dir, Node: address}, server.Admin()
	return nil
}

func start(t *testing.T, spec machine.Spec) *machine.Machine {
	t.Helper()
	m, err := network.Start(t.Context(), spec)
	must(t, err)
	t.Cleanup(m.Close)
	return m
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tailscale(t *testing.T, m *machine.Machine, args ...string) {
	t.Helper()
	_, err := m.Tailscale(t.Context(), args...)
	must(t, err)
}

func eventually(t *testing.T, check func(context.Context) error) {
	t.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		err := check(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func serves(client *http.Client, url, want string) func(context.Context) error {
	return func(ctx context.Context) error {
		if body, err := process.Get(ctx, client, url); err != nil || body != want {
			return fmt.Errorf("%s gave %q, %v; want %q", url, body, err, want) //nolint:errorlint // err may be nil
		}
		return nil
	}
}

func inState(m *machine.Machine, want string) func(context.Context) error {
	return func(ctx context.Context) error {
		status, err := m.Status(ctx)
		if err == nil && status.BackendState != want {
			return fmt.Errorf("the node is in the state %s, want %s", status.BackendState, want)
		}
		return err
	}
}
