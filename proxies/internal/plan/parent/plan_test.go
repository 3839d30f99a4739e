package parent_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/peerrelay"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/recorder"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/serve"
	"github.com/tailbridge/tailbridge/proxies/internal/plantest"
)

// subject is a parent, or is missing if object is nil.
type subject struct {
	parent.Inputs
	plantest.World
	object   metav1.Object
	backends serve.Backends
	// collision and hosts are for a Recorder or a PeerRelay.
	collision error
	hosts     map[string][]netip.Addr
	last      parent.Plan
}

func newSubject(kind api.Kind, object metav1.Object) *subject {
	return &subject{Inputs: parent.Inputs{Inputs: plantest.Inputs(api.RefTo(kind, object)), Report: report.New()}, object: object, backends: serve.Backends{"web": plantest.Service("web")}}
}

func exposed() *subject {
	service := plantest.Service("db", api.AnnotationHostname, "db")
	service.Spec.Type, service.Spec.LoadBalancerClass = corev1.ServiceTypeLoadBalancer, new(api.LoadBalancerClass)
	return newSubject(api.KindService, service)
}

func egress() *subject  { return newSubject(api.KindService, plantest.EgressService("db")) }
func ingress() *subject { return newSubject(api.KindIngress, plantest.Ingress("wiki")) }

func connector() *subject {
	return newSubject(api.KindConnector, &api.Connector{ObjectMeta: plantest.Meta("", "router"), Spec: api.ConnectorSpec{
		Hostname: "router", SubnetRouter: &api.SubnetRouter{AdvertiseRoutes: []string{"10.0.0.0/8"}},
	}})
}

func (s *subject) log() []string {
	return s.Reconcile(&s.Inputs.Inputs, func() {
		switch object := s.object.(type) {
		case *corev1.Service:
			s.last = parent.Service(&s.Inputs, object, api.ServiceRules{})
		case *networkingv1.Ingress:
			s.last = parent.Ingress(&s.Inputs, object, s.backends, api.ServiceRules{})
		case *api.Connector:
			s.last = parent.Connector(&s.Inputs, object)
		case *api.Recorder:
			s.last = recorder.Plan(&s.Inputs, object, s.collision)
		case *api.PeerRelay:
			s.last = peerrelay.Plan(&s.Inputs, object, peerrelay.Inputs{Collision: s.collision, Addresses: func(host string) []netip.Addr { return s.hosts[host] }})
		default:
			s.last = parent.Absent(&s.Inputs)
		}
		if edit := s.last.Edit; edit != nil {
			s.object.SetFinalizers(slices.Compact(slices.Sorted(slices.Values(edit.Finalizers))))
			plantest.Annotate(s.object.GetAnnotations(), edit.Annotations)
		}
		s.ApplyService(s.last.Service)
		s.Apply(s.last.Workload)
	})
}

// outcome is what is disrupted on the way, and in the end the state, the addresses that are set, and whether a finalizer is lacking.
func (s *subject) outcome() []string {
	lines := plantest.Disruptions(s.log())
	status := s.last.Status(plan.Outcome{})
	if status.State != "" {
		lines = append(lines, string(status.State))
	}
	if status.SetsAddresses {
		var addresses []string
		for _, address := range status.ServiceAddresses {
			addresses = append(addresses, strings.Fields(address.Hostname+" "+address.IP)...)
		}
		for _, address := range status.IngressAddresses {
			addresses = append(addresses, fmt.Sprint(address.Hostname, ":", address.Ports[0].Port))
		}
		lines = append(lines, fmt.Sprint(addresses))
	}
	if s.object != nil && !parent.HasOurFinalizer(s.object) {
		lines = append(lines, "no finalizer")
	}
	return lines
}

func settle(s *subject)       { s.log() }
func apiDown(s *subject)      { s.Answers, s.Failing = remote.NewAnswers(), plantest.Every }
func deleted(s *subject)      { plantest.Delete(s.object) }
func missingClass(s *subject) { s.Class = plan.Class{Name: "typo"} }
func heldByPool(s *subject)   { s.ServingGroups = []string{"pool"} }
func noBackend(s *subject)    { s.backends = nil }

func annotate(key, value string) func(*subject) {
	return func(s *subject) { s.object.GetAnnotations()[key] = value }
}

var namesPool = annotate(api.AnnotationProxyGroup, "pool")

func poolExists(groupType string, available bool) func(*subject) {
	return func(s *subject) {
		s.Group = plantest.NewGroup(groupType).Group
		s.Group.Status.Conditions = []metav1.Condition{plan.Condition(api.ConditionProxyGroupAvailable, available, "", "")}
		s.Group.Status.Conditions[0].ObservedGeneration = 1
	}
}

func reported(state plan.State, name string) func(*subject) {
	return func(s *subject) {
		s.Report.SetMemberStatus(s.Parent, report.Member{State: state, Name: name, HTTPS: name != ""})
		if name != "" {
			s.Report.Names[name] = report.Name{FQDN: name + "." + plantest.Domain, Addresses: []netip.Addr{netip.MustParseAddr("100.100.0.1"), netip.MustParseAddr("fd7a::1")}}
		}
	}
}

func removed(reason remote.Reason) string {
	return "delete StatefulSet; delete-device device-0 (" + string(reason) + "); delete Secrets of 0; "
}

func TestEveryKindOfParent(t *testing.T) {
	for kind, start := range map[string]func() *subject{"exposed": exposed, "egress": egress, "Ingress": ingress, "Connector": connector} {
		t.Run(kind, func(t *testing.T) {
			restored := func(s *subject) { plantest.Restore(s.Parent.Kind, s.object) }
			onlyBackup := func(s *subject) { plantest.KeepOnlySecrets(&s.Inputs.Inputs) }
			row := plantest.Table(t, start, func(s *subject) []string {
				return slices.DeleteFunc(s.outcome(), func(line string) bool { return !strings.ContainsRune(line, ' ') || line[0] == '[' })
			})
			row("gets a finalizer and one key", "create-key 0")
			row("gets no key without its class", "", missingClass)
			row("keeps its proxy when its class is deleted", "", settle, missingClass)
			row("is cleaned up before its finalizer is released", removed(remote.ParentDeleted)+"no finalizer", settle, deleted)
			row("stops at once while the API fails, and keeps its finalizer", "delete StatefulSet; delete-device device-0 (parent-deleted)", settle, deleted, apiDown)
			row("keeps its finalizer while a group has something of it", "", missingClass, settle, heldByPool, deleted)
			row("is left alone if a later release wrote its record", "", settle, deleted, func(s *subject) { s.Record.Annotations[api.AnnotationFormat] = "3" })
			row("keeps its device if it is merely missing", "delete StatefulSet", settle, func(s *subject) { s.object = nil })
			row("keeps its device if it is restored after its Secret", "", settle, onlyBackup, restored, func(s *subject) {
				object := s.object
				s.object = nil
				settle(s)
				s.object = object
			})
			row("makes no device if it is restored before its Secret", "", settle, onlyBackup, restored, func(s *subject) { s.Replicas = nil })
			row = plantest.Table(t, start, (*subject).log)
			row("costs nothing once it is settled", "", settle, apiDown)
		})
	}
}

func TestAnExposedService(t *testing.T) {
	const dedicated = "ready; [db.example.ts.net 100.64.0.1]"
	pool := poolExists(api.ProxyGroupTypeIngress, true)
	row := plantest.Table(t, exposed, (*subject).outcome)
	row("has its device's address in its own family", dedicated, settle)
	row("says why it has no proxy", "create-key 0; failed; []", apiDown)
	row("keeps its proxy and address when it turns invalid", "invalid", settle, annotate(api.AnnotationTags, "no tag"))
	row("loses its proxy when it no longer asks for one", removed(remote.Unwanted)+"no finalizer", settle, func(s *subject) { s.object.(*corev1.Service).Spec.Type = corev1.ServiceTypeClusterIP })
	row("keeps its proxy while its group does not exist", "pending", settle, namesPool)
	row("keeps its proxy while its group has the wrong type", "invalid", settle, namesPool, poolExists(api.ProxyGroupTypeEgress, true))
	row("keeps its proxy while its group has no replica ready", "pending", settle, namesPool, poolExists(api.ProxyGroupTypeIngress, false))
	row("gives up its proxy for a group that is ready", removed(remote.Unwanted)+"pending; []", settle, namesPool, pool)
	row("has the address that its group reports", "ready; [db.example.ts.net 100.100.0.1]", namesPool, pool, reported(plan.Ready, "db"))
	row("keeps the status of Tailscale's operator until its group reports", "", namesPool, pool, func(s *subject) { s.Group.Status.Conditions[0].ObservedGeneration = 0 })
	row("keeps restored state for a namesake that was never served", "no finalizer", settle, func(s *subject) {
		plantest.KeepOnlySecrets(&s.Inputs.Inputs)
		s.object = plantest.Service("db")
	})
	row("loses its proxy when it is replaced with one that asks for none", removed(remote.ParentDeleted)+"no finalizer", settle, func(s *subject) { s.object = plantest.Service("db") })
	row("is left alone while its Secret has lost its labels", "failed; []", settle, func(s *subject) {
		s.Replicas[0].State, s.Replicas[0].Config, s.Replicas[0].SecretTaken = nil, nil, true
	})
	row("gets no proxy until its former group has released it", "pending", heldByPool)
}

func TestAnEgressService(t *testing.T) {
	pool := poolExists(api.ProxyGroupTypeEgress, true)
	routedBy := func(replicas int) func(*subject) {
		return func(s *subject) {
			service := s.object.(*corev1.Service)
			intent, _ := api.ReadService(service, api.ServiceRules{})
			meta := plantest.Meta("tailscale", "child", api.AnnotationInputsHash, report.EgressHash(service, intent))
			meta.Labels = map[string]string{api.LabelProxyGroup: "pool"}
			s.GroupServices, s.GroupSlices = []*corev1.Service{{ObjectMeta: meta}}, []*discoveryv1.EndpointSlice{{ObjectMeta: meta, Endpoints: make([]discoveryv1.Endpoint, replicas)}}
		}
	}
	row := plantest.Table(t, egress, func(s *subject) []string {
		lines := plantest.Disruptions(s.log())
		for i, condition := range s.last.Status(plan.Outcome{}).Conditions {
			if i == 0 || condition.Type == api.ConditionDNSRecordPublished {
				lines = append(lines, condition.Reason)
			}
		}
		if s.last.Edit != nil {
			lines = append(lines, strings.Replace(s.last.Edit.ExternalName, s.Parent.ChildName(), "proxy", 1))
		}
		return lines
	})
	const proxy, child = "; proxy.tailscale.svc.cluster.local", "; child.tailscale.svc.cluster.local"
	row("leads to its proxy", api.ReasonProxyCreated+proxy, settle)
	row("follows a new target", "withdraw the DNS name db.example.ts.net; replace template; "+api.ReasonProxyCreated+proxy, settle, annotate(api.AnnotationTailnetFQDN, "new."+plantest.Domain))
	row("says that an older one has its DNS name", api.ReasonProxyCreated+"; "+api.ReasonPortsDiffer+proxy, settle, func(s *subject) {
		s.Claimants = []*corev1.Service{plantest.Service("older", api.AnnotationDNSName, "db."+plantest.Domain)}
	})
	row("is not pointed at a group that has nothing for it", api.ReasonNotReadyToRoute, namesPool, pool)
	row("is ready when every replica routes it", api.ReasonReadyToRoute+child, namesPool, pool, routedBy(2))
	row("is partly ready when one does", api.ReasonPartiallyReadyToRoute+child, namesPool, pool, routedBy(1))
	row("is not ready on the endpoints of its former target", api.ReasonNotReadyToRoute+child, namesPool, pool, routedBy(2), annotate(api.AnnotationTailnetFQDN, "new."+plantest.Domain))
	row("is not ready while its group is locked out", api.ReasonNotReadyToRoute+child, namesPool, pool, routedBy(2), func(s *subject) { s.Group.Status.Conditions[0].Reason = api.ReasonLockedOut })
	row("repeats its group's refusal", api.ReasonEgressInvalid, namesPool, pool, reported(plan.Invalid, ""))
	row("waits for a group that does not exist", api.ReasonClusterResourcesNotReady, namesPool)
}

func TestAnIngress(t *testing.T) {
	serves := func(endpoint string) func(*subject) {
		return func(s *subject) { s.Replicas[0].State.Data[kubetypes.KeyHTTPSEndpoint] = []byte(endpoint) }
	}
	const fqdn = "wiki." + plantest.Domain
	pool := poolExists(api.ProxyGroupTypeIngress, true)
	row := plantest.Table(t, ingress, (*subject).outcome)
	row("has an address once its proxy serves HTTPS", "ready; ["+fqdn+":443]", settle, serves(fqdn))
	row("keeps its address while its proxy restarts", "pending", settle, func(s *subject) {
		s.object.(*networkingv1.Ingress).Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{Hostname: fqdn}}
	})
	row("is invalid in a tailnet without HTTPS", "invalid; []", settle, serves(kubetypes.ValueNoHTTPS))
	plain := annotate(api.AnnotationPlainHTTP, "true")
	row("waits for plain HTTP to be served under its name", "pending; []", plain, settle, serves(kubetypes.ValueNoHTTPS))
	row("and then needs no certificate", "ready; ["+fqdn+":80]", plain, settle, serves(kubetypes.ValueNoHTTPS), func(s *subject) {
		s.Replicas[0].State.Data["_serve_1234"] = s.Replicas[0].Reported(pod.ServeConfigKey)
	})
	row("is told that the class annotation is not read", "invalid; no finalizer", annotate(api.AnnotationIngressClass, "tailscale"), func(s *subject) { s.object.(*networkingv1.Ingress).Spec.IngressClassName = nil })
	row("gets no proxy without a backend", "invalid; no finalizer", noBackend)
	row("keeps its device when it loses its backend", "invalid; ["+fqdn+":443]", settle, serves(fqdn), noBackend)
	row("loses its proxy when it changes its class", removed(remote.Unwanted)+"no finalizer", settle, func(s *subject) { s.object.(*networkingv1.Ingress).Spec.IngressClassName = nil })
	row("has no address before its group advertises it", "pending; []", namesPool, pool)
	row("has the name that its group serves, also during a rename", "pending; [old.example.ts.net:443]", namesPool, pool, reported(plan.Pending, "old"))
}

func TestAnUpgradeKeepsTheBackendsProtocol(t *testing.T) {
	row := plantest.Table(t, ingress, func(s *subject) []string {
		settle(s)
		return []string{fmt.Sprint("TLS ", strings.Contains(string(s.Replicas[0].Reported(pod.ServeConfigKey)), "https+insecure"))}
	})
	namedTLS := func(s *subject) {
		s.backends = serve.Backends{"web": plantest.Service("web")}
		s.backends["web"].Spec.Ports[0].Name = "https-admin"
	}
	released := func(s *subject) { delete(s.object.GetAnnotations(), api.AnnotationServedAs) }
	row("a new Ingress follows the Service", "TLS true", namedTLS)
	row("and follows its edits", "TLS true", settle, namedTLS)
	row("one of format 1 does not", "TLS false", settle, released, namedTLS)
	row("even if its Service was away then", "TLS false", settle, released, noBackend, settle, namedTLS)
	row("until it is told to", "TLS true", settle, released, namedTLS, settle, annotate(api.AnnotationBackendProtocol, " Auto"))
	row("a typo changes nothing", "TLS true", annotate(api.AnnotationBackendProtocol, "https"), settle, annotate(api.AnnotationBackendProtocol, "htps"))
}

func TestARevocationTakesEffectWhileOtherThingsFail(t *testing.T) {
	funnel := func(value string) func(*subject) { return annotate(api.AnnotationFunnel, value) }
	offers := func(s *subject) []string {
		settle(s)
		config := string(s.Replicas[0].Config.Data[pod.ServeConfigKey]) + string(s.Replicas[0].Config.Data["cap-107.hujson"])
		return slices.DeleteFunc([]string{"10.96.0.10", "AllowFunnel", "10.0.0.0/8"}, func(part string) bool { return !strings.Contains(config, part) })
	}
	row := plantest.Table(t, ingress, offers)
	row("Funnel is on", "10.96.0.10; AllowFunnel", funnel("true"))
	row("Funnel is turned off", "10.96.0.10", funnel("true"), settle, apiDown, missingClass, funnel("false"))
	row("an unclear value does not turn Funnel on", "10.96.0.10", funnel("ture"))
	row("a deleted backend gets no traffic", "", settle, apiDown, missingClass, noBackend)
	invalid := annotate(api.AnnotationTags, "no tag")
	row("an invalid edit leaves all as it is", "10.96.0.10; AllowFunnel", funnel("true"), settle, invalid)
	row("an invalid Ingress still turns Funnel off", "10.96.0.10", funnel("true"), settle, invalid, funnel("false"))
	row("an invalid Ingress still loses a deleted backend", "", settle, invalid, noBackend)
	row("so does one that waits for its group", "", settle, namesPool, noBackend)
	row = plantest.Table(t, connector, offers)
	row("a route is advertised", "10.0.0.0/8")
	row("a route is withdrawn", "", settle, apiDown, missingClass, func(s *subject) { s.object.(*api.Connector).Spec.SubnetRouter = nil })
}

func TestAConnector(t *testing.T) {
	edit := func(change func(*api.ConnectorSpec)) func(*subject) {
		return func(s *subject) { change(&s.object.(*api.Connector).Spec) }
	}
	row := plantest.Table(t, connector, func(s *subject) []string {
		lines := s.outcome()
		if status := s.last.Status(plan.Outcome{}).Connector; status != nil {
			lines = append(lines, fmt.Sprintf("%d devices for %s", len(status.Devices), status.SubnetRoutes))
		}
		return lines
	})
	row("lists its devices and routes", "create-key 0; create-key 1; ready; 2 devices for 10.0.0.0/8", edit(func(spec *api.ConnectorSpec) { spec.Replicas, spec.HostnamePrefix = new(int32(2)), "router" }))
	row("is not ready without replicas", "pending; 0 devices for 10.0.0.0/8", edit(func(spec *api.ConnectorSpec) { spec.Replicas = new(int32(0)) }))
	row("keeps its proxy with an invalid route", "invalid", settle, edit(func(spec *api.ConnectorSpec) { spec.SubnetRouter.AdvertiseRoutes[0] = "10.0.0.1/8" }))
	row("scales down without its class", "scale to 0; delete-device device-0 (unwanted); delete Secrets of 0; failed; 0 devices for 10.0.0.0/8", settle, missingClass, edit(func(spec *api.ConnectorSpec) { spec.Replicas = new(int32(0)) }))
	row("is left alone when spec.tailnet is added", "invalid", settle, func(s *subject) { s.Tailnet.Moved = "the devices stay" }, edit(func(spec *api.ConnectorSpec) { spec.Replicas = new(int32(0)) }))
}

func TestOnlyAServedBackendIsReportedAsUnready(t *testing.T) {
	row := plantest.Table(t, ingress, func(s *subject) (reasons []string) {
		settle(s)
		for _, condition := range s.last.Status(plan.Outcome{}).Conditions[1:] {
			reasons = append(reasons, condition.Reason)
		}
		return reasons
	})
	row("the default backend", api.ReasonNoReadyEndpoints, func(s *subject) { s.UnreadyBackends = []string{"web"} })
	row("one that no served path leads to", "", func(s *subject) { s.UnreadyBackends = []string{"other"} })
}
