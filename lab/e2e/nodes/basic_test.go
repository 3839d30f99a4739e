//go:build e2e

package nodes

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// checkIPTables waits for TCP and UDP to pass each address, and finds the rules that carry them.
func checkIPTables(s *scenario.Scenario, proxy corev1.Pod, echoes func(network, address string) func() error, addresses []string) {
	s.Helper()
	s.Must(scenario.Equal(len(addresses) > 0, true))
	for _, address := range addresses {
		s.Eventually("TCP passes "+address, echoes("tcp", net.JoinHostPort(address, "5432")))
		s.Eventually("UDP passes "+address, echoes("udp", net.JoinHostPort(address, "7")))
	}
	for _, program := range []string{"iptables", "ip6tables"} {
		rules, err := s.Exec(proxy.Namespace, proxy.Name, program, "-w", "-t", "nat", "-S")
		s.Must(errors.Join(err, scenario.Contains(rules, "-j DNAT")))
	}
}

func TestEgressWithIPTables(t *testing.T) {
	s := scenario.Shared(t)
	books, ledger, client := s.Machine("books"), s.Machine("ledger"), s.Client()
	dedicated := s.ApplyExample("egress.yaml", "name: ledger", "name: books", "ledger.lab.ts.net", books.Name)
	member := s.ApplyExample("group-egress.yaml", "outbound", s.Name("outbound"), "ledger.lab.ts.net", ledger.Name, "type: egress", "type: egress\n  replicas: 1")
	for _, target := range []*scenario.Machine{books, ledger} {
		s.Eventually("a Pod reaches "+target.Name, client.Fetches("https://"+target.Name, target.Name))
	}
	proxy := dedicated.AwaitPods(1)[0]
	checkIPTables(s, proxy, client.Echoes, scenario.Addresses(proxy))
	group := s.Object(api.GroupVersion.String(), "ProxyGroup", "", s.Name("outbound"))
	// The image's iptables rules for a group's IPv6 targets are wrong.
	checkIPTables(s, group.AwaitPods(1)[0], client.Echoes, []string{member.Child("Service").Field(".spec.clusterIP")})
	member.AwaitFalse(api.ConditionSettingsApplied, "IPv6", "nftables")
}

func TestIngressWithIPTables(t *testing.T) {
	s := scenario.Shared(t)
	group := s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: inbound-$ID}, spec: {type: ingress, replicas: 1}}`)
	member := s.ApplyExample("group-expose.yaml", "inbound", group.Name, "hostname: database", "hostname: "+s.Name("database"))
	exposed := s.ApplyExample("expose.yaml", "hostname: wiki", "hostname: "+s.Name("exposed"), " name: wiki", " name: exposed")
	s.ApplyExample("ingress-same-url.yaml", "[wiki]", "["+s.Name("wiki")+"]")
	s.Backend("wiki")
	laptop := s.Machine("laptop")
	member.AwaitTrue(api.ConditionIngressConfigured)
	checkIPTables(s, group.AwaitPods(1)[0], laptop.Echoes, strings.Fields(member.Field(".status.loadBalancer.ingress[*].ip")))
	exposed.AwaitTrue(api.ConditionProxyReady)
	s.Eventually("TCP reaches the exposed Service", laptop.Fetches("http://"+s.FQDN("exposed"), "wiki 8080"))
	s.Eventually("and so does UDP", laptop.Echoes("udp", s.FQDN("exposed")+":7"))
	s.Eventually("the tailnet reaches the Ingress", laptop.Fetches("https://"+s.FQDN("wiki"), "wiki 8080"))
	s.Eventually("and so does a Pod", s.Client().Fetches("https://"+s.FQDN("wiki"), "wiki 8080"))
}

func TestStaticEndpointsCarryTrafficOnSeveralNodes(t *testing.T) {
	s := scenario.Shared(t)
	label, all := "lab.test/"+s.ID, workers.Names(s.Lab.Workers)
	choose := func(node, value string) {
		s.Object("v1", "Node", "", node).Patch(fmt.Sprintf("metadata: {labels: {%s: %s}}", label, value))
	}
	s.Apply(`
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: direct-$ID}
spec: {staticEndpoints: {nodePort: {ports: [{port: 31800, endPort: 31809}], addressSource: InternalIP, selector: {` + label + `: edge}}}}`)
	wiki := s.ApplyExample("expose.yaml", "hostname: wiki", "hostname: "+s.Name("wiki")+"\n    "+api.AnnotationProxyClass+": "+s.Name("direct"))
	s.Backend("wiki")
	pod, device, observer := wiki.AwaitPods(1)[0], s.AwaitDevice(s.Name("wiki")), s.Machine("observer")
	// The proxy's own node is first, and the others must forward to it.
	for _, node := range append([]string{pod.Spec.NodeName}, slices.DeleteFunc(slices.Clone(all), func(name string) bool { return name == pod.Spec.NodeName })...) {
		choose(node, "edge")
		address := s.Object("v1", "Node", "", node).Field(".status.addresses[0].address")
		// The proxy reads its config some time before the tailnet learns of the change.
		s.Eventually("only "+node+" is advertised", func() error {
			advertised, err := advertisedNodes(s, observer, device)
			return errors.Join(err, scenario.Equal(strings.Join(advertised, " "), address))
		})
		// A machine keeps using a path that works, so the test starts a new machine for each node.
		laptop := s.MachineWith(machine.Spec{Hostname: s.Name("to-" + node), Isolated: true})
		s.Eventually("the laptop connects through "+node, func() error {
			fetchErr := laptop.Fetches("http://"+s.FQDN("wiki"), "wiki 8080")()
			path, err := laptop.Path(s.Ctx, s.Name("wiki"))
			return errors.Join(fetchErr, err, scenario.Contains(path, address+":3180"))
		})
		choose(node, "null")
	}
	s.Must(s.NotRestarted(pod)())
}

// advertisedNodes returns the IPv4 addresses of a device's static endpoints, as a peer has them from the coordination server.
func advertisedNodes(s *scenario.Scenario, peer *scenario.Machine, device tailnet.Device) (addresses []string, err error) {
	output, err := peer.Tailscale(s.Ctx, "whois", "--json", device.Addresses[0].String())
	if err != nil {
		return nil, err
	}
	var who struct {
		Node struct{ Endpoints []netip.AddrPort }
	}
	err = json.Unmarshal([]byte(output), &who)
	for _, endpoint := range who.Node.Endpoints {
		if endpoint.Port() >= 31800 && endpoint.Port() <= 31809 && endpoint.Addr().Is4() {
			addresses = append(addresses, endpoint.Addr().String())
		}
	}
	return addresses, err
}
