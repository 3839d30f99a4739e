package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

// beforeSwitch reports whether only Tailscale's operator is installed.
func (s *snapshot) beforeSwitch() bool {
	return s.Upstream() != nil && s.Operator() == nil && len(s.Members()) == 0
}

func (s *snapshot) checkOperators() finding {
	const check = "operators"
	var names []string
	for holder := range s.Members() {
		names = append(names, api.ReplicaOfHolder(holder))
	}
	slices.Sort(names)
	running := count(len(names), "replica") + " running: " + strings.Join(names, ", ")
	deployment := s.Operator()
	cause := inventory.Trouble(slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool { return !inventory.IsOperator(pod) }))
	switch {
	case s.beforeSwitch():
		return warning(check, "Tailscale's operator runs here, and tailbridge is not installed", "To switch, follow docs/migrating.md.")
	case s.Upstream() != nil:
		return fault(check, "Tailscale's operator is still running, so tailbridge changes nothing",
			"To switch, follow docs/migrating.md. It stops that operator with:\nkubectl -n "+s.Namespace+" scale deployment/operator --replicas=0")
	case len(names) > 0 && cause != "":
		return warning(check, running+"; "+cause, s.advice(cause, ""))
	case len(names) > 0:
		return ok(check, running)
	case deployment == nil:
		return fault(check, "no operator is installed in the namespace "+s.Namespace,
			"For doctor, --namespace (-n) is the operator's namespace. If the operator runs in another one, name that. Otherwise install the chart.")
	case *deployment.Spec.Replicas == 0:
		return fault(check, "no operator is running: its Deployment is scaled to 0", "Run:\nkubectl -n "+s.Namespace+" scale deployment/"+deployment.Name+" --replicas=2")
	}
	return fault(check, "no operator is running: "+cmp.Or(cause, "none has renewed its Lease"), s.advice(cause, "See why:\n"+s.operatorLog()))
}

func (s *snapshot) operatorLog() string {
	return "kubectl -n " + s.Namespace + " logs --tail=50 -l " + api.OperatorSelector
}

// checkShards has one finding for each subsystem that a live replica can run.
func (s *snapshot) checkShards() (findings []finding) {
	members, subsystems := s.Members(), map[string]bool{}
	for _, lease := range members {
		list := lease.Annotations[api.AnnotationShardedSubsystems] + " " + lease.Annotations[api.AnnotationSingleSubsystems]
		for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			subsystems[name] = true
		}
	}
	for _, subsystem := range slices.Sorted(maps.Keys(subsystems)) {
		// Leases of an earlier --shards linger, but nobody holds them.
		total, holders := 1, map[int]string{}
		for _, lease := range s.Leases {
			holder := ptr.Deref(lease.Spec.HolderIdentity, "")
			if shard, isShard := api.ShardOfLease(lease.Labels); isShard && shard.Subsystem == subsystem && members[holder] != nil {
				total, holders[shard.Index] = shard.Count, api.ReplicaOfHolder(holder)
			}
		}
		findings = append(findings, s.describeShards(subsystem, total, holders))
	}
	return findings
}

func (s *snapshot) describeShards(subsystem string, total int, holders map[int]string) finding {
	const nobody = "nobody"
	held := map[string][]string{}
	for index := range total {
		holder := cmp.Or(holders[index], nobody)
		held[holder] = append(held[holder], fmt.Sprint(index))
	}
	var parts []string
	for _, holder := range slices.Sorted(maps.Keys(held)) {
		parts = append(parts, strings.Join(held[holder], ",")+" on "+holder)
	}
	message := subsystem + ": " + strings.Join(parts, "; ")
	if len(held[nobody]) > 0 {
		return fault("shards", message, "Another replica normally takes a shard over within seconds. If none does, see the log:\n"+s.operatorLog())
	}
	return ok("shards", message)
}
