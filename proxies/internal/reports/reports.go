// Package reports stores each group's report in a ConfigMap.
package reports

import (
	"context"
	"encoding/json"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

// Store reads and writes the reports. The reports that it returns are shared, so callers must not change them.
type Store struct {
	cluster *subsys.Cluster
	// byMember finds the reports that list a Tailscale Service for a member. Every report is also indexed under "".
	byMember func(string) []*corev1.ConfigMap

	mu     sync.Mutex
	parsed map[string]parsed // by ConfigMap name
}

type parsed struct {
	text   string
	report report.Report
}

// New returns a Store, and adds its index to the cache of ConfigMaps.
func New(cluster *subsys.Cluster) *Store {
	s := &Store{cluster: cluster, parsed: map[string]parsed{}}
	s.byMember = cluster.ConfigMaps.Index("report-member", func(configMap *corev1.ConfigMap) (members []string) {
		for _, name := range s.read(configMap).Names {
			members = append(members, name.Member)
		}
		if configMap.Data[report.Key] != "" {
			members = append(members, "")
		}
		return members
	})
	return s
}

func (s *Store) read(configMap *corev1.ConfigMap) report.Report {
	if configMap == nil || configMap.Data[report.Key] == "" {
		return report.Report{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	cached := s.parsed[configMap.Name]
	if text := configMap.Data[report.Key]; cached.text != text {
		cached = parsed{text: text}
		_ = json.Unmarshal([]byte(text), &cached.report) // The group's next reconcile rebuilds a damaged report.
		s.parsed[configMap.Name] = cached
	}
	return cached.report
}

// Of returns a group's report, and its ConfigMap or nil.
func (s *Store) Of(group string) (report.Report, *corev1.ConfigMap) {
	configMap, exists := s.cluster.ConfigMaps.Get(s.cluster.Namespace, report.ConfigMapName(group))
	if !exists || groupOf(configMap) != group {
		return report.Report{}, nil
	}
	return s.read(configMap), configMap
}

func groupOf(configMap *corev1.ConfigMap) string {
	owner, _ := api.OwnerOf(configMap)
	return owner.Name
}

// All returns every report, by the name of its group.
func (s *Store) All() map[string]report.Report {
	all := map[string]report.Report{}
	for _, configMap := range s.byMember("") {
		all[groupOf(configMap)] = s.read(configMap)
	}
	return all
}

// GroupsWithNameFor returns the groups whose report lists a Tailscale Service for a member.
func (s *Store) GroupsWithNameFor(member api.Ref) (groups []string) {
	for _, configMap := range s.byMember(member.String()) {
		groups = append(groups, groupOf(configMap))
	}
	return groups
}

// Write stores a group's report in place of live, which may be nil. It deletes an empty report. The ConfigMap has no
// owner reference, because the garbage collector must not delete it before its Tailscale Services are released.
func (s *Store) Write(ctx context.Context, group api.Ref, live *corev1.ConfigMap, next report.Report, annotations map[string]string) error {
	if len(next.Members)+len(next.Names) > 0 {
		want := &corev1.ConfigMap{ObjectMeta: group.Child(s.cluster.Namespace, report.ConfigMapName(group.Name))}
		return workloads.Write(ctx, s.cluster.ConfigMaps, live, want, func(configMap *corev1.ConfigMap) {
			configMap.Data = map[string]string{report.Key: string(plan.Encode(next))}
			workloads.Annotate(configMap, annotations)
		})
	}
	if live == nil {
		return nil
	}
	s.mu.Lock()
	delete(s.parsed, live.Name)
	s.mu.Unlock()
	return s.cluster.ConfigMaps.Delete(ctx, live)
}

// OnChange calls member for each member whose entries in a report change, and released for each Tailscale Service that
// a report no longer lists. Either function can be nil.
func (s *Store) OnChange(member func(api.Ref), released func(name string)) {
	s.cluster.ConfigMaps.OnChange(func(before, after *corev1.ConfigMap) {
		was, now := s.read(before), s.read(after)
		changed := map[string]bool{}
		for _, text := range changedKeys(was.Members, now.Members) {
			changed[text] = true
		}
		for _, name := range changedKeys(was.Names, now.Names) {
			changed[was.Names[name].Member], changed[now.Names[name].Member] = true, true
			if _, listed := now.Names[name]; !listed && released != nil {
				released(name)
			}
		}
		for text := range changed {
			if ref, ok := api.ParseRef(text); ok && member != nil {
				member(ref)
			}
		}
	})
}

func changedKeys[V report.Member | report.Name](a, b map[string]V) (keys []string) {
	for _, one := range []map[string]V{a, b} {
		for key := range one {
			if !reflect.DeepEqual(a[key], b[key]) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
