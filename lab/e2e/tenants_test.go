//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/manifest"
	"github.com/tailbridge/tailbridge/lab/scenario"
)

// twoTenants labels the scenario's namespace, which is the shop's, and makes the bank's, b$ID. Each has the tag tag:<namespace>.
func twoTenants(s *scenario.Scenario) (shop, bank string) {
	s.Helper()
	s.AddPolicy(`"tagOwners": {"tag:b$ID": ["tag:k8s-operator"]}, "autoApprovers": {"services": {"tag:b$ID": ["$TAG"]}},
"grants": [{"src": ["$ID@lab.example", "tag:b$ID"], "dst": ["$ID@lab.example", "tag:b$ID"], "ip": ["*"]}],`)
	s.Apply(`
{apiVersion: v1, kind: Namespace, metadata: {name: $NAMESPACE, labels: {tenants: $ID}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: b$ID, labels: {tenants: $ID}}}`)
	return s.Namespace, "b" + s.ID
}

// applyTenantPolicy applies a policy for the namespaces of twoTenants, and waits until the operator has read it.
func applyTenantPolicy(s *scenario.Scenario, base, limits string) *scenario.Object {
	s.Helper()
	policy := s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: TenantPolicy, metadata: {name: ` + base + `-$ID},
  spec: {namespaceSelector: {matchLabels: {tenants: $ID}}, ` + limits + `}}`)
	policy.AwaitTrue(api.ConditionTenantPolicyReady)
	policy.AwaitField(".status.namespaces", "2")
	return policy
}

// A tenantObject is a manifest with placeholders for its name, its namespace and labels, and its annotations.
type tenantObject string

const (
	tenantService  tenantObject = `{apiVersion: v1, kind: Service, metadata: {name: %s, %s, annotations: {%s}}, spec: {selector: {app: wiki}, ports: [{port: 80}]}}`
	tenantBalancer tenantObject = `{apiVersion: v1, kind: Service, metadata: {name: %s, %s, annotations: {%s}},
  spec: {type: LoadBalancer, loadBalancerClass: tailscale, allocateLoadBalancerNodePorts: false, selector: {app: wiki}, ports: [{port: 80}]}}`
	tenantEgress tenantObject = `{apiVersion: v1, kind: Service, metadata: {name: %s, %s, annotations: {%s}},
  spec: {type: ExternalName, externalName: pending.invalid, ports: [{port: 80}]}}`
	tenantIngress tenantObject = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %[1]s, %[2]s, annotations: {%[3]s}},
  spec: {ingressClassName: tailscale, tls: [{hosts: [%[1]s]}], defaultBackend: {service: {name: wiki, port: {number: 80}}}}}`
)

// in renders the object. Each annotation is "key=value", and a key without a prefix is Tailscale's.
func (o tenantObject) in(namespace, name string, annotations ...string) string {
	var entries []string
	for _, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, "=")
		if !strings.Contains(key, "/") {
			key = "tailscale.com/" + key
		}
		entries = append(entries, fmt.Sprintf("%s: %q", key, value))
	}
	return fmt.Sprintf(string(o), name, "namespace: "+namespace, strings.Join(entries, ", "))
}

// labelledAsChild adds the label of the operator's own objects, which a TenantPolicy's admission policy does not
// check.
func labelledAsChild(text string) string {
	return strings.Replace(text, "annotations:", `labels: {`+api.LabelManaged+`: "true"}, annotations:`, 1)
}

// admits is a check that the API server would store a manifest.
func admits(s *scenario.Scenario, text string) func() error {
	s.Helper()
	documents, err := manifest.Parse([]byte(text))
	s.Must(err)
	resource, err := s.Lab.Manifests.Resource(documents[0], s.Namespace)
	s.Must(err)
	return func() error {
		_, err := resource.Apply(s.Ctx, documents[0].GetName(), documents[0], metav1.ApplyOptions{FieldManager: "tenant", Force: true, DryRun: []string{metav1.DryRunAll}})
		return err
	}
}

// admissionRefuses is a check that the API server would refuse a manifest, with each of parts in its answer.
func admissionRefuses(s *scenario.Scenario, text string, parts ...string) func() error {
	attempt := admits(s, text)
	return func() error { return scenario.Contains(fmt.Sprint(attempt()), append(parts, "denied request")...) }
}

// tenantLimits give each tenant a tag, names, a group, a class and machines of its own.
const tenantLimits = `tags: ["tag:{namespace}"], hostnames: ["*-{namespace}"], proxyGroups: ["group-{namespace}"],
  proxyClasses: ["class-{namespace}"], egressTargets: ["*-{namespace}.$DOMAIN", 100.64.9.0/24], funnel: false`

// A forbiddenObject is a manifest, and what tenantLimits forbid in it.
type forbiddenObject struct{ text, why string }

func forbiddenObjects(shop, bank string) []forbiddenObject {
	expose, tag, name, group := "expose=true", "tags=tag:"+shop, "hostname=web-"+shop, "proxy-group=group-"+shop
	return []forbiddenObject{
		{tenantService.in(shop, "tag", expose, name, "tags=tag:"+shop+",tag:"+bank), "the tag tag:" + bank},
		{tenantService.in(shop, "default-tag", expose, name), "the tag tag:k8s"},
		{tenantService.in(shop, "name", expose, tag, "hostname=web-"+bank), "the host name web-" + bank},
		{tenantBalancer.in(shop, "default-name", tag), "the host name " + shop + "-default-name"},
		{tenantIngress.in(shop, "site-"+bank, tag), "the host name site-" + bank},
		{tenantIngress.in(shop, "member-"+bank, tag, group), "the host name member-" + bank},
		{tenantIngress.in(shop, "public-"+shop, tag, "funnel=true"), "Funnel"},
		{tenantService.in(shop, "class", expose, tag, name, "proxy-class=class-"+bank), "the ProxyClass class-" + bank},
		{tenantBalancer.in(shop, "group", tag, name, "proxy-group=group-"+bank), "the ProxyGroup group-" + bank},
		{tenantEgress.in(shop, "target", tag, name, "tailnet-fqdn=vault-"+bank+".lab.ts.net"), "the egress target vault-" + bank},
		{tenantEgress.in(shop, "member", group, "tailnet-fqdn=vault-"+bank+".lab.ts.net"), "the egress target vault-" + bank},
		{tenantService.in(bank, "shops", expose, tag, name), "the tag tag:" + shop},
	}
}

// awaitRefused applies the object, which admission must let pass, and waits until the operator refuses it.
func (o forbiddenObject) awaitRefused(s *scenario.Scenario) {
	s.Helper()
	object := s.Apply(o.text)
	object.AwaitFalse(api.ConditionPolicyAllowed, api.ReasonRefused, o.why)
	s.Must(scenario.Equal(fmt.Sprint(object.Children()), "[]"))
}

func TestTenantsGetOnlyWhatTheirPolicyAllows(t *testing.T) {
	s := scenario.Shared(t)
	shop, bank := twoTenants(s)
	policy, forbidden := applyTenantPolicy(s, "tenants", tenantLimits), forbiddenObjects(shop, bank)
	expose, tag, name, group := "expose=true", "tags=tag:"+shop, "hostname=web-"+shop, "proxy-group=group-"+shop
	for _, object := range forbidden {
		s.Eventually("admission refuses "+object.why, admissionRefuses(s, object.text, policy.Name+" forbids "+object.why))
	}
	dedicated, member := tenantService.in(shop, "web", expose, tag, name, "proxy-class=class-"+shop), tenantEgress.in(shop, "db", group, "tailnet-fqdn=db-"+shop+".lab.ts.net.")
	for _, text := range []string{
		dedicated, member, tenantIngress.in(shop, "site-"+shop, tag), tenantService.in(shop, "plain"),
		tenantService.in(bank, "web", expose, "tags=tag:"+bank, "hostname=web-"+bank),
		tenantService.in("default", s.Name("unselected"), expose, tag, name),
	} {
		s.Must(admits(s, text)())
	}

	// The admission policy cannot check an address, and skips objects with the label of a child. The operator ignores
	// such a Service, and checks such an Ingress itself.
	s.Apply(labelledAsChild(forbidden[0].text))
	forbiddenObject{tenantEgress.in(shop, "address", tag, name, "tailnet-ip=100.64.10.1"), "the egress target 100.64.10.1"}.awaitRefused(s)
	forbiddenObject{labelledAsChild(tenantIngress.in(shop, "site-"+bank, tag)), "the host name site-" + bank}.awaitRefused(s)
	policy.AwaitField(".status.forbidden", "2")

	// Each policy must allow an object, and an invalid one allows nothing new.
	second := applyTenantPolicy(s, "groups-only", "dedicatedProxies: false")
	s.Eventually("the second policy refuses what the first allows", admissionRefuses(s, dedicated, second.Name+" forbids dedicated proxies"))
	forbiddenObject{labelledAsChild(tenantIngress.in(shop, "site-"+shop, tag)), "dedicated proxies"}.awaitRefused(s)
	s.Must(admits(s, member)())
	second.Patch("spec: {tags: [shop]}")
	second.AwaitFalse(api.ConditionTenantPolicyReady, api.ReasonTenantPolicyInvalid, "spec.tags")
	forbiddenObject{member, second.Name + " is invalid"}.awaitRefused(s)

	checkTenantCannotWiden(s, policy)
	for _, key := range s.Tailnet().Keys {
		if key.Is("tag:"+shop) || key.Is("tag:"+bank) {
			s.Errorf("a refused object got an auth key: %s", key.Description)
		}
	}
}

// checkTenantCannotWiden checks that the administrator of the shop's namespace cannot give the shop more access.
func checkTenantCannotWiden(s *scenario.Scenario, policy *scenario.Object) {
	s.Helper()
	s.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}, subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: tenant-$ID}]}`)
	asTenant := func(args ...string) error {
		_, err := s.Lab.Kubectl(s.Ctx, append([]string{"--as", s.Name("tenant"), "--namespace", s.Namespace, "--dry-run=server"}, args...)...)
		return err
	}
	s.Eventually("the tenant may make a Service", func() error { return asTenant("create", "service", "clusterip", "own", "--tcp=80") })
	s.Must(scenario.Contains(fmt.Sprint(asTenant("delete", "tenantpolicy", policy.Name)), "Forbidden"))
	s.Must(scenario.Contains(fmt.Sprint(asTenant("label", "namespace", s.Namespace, "tenants-")), "Forbidden"))
}

func TestTenantPolicyStopsAProxyUntilItIsCorrected(t *testing.T) {
	s := scenario.Shared(t)
	shop, bank := twoTenants(s)
	laptop := s.Machine("laptop")
	// The shop has taken the bank's tag.
	web := s.Apply(tenantService.in(shop, "web", "expose=true", "tags=tag:"+bank, "hostname=web-"+shop))
	egress := s.Apply(tenantEgress.in(bank, "laptop", "tags=tag:"+bank, "hostname=out-"+bank, "tailnet-fqdn="+laptop.Name))
	s.Backend("wiki")
	web.AwaitTrue(api.ConditionProxyReady)
	device := s.AwaitDevice("web-" + shop)
	shopServes, bankReaches := laptop.Fetches("http://"+device.Addresses[0].String(), "wiki 80"), s.Client().Fetches("http://laptop."+bank, laptop.Name)
	s.Eventually("the shop is served", shopServes)
	s.Eventually("and so is the bank", bankReaches)
	shopPods, bankPods := web.AwaitPods(1), egress.AwaitPods(1)

	policy := applyTenantPolicy(s, "tenants", `reportOnly: true, tags: ["tag:{namespace}"], hostnames: ["*-{namespace}"], egressTargets: [laptop-$ID.$DOMAIN, 100.64.9.0/24], maxDevices: 1`)
	policy.AwaitField(".status.forbiddenObjects[*]['namespace', 'name']", shop+" web")
	web.AwaitFalse(api.ConditionPolicyAllowed, api.ReasonWouldBeRefused, "the tag tag:"+bank)
	s.Must(errors.Join(shopServes(), s.NotRestarted(shopPods...)()))

	policy.Patch("spec: {reportOnly: false}")
	web.AwaitFalse(api.ConditionPolicyAllowed, api.ReasonStopped, "the tag tag:"+bank)
	web.AwaitPods(0)
	s.Must(scenario.Fails(shopServes)())
	s.Must(scenario.Fails(s.NoDevice(device.ID))())

	web.Annotate(api.AnnotationTags, "tag:"+shop)
	web.AwaitNoCondition(api.ConditionPolicyAllowed)
	s.Eventually("the correction restores the shop, at its old address", shopServes)
	s.Must(scenario.Equal(fmt.Sprint(s.AwaitDevice(device.ID).Tags), "[tag:"+shop+"]"))
	policy.AwaitField(".status.forbidden", "0")
	shopPods = web.AwaitPods(1)

	edit := tenantService.in(shop, "web", "expose=true", "tags=tag:"+shop, "hostname=web-"+bank)
	s.Must(admissionRefuses(s, edit, "the host name web-"+bank)())
	egress.Patch("metadata: {annotations: {tailscale.com/tailnet-fqdn: null, tailscale.com/tailnet-ip: 100.64.10.1}}")
	egress.AwaitFalse(api.ConditionPolicyAllowed, api.ReasonRefused, "the egress target 100.64.10.1", "served as before")

	// The bank's one device is its older Service's, although the newer one's name sorts first.
	newest := s.Apply(tenantService.in(bank, "extra", "expose=true", "tags=tag:"+bank, "hostname=extra-"+bank))
	newest.AwaitFalse(api.ConditionPolicyAllowed, api.ReasonRefused, "more than 1 device")
	s.Consistently(2*time.Second, "both tenants are served as before", func() error {
		return errors.Join(shopServes(), bankReaches(), s.NotRestarted(append(shopPods, bankPods...)...)(), scenario.Equal(s.AwaitDevice(device.ID).Name, device.Name))
	})
	s.Must(scenario.Equal(fmt.Sprint(newest.Children()), "[]"))
	egress.Delete()
	newest.AwaitNoCondition(api.ConditionPolicyAllowed)
	newest.Child("StatefulSet")
}

func TestProxyGroupPolicyRefusesAtAdmission(t *testing.T) {
	s := scenario.Shared(t)
	shop, bank := twoTenants(s)
	const target = "tailnet-fqdn=nobody.lab.ts.net"
	in, out := "proxy-group="+s.Name("in"), "proxy-group="+s.Name("out")
	older := s.Apply(tenantEgress.in(shop, "older", in, target))
	older.Patch("metadata: {finalizers: [lab.test/hold]}")
	policy := s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroupPolicy, metadata: {name: groups}, spec: {ingress: [in-$ID], egress: [out-$ID]}}`)
	policy.AwaitTrue(api.ConditionProxyGroupPolicyReady, api.ReasonEnforced)

	egress := tenantEgress.in(shop, "db", in, target)
	for _, text := range []string{egress, labelledAsChild(egress), tenantIngress.in(shop, "site", out), tenantBalancer.in(shop, "web", out), tenantService.in(shop, "web", "expose=true", out)} {
		s.Eventually("a group that is not listed for its direction is refused", admissionRefuses(s, text, "no ProxyGroupPolicy of this namespace allows"))
	}
	for _, text := range []string{
		tenantEgress.in(shop, "db", out, target), tenantIngress.in(shop, "site", in), tenantBalancer.in(shop, "web", in), tenantEgress.in(bank, "db", in, target),
		`{apiVersion: v1, kind: Service, metadata: {name: plain}, spec: {ports: [{port: 80}]}}`,
	} {
		s.Must(admits(s, text)())
	}
	_, err := s.Lab.Client.CoreV1().Services(shop).Patch(s.Ctx, older.Name, types.StrategicMergePatchType,
		[]byte(`{"metadata": {"$deleteFromPrimitiveList/finalizers": ["lab.test/hold"]}}`), metav1.PatchOptions{})
	s.Must(err)
	older.Delete()

	more := s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroupPolicy, metadata: {name: more}, spec: {egress: [in-$ID]}}`)
	s.Eventually("any policy can allow a group", admits(s, egress))
	more.Delete()
	s.Eventually("it is refused again", admissionRefuses(s, egress))
	policy.Delete()
	s.Eventually("without a policy, any group is allowed", admits(s, egress))
}
