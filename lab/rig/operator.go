package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/relay"
)

// An Operator is one replica. Like a Pod, it runs one process at a time and can be restarted. Its calls to the
// API server pass through its own relay.
type Operator struct {
	Name string
	// Relay records and disturbs this replica's calls to the API server.
	Relay *relay.Relay
	// Flags are this replica's own. They take effect at the next Start.
	Flags []string

	rig     *Rig
	address string
	process *process.Process // nil while stopped
}

// StartOperator adds a replica, and returns when it is ready.
func (r *Rig) StartOperator(flags ...string) *Operator {
	r.t.Helper()
	o := &Operator{Name: fmt.Sprintf("operator-%d", len(r.Operators)), Flags: flags, rig: r}
	var err error
	o.Relay, err = relay.Start(r.credentials, r.hideOthers)
	r.Must(err)
	r.Must(apiserver.WriteKubeconfig(r.path(o.Name+".kubeconfig"), o.Relay.Config))
	r.Operators = append(r.Operators, o)
	r.owner.Cleanup(o.finish)
	o.Start()
	return o
}

// Start runs a stopped replica again, and returns when it is ready.
func (o *Operator) Start() {
	o.rig.t.Helper()
	o.Launch()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	o.rig.Must(o.process.Await(ctx, func(context.Context) error {
		_, err := o.Get("/readyz")
		return err
	}))
}

// Launch is Start without the wait.
func (o *Operator) Launch() {
	r := o.rig
	r.t.Helper()
	port, err := process.FreePort()
	r.Must(err)
	o.address = fmt.Sprintf("127.0.0.1:%d", port)
	flags := []string{
		"--mode=operator", "--kubeconfig=" + r.path(o.Name+".kubeconfig"), "--namespace=" + r.OperatorNamespace,
		"--metrics-listen=" + o.address, "--log-format=json", "--log-level=debug",
		"--login-server=" + r.tailnetURL, "--client-id-file=" + r.path("client_id"), "--client-secret-file=" + r.ClientSecretFile,
		"--image=tailbridge:test", "--cluster-domain=cluster.local",
	}
	if r.shared() {
		flags = append(flags, "--watch-namespaces="+r.Namespace+","+r.OtherNamespace)
	}
	cmd := exec.Command(r.program(), slices.Concat(flags, r.options.Flags, o.Flags)...)
	cmd.Env = append([]string{"POD_NAME=" + o.Name}, r.options.Env...)
	o.process, err = process.Start(cmd, o.logPath())
	r.Must(err)
}

// Running reports whether the replica has been started and not stopped.
func (o *Operator) Running() bool { return o.process != nil }

// Signal sends a signal, such as SIGSTOP or SIGCONT, that does not end the process.
func (o *Operator) Signal(signal os.Signal) { o.rig.Must(o.process.Signal(signal)) }

// Stop sends SIGTERM, and fails the test unless the process exits with status 0.
func (o *Operator) Stop() {
	o.rig.t.Helper()
	p := o.process
	o.process = nil
	o.rig.Must(errors.Join(p.Signal(syscall.SIGTERM), p.Wait()))
}

// Kill sends SIGKILL.
func (o *Operator) Kill() {
	select {
	case <-o.process.Done():
		o.rig.owner.Errorf("%s exited unexpectedly: %v", o.Name, o.process.Wait())
	default:
		o.process.Kill()
	}
	o.process = nil
}

// Restart is Stop, Start and AwaitShards.
func (o *Operator) Restart() {
	o.rig.t.Helper()
	o.Stop()
	o.Start()
	o.rig.AwaitShards()
}

func (o *Operator) finish() {
	t := o.rig.owner
	if o.Running() {
		o.Kill()
	}
	o.Relay.Close()
	for _, call := range o.Relay.Writes() {
		if call.Status == http.StatusForbidden && strings.Contains(call.Refusal, o.rig.OperatorNamespace+":tailbridge") && !o.rig.refusedWhileStarting(call) {
			t.Errorf("the chart's RBAC refused %s: %s", call, call.Refusal)
			break
		}
	}
	text := o.LogText()
	if i := strings.Index(text, "[running]:"); i >= 0 {
		t.Errorf("%s panicked:\n%.3000s", o.Name, text[strings.LastIndex(text[:i], "\n")+1:])
	}
	if i := strings.Index(text, "WARNING: DATA RACE"); i >= 0 {
		t.Errorf("%s has a data race:\n%.6000s", o.Name, text[i:])
	}
	if t.Failed() {
		// client-go names its debug levels DEBUG+n.
		ours := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.Contains(line, `"level":"DEBUG+`) })
		t.Logf("end of the log of %s:\n%s", o.Name, process.Tail([]byte(strings.Join(ours, "\n")), 30))
	}
}

// refusedWhileStarting reports whether a refusal came from an API server that the test had restarted, which
// refuses everything until it has read its Roles. It assumes so if the same kind of write succeeded at another
// time.
func (r *Rig) refusedWhileStarting(refused relay.Call) bool {
	return !r.shared() && slices.ContainsFunc(r.Operators, func(o *Operator) bool {
		return slices.ContainsFunc(o.Relay.Writes(), func(c relay.Call) bool {
			return c.Status < http.StatusBadRequest && c.Method == refused.Method && c.Resource == refused.Resource && c.Subresource == refused.Subresource
		})
	})
}

// AwaitShards waits until the running replicas see only each other, and have divided all shards evenly among themselves.
func (r *Rig) AwaitShards() {
	r.t.Helper()
	r.Eventually("the shards to spread", func() error {
		running := r.running()
		var shares []int
		var total, owned int
		for _, o := range running {
			m, err := o.Metrics()
			if err != nil {
				return err
			}
			if seen := int(m.Sum("tailbridge_operator_replicas")); seen != len(running) {
				return fmt.Errorf("%s sees %d replicas, not %d", o.Name, seen, len(running))
			}
			share := int(m.Sum("tailbridge_shards_owned"))
			shares, owned, total = append(shares, share), owned+share, int(m.Sum("tailbridge_shards"))
		}
		if owned != total || slices.Max(shares)-slices.Min(shares) > 1 {
			return fmt.Errorf("of %d shards, the replicas have %v", total, shares)
		}
		return nil
	})
}

func (r *Rig) running() []*Operator {
	return slices.DeleteFunc(slices.Clone(r.Operators), func(o *Operator) bool { return !o.Running() })
}

// Holders returns the name of the replica that each shard's Lease names.
func (r *Rig) Holders() map[api.Shard]string {
	r.t.Helper()
	leases, err := r.Client.CoordinationV1().Leases(r.OperatorNamespace).List(context.Background(), metav1.ListOptions{})
	r.Must(err)
	holders := map[api.Shard]string{}
	for _, lease := range leases.Items {
		if shard, ok := api.ShardOfLease(lease.Labels); ok {
			holders[shard] = api.ReplicaOfHolder(ptr.Deref(lease.Spec.HolderIdentity, ""))
		}
	}
	return holders
}
