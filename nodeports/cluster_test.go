package nodeports

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/metrics"
	"github.com/tailbridge/tailbridge/subsys"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A site is one test's namespace, with a class and nodes of the same name and an operator
// that runs only this subsystem. It plays the other subsystems itself.
type site struct {
	testing.TB
	server    *apiserver.Server
	name      string
	telemetry *metrics.Telemetry
	operator  *subsys.Operator
	writes    atomic.Int64 // by the operator, Leases aside
	stop      func()
}

var sites atomic.Int32

func newSite(t testing.TB) *site {
	s := &site{TB: t, server: rig.SharedServer(t), name: fmt.Sprint("site-", sites.Add(1))}
	s.apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", s.name)
	t.Cleanup(func() { // frees the ports for the next run
		ctx, services := context.Background(), s.server.Client.CoreV1().Services(s.name)
		all, err := services.List(ctx, metav1.ListOptions{})
		s.check(err)
		for _, service := range all.Items {
			s.check(services.Delete(ctx, service.Name, metav1.DeleteOptions{}))
		}
		s.check(s.server.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "site=" + s.name}))
	})
	return s
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (s *site) start(watchNamespaces ...string) {
	config := rest.CopyConfig(s.server.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/leases") {
				s.writes.Add(1)
			}
			return next.RoundTrip(request)
		})
	})
	s.telemetry = metrics.Discard()
	op, err := subsys.New(subsys.Options{Shards: 1, LeaseDuration: 15 * time.Second, WatchNamespaces: watchNamespaces}, config, s.name, s.telemetry)
	s.check(err)
	Register(op)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- op.Run(ctx) }()
	s.operator, s.stop = op, sync.OnceFunc(func() { cancel(); s.check(<-done) })
	s.Cleanup(s.stop)
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) apply(format string, args ...any) {
	s.Helper()
	_, err := s.server.Manifests.Apply(s.Context(), s.name, fmt.Appendf(nil, format, args...))
	s.check(err)
}

// class writes the site's class with these port ranges, and gives it a verdict.
func (s *site) class(ports, verdict string) {
	s.Helper()
	applied, err := s.server.Manifests.Apply(s.Context(), "", fmt.Appendf(nil, `{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: %[1]s},
		spec: {staticEndpoints: {nodePort: {ports: [%[2]s], selector: {site: %[1]s, role: edge}}}}}`, s.name, ports))
	s.check(err)
	classes, err := s.server.Manifests.Resource(applied[0], "")
	s.check(err)
	_, err = classes.Patch(s.Context(), s.name, types.MergePatchType, fmt.Appendf(nil,
		`{"status": {"conditions": [{"type": "ProxyClassReady", "status": %q, "reason": "Test", "message": "", "observedGeneration": %d, "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`,
		verdict, applied[0].GetGeneration()), metav1.PatchOptions{}, "status")
	s.check(err)
}

func (s *site) nodeName(address string) string {
	return s.name + "-" + strings.ReplaceAll(address, ":", "x")
}

func (s *site) nodes(addresses ...string) {
	s.Helper()
	for _, address := range addresses {
		node := readyNode(s.nodeName(address), map[string]string{"site": s.name, "role": "edge"}, address)
		_, err := s.server.Client.CoreV1().Nodes().Create(s.Context(), node, metav1.CreateOptions{})
		s.check(err)
	}
}

func (s *site) patchNode(address, patch string, subresource ...string) {
	s.Helper()
	_, err := s.server.Client.CoreV1().Nodes().Patch(s.Context(), s.nodeName(address), types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	s.check(err)
}

func (s *site) setReady(address, status string) {
	s.Helper()
	s.patchNode(address, fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, status), "status")
}

// group writes a group's StatefulSet, which asks for endpoints from the site's class.
func (s *site) group(name string, replicas int) {
	s.Helper()
	s.statefulSet(name, replicas, fmt.Sprintf("%s: %s, %s: '41641', %s: x", api.AnnotationStaticEndpointsClass, s.name, api.AnnotationListenPort, api.AnnotationInputsHash))
}

func groupLabels(name string) string {
	return fmt.Sprintf("{%s: 'true', %s: proxygroup, %s: %s}", api.LabelManaged, api.LabelParentKind, api.LabelParentName, name)
}

func (s *site) statefulSet(name string, replicas int, annotations string) {
	s.Helper()
	s.apply(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %[1]s, labels: %[2]s, annotations: {%[3]s}},
		spec: {replicas: %[4]d, selector: {matchLabels: %[2]s}, template: {metadata: {labels: %[2]s}, spec: {containers: [{name: c, image: i}]}}}}`,
		name, groupLabels(name), annotations, replicas)
}

func (s *site) stranger(name string, nodePort int) {
	s.Helper()
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: NodePort, ports: [{port: 80, nodePort: %d}]}}", name, nodePort)
}

// endpoints returns what is published for each Pod.
func (s *site) endpoints() map[string]string {
	services, err := s.server.Client.CoreV1().Services(s.name).List(s.Context(), metav1.ListOptions{LabelSelector: api.LabelManaged})
	s.check(err)
	published := map[string]string{}
	for _, service := range services.Items {
		published[service.Spec.Selector[appsv1.StatefulSetPodNameLabel]] = service.Annotations[api.AnnotationStaticEndpoints]
	}
	return published
}

func (s *site) service(name string) *corev1.Service {
	s.Helper()
	service, err := s.server.Client.CoreV1().Services(s.name).Get(s.Context(), name, metav1.GetOptions{})
	s.check(err)
	return service
}

func (s *site) fault(group string) string {
	set, err := s.server.Client.AppsV1().StatefulSets(s.name).Get(s.Context(), group, metav1.GetOptions{})
	s.check(err)
	return set.Annotations[api.AnnotationStaticEndpointsFault]
}

// metric sums the series of a name that have these label values.
func (s *site) metric(name, labelValue string) (sum float64) {
	families, err := s.telemetry.Registry.Gather()
	s.check(err)
	for _, family := range families {
		for _, series := range family.Metric {
			for _, label := range series.Label {
				if family.GetName() == name && label.GetValue() == labelValue {
					sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
				}
			}
		}
	}
	return sum
}

func (s *site) await(want string, observe func() string) {
	s.Helper()
	rig.Eventually(s, strconv.Quote(want), func() error {
		if got := observe(); got != want {
			return fmt.Errorf("got %q", got)
		}
		return nil
	})
}

func (s *site) awaitEndpoints(want map[string]string) {
	s.Helper()
	s.await(fmt.Sprint(want), func() string { return fmt.Sprint(s.endpoints()) })
}

func (s *site) awaitFault(group, want string) {
	s.Helper()
	s.await(want, func() string { return s.fault(group) })
}
