// Package continuity checks that the operator never breaks what works. A test protects the parents whose inputs
// it does not change, and the checker reports anything that they lose in the meantime.
//
// It observes only from outside, through watches and the stand-in tailnet's record of changes. Watches of
// different resources lag behind each other, so their events are checked afterwards, in the order of their
// resource versions. That needs an API server with one counter for all resources.
package continuity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// Check names the kind of thing that a parent lost in a violation.
type Check string

// The checks.
const (
	Device        Check = "device"
	Service       Check = "Tailscale Service"
	Certificate   Check = "certificate"
	Advertisement Check = "advertisement"
	Config        Check = "config"
	Record        Check = "DNS record"
	Endpoint      Check = "endpoint"
	Restart       Check = "restart"
	Backoff       Check = "backoff"
)

// A Violation is one loss that a protected parent suffered.
type Violation struct {
	At     time.Time // when it was observed
	Check  Check
	Parent api.Ref
	Detail string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s %s, %s: %s", v.At.Format("15:04:05.000"), v.Parent.Describe(), v.Check, v.Detail)
}

// A Checker observes one installation. Its methods are for one goroutine at a time.
type Checker struct {
	client      kubernetes.Interface
	tailnet     *tailnet.Admin
	streams     []*stream
	changesRead [2]int // how many changes of each tailnet were read
	model       *model

	// mu guards events and the streams' progress.
	mu     sync.Mutex
	events []event
}

// An event happened at a resource version, or just after that version if after is true.
type event struct {
	version uint64
	after   bool
	apply   func(*model)
}

// Start observes the operator's namespace, the Nodes and the tailnet until ctx ends.
func Start(ctx context.Context, client kubernetes.Interface, namespace string, admin *tailnet.Admin) (*Checker, error) {
	core := client.CoreV1()
	c := &Checker{client: client, tailnet: admin, model: newModel(), streams: []*stream{
		newStream(core.Nodes()), newStream(core.Pods(namespace)), newStream(core.Secrets(namespace)), newStream(core.ConfigMaps(namespace)),
		newStream(core.Services(namespace)), newStream(client.DiscoveryV1().EndpointSlices(namespace)),
	}}
	for _, s := range c.streams {
		if err := c.relist(ctx, s); err != nil {
			return nil, err
		}
		go c.follow(ctx, s)
	}
	return c, nil
}

// Protect declares that nobody changes these parents from now on, nor their groups, classes,
// backends or devices. They must be serving, and the operator must have no work left for them.
func (c *Checker) Protect(ctx context.Context, parents ...api.Ref) error {
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	for _, parent := range parents {
		hostname, err := c.hostnameOf(ctx, parent)
		if err == nil {
			err = c.model.protect(parent, hostname)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hostnameOf returns the first label of the name in a Service's or an Ingress's status, if it has one.
func (c *Checker) hostnameOf(ctx context.Context, parent api.Ref) (string, error) {
	var name string
	switch parent.Kind {
	case api.KindService:
		service, err := c.client.CoreV1().Services(parent.Namespace).Get(ctx, parent.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		for _, address := range service.Status.LoadBalancer.Ingress {
			name = cmp.Or(name, address.Hostname)
		}
	case api.KindIngress:
		ingress, err := c.client.NetworkingV1().Ingresses(parent.Namespace).Get(ctx, parent.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		for _, address := range ingress.Status.LoadBalancer.Ingress {
			name = cmp.Or(name, address.Hostname)
		}
	}
	hostname, _, _ := strings.Cut(name, ".")
	return hostname, nil
}

// Release ends the protection of parents that the test is about to change or delete, and of their members.
// Anything that happened to them before this call is still checked, even if its event arrives later.
func (c *Checker) Release(ctx context.Context, parents ...api.Ref) error {
	_, err := c.mark(ctx, func(m *model) { m.release(parents) })
	return err
}

// Scale is a partial Release, for a group or a Connector that the test is about to scale. Its members and the
// replicas that remain stay protected.
func (c *Checker) Scale(ctx context.Context, parent api.Ref, replicas int) error {
	_, err := c.mark(ctx, func(m *model) { m.scale(parent, replicas) })
	return err
}

// Excuse announces that the test is about to delete a Pod.
func (c *Checker) Excuse(pod types.UID) { c.model.excused[pod] = true }

// Violations returns every violation so far, oldest first.
func (c *Checker) Violations(ctx context.Context) ([]Violation, error) {
	err := c.catchUp(ctx)
	return slices.Clone(c.model.violations), err
}

// Withdrawn checks that access has ended, for a parent that was protected and has since been removed or
// restricted. It fails while anything that led traffic to the protected parent is unchanged: an advertisement,
// an entry in a config, a DNS record, an endpoint or a ready Pod. If words are given, such as "route 10.0.0.0/8"
// or "serve-config", it checks only the things whose description contains all of them.
func (c *Checker) Withdrawn(ctx context.Context, parent api.Ref, words ...string) error {
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	return c.model.withdrawn(parent, words)
}

// mark queues an event at the current resource version. The event applies the tailnets' new changes to the
// model, and then calls apply.
func (c *Checker) mark(ctx context.Context, apply func(*model)) (uint64, error) {
	nodes, listErr := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	own, ownErr := c.tailnet.Changes(ctx, c.changesRead[0])
	other, otherErr := c.tailnet.Other().Changes(ctx, c.changesRead[1])
	if err := errors.Join(listErr, ownErr, otherErr); err != nil {
		return 0, err
	}
	c.changesRead[0] += len(own)
	c.changesRead[1] += len(other)
	changes := slices.Concat(own, other)
	version := parseVersion(nodes.ResourceVersion)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, event{version: version, after: true, apply: func(m *model) {
		for _, change := range changes {
			m.observeChange(change)
		}
		apply(m)
	}})
	return version, nil
}

// catchUp applies all events so far to the model, which records any violations.
func (c *Checker) catchUp(ctx context.Context) error {
	now, err := c.mark(ctx, func(*model) {})
	if err != nil {
		return err
	}
	for _, s := range c.streams {
		if err := c.await(ctx, s); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	order := func(e event) uint64 {
		if e.after {
			return 2*e.version + 1
		}
		return 2 * e.version
	}
	slices.SortStableFunc(c.events, func(a, b event) int { return cmp.Compare(order(a), order(b)) })
	for len(c.events) > 0 && c.events[0].version <= now {
		c.model.step++
		c.events[0].apply(c.model)
		c.events = c.events[1:]
	}
	return nil
}
