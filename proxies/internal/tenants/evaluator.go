// Package tenants checks Services, Ingresses and Gateways against the TenantPolicies, and sets each policy's status.
package tenants

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tenancy"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/reports"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

// An Evaluator checks objects against the policies. It reads only the caches.
type Evaluator struct {
	op        *subsys.Operator
	settings  *plan.Settings
	workloads *workloads.Client
	reports   *reports.Store
	// These find the objects in a namespace that have any of our annotations or finalizers, or could ask for a proxy without.
	servicesIn  func(namespace string) []*corev1.Service
	ingressesIn func(namespace string) []*networkingv1.Ingress
	gatewaysIn  func(namespace string) []*gatewayv1.Gateway

	mu   sync.Mutex
	read map[string]*tenancy.Policy // by name
}

// NewEvaluator prepares the caches that it needs.
func NewEvaluator(op *subsys.Operator, settings *plan.Settings, client *workloads.Client, store *reports.Store) *Evaluator {
	e := &Evaluator{op: op, settings: settings, workloads: client, reports: store}
	e.servicesIn = op.Services.Index("tenant", func(service *corev1.Service) []string { return e.namespaceOf(service) })
	e.ingressesIn = op.Ingresses.Index("tenant", func(ingress *networkingv1.Ingress) []string { return e.namespaceOf(ingress) })
	e.gatewaysIn = op.Gateways.Index("tenant", func(gateway *gatewayv1.Gateway) []string { return e.namespaceOf(gateway) })
	return e
}

// namespaceOf is empty for an object that neither asks for a proxy nor may have one.
func (e *Evaluator) namespaceOf(object metav1.Object) []string {
	asks := false
	switch object := object.(type) {
	case *corev1.Service:
		intent, _ := api.ReadService(object, api.ServiceRules{DefaultLoadBalancer: e.settings.DefaultLoadBalancer})
		asks = intent.Role != api.RoleNone
	case *networkingv1.Ingress:
		asks = api.IsOurIngress(object, e.settings.IngressClass)
	case *gatewayv1.Gateway:
		asks = true // it depends on the GatewayClass, which an index function cannot read
	}
	if api.IsManaged(object) && object.GetNamespace() == e.op.Namespace || !asks && !parent.HasOurFinalizer(object) && !hasOurKey(object) {
		return nil
	}
	return []string{object.GetNamespace()}
}

func hasOurKey(object metav1.Object) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(object.GetAnnotations())), func(key string) bool { return strings.HasPrefix(key, "tailscale.com/") })
}

// objectsIn yields the Services, Ingresses and Gateways of a namespace that concern the operator.
func (e *Evaluator) objectsIn(namespace string) iter.Seq2[api.Ref, metav1.Object] {
	return func(yield func(api.Ref, metav1.Object) bool) {
		for _, service := range e.servicesIn(namespace) {
			if !yield(api.RefTo(api.KindService, service), service) {
				return
			}
		}
		for _, ingress := range e.ingressesIn(namespace) {
			if !yield(api.RefTo(api.KindIngress, ingress), ingress) {
				return
			}
		}
		for _, gateway := range e.gatewaysIn(namespace) {
			if e.op.IsOurGateway(gateway) && !yield(api.RefTo(api.KindGateway, gateway), gateway) {
				return
			}
		}
	}
}

// policies reads each version of a policy once.
func (e *Evaluator) policies() (policies []*tenancy.Policy) {
	e.mu.Lock()
	defer e.mu.Unlock()
	read := map[string]*tenancy.Policy{}
	for _, object := range e.op.TenantPolicies.List() {
		policy := e.read[object.Name]
		if policy == nil || policy.TenantPolicy != object {
			policy = tenancy.Read(object)
		}
		policies, read[object.Name] = append(policies, policy), policy
	}
	e.read = read
	return policies
}

// selecting returns the rules of a namespace, without their Ranks.
func (e *Evaluator) selecting(policies []*tenancy.Policy, namespace string) tenancy.Rules {
	rules := tenancy.Rules{Namespace: namespace, DefaultClass: e.settings.DefaultClass}
	object, known := e.op.Namespaces.Get("", namespace)
	for _, policy := range policies {
		if !known {
			rules.UnknownLabels = rules.UnknownLabels || !policy.Spec.ReportOnly
		} else if policy.Selects(object.Labels) {
			rules.Policies = append(rules.Policies, policy)
		}
	}
	return rules
}

// A Snapshot checks any number of objects against the policies as they were at one moment.
type Snapshot struct {
	*Evaluator
	all          []*tenancy.Policy
	serviceRules api.ServiceRules
	rules        map[string]tenancy.Rules // by namespace
}

// Snapshot returns a Snapshot for one plan.
func (e *Evaluator) Snapshot() *Snapshot {
	return &Snapshot{Evaluator: e, all: e.policies(), serviceRules: e.workloads.ServiceRules(), rules: map[string]tenancy.Rules{}}
}

func (r *Snapshot) rulesOf(namespace string) tenancy.Rules {
	rules, known := r.rules[namespace]
	if !known {
		if rules = r.selecting(r.all, namespace); rules.LimitsDevices() {
			rules.Ranks = r.ranks(rules)
		}
		r.rules[namespace] = rules
	}
	return rules
}

// ranks ranks the objects for maxDevices. It leaves out one that has no device and is refused for another reason.
func (r *Snapshot) ranks(rules tenancy.Rules) map[api.Ref]int {
	var candidates []tenancy.Candidate
	for ref, object := range r.objectsIn(rules.Namespace) {
		candidate := tenancy.Candidate{Ref: ref, Created: object.GetCreationTimestamp().Time}
		if secrets := slices.DeleteFunc(r.op.Secrets.OwnedBy(ref), table.IsSecret); len(secrets) > 0 {
			candidate.HasDevice = secrets[0].CreationTimestamp.Time
		} else if asked, asks := tenancy.AskedBy(object, r.serviceRules, r.settings); !asks || asked.Group != "" || rules.Decide(ref, asked, r.served(ref, asked)).Refusal != "" {
			continue
		}
		candidates = append(candidates, candidate)
	}
	return tenancy.RankCandidates(candidates)
}

// Decide returns the zero value for anything but a Service, an Ingress or one of our Gateways that exists.
func (r *Snapshot) Decide(ref api.Ref, object metav1.Object) (decision tenancy.Decision) {
	if gateway, ok := object.(*gatewayv1.Gateway); object == nil || ref.Namespace == "" || ok && !r.op.IsOurGateway(gateway) {
		return decision
	}
	decision.Rules = r.rulesOf(ref.Namespace)
	if len(decision.Policies) > 0 || decision.UnknownLabels {
		asked, asks := tenancy.AskedBy(object, r.serviceRules, r.settings)
		if asks {
			decision = decision.Decide(ref, asked, r.served(ref, asked))
		}
		for _, running := range r.running(ref, asked, true) {
			decision.Stop = cmp.Or(decision.Stop, decision.Stops(ref, running))
		}
	}
	if service, ok := object.(*corev1.Service); ok {
		decision.Namespaces, decision.Note = decision.Isolation(service)
	}
	return decision
}

// running returns what an object's dedicated proxy has, if there is one.
func (r *Snapshot) running(ref api.Ref, asked tenancy.Request, evenIfStopped bool) (all []tenancy.Request) {
	var in workload.Inputs
	in.StatefulSets, in.Replicas = r.workloads.Proxies(ref)
	for _, replica := range in.Replicas {
		if set := in.StatefulSet(replica.StatefulSet()); evenIfStopped || !set.Exists() || *set.Spec.Replicas > 0 {
			all = append(all, tenancy.Running(replica, set, asked, r.settings))
		}
	}
	return all
}

// served returns a function that finds all that is served for an object, by its own proxy or by groups.
func (r *Snapshot) served(ref api.Ref, asked tenancy.Request) func() []tenancy.Request {
	return func() []tenancy.Request {
		all := r.running(ref, asked, false)
		for _, child := range r.op.Services.ChildrenOf(ref) {
			if group := child.Labels[api.LabelProxyGroup]; group != "" {
				all = append(all, tenancy.Request{Group: group, Target: cmp.Or(parent.RecordOf(child), child.Annotations[egress.AnnotationTargetIP])})
			}
		}
		for _, group := range r.reports.GroupsWithNameFor(ref) {
			stored, _ := r.reports.Of(group)
			if name := stored.Names[asked.Hostname]; name.Member == ref.String() && !stored.Members[name.Member].Stopped {
				all = append(all, tenancy.Request{Group: group, Hostname: asked.Hostname, Tags: name.TagsOr(asked.Tags)})
			}
		}
		return all
	}
}
