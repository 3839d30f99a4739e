package egress_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plantest"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

const byTag = "{tags: ['tag:build'], ports: [{port: 22}]}"

func machine(id, label string, tags ...string) remote.Machine {
	return remote.Machine{ID: id, Name: label + "." + plantest.Domain, Tags: tags}
}

func selects(entries string) func(*plantest.Group) {
	return func(g *plantest.Group) {
		g.Group.Spec.Machines = nil
		if err := yaml.UnmarshalStrict([]byte("["+entries+"]"), &g.Group.Spec.Machines); err != nil {
			panic(err)
		}
	}
}

func lists(found ...remote.Machine) func(*plantest.Group) {
	return func(g *plantest.Group) {
		g.Machines.Machines = remote.Machines{Found: found, Listed: true, Whole: true}
	}
}

var builder, runner = machine("1", "build-1", "tag:build"), machine("2", "runner-1", "tag:ci")

// withMachine returns a group that serves the machine builder.
func withMachine() *plantest.Group {
	g := plantest.NewGroup(api.ProxyGroupTypeEgress)
	g.Machines, g.Settings.MachineAddressHold = members.Machines{Headroom: 1 << 20, KnowsRanges: true}, time.Minute
	selects(byTag)(g)
	lists(builder, runner)(g)
	g.Settle()
	return g
}

func machinesCondition(g *plantest.Group) (lines []string) {
	status := g.Last.Status(plan.Outcome{})
	for _, condition := range status.Conditions {
		if condition.Type == api.ConditionMachinesReady {
			lines = append(lines, fmt.Sprint(condition.Reason, *status.Machines))
		}
	}
	return lines
}

// servedMachines has a line for each machine's Service, and then one for the condition MachinesReady.
func servedMachines(g *plantest.Group) (lines []string) {
	lines = plantest.Only(g.Settle(), "restart", "replace", "never")
	for _, service := range g.Services {
		label, _, _ := strings.Cut(egress.MachineOf(service).Name, ".")
		for _, port := range service.Spec.Ports {
			label += " " + port.Name
		}
		if egress.HoldsOnlyAddresses(service) {
			label = "an address is held"
		}
		lines = append(lines, label)
	}
	slices.Sort(lines)
	return append(lines, machinesCondition(g)...)
}

func TestWhatIsSelected(t *testing.T) {
	const both = "build-1 tcp-22; runner-1 tcp-22; MachinesReady{2 2 0}"
	row := plantest.Table(t, withMachine, servedMachines)
	row("by tag", "build-1 tcp-22; MachinesReady{1 1 0}")
	row("by any tag", both, selects("{tags: ['tag:build', 'tag:CI'], ports: [{port: 22}]}"))
	row("by a name as it is typed", both, selects("{names: [' Runner-*. ', 'build-[0-9]'], ports: [{port: 22}]}"))
	row("by tag and name", "build-1 tcp-22; MachinesReady{1 1 0}", selects("{tags: ['tag:build'], names: ['*-1'], ports: [{port: 22}]}"))
	row("with the ports of every entry", "build-1 tcp-22 udp-53; MachinesReady{1 1 0}", selects(byTag+", {names: ['build-?'], ports: [{port: 22, protocol: tcp}, {port: 53, protocol: UDP}]}"))
	row("a Tailscale Service", "build-1 tcp-22; db tcp-22; MachinesReady{2 2 0}", lists(remote.Machine{ID: "svc:db", Name: "db", Tags: builder.Tags}, builder))
	row("nothing unless asked for", "an address is held", selects(""))
}

func TestWhatTakesAMachineAway(t *testing.T) {
	const stays, goes = "build-1 tcp-22; ", "an address is held; "
	failing := func(g *plantest.Group) { g.Machines.Machines = remote.Machines{Problem: "the API is down"} }
	unseen := func(g *plantest.Group) { g.Invisible = builder.Name; g.Settle() }
	later := func(d time.Duration) func(*plantest.Group) {
		return func(g *plantest.Group) { g.Settle(); g.Now = g.Now.Add(d) }
	}
	untagged, typo := lists(machine("1", "build-1")), selects("{tags: ['tag:build'], names: ['build-1.example'], ports: [{port: 22}]}")
	row := plantest.Table(t, withMachine, servedMachines)
	row("a failed listing does not", stays+"ListingFailed{1 1 0}", failing)
	row("nor a handover", stays+"MachinesPending{1 1 0}", func(g *plantest.Group) { g.Machines.Machines = remote.Machines{} })
	row("nor a listing that lacks it", stays+"MachinesReady{1 1 0}", lists(runner))
	row("nor the tailnet's policy", stays+"MachinesPending{1 0 0}", unseen)
	row("nor both, if the listing was cut short", stays+"MachinesPending{1 0 0}", unseen, lists(runner), func(g *plantest.Group) { g.Machines.Whole = false })
	row("nor an invalid edit", stays+"MachinesInvalid{1 1 0}", typo)
	row("a whole listing and the replicas do together", goes+"MachinesReady{0 0 0}", unseen, lists(runner))
	row("the denial of its ID does", goes+"MachinesReady{0 0 0}", lists(runner), func(g *plantest.Group) { g.Machines.Gone = sets.New("1") })
	row("the loss of its tag does", goes+"MachinesReady{0 0 0}", untagged)
	row("even under an invalid edit", goes+"MachinesInvalid{0 0 0}", typo, untagged)
	row("an edit does while the listing fails", goes+"ListingFailed{0 0 0}", failing, selects("{tags: ['tag:ci'], ports: [{port: 22}]}"))
	row("a new name has another address", goes+"build-2 tcp-22; MachinesReady{1 1 0}", lists(machine("1", "build-2", "tag:build")))
	row("its successor of that name has the same", stays+"MachinesReady{1 1 0}", lists(machine("3", "build-1", "tag:build")))
	row("but not under an invalid edit", goes+"MachinesInvalid{0 0 0}", typo, lists(machine("3", "build-1", "tag:build")))
	row("and is not ready while the replicas forward to the old device", stays+"MachinesPending{1 0 0}",
		lists(remote.Machine{ID: "3", Name: builder.Name, Tags: builder.Tags, Addresses: []netip.Addr{netip.MustParseAddr("100.64.0.3")}}))
	row("it gets its address back", stays+"MachinesReady{1 1 0}", untagged, later(0), lists(builder))
	row("that is held for a while", goes+"MachinesReady{0 0 0}", untagged, later(59*time.Second))
	row("and then let go", "MachinesReady{0 0 0}", untagged, later(time.Minute))
	row("it is held beyond the group's deletion", "an address is held", func(g *plantest.Group) { plantest.Delete(g.Group) })
}

func TestAReleasedMachinesPortIsNotReusedAtOnce(t *testing.T) {
	g := withMachine()
	lists(machine("1", "build-2", "tag:build"))(g)
	if g.Settle(); len(g.Services) != 2 || g.Services[0].Spec.Ports[0].TargetPort == g.Services[1].Spec.Ports[0].TargetPort {
		t.Errorf("the Services are %v", g.Services)
	}
}

func TestLimitsRefuseOnlyFurtherMachines(t *testing.T) {
	many := func(n int) func(*plantest.Group) {
		found := []remote.Machine{builder}
		for i := range n - 1 {
			found = append(found, machine(fmt.Sprint("n", i), fmt.Sprint("a-", i), "tag:build"))
		}
		return lists(found...)
	}
	headroom := func(n int) func(*plantest.Group) { return func(g *plantest.Group) { g.Machines.Headroom = n } }
	builtin := func(g *plantest.Group) {
		g.Class = plantest.Class(api.ProxyClassSpec{Runtime: api.RuntimeBuiltin})
		g.Settle()
	}
	row := plantest.Table(t, withMachine, func(g *plantest.Group) []string {
		lines := append(plantest.Only(g.Settle(), "withdraw", "replace", "never"), machinesCondition(g)...)
		if g.Mounted()[proxyconfig.MoreEgressKey] != nil {
			lines = append(lines, "two files")
		}
		return lines
	})
	row("Tailscale's image", "GroupFull{902 900 2}", many(902))
	row("the built-in proxy has more room", "MachinesReady{902 902 0}; two files", builtin, many(902))
	row("and is kept while that is needed", "MachinesReady{902 902 0}; two files", builtin, many(902), func(g *plantest.Group) { g.Settle(); g.Class = plan.Class{} })
	row("the reserve of addresses", "ServiceAddressesLow{3 1 2}", headroom(0), many(3))
	row("an older claim", "NameClaimed{1 0 1}", func(g *plantest.Group) { g.Machines.NameClaimed = sets.New(g.Services[0].Name) })
}

func TestHeadroom(t *testing.T) {
	for ranges, want := range map[string]int{
		"10.96.0.0/24":                  254 - 63 - 1,
		"10.96.0.0/16":                  65534 - 1024 - 1,
		"10.96.0.0/24 10.96.0.0/26":     254 - 63 - 1,
		"10.96.0.0/24 10.97.0.0/24":     508 - 127 - 1,
		"10.96.0.0/16 fd00:10:96::/120": 254 - 63,
		"10.96.0.0/32":                  0,
	} {
		var prefixes []netip.Prefix
		for text := range strings.FieldsSeq(ranges) {
			prefixes = append(prefixes, netip.MustParsePrefix(text))
		}
		if got := egress.Headroom(prefixes, sets.New(netip.MustParseAddr("10.96.0.1"), netip.MustParseAddr("192.0.2.1"))); got != want {
			t.Errorf("%s: got %d, want %d", ranges, got, want)
		}
	}
}
