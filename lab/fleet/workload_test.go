package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/internal/continuity"
	"github.com/tailbridge/tailbridge/lab/rig"
)

// workload creates, edits and deletes a few parents of every kind, and knows what it last asked
// for. Names are reused, so a new object often meets the remains of an old one.
type workload struct {
	ctx     context.Context
	rig     *rig.Rig
	random  *rand.Rand
	checker *continuity.Checker
	parents []*wanted
	// changing are the parents that this round may change. The others stay protected all through it.
	changing []*wanted
	changes  int
	settings []*setting
	// refused is a Service that never gets a proxy.
	refused *rig.Object
	route   *rig.Object
	// shapes are the kinds of children that each sort of parent got before any fault.
	shapes map[string][]string
}

// newWorkload begins with parents of each sort, and records their shapes.
func newWorkload(ctx context.Context, r *rig.Rig, random *rand.Rand) *workload {
	checker, err := continuity.Start(ctx, r.Client, r.OperatorNamespace, r.Tailnet)
	r.Must(err)
	w := &workload{ctx: ctx, rig: r, random: random, checker: checker, shapes: map[string][]string{}, parents: []*wanted{
		{name: "out", role: egressGroup}, {name: "in", role: ingressGroup}, {name: "kube", role: apiServerGroup},
		{name: "out2", role: egressGroup}, {name: "in2", role: ingressGroup}, {name: "router", role: subnetRouter}, {name: "router2", role: subnetRouter, tailnet: otherTailnet},
		{name: "tapes", role: recorder}, {name: "relay", role: peerRelay}, {name: "in-gateways", role: gatewayGroup},
	}}
	w.beginSettings()
	w.beginMachines()
	scalable := slices.Clone(w.parents)
	r.Apply(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}`)
	for i := range 18 {
		p := &wanted{name: fmt.Sprint("app", i), role: []role{egressService, exposedService, webIngress}[i%3], deleted: true}
		w.parents = append(w.parents, p)
		if p.role == exposedService {
			giveEndpoint(r, p.name)
		}
		// Of each role, one begins with a proxy of its own, and three on groups.
		if i < 12 {
			w.apply(p, w.placed(p, []int{2, 0, 0, 1}[i/3]))
		}
	}
	w.beginGateways()
	for _, replicas := range []int{1, 2} {
		for _, p := range scalable {
			w.apply(p, spec{host: p.name + "-api", replicas: replicas})
		}
		r.Eventually("the first parents", w.allReady)
		r.Settle()
		children := r.Children()
		for _, p := range w.live() {
			w.shapes[p.sort()] = shapeOf(children[p.object.Ref()])
		}
	}
	w.awaitExactState()
	return w
}

// shapeOf leaves out a group's report, which exists only while the group has members.
func shapeOf(children []string) []string {
	return kindsOf(where(children, func(child string) bool { return !strings.HasSuffix(child, "-report") }))
}

func (w *workload) live() []*wanted {
	return where(w.parents, func(p *wanted) bool { return !p.deleted })
}

// some picks n of the parents at random.
func (w *workload) some(n int) (drawn []*wanted) {
	for _, i := range w.random.Perm(len(w.parents))[:n] {
		drawn = append(drawn, w.parents[i])
	}
	return drawn
}

// beginRound protects every parent, which must have settled, and draws those that may change.
func (w *workload) beginRound() {
	var refs []api.Ref
	for _, p := range w.live() {
		refs = append(refs, p.object.Ref())
	}
	w.rig.Must(w.checker.Protect(w.ctx, refs...))
	w.changing = w.some(len(w.parents) / 2)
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

// change takes the same count of random numbers in every state of the cluster, so that later choices depend only on the seed.
func (w *workload) change() {
	p, action, choice := w.changing[w.random.IntN(len(w.changing))], w.random.IntN(100), w.random.IntN(1<<20)
	if action%3 == 0 {
		w.changeSetting(choice)
	} else if action%6 == 1 {
		w.replaceMachine(choice)
	}
	next, isMember := p.spec, groupRoles[p.role] != ""
	switch {
	case p.deleted && gone(p.object) != nil:
		return
	// Deleting a group ends its members' protection, so that is rare.
	case !p.deleted && (action < 4 || action < 35 && !p.isGroup()):
		w.delete(p, choice%2 == 0)
		return
	case isMember:
		next = w.placed(p, choice)
	case p.role == apiServerGroup && action >= 80:
		next.host = fmt.Sprintf("%s-api%d", p.name, choice%3)
	case p.role == subnetRouter && action >= 80:
		next.narrowed = !next.narrowed
	default:
		next.replicas = 1 + choice%2
	}
	w.apply(p, next)
}

// placed puts a Service, an Ingress or a Gateway on one of the groups that can have it, or on none.
func (w *workload) placed(p *wanted, choice int) spec {
	groups := append(where(w.parents, func(g *wanted) bool { return g.role == groupRoles[p.role] }), nil)
	next := spec{host: fmt.Sprintf("%s-%d", p.name, choice/len(groups)%3), group: groups[choice%len(groups)]}
	if next.group == nil {
		next.replicas = 1
	}
	return next
}

// apply releases only as much of a parent's protection as the edit requires.
func (w *workload) apply(p *wanted, next spec) {
	scaled := p.spec
	scaled.replicas = next.replicas
	switch {
	case p.object == nil || p.deleted || next == p.spec:
	case next == scaled:
		w.rig.Must(w.checker.Scale(w.ctx, p.object.Ref(), next.replicas))
	default:
		w.rig.Must(w.checker.Release(w.ctx, p.object.Ref()))
	}
	p.spec, p.deleted = next, false
	p.object = w.rig.Apply(p.manifest())
	w.changes++
}

// delete can delete a group as Argo CD does, with the garbage collector going first.
func (w *workload) delete(p *wanted, foreground bool) {
	w.rig.Must(w.checker.Release(w.ctx, p.object.Ref()))
	if p.isGroup() && foreground {
		groups := dynamic.NewForConfigOrDie(w.rig.Server.Config).Resource(api.GroupVersion.WithResource("proxygroups"))
		w.rig.Must(groups.Delete(w.ctx, p.name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
	} else {
		p.object.Delete()
	}
	p.deleted = true
	w.changes++
}

// restoreGroups brings back the deleted groups that have members.
func (w *workload) restoreGroups() {
	for _, p := range w.live() {
		if g := p.group; g != nil && g.deleted {
			g.object.AwaitGone()
			w.apply(g, g.spec)
		}
	}
}

func (w *workload) deleteEverything() {
	for _, p := range w.live() {
		w.delete(p, false)
	}
	w.refused.Delete()
	for _, s := range w.settings {
		w.deleteSetting(s)
	}
}

func (w *workload) allReady() error {
	if err := w.settingsReady(); err != nil {
		return err
	}
	for _, p := range w.live() {
		if err := isTrue(p.object, p.readyCondition()); err != nil {
			return err
		}
		if p.machines != nil {
			if err := isTrue(p.object, api.ConditionMachinesReady); err != nil {
				return err
			}
		}
	}
	return nil
}

func isTrue(object *rig.Object, condition string) error {
	all, err := object.Conditions()
	if err == nil && !slices.ContainsFunc(all, func(c metav1.Condition) bool { return c.Type == condition && c.Status == metav1.ConditionTrue }) {
		return fmt.Errorf("%s is not %s: %+v", object, condition, all)
	}
	return err
}
