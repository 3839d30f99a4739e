package egress_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"tailscale.com/kube/egressservices"

	"github.com/tailbridge/tailbridge/api"
	plangroup "github.com/tailbridge/tailbridge/proxies/internal/plan/group"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plantest"
)

type group = plantest.Group

// routing returns a group that routes the Service "db".
func routing() *group {
	g := plantest.NewGroup(api.ProxyGroupTypeEgress)
	g.AddService(plantest.EgressService("db"))
	g.Settle()
	return g
}

// outcome is what is disrupted on the way, each member's ports and replicas in the end, and who is not ready.
func outcome(g *group) []string {
	lines := plantest.Disruptions(g.Settle())
	for _, slice := range g.EndpointSlices {
		member, _ := api.ParentOf(slice)
		line := member.Name
		for _, port := range slice.Ports {
			line += fmt.Sprint(":", *port.Port)
		}
		line += " via"
		for _, endpoint := range slice.Endpoints {
			line += " " + endpoint.Addresses[0][len("10.244.0."):]
		}
		lines = append(lines, line)
	}
	return slices.Concat(lines, g.Troubled())
}

const (
	routed = "db:10000 via 0 1"
	onOne  = "withdraw endpoints of db, leaving 1; db:10000 via 1"
)

func settle(g *group)   { g.Settle() }
func stalled(g *group)  { g.Stalled = true }
func addCache(g *group) { g.AddService(plantest.EgressService("cache")) }

func nodeDown(ordinal int) func(*group) {
	return func(g *group) { g.Replicas[ordinal].NodeDown = true }
}

func target(name string) func(*group) {
	return func(g *group) { g.Member("db").Service.Annotations[api.AnnotationTailnetFQDN] = name }
}

func addPorts(name string, count int32, protocol corev1.Protocol) func(*group) {
	return func(g *group) {
		for i := range count {
			spec := &g.Member(name).Service.Spec
			spec.Ports = append(spec.Ports, corev1.ServicePort{Name: fmt.Sprint("port-", i), Port: 1000 + i, Protocol: protocol})
		}
	}
}

func TestMembers(t *testing.T) {
	row := plantest.Table(t, routing, outcome)
	row("a new one gets a port of its own", routed+"; cache:10001 via 0 1", addCache)
	row("a new one gets no endpoints before the replicas have its rules", routed, stalled, addCache)
	row("a target that the replicas cannot see is reported", routed+"; cache is pending", addCache, func(g *group) { g.Invisible = "cache." + plantest.Domain })
	row("an added port costs the others no endpoint", "db:10000:10001 via 0 1", addPorts("db", 1, corev1.ProtocolUDP))
	row("an added port waits for the replicas", routed, stalled, addPorts("db", 1, corev1.ProtocolUDP))
	row("a former target is no longer reached", "withdraw the DNS name db.example.ts.net; withdraw endpoints of db, leaving 0; db:10000 via", stalled, target("new."+plantest.Domain))
	mapped := func(annotation string) func(*group) {
		return func(g *group) {
			service := g.Member("db").Service
			service.Annotations[api.AnnotationUseTargetPorts], service.Spec.Ports[0].TargetPort = annotation, intstr.FromInt(8080)
		}
	}
	forwards := plantest.Table(t, routing, func(g *group) []string {
		g.Settle()
		return regexp.MustCompile(`"targetPort":\d+`).FindAllString(string(g.Mounted()[egressservices.KeyEgressServices]), -1)
	})
	forwards("a targetPort alone changes nothing", `"targetPort":80`, mapped(""))
	forwards("with the annotation it is used", `"targetPort":8080`, mapped("True"))
	forwards("and is kept through an invalid edit", `"targetPort":8080`, mapped("true"), settle, mapped("ture"))
	row("a mapped port is routed", routed, mapped("true"), settle)
	row("an invalid one keeps its route", routed, target("not a name"))
	row("an SCTP port is refused, and the route stays", routed+"; db is invalid", addPorts("db", 1, corev1.ProtocolSCTP))
	row("an edit that does not fit is refused, and both keep their routes", routed+"; cache:10001 via 0 1; db is invalid", addCache, settle, addPorts("db", 999, corev1.ProtocolTCP))
	row("a newcomer with the same key in the config is refused", routed+"; b-c:10001 via 0 1; c is invalid",
		func(g *group) { g.AddService(plantest.EgressService("b-c")) }, settle, func(g *group) {
			service := plantest.EgressService("c")
			service.Namespace = "shop-b"
			g.AddService(service)
		})
	row("one that we cannot see keeps its route", routed, func(g *group) { *g.Member("db") = members.Member{Ref: g.Member("db").Ref, Unwatched: true} })
	row("a deleted one loses its route while everything else fails", "delete Service of db", stalled, func(g *group) {
		plantest.Delete(g.Member("db").Service)
		g.Failing, g.ReportRefused = plantest.Every, true
	})
	row("a lost config is rebuilt with the same ports", routed+"; cache:10001 via 0 1", addCache, settle, func(g *group) { g.Config = nil })
}

func TestFailover(t *testing.T) {
	row := plantest.Table(t, routing, outcome)
	row("a replica on a node that is not ready is passed over", onOne, nodeDown(0))
	row("it is back when its node is", routed, nodeDown(0), settle, func(g *group) { g.Replicas[0].NodeDown = false })
	row("the last replicas stay, whatever their nodes say", routed, nodeDown(0), nodeDown(1))
	row("a stopping Pod is withdrawn without Tailscale", onOne, (*group).ForgetAnswers, func(g *group) {
		g.Silent = true
		plantest.Delete(g.Replicas[0].Pod)
	})
	row("rules that an earlier Pod reported do not count", onOne, stalled, func(g *group) { g.Replicas[0].Pod.Status.PodIPs[0].IP = "10.244.0.9" })
	row("a replica on a node that is not ready stays while the other has no rules", onOne, stalled, nodeDown(1),
		func(g *group) { delete(g.Replicas[0].State.Data, egressservices.KeyEgressServices) })
}

func TestANewMemberWaitsBrieflyForAllReplicas(t *testing.T) {
	onlyOneHasIt := func(g *group) {
		old := g.Replicas[0].Reported(egressservices.KeyEgressServices)
		addCache(g)
		g.Settle()
		g.Replicas[0].State.Data[egressservices.KeyEgressServices], g.EndpointSlices, g.Stalled = old, g.EndpointSlices[:1], true
	}
	row := plantest.Table(t, routing, outcome)
	row("it is held back at first", routed, onlyOneHasIt)
	row("it is published after a second", routed+"; cache:10001 via 1", onlyOneHasIt, func(g *group) { g.PartlyAppliedSince = g.Now.Add(-time.Second) })
}

func TestReplicasLookAgainForATargetThatTheyCannotSee(t *testing.T) {
	row := plantest.Table(t, routing, func(g *group) []string { return plantest.Only(g.Settle(), "write config") })
	invisible, aMinute := func(g *group) { g.Invisible = "db." + plantest.Domain }, func(g *group) { g.Now = g.Now.Add(time.Minute) }
	row("not at once", "", invisible, settle)
	row("within a minute", "write config", invisible, settle, aMinute)
	row("not once they have found it", "", invisible, settle, func(g *group) { g.Invisible = "" }, settle, aMinute)
}

func TestReplicasLookAgainForANameThatHasLostItsAddress(t *testing.T) {
	row := plantest.Table(t, routing, func(g *group) []string { return plantest.Only(g.Settle(), "write config") })
	listed := func(presence remote.Presence, addresses ...netip.Addr) func(*group) {
		return func(g *group) {
			g.Tailnet.Targets = map[string]remote.Target{"db." + plantest.Domain: {Presence: presence, Addresses: addresses, Changed: g.Now}}
		}
	}
	found, other := netip.MustParseAddr("100.64.0.99"), netip.MustParseAddr("100.64.0.7")
	row("not while it has it", "", listed(remote.Present, other, found))
	row("not while nothing is known of it", "", listed(remote.Unknown))
	row("when it has another", "write config", listed(remote.Present, other))
	row("when it has none", "write config", listed(remote.Absent))
	row("not when it was only renamed", "", func(g *group) {
		g.Tailnet.Targets = map[string]remote.Target{"db." + plantest.Domain: {Presence: remote.Absent, InUse: sets.New(found.String())}}
	})
	row("not again at once", "", listed(remote.Absent), settle)
	row("again soon after the change", "write config", listed(remote.Absent), settle, func(g *group) { g.Now = g.Now.Add(4 * time.Second) })

	row = plantest.Table(t, routing, func(g *group) (says []string) {
		for _, member := range plangroup.New(&g.Inputs).Report.Members {
			says = append(says, fmt.Sprintf("%s: %.46s", member.State, member.Message))
		}
		return says
	})
	row("a member with the right address has no report", "", listed(remote.Present, found))
	row("one with another does", "pending: a replica still forwards to an address that db", listed(remote.Present, other))
}

// The nameserver leaves out the cluster IP of a family whose slice is empty.
func TestAFamilyThatIsNotForwardedHasAnEmptySlice(t *testing.T) {
	g := routing()
	g.Services[0].Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
	var got []string
	for _, slice := range plangroup.New(&g.Inputs).Egress.Members[0].Slices {
		got = append(got, fmt.Sprint(slice.AddressType, " ", len(slice.Endpoints)))
	}
	if want := []string{"IPv4 2", "IPv6 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
