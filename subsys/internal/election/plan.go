package election

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/tailbridge/tailbridge/api"
)

// ShardOf returns the shard that an object's key belongs to. Replicas of different
// versions must agree on it, so it can never change under the same Lease names.
func ShardOf(key string, shards int) int { return int(hash(key) % uint64(shards)) }

func hash(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

// plan names the member that should hold each shard.
type plan map[api.Shard]string

// makePlan spreads the shards so that members' shares differ by at most one,
// both within a subsystem and in all. Everybody works with the shard count of
// the oldest member, so a rolling upgrade changes the count once, at its end.
func makePlan(members []member) plan {
	p := plan{}
	if len(members) == 0 {
		return p
	}
	oldest := slices.MinFunc(members, byAge)
	counts, able := map[string]int{}, map[string][]string{}
	for _, m := range members {
		for name, count := range m.subsystems(oldest.shards) {
			counts[name] = max(counts[name], count)
			able[name] = append(able[name], m.identity)
		}
	}
	load := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		p.assign(name, counts[name], quotas(name, counts[name], able[name], load))
	}
	return p
}

func byAge(a, b member) int {
	return cmp.Or(cmp.Compare(a.since, b.since), strings.Compare(a.identity, b.identity))
}

// quotas shares out count shards, and adds the shares to load. The remainder
// goes to the members that have least so far.
func quotas(subsystem string, count int, members []string, load map[string]int) map[string]int {
	slices.SortFunc(members, func(a, b string) int {
		return cmp.Or(cmp.Compare(load[a], load[b]), cmp.Compare(hash(subsystem+a), hash(subsystem+b)))
	})
	quota := map[string]int{}
	for i := range count {
		m := members[i%len(members)]
		quota[m]++
		load[m]++
	}
	return quota
}

// assign fills the quotas by rendezvous hashing, which leaves most shards
// where they are when a member comes or goes.
func (p plan) assign(subsystem string, count int, quota map[string]int) {
	type bid struct {
		shard  api.Shard
		member string
		score  uint64
	}
	var bids []bid
	for index := range count {
		shard := api.Shard{Subsystem: subsystem, Index: index, Count: count}
		for m := range quota {
			bids = append(bids, bid{shard, m, hash(shard.LeaseName() + m)})
		}
	}
	slices.SortFunc(bids, func(a, b bid) int { return cmp.Compare(a.score, b.score) })
	for _, b := range bids {
		if _, taken := p[b.shard]; !taken && quota[b.member] > 0 {
			p[b.shard] = b.member
			quota[b.member]--
		}
	}
}
