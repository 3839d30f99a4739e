package sweep

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/internal/continuity"
	"github.com/tailbridge/tailbridge/lab/internal/memapi"
)

// convergeTimeout is how long the system has to converge. It ends before the operator's periodic checks begin.
const convergeTimeout = 15 * time.Minute

// A recording is a run without faults.
type recording struct {
	calls []occurrence
	end   state
}

// run makes a step's change in a new lab once prepare has returned, and checks continuity until
// finish has.
func run(t *testing.T, s step, prepare func(*lab), finish func(*lab)) {
	synctest.Test(t, func(t *testing.T) {
		l := newLab(t, s)
		l.mustWork(s.neighbours)
		if s.from != nil && !s.admits {
			l.mustWork(append(slices.Clip(s.members), s.from))
		}
		if s.restriction != nil && s.restriction.holds(l) {
			t.Fatalf("even before the change, %s", s.restriction.what)
		}
		l.changedAt, l.earlier = time.Now().Truncate(time.Second), l.identities()
		checker := l.protect()
		defer func() {
			violations, err := checker.Violations(l.ctx)
			l.must(err)
			for _, violation := range violations {
				t.Errorf("continuity: %s", violation)
			}
		}()
		l.timeline.restart()
		prepare(l)

		l.mu.Lock()
		l.calls, l.counts, l.versionBefore, l.always = nil, map[call]int{}, l.server.Version(), s.always
		l.mu.Unlock()
		l.timeline.note("the user's change: %s", s.name)
		l.change(s.from, s.to)
		finish(l)
	})
}

// protect starts the continuity checks for the neighbours. If the subject is only scaled, they
// also cover its members and the replicas that stay.
func (l *lab) protect() *continuity.Checker {
	checker, err := continuity.Start(l.ctx, l.client, operatorNamespace, l.admin)
	l.must(err)
	s := l.step
	protected := s.neighbours
	if s.scaledTo > 0 {
		protected = slices.Concat(protected, s.members, []object{s.from})
	}
	for _, o := range protected {
		if slices.ContainsFunc(api.Kinds(), func(kind api.KindInfo) bool { return kind.Resource == memapi.ResourceOf(o) }) {
			l.must(checker.Protect(l.ctx, refOf(o)))
		}
	}
	if s.scaledTo > 0 {
		l.must(checker.Scale(l.ctx, refOf(s.from), s.scaledTo))
	}
	return checker
}

// record runs a step without faults. The result must match a cluster in which the subject was created in its final form.
func record(t *testing.T, s step) (r recording) {
	var fresh state
	synctest.Test(t, func(t *testing.T) {
		fresh = newLab(t, step{from: s.to, neighbours: s.neighbours, members: s.members}).state()
	})
	run(t, s, func(*lab) {}, func(l *lab) {
		l.settle()
		l.mu.Lock()
		r.calls = slices.Clone(l.calls)
		l.mu.Unlock()
		r.end = l.state()
		if differences := r.end.inventory().differences(fresh.inventory()); len(differences) > 0 && !s.stops {
			l.t.Errorf("convergence: the change leaves other things than a new cluster has:\n%s", strings.Join(differences, "\n"))
		}
		now := l.identities()
		for identity, what := range l.earlier {
			if now[identity] == "" && s.to != nil && !s.discards {
				l.t.Errorf("continuity: the change removed or replaced %s", what)
			}
		}
		if s.stops {
			l.mustWork(append(slices.Clip(s.neighbours), s.to))
		} else if s.to != nil || s.admits {
			l.mustWork(slices.Concat(s.neighbours, s.members, []object{s.to}))
		}
		if s.restriction != nil && !s.restriction.holds(l) {
			l.t.Errorf("restriction: it did not become true that %s", s.restriction.what)
		}
	})
	return r
}

// runWithFault runs a step with a fault at one call, and reports whether the operator made that call.
func runWithFault(t *testing.T, s step, f fault, target occurrence, want state) (struck bool) {
	run(t, s, func(l *lab) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.fault, l.target = f, target
	}, func(l *lab) {
		l.converge(want)
		l.mu.Lock()
		defer l.mu.Unlock()
		struck = l.struck
	})
	return struck
}

// runAmidFailures runs a step that restricts access while every call that it does not need is
// refused, and while the operator fails to serve a new object like the neighbours.
func runAmidFailures(t *testing.T, s step, want state) {
	newcomer := newcomerLike(s.neighbours[len(s.neighbours)-1])
	run(t, s, func(l *lab) {
		l.mu.Lock()
		l.refuse(func(c call) bool { return !s.restriction.needs(c) && (c.tailscale || c.name != newcomer.GetName()) })
		l.mu.Unlock()
		l.change(nil, newcomer)
		time.Sleep(10 * time.Second)
	}, func(l *lab) {
		l.settle()
		l.change(newcomer, nil)
		l.converge(want)
	})
}

func newcomerLike(neighbour object) object {
	const name = "newcomer"
	return edited(neighbour, func(o object) {
		o.SetName(name)
		for key, value := range o.GetAnnotations() {
			o.GetAnnotations()[key] = strings.Replace(value, neighbour.GetName(), name, 1)
		}
		switch o := o.(type) {
		case *networkingv1.Ingress:
			o.Spec.TLS[0].Hosts[0] = name
		case *api.Connector:
			o.Spec.HostnamePrefix = name
		}
	})
}

// converge waits for the lab to reach the state in which the run without faults ended.
func (l *lab) converge(want state) {
	for began := time.Now(); ; time.Sleep(convergeTimeout / 5) {
		l.settle()
		differences := l.state().differences(want)
		if len(differences) == 0 {
			return
		}
		if time.Since(began) > convergeTimeout {
			const most = 25
			l.t.Errorf("convergence: %d fields differ from the run without faults:\n%s", len(differences), strings.Join(differences[:min(most, len(differences))], "\n"))
			return
		}
	}
}

// mustWork stops a run unless every object, except a plain Service, reports that it is ready.
func (l *lab) mustWork(objects []object) {
	for _, live := range l.server.Objects() {
		if !slices.ContainsFunc(objects, func(o object) bool {
			return o != nil && o.GetName() == live.GetName() && memapi.Path(o) == memapi.Path(live)
		}) {
			continue
		}
		var conditions []metav1.Condition
		switch live := live.(type) {
		case *corev1.Service:
			if conditions = live.Status.Conditions; live.Spec.Type == corev1.ServiceTypeClusterIP {
				continue
			}
		case *networkingv1.Ingress:
			conditions = api.IngressConditions(live)
		case *gatewayv1.GatewayClass:
			conditions = live.Status.Conditions
		case *gatewayv1.Gateway:
			conditions = live.Status.Conditions
		case *gatewayv1.HTTPRoute:
			for _, parent := range live.Status.Parents {
				conditions = append(conditions, parent.Conditions...)
			}
		case *api.ProxyClass:
			conditions = live.Status.Conditions
		case *api.Connector:
			conditions = live.Status.Conditions
		case *api.ProxyGroup:
			conditions = live.Status.Conditions
		case *api.Recorder:
			conditions = live.Status.Conditions
		case *api.PeerRelay:
			conditions = live.Status.Conditions
		case *api.Tailnet:
			conditions = live.Status.Conditions
		case *api.ProxyGroupPolicy:
			conditions = live.Status.Conditions
		case *api.TenantPolicy:
			conditions = live.Status.Conditions
		}
		if len(conditions) == 0 || slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return c.Status != metav1.ConditionTrue }) {
			l.t.Fatalf("%s/%s is not ready: %+v", memapi.Path(live), live.GetName(), conditions)
		}
	}
}
