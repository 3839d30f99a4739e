package api

import (
	"fmt"
	"strconv"
	"strings"
)

// The operator keeps two kinds of Lease in its namespace: one for each live
// replica, and one for each shard of each subsystem.
const (
	// LabelLease is on both kinds, and tells them apart.
	LabelLease  = "tailbridge/lease"
	LeaseMember = "member"
	LeaseShard  = "shard"

	// LabelSubsystem, LabelShard and LabelShards say which shard a Lease
	// stands for. On a member's Lease, LabelShards is that replica's --shards.
	LabelSubsystem = "tailbridge/subsystem"
	LabelShard     = "tailbridge/shard"
	LabelShards    = "tailbridge/shards"

	// These annotations of a member's Lease list, with commas between them,
	// the subsystems that the replica can run: those split into --shards, and
	// those that always have one shard.
	AnnotationShardedSubsystems = "tailbridge/sharded-subsystems"
	AnnotationSingleSubsystems  = "tailbridge/single-subsystems"
)

// Shard is the Index-th of the Count parts of a subsystem's keys.
type Shard struct {
	Subsystem    string
	Index, Count int
}

// LeaseName includes the count, because the same index under another count
// covers other keys.
func (s Shard) LeaseName() string {
	return fmt.Sprintf("tailbridge-%s-%d-of-%d", s.Subsystem, s.Index, s.Count)
}

// LeaseLabels returns the labels of the shard's Lease.
func (s Shard) LeaseLabels() map[string]string {
	return map[string]string{
		LabelLease:     LeaseShard,
		LabelSubsystem: s.Subsystem,
		LabelShard:     strconv.Itoa(s.Index),
		LabelShards:    strconv.Itoa(s.Count),
	}
}

// ShardOfLease is the inverse of LeaseLabels.
func ShardOfLease(labels map[string]string) (Shard, bool) {
	index, indexErr := strconv.Atoi(labels[LabelShard])
	count, countErr := strconv.Atoi(labels[LabelShards])
	ok := labels[LabelLease] == LeaseShard && indexErr == nil && countErr == nil
	return Shard{Subsystem: labels[LabelSubsystem], Index: index, Count: count}, ok
}

// MemberLeaseName names the Lease of the process with the given random token.
func MemberLeaseName(token string) string { return "tailbridge-member-" + token }

// LeaseHolder is the identity that a process writes in Leases. The token sets
// it apart from an earlier process in the same Pod.
func LeaseHolder(replica, token string) string { return replica + "_" + token }

// ReplicaOfHolder returns the name of the Pod behind a Lease's holder.
func ReplicaOfHolder(holder string) string {
	if i := strings.LastIndex(holder, "_"); i >= 0 {
		return holder[:i]
	}
	return holder
}
