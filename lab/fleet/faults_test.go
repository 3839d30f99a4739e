package fleet

import (
	"fmt"
	"net/http"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

var processFaults = []struct {
	name   string
	strike func(*chaos, *rig.Operator) activeFault
}{
	{"SIGTERM", func(_ *chaos, o *rig.Operator) activeFault {
		o.Stop()
		return lasting(0, o.Launch)
	}},
	{"SIGKILL", func(c *chaos, o *rig.Operator) activeFault {
		c.kill(o)
		return lasting(0, o.Launch)
	}},
	{"SIGSTOP", func(c *chaos, o *rig.Operator) activeFault {
		o.Signal(syscall.SIGSTOP)
		return c.pastItsLeases(o, func() { o.Signal(syscall.SIGCONT) })
	}},
	{"dropped connections", func(_ *chaos, o *rig.Operator) activeFault {
		o.Relay.Drop()
		return lasting(0, func() {})
	}},
	{"partition", func(c *chaos, o *rig.Operator) activeFault { return c.pastItsLeases(o, o.Relay.Partition()) }},
	{"late writes", func(c *chaos, o *rig.Operator) activeFault {
		held := o.Relay.Inject(relay.Fault{Hang: true, When: isChange})
		time.Sleep(100 * time.Millisecond)
		c.kill(o)
		return lasting(pastExpiry, func() {
			held.Clear()
			o.Launch()
		})
	}},
}

// pastItsLeases is a fault that makes a replica lose all of its Leases. It waits until the replica has logged
// each loss, because a term with no logged end would count as lasting until the replica is next killed.
func (c *chaos) pastItsLeases(o *rig.Operator, end func()) activeFault {
	return lasting(pastExpiry, func() {
		ended := time.Now()
		end()
		c.rig.Eventually(o.Name+" to log the end of its terms", func() error {
			if open := where(termsOf(c.rig, o, c.kills[o]), func(t term) bool { return t.Since.Before(ended) && t.Until.After(time.Now()) }); len(open) > 0 {
				return fmt.Errorf("it still has %+v", open)
			}
			return nil
		})
	})
}

func (c *chaos) kill(o *rig.Operator) {
	o.Kill()
	c.kills[o] = append(c.kills[o], time.Now())
}

// quickFaults take turns, and overlap each other and the process faults. A name is listed as often as it should come.
var quickFaults = []struct {
	name   string
	strike func(*chaos)
}{
	{"refused writes", (*chaos).refuseWrites},
	{"failing Tailscale calls", (*chaos).failTailscale},
	{"lost answers", (*chaos).loseAnswers},
	{"failing logins", (*chaos).failLogins},
	{"refused writes", (*chaos).refuseWrites},
	{"failing Tailscale calls", (*chaos).failTailscale},
	{"lost answers", (*chaos).loseAnswers},
	{"NotReady Node", (*chaos).failNode},
	{"refused writes", (*chaos).refuseWrites},
	{"failing Tailscale calls", (*chaos).failTailscale},
	{"refused writes", (*chaos).refuseWrites},
}

func pick[T any](c *chaos, choices ...T) T { return choices[c.random.IntN(len(choices))] }

// begin starts a quick fault, after it has ended any other on the same target.
func (c *chaos) begin(target string, start func() (end func())) {
	if earlier, active := c.active[target]; active {
		earlier.end()
	}
	c.active[target] = lasting(c.between(200*time.Millisecond, 1700*time.Millisecond), start())
}

// disturbWrites injects a fault between every operator and the API server.
func (c *chaos) disturbWrites(fault relay.Fault) (end func()) {
	var injections []*relay.Injection
	for _, o := range c.rig.Operators {
		injections = append(injections, o.Relay.Inject(fault))
	}
	return func() {
		for _, injection := range injections {
			injection.Clear()
			c.disturbedWrites += injection.Hits()
		}
	}
}

// disturbOneResource narrows a fault to the writes of one of the resources that the operators write often.
func (c *chaos) disturbOneResource(fault relay.Fault) {
	resource := pick(c, "secrets", "secrets", "configmaps", "configmaps", "services", "endpointslices", "statefulsets", "pods", "ingresses", "proxygroups", "roles",
		"validatingadmissionpolicies")
	fault.When = func(call relay.Call) bool { return isChange(call) && call.Resource == resource }
	c.begin(fmt.Sprint(resource, fault.Status), func() func() { return c.disturbWrites(fault) })
}

func (c *chaos) refuseWrites() {
	status := pick(c, http.StatusForbidden, http.StatusConflict, http.StatusInternalServerError, http.StatusServiceUnavailable)
	c.disturbOneResource(relay.Fault{Status: status, Times: 1 + c.random.IntN(4)})
}

func (c *chaos) loseAnswers() {
	c.disturbOneResource(relay.Fault{Times: 1, After: func(relay.Call) { panic(http.ErrAbortHandler) }})
}

func (c *chaos) injectTailnet(name string, fault tailnet.Fault) (target string) {
	target = fmt.Sprint(name, fault.Op, fault.Tag)
	c.begin(target, func() func() {
		end, err := c.workload.adminOf(name).Inject(c.t.Context(), fault)
		c.rig.Must(err)
		return end
	})
	return target
}

func (c *chaos) failTailscale() {
	fault := pick(c, tailnet.Fault{Status: http.StatusInternalServerError}, tailnet.Fault{Status: http.StatusBadGateway},
		tailnet.Fault{Status: http.StatusTooManyRequests}, tailnet.Fault{Hang: true})
	fault.Op = pick(c, tailnet.OpToken, tailnet.OpCreateKey, tailnet.OpRevokeKey, tailnet.OpGetDevice, tailnet.OpListDevices, tailnet.OpDeleteDevice,
		tailnet.OpGetService, tailnet.OpListServices, tailnet.OpPutService, tailnet.OpDeleteService)
	if in := pick(c, "", "", "", otherTailnet); fault.Op == tailnet.OpListDevices && fault.Status == http.StatusBadGateway {
		c.cutListingsShort()
	} else {
		c.injectTailnet(in, fault)
	}
}

// failLogins also deletes one of the parent's Pods, since only a starting proxy logs in.
func (c *chaos) failLogins() {
	p, choice := pick(c, c.failingLogins...), c.random.IntN(2)
	if p.group != nil {
		p = p.group
	}
	logins := tailnet.Call{Op: tailnet.OpLogin, Tag: p.tag()}
	target := c.injectTailnet(p.tailnet, tailnet.Fault{Op: logins.Op, Tag: logins.Tag, Status: pick(c, http.StatusTooManyRequests, http.StatusBadGateway)})
	if p.deleted {
		return
	}
	// The next Pod is slow to start on a busy machine, and never starts if its parent is deleted first.
	count := func() int {
		state, err := c.workload.adminOf(p.tailnet).State(c.t.Context())
		c.rig.Must(err)
		return state.Count(logins)
	}
	fault, before := c.active[target], count()
	fault.hitNothing = func() bool {
		return time.Since(fault.until) < 10*time.Second && count() == before
	}
	c.active[target] = fault
	pod, err := rig.Read[corev1.Pod](c.rig.Object("v1", "Pod", fmt.Sprintf("%s-%d", p.statefulSet(), choice%p.replicas)))
	if err == nil {
		c.workload.checker.Excuse(pod.UID)
		err = c.rig.Client.CoreV1().Pods(pod.Namespace).Delete(c.t.Context(), pod.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	}
	if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		c.rig.Must(err)
	}
}

func (c *chaos) failNode() {
	name := pick(c, c.failingNodes...)
	c.begin(name, func() func() {
		c.rig.SetNodeReady(name, false)
		return func() { c.rig.SetNodeReady(name, true) }
	})
}
