package members_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plantest"
)

type group = plantest.Group

func withMember() *group {
	g := plantest.NewGroup(api.ProxyGroupTypeEgress)
	g.AddService(plantest.EgressService("db"))
	g.Groups["other"] = &api.ProxyGroup{Spec: api.ProxyGroupSpec{Type: api.ProxyGroupTypeEgress}}
	return g
}

func TestServiceAction(t *testing.T) {
	row := plantest.Table(t, withMember, func(g *group) []string {
		_, action := g.ServiceAction(*g.Member("db"))
		return []string{map[members.Action]string{members.Withdraw: "withdraw", members.Keep: "keep", members.Serve: "serve"}[action]}
	})
	annotate := func(key, value string) func(*group) {
		return func(g *group) { g.Member("db").Service.Annotations[key] = value }
	}
	missing, invalid, moves := func(g *group) { g.Member("db").Service = nil }, annotate(api.AnnotationTailnetFQDN, "db"), annotate(api.AnnotationProxyGroup, "other")
	row("a valid member is served", "serve")
	row("an invalid one keeps what it has", "keep", invalid)
	row("one that is being deleted gets nothing, even if it is invalid", "withdraw", invalid, func(g *group) { plantest.Delete(g.Member("db").Service) })
	row("one that does not exist gets nothing", "withdraw", missing)
	row("one that we cannot see keeps what it has", "keep", missing, func(g *group) { g.Member("db").Unwatched = true })
	row("one that asks for a dedicated proxy leaves", "withdraw", func(g *group) { delete(g.Member("db").Service.Annotations, api.AnnotationProxyGroup) })
	row("one that names another group leaves", "withdraw", moves)
	row("it stays if that group does not exist", "keep", moves, func(g *group) { delete(g.Groups, "other") })
	row("it stays if that group is being deleted", "keep", moves, func(g *group) { plantest.Delete(g.Groups["other"]) })
	row("it stays if that group has another type", "keep", moves, func(g *group) { g.Groups["other"].Spec.Type = api.ProxyGroupTypeIngress })
	row("one that a TenantPolicy refuses keeps what it has", "keep", func(g *group) { g.Member("db").Tenancy.Refusal = "forbidden" })
	row("it leaves for a group in another tailnet", "withdraw", moves, func(g *group) { g.Groups["other"].Spec.Tailnet = "second" })
}

func TestRulesCountOnlyIfThePresentPodSetThem(t *testing.T) {
	const v4, v6 = "10.244.0.1", "fd00::1"
	for name, tc := range map[string]struct {
		pod    []corev1.PodIP
		v4, v6 string
		want   bool
	}{
		"both addresses match":                {[]corev1.PodIP{{IP: v6}, {IP: v4}}, v4, v6, true},
		"an older image reports only IPv4":    {[]corev1.PodIP{{IP: v4}, {IP: v6}}, v4, "", true},
		"an earlier Pod had another address":  {[]corev1.PodIP{{IP: v4}}, "10.244.0.2", "", false},
		"an earlier Pod had another IPv6 one": {[]corev1.PodIP{{IP: v4}, {IP: v6}}, v4, "fd00::2", false},
		"a Pod with only IPv6 must report it": {[]corev1.PodIP{{IP: v6}}, "", "", false},
	} {
		replica := members.Replica{Replica: device.Replica{Pod: &corev1.Pod{Status: corev1.PodStatus{PodIPs: tc.pod}}}}
		if got := replica.IsOwnReport(tc.v4, tc.v6); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestOnlyServingReplicasCountAsAppliedOrBehind(t *testing.T) {
	result := members.NewResult()
	for ordinal := range 4 {
		result.SetApplied(members.Replica{Replica: device.Replica{Ordinal: ordinal}, Serving: ordinal < 2}, ordinal%2 == 0)
	}
	if !result.Applied.Equal(sets.New(0)) || !result.Behind.Equal(sets.New(1)) {
		t.Errorf("%v have applied their config and %v are behind, want 0 and 1", result.Applied, result.Behind)
	}
}

func TestFindTellsKindsApart(t *testing.T) {
	g := withMember()
	g.AddIngress(plantest.Ingress("db"))
	for kind, want := range map[api.Kind]bool{api.KindService: true, api.KindIngress: true, api.KindConnector: false} {
		ref := api.Ref{Kind: kind, Namespace: "shop", Name: "db"}
		if found := g.Find(ref); found.Ref != ref || (found.Object() != nil) != want {
			t.Errorf("%s: got %+v", ref, found)
		}
	}
}
