// Package gateway compiles a Gateway, with its ListenerSets, routes and policies, to a route table and to the status of each. It makes no call.
package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

const (
	// The limits on the size of one route and of all of a Gateway's, as JSON. A route of one path takes about 150 bytes.
	maxRouteSize, maxTableSize = 64 << 10, 4 << 20
	// refusalsSize is set aside for the entries that close the paths of routes which require a grant and are not accepted.
	maxDenySize = 32 << 10
	// maxClientCAs bounds those of all listeners together, each of which has a copy.
	maxClientCAs = 256 << 10
)

const tableFullMessage = "older routes have filled the Gateway's route table; use another Gateway"

// A Cluster finds what a Gateway and its routes refer to. An object that does not exist is nil.
type Cluster interface {
	table.Source
	// Service is as in serve.Backends.
	Service(namespace, name string) *corev1.Service
	Namespace(name string) *corev1.Namespace
	ReferenceGrants(namespace string) []*gatewayv1.ReferenceGrant
	BackendTLSPolicies(namespace, service string) []*gatewayv1.BackendTLSPolicy
}

// Inputs are all that a Gateway is compiled from.
type Inputs struct {
	Cluster
	Gateway *gatewayv1.Gateway
	// Class is nil if it does not exist.
	Class *gatewayv1.GatewayClass
	// ListenerSets name the Gateway as their parent. Routes name either.
	ListenerSets  []*gatewayv1.ListenerSet
	Routes        []Route
	ClusterDomain string
	// Stored is the table's Secret, or nil.
	Stored *corev1.Secret
}

// Result is a compiled Gateway.
type Result struct {
	table.Table
	// NeedsTailnetCertificate says that a listener has no other.
	NeedsTailnetCertificate bool
	// HasAcceptedListener is true even if that still waits for its certificate.
	HasAcceptedListener bool
	// Notes describe the Gateway's settings that have no effect.
	Notes []string
	// Routes has the entries of status.parents for the Gateway and its ListenerSets, by the route's UID.
	Routes map[types.UID][]gatewayv1.RouteParentStatus
	// Policies has the conditions of the BackendTLSPolicies that the Gateway uses.
	Policies map[types.NamespacedName][]metav1.Condition

	parents []*parent
	// clientCertificate is why the certificate for the backends cannot be used.
	clientCertificate *problem
	insecureFrontend  bool
}

// A problem is a condition that is false.
type problem struct{ reason, message string }

func (p *problem) Error() string { return p.message }

func problemf[Reason ~string](reason Reason, format string, args ...any) *problem {
	return &problem{string(reason), fmt.Sprintf(format, args...)}
}

// condition is true, with its type as the reason, if there is no problem.
func condition[Type ~string](kind Type, p *problem, okMessage string) metav1.Condition {
	if p == nil {
		return plan.Condition(string(kind), true, string(kind), okMessage)
	}
	return plan.Condition(string(kind), false, p.reason, p.message)
}

// Read returns what a Gateway asks of the tailnet, or why its proxies must stay as they are. The class may be nil.
func Read(gateway *gatewayv1.Gateway, class *gatewayv1.GatewayClass) (api.GatewayIntent, error) {
	intent, err := api.ReadGateway(gateway)
	switch infrastructure := cmp.Or(gateway.Spec.Infrastructure, &gatewayv1.GatewayInfrastructure{}); {
	case infrastructure.ParametersRef != nil || class != nil && class.Spec.ParametersRef != nil:
		return intent, problemf(gatewayv1.GatewayReasonInvalidParameters, "a parametersRef is not supported on the Gateway or its class; name a ProxyClass in the annotation %s", api.AnnotationProxyClass)
	case slices.ContainsFunc(gateway.Spec.Addresses, func(address gatewayv1.GatewaySpecAddress) bool {
		return address.Value != "" || ptr.Deref(address.Type, gatewayv1.IPAddressType) != gatewayv1.IPAddressType
	}):
		return intent, problemf(gatewayv1.GatewayReasonUnsupportedAddress, "the coordination server chooses the addresses; remove spec.addresses, and choose the name with the annotation %s", api.AnnotationHostname)
	}
	return intent, err
}

type compiler struct {
	*Inputs
	*Result
	// These are how many more bytes the table takes: of routes, of the entries that only refuse, and of the listeners' client CAs.
	bytesLeft, denyBytesLeft, caBytesLeft int
	// found has the objects that the present listener or route refers to. They join Sources if it is served.
	pendingSources table.Sources
}

// Compile gives up as few of the youngest routes as it can if the table does not fit into its Secret.
func Compile(in *Inputs, timer *plan.Timer) *Result {
	slices.SortFunc(in.Routes, func(a, b Route) int { return cmp.Or(compareByAge(a, b), cmp.Compare(a.Kind, b.Kind)) })
	slices.SortFunc(in.ListenerSets, compareByAge)
	if all := compileOldest(in, len(in.Routes), timer); all.Fits() {
		return all
	}
	return compileOldest(in, sort.Search(len(in.Routes), func(n int) bool { return !compileOldest(in, n+1, timer).Fits() }), timer)
}

// compileOldest gives room to that many routes.
func compileOldest(in *Inputs, count int, timer *plan.Timer) *Result {
	c := &compiler{Inputs: in, bytesLeft: maxTableSize, denyBytesLeft: maxDenySize, caBytesLeft: maxClientCAs, pendingSources: table.Sources{}, Result: &Result{
		Table:  table.Table{Web: &proxyconfig.Web{AnyHost: true, BackendTLS: map[string]proxyconfig.BackendTLS{}}, Sources: table.Sources{}},
		Routes: map[types.UID][]gatewayv1.RouteParentStatus{}, Policies: map[types.NamespacedName][]metav1.Condition{},
	}}
	c.Certificates = table.NewCertificates(c, in.Stored, timer)
	c.addListeners()
	c.addClientCertificate()
	c.commitSources(true)
	compiled := make([]*routeCompiler, len(in.Routes))
	for i, route := range in.Routes {
		if i == count {
			c.bytesLeft = 0
		}
		compiled[i] = c.addRoute(route)
	}
	unrestricted := unrestrictedPrefixes(c.Web.Routes)
	for _, route := range compiled {
		route.noteShadowed(unrestricted)
		route.setStatus()
	}
	// The proxy finds the routes of the longest path by itself. Those of one path stay in the order of their age.
	slices.SortStableFunc(c.Web.Routes, func(a, b proxyconfig.Route) int {
		has := func(text string) int { return min(len(text), 1) }
		return cmp.Or(has(b.Pattern)-has(a.Pattern), has(b.Method)-has(a.Method), len(b.Headers)-len(a.Headers), len(b.Query)-len(a.Query))
	})
	c.addNotes()
	return c.Result
}

func (c *compiler) addNotes() {
	c.Notes = append(c.Notes, c.parents[0].limit.Notes()...)
	if infrastructure := c.Gateway.Spec.Infrastructure; infrastructure != nil && len(infrastructure.Labels)+len(infrastructure.Annotations) > 0 {
		c.Notes = append(c.Notes, "the labels and annotations of spec.infrastructure have no effect; set them in a ProxyClass")
	}
	if c.Class == nil {
		c.Notes = append(c.Notes, fmt.Sprintf("the GatewayClass %s does not exist; the Gateway keeps running, but create that class or correct spec.gatewayClassName", c.Gateway.Spec.GatewayClassName))
	}
	if c.Gateway.Spec.DefaultScope == gatewayv1.GatewayDefaultScopeAll {
		c.Notes = append(c.Notes, "spec.defaultScope has no effect; name the Gateway in each route's parentRefs")
	}
}

func (c *compiler) addClientCertificate() {
	if tls := c.Gateway.Spec.TLS; tls != nil && tls.Backend != nil && tls.Backend.ClientCertificateRef != nil {
		c.Web.ClientCertificate, c.clientCertificate = c.certificate(kindGateway, c.Gateway.Namespace, *tls.Backend.ClientCertificateRef, string(gatewayv1.GatewayReasonInvalidClientCertificateRef))
	}
}

// compareAges is the order in which the specification settles conflicts.
func compareByAge[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// problemIn returns the problem in an error, or else one with that reason.
func asProblem[Reason ~string](err error, reason Reason) *problem {
	if p, ok := errors.AsType[*problem](err); ok || err == nil {
		return p
	}
	return problemf(reason, "%v", err)
}
