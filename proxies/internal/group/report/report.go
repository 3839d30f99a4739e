// Package report is what a group's owner tells its members' owners, who may be other replicas of
// the operator. It is kept in a ConfigMap, which is also the record of the Tailscale Services that
// the group must release.
package report

import (
	"context"
	"encoding/json"
	"net/netip"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
)

const key = "report.json"

// Report is one group's.
type Report struct {
	// Members are keyed by api.Ref.String. A healthy member of an egress group has no entry.
	Members map[string]Member `json:"members,omitempty"`
	// Names are the Tailscale Services, without "svc:", that the group may hold a share in.
	Names map[string]Name `json:"names,omitempty"`
}

// Member is how one Service or Ingress is faring.
type Member struct {
	// State is Ready unless Message says what is wrong.
	State   site.State `json:"state"`
	Message string     `json:"message,omitempty"`
	// Note describes something that is not applied.
	Note string `json:"note,omitempty"`
	// Name is the key in Names of a member that some replica advertises.
	Name  string `json:"name,omitempty"`
	HTTPS bool   `json:"https,omitempty"`
}

// Name is one Tailscale Service.
type Name struct {
	// Member is the api.Ref.String of whom it is held for.
	Member    string       `json:"member,omitempty"`
	FQDN      string       `json:"fqdn,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// Board reads and writes the reports. What it returns is shared: never change it.
type Board struct {
	site *site.Site
	// byMember and byName find the reports that hold a name for a member, or hold that name.
	byMember, byName func(string) []*corev1.ConfigMap

	mu     sync.Mutex
	parsed map[string]parsed // by ConfigMap name
}

type parsed struct {
	text   string
	report Report
}

// NewBoard starts following the reports.
func NewBoard(s *site.Site) *Board {
	b := &Board{site: s, parsed: map[string]parsed{}}
	b.byMember = s.ConfigMaps.Index("report-member", func(configMap *corev1.ConfigMap) (members []string) {
		for _, name := range b.read(configMap).Names {
			members = append(members, name.Member)
		}
		return members
	})
	b.byName = s.ConfigMaps.Index("report-name", func(configMap *corev1.ConfigMap) (names []string) {
		for name := range b.read(configMap).Names {
			names = append(names, name)
		}
		return names
	})
	return b
}

// ConfigMapName names a group's report.
func ConfigMapName(group string) string { return api.LabelValue(group) + "-report" }

func (b *Board) read(configMap *corev1.ConfigMap) Report {
	if configMap == nil || configMap.Data[key] == "" {
		return Report{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.parsed[configMap.Name]
	if text := configMap.Data[key]; held.text != text {
		held = parsed{text: text}
		_ = json.Unmarshal([]byte(text), &held.report) // a damaged report is rebuilt
		b.parsed[configMap.Name] = held
	}
	return held.report
}

// Of returns a group's report.
func (b *Board) Of(group string) Report {
	configMap, _ := b.site.ConfigMaps.Get(b.site.Namespace, ConfigMapName(group))
	return b.read(configMap)
}

func groupsOf(reports []*corev1.ConfigMap) (groups []string) {
	for _, configMap := range reports {
		owner, _ := api.OwnerOf(configMap)
		groups = append(groups, owner.Name)
	}
	return groups
}

// HoldingFor returns the groups that hold a name for a member.
func (b *Board) HoldingFor(member api.Ref) []string { return groupsOf(b.byMember(member.String())) }

// Holding returns the groups that hold a name.
func (b *Board) Holding(name string) []string { return groupsOf(b.byName(name)) }

// Write stores a group's report. An empty one is deleted. It has no owner reference, since the
// garbage collector must not remove it before its names are released.
func (b *Board) Write(ctx context.Context, group string, report Report) error {
	name := ConfigMapName(group)
	if len(report.Members)+len(report.Names) == 0 {
		b.mu.Lock()
		delete(b.parsed, name)
		b.mu.Unlock()
		return b.site.ConfigMaps.Prune(ctx, api.GroupRef(group), func(configMap *corev1.ConfigMap) bool { return configMap.Name != name })
	}
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	want := &corev1.ConfigMap{ObjectMeta: api.GroupRef(group).Child(b.site.Namespace, name), Data: map[string]string{key: string(text)}}
	_, err = b.site.ConfigMaps.Ensure(ctx, want, func(live *corev1.ConfigMap) { live.Data = want.Data })
	return err
}

// Confirm returns a stale error unless the group's report is as the cache has it.
func (b *Board) Confirm(ctx context.Context, group string) error {
	if configMap, exists := b.site.ConfigMaps.Get(b.site.Namespace, ConfigMapName(group)); exists {
		return b.site.ConfigMaps.Confirm(ctx, configMap)
	}
	return nil
}

// OnChange calls member for each member of whom a report says something new, and released for
// each name that a group no longer holds. Either can be nil.
func (b *Board) OnChange(member func(api.Ref), released func(name string)) {
	b.site.ConfigMaps.OnChange(func(before, after *corev1.ConfigMap) {
		was, now := b.read(before), b.read(after)
		changed := map[string]bool{}
		for _, text := range differing(was.Members, now.Members) {
			changed[text] = true
		}
		for _, name := range differing(was.Names, now.Names) {
			changed[was.Names[name].Member], changed[now.Names[name].Member] = true, true
			if _, held := now.Names[name]; !held && released != nil {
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

func differing[V Member | Name](a, b map[string]V) (keys []string) {
	for _, one := range []map[string]V{a, b} {
		for key := range one {
			if !reflect.DeepEqual(a[key], b[key]) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
