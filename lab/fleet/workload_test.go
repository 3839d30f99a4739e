package fleet

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// workload creates, edits and deletes a few Services and groups, and knows what it last asked for.
// Names are reused, so a new object often meets the remains of an old one.
type workload struct {
	rig      *rig.Rig
	random   *rand.Rand
	services []*wantedService
	groups   []*wantedGroup
	changes  int
	// shapes are the kinds of children that each sort of parent got before any fault.
	shapes map[string][]string
}

type wantedService struct {
	name    string
	egress  bool
	object  *rig.Object // nil until it is first made
	deleted bool
	host    string       // the target, or the name on the tailnet
	group   *wantedGroup // nil for a dedicated proxy
}

func (s *wantedService) sort() string {
	return fmt.Sprintf("egress %t, on a group %t", s.egress, s.group != nil)
}

func (s *wantedService) ready() string {
	switch {
	case s.group == nil:
		return api.ConditionProxyReady
	case s.egress:
		return api.ConditionEgressReady
	}
	return api.ConditionIngressConfigured
}

type wantedGroup struct {
	name, kind string
	object     *rig.Object
	deleted    bool
	replicas   int
}

func (g *wantedGroup) sort() string { return fmt.Sprintf("%s group of %d", g.kind, g.replicas) }

// newWorkload begins with one parent of each sort, and records their shapes.
func newWorkload(r *rig.Rig, random *rand.Rand) *workload {
	w := &workload{rig: r, random: random, shapes: map[string][]string{}}
	for i := range 16 {
		w.services = append(w.services, &wantedService{name: fmt.Sprint("service", i), egress: i%2 == 0, deleted: true})
		giveEndpoint(r, w.services[i].name)
	}
	w.applyService(w.services[0], nil)
	w.applyService(w.services[1], nil)
	w.groups = []*wantedGroup{{name: "out", kind: "egress"}, {name: "in", kind: "ingress"}, {name: "spare", kind: "egress"}}
	w.applyService(w.services[2], w.groups[0])
	w.applyService(w.services[3], w.groups[1])
	for _, replicas := range []int{1, 2} {
		for _, g := range w.groups {
			w.applyGroup(g, replicas)
		}
		r.Eventually("the first parents", w.allReady)
		r.Settle()
		children := r.Children()
		for ref, sort := range w.sorts() {
			w.shapes[sort] = shapeOf(children[ref])
		}
	}
	w.awaitExactState()
	return w
}

// shapeOf leaves out a group's report, which comes and goes with its members.
func shapeOf(children []string) []string {
	return kindsOf(where(children, func(child string) bool { return !strings.HasSuffix(child, "-report") }))
}

// sorts has every parent that should exist.
func (w *workload) sorts() map[api.Ref]string {
	sorts := map[api.Ref]string{}
	for _, s := range w.liveServices() {
		sorts[s.object.Ref()] = s.sort()
	}
	for _, g := range w.liveGroups() {
		sorts[g.object.Ref()] = g.sort()
	}
	return sorts
}

func (w *workload) liveServices() []*wantedService {
	return where(w.services, func(s *wantedService) bool { return !s.deleted })
}

func (w *workload) liveGroups() []*wantedGroup {
	return where(w.groups, func(g *wantedGroup) bool { return !g.deleted })
}

func gone(object *rig.Object) error {
	if object == nil {
		return nil
	}
	stored, err := rig.Read[metav1.PartialObjectMetadata](object)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%s still has the finalizers %q", object, stored.Finalizers)
}

// change draws as many numbers whatever the cluster's state, which keeps the later choices to the seed.
func (w *workload) change() {
	which, action, choice := w.random.IntN(1<<20), w.random.IntN(100), w.random.IntN(1<<20)
	if action < 10 {
		switch g := w.groups[which%len(w.groups)]; {
		case g.deleted && gone(g.object) != nil:
			return
		case !g.deleted && action < 2:
			g.object.Delete()
			g.deleted = true
		default:
			w.applyGroup(g, 1+choice%2)
		}
		w.changes++
		return
	}
	switch s := w.services[which%len(w.services)]; {
	case s.deleted && gone(s.object) != nil:
		return
	case !s.deleted && action < 45:
		s.object.Delete()
		s.deleted = true
	default:
		homes := append(where(w.groups, func(g *wantedGroup) bool { return (g.kind == "egress") == s.egress }), nil, nil)
		w.applyService(s, homes[choice%len(homes)])
	}
	w.changes++
}

func (w *workload) applyService(s *wantedService, on *wantedGroup) {
	s.deleted, s.group, s.host = false, on, fmt.Sprintf("%s-%d", s.name, w.changes%3)
	annotations := fmt.Sprintf("%s: %s", api.AnnotationHostname, s.host)
	spec := "type: LoadBalancer, loadBalancerClass: tailscale, allocateLoadBalancerNodePorts: false"
	if s.egress {
		annotations = fmt.Sprintf("%s: %s.%s", api.AnnotationTailnetFQDN, s.host, tailnet.Domain)
		spec = "type: ExternalName, externalName: pending.invalid"
	}
	if on != nil {
		annotations += fmt.Sprintf(", %s: %s", api.AnnotationProxyGroup, on.name)
	}
	s.object = w.rig.Applyf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, spec: {%s, ports: [{name: sql, port: 5432}]}}`, s.name, annotations, spec)
}

func (w *workload) applyGroup(g *wantedGroup, replicas int) {
	g.deleted, g.replicas = false, replicas
	g.object = w.rig.Applyf(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: %s}, spec: {type: %s, replicas: %d}}`, g.name, g.kind, replicas)
}

// restoreGroups brings back the deleted groups that have members.
func (w *workload) restoreGroups() {
	for _, s := range w.liveServices() {
		if g := s.group; g != nil && g.deleted {
			g.object.AwaitGone()
			w.applyGroup(g, g.replicas)
		}
	}
}

func (w *workload) deleteEverything() {
	for _, g := range w.liveGroups() {
		g.object.Delete()
		g.deleted = true
	}
	for _, s := range w.liveServices() {
		s.object.Delete()
		s.deleted = true
	}
}

func (w *workload) allReady() error {
	var errs []error
	for _, s := range w.liveServices() {
		errs = append(errs, isTrue(s.object, s.ready()))
	}
	for _, g := range w.liveGroups() {
		errs = append(errs, isTrue(g.object, api.ConditionProxyGroupReady))
	}
	return errors.Join(errs...)
}

func isTrue(object *rig.Object, condition string) error {
	all, err := object.Conditions()
	if err == nil && !slices.ContainsFunc(all, func(c metav1.Condition) bool { return c.Type == condition && c.Status == metav1.ConditionTrue }) {
		return fmt.Errorf("%s is not %s: %+v", object, condition, all)
	}
	return err
}
