// Package gateway compiles a Gateway, with its ListenerSets, routes and policies, to a route table and to the status of each.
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
	// These limit the JSON size of one route and of all of a Gateway's routes. A route with one path takes about 150 bytes.
	maxRouteSize, maxTableSize = 64 << 10, 4 << 20
	// maxDenySize is reserved for the entries of denyPaths.
	maxDenySize = 32 << 10
	// maxClientCAs limits the total size of the listeners' client CAs. Each listener has its own copy.
	maxClientCAs = 256 << 10
)

const tableFullMessage = "older routes have filled the Gateway's route table; use another Gateway"

// A Cluster finds what a Gateway and its routes refer to. An object that does not exist is nil.
type Cluster interface {
	table.Source
	// Service resolves named targetPorts as described at serve.Backends.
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
	// ListenerSets have the Gateway as their parent. Routes have the Gateway or one of those sets as a parent.
	ListenerSets  []*gatewayv1.ListenerSet
	Routes        []Route
	ClusterDomain string
	// Stored is the table's Secret, or nil.
	Stored *corev1.Secret
}

// Result is a compiled Gateway.
type Result struct {
	table.Table
	// NeedsTailnetCertificate is true if a listener terminates TLS without certificateRefs.
	NeedsTailnetCertificate bool
	// HasAcceptedListener is true even if that listener still waits for its certificate.
	HasAcceptedListener bool
	// Notes describe the Gateway's settings that have no effect.
	Notes []string
	// Routes has the entries of status.parents for the Gateway and its ListenerSets, by the route's UID.
	Routes map[types.UID][]gatewayv1.RouteParentStatus
	// Policies has the conditions of the BackendTLSPolicies that the Gateway uses.
	Policies map[types.NamespacedName][]metav1.Condition

	parents []*parent
	// clientCertificate says why the client certificate for backends cannot be used.
	clientCertificate *problem
	insecureFrontend  bool
}

// A problem is the reason and the message of a false condition.
type problem struct{ reason, message string }

func (p *problem) Error() string { return p.message }

func problemf[Reason ~string](reason Reason, format string, args ...any) *problem {
	return &problem{string(reason), fmt.Sprintf(format, args...)}
}

// condition returns a false condition for a problem. Without one, it returns a true condition whose reason is its type.
func condition[Type ~string](kind Type, p *problem, okMessage string) metav1.Condition {
	if p == nil {
		return plan.Condition(string(kind), true, string(kind), okMessage)
	}
	return plan.Condition(string(kind), false, p.reason, p.message)
}

// Read returns a Gateway's tailnet settings. An error means that its proxies must stay as they are. The class may be nil.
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
	// These count the bytes that are left for routes, for the entries of denyPaths, and for the listeners' client CAs.
	bytesLeft, denyBytesLeft, caBytesLeft int
	// pendingSources has the objects that the current listener or route refers to. They are added to Sources if it is served.
	pendingSources table.Sources
}

// Compile builds a Gateway's table. If that does not fit into its Secret, Compile rejects as few of the newest routes as it can.
func Compile(in *Inputs, timer *plan.Timer) *Result {
	slices.SortFunc(in.Routes, func(a, b Route) int { return cmp.Or(compareByAge(a, b), cmp.Compare(a.Kind, b.Kind)) })
	slices.SortFunc(in.ListenerSets, compareByAge)
	if all := compileOldest(in, len(in.Routes), timer); all.Fits() {
		return all
	}
	return compileOldest(in, sort.Search(len(in.Routes), func(n int) bool { return !compileOldest(in, n+1, timer).Fits() }), timer)
}

// compileOldest compiles a table in which only the oldest count routes get any space.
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
	// The proxy finds the longest path itself, so only the other matches are sorted here. Equal routes stay in order of age.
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

// compareByAge is the order in which the specification resolves conflicts.
func compareByAge[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// asProblem returns the problem that an error wraps, or else a new one with the given reason. It returns nil for nil.
func asProblem[Reason ~string](err error, reason Reason) *problem {
	if p, ok := errors.AsType[*problem](err); ok || err == nil {
		return p
	}
	return problemf(reason, "%v", err)
}
