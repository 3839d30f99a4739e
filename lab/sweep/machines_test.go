package sweep

import (
	"slices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

func selecting(name string, port int32, globs ...string) *api.ProxyGroup {
	return edited(group(name, api.ProxyGroupTypeEgress, 1), func(g *api.ProxyGroup) {
		g.Spec.Machines = []api.MachineSelector{{Names: globs, Ports: []api.MachinePort{{Port: port}}}}
	})
}

// addMachines adds tailnet machines, for the steps that have a neighbour which selects machines.
func (l *lab) addMachines() {
	if slices.ContainsFunc(l.step.neighbours, func(o object) bool {
		group, isGroup := o.(*api.ProxyGroup)
		return isGroup && group.Spec.Machines != nil
	}) {
		_, err := l.admin.AddFleet(l.ctx, tailnet.Fleet{Prefix: "build", Count: 3, Tags: []string{"tag:build"}})
		l.must(err)
	}
}

func machineSteps() []step {
	const config = "subject-egress-config"
	none, one, two := group("subject", api.ProxyGroupTypeEgress, 1), selecting("subject", 22, "build-1"), selecting("subject", 22, "build-[12]")
	return beside("egress group with machines", []object{selecting("other", 22, "build-0")},
		step{name: "selects one", from: none, to: one},
		step{name: "loses one", from: two, to: one, restriction: dropped("configmaps", config, "build-2.")},
		step{name: "is given another port", from: one, to: selecting("subject", 443, "build-1"), restriction: dropped("configmaps", config, `"targetPort":22`)},
		step{name: "scaled up", scaledTo: 2, from: two, to: edited(two, func(g *api.ProxyGroup) { g.Spec.Replicas = new(int32(2)) })},
		step{name: "is given namespaces", from: one, to: edited(one, func(g *api.ProxyGroup) { g.Spec.MachineNamespaces = []string{userNamespace} }), restriction: isolated(childName(one))},
		step{name: "deleted", from: one, restriction: stopped("subject")},
	)
}
