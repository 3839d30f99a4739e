package election

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tailbridge/tailbridge/api"
)

func TestShardOfNeverChanges(t *testing.T) {
	// The first eight bytes of each key's SHA-256, modulo 64.
	for key, want := range map[string]int{"svc/shop/ledger": 52, "proxygroup//outbound": 51} {
		if got := ShardOf(key, 64); got != want {
			t.Errorf("ShardOf(%q, 64) = %d, want %d", key, got, want)
		}
	}
}

func TestPlanIsCompleteEvenAndAgreed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shards := rapid.IntRange(1, maxShards).Draw(t, "shards")
		var members []member
		for i, name := range rapid.SliceOfNDistinct(rapid.StringMatching("[a-z]{3}"), 1, 7, rapid.ID).Draw(t, "replicas") {
			members = append(members, member{identity: name, since: int64(i), shards: shards, sharded: "a,c", single: "b,d,e"})
		}
		p := makePlan(members)
		if want := 2*shards + 3; len(p) != want {
			t.Fatalf("the plan has %d shards, want %d", len(p), want)
		}
		for _, subsystem := range []string{"a", "c", ""} {
			shares := make([]int, len(members))
			for shard, holder := range p {
				if subsystem == "" || shard.Subsystem == subsystem {
					shares[slices.IndexFunc(members, func(m member) bool { return m.identity == holder })]++
				}
			}
			if slices.Max(shares)-slices.Min(shares) > 1 {
				t.Fatalf("the shares of %q are %v", subsystem, shares)
			}
		}
		if other := makePlan(rapid.Permutation(members).Draw(t, "order")); !maps.Equal(p, other) {
			t.Fatalf("another order gives another plan:\n%v\n%v", p, other)
		}
	})
}

func TestPlanDuringAnUpgrade(t *testing.T) {
	p := makePlan([]member{
		{identity: "new", since: 2, shards: 8, sharded: "proxies", single: "added"},
		{identity: "old", since: 1, shards: 2, sharded: "proxies", single: "dropped"},
	})
	first, second := p[api.Shard{Subsystem: "proxies", Count: 2}], p[api.Shard{Subsystem: "proxies", Index: 1, Count: 2}]
	if len(p) != 4 || first == "" || second == "" || first == second {
		t.Errorf("both should share the older count's shards: %v", p)
	}
	if p[api.Shard{Subsystem: "added", Count: 1}] != "new" || p[api.Shard{Subsystem: "dropped", Count: 1}] != "old" {
		t.Errorf("a subsystem should go to a replica that has it: %v", p)
	}
}

func TestPlanMovesFewShardsWhenAReplicaJoins(t *testing.T) {
	var members []member
	for i := range 4 {
		members = append(members, member{identity: fmt.Sprint("replica-", i), shards: 64, sharded: "proxies"})
	}
	before, moved := makePlan(members[:3]), 0
	for shard, holder := range makePlan(members) {
		if before[shard] != holder {
			moved++
		}
	}
	if moved < 16 || moved > 24 {
		t.Errorf("%d of 64 shards moved, where the newcomer needs 16", moved)
	}
}
