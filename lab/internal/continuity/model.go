package continuity

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// model is the cluster after some events. It makes no call and reads no clock.
type model struct {
	// step counts the events, and is the model's time.
	step     int
	facts    map[string]map[string]fact // by child, then by what
	replicas map[string]*replica        // by Pod name
	// nodesReady holds the step since which each Node has been Ready, or never. A Node that is not in the map has
	// always been Ready.
	nodesReady map[string]int
	// certificates has a digest of each shared certificate, and renewed the step of each group's last renewal.
	certificates map[string]string
	renewed      map[api.Ref]int

	protections map[api.Ref]*protection
	// scaled has the fewest replicas that a parent was scaled to since it was protected.
	scaled     map[api.Ref]int
	excused    map[types.UID]bool
	violations []Violation
}

// A protection is what a parent had when the test last protected it.
type protection struct {
	since    int
	released bool
	subjects []string
	had      []fact
	pods     map[string]types.UID // the ready ones, by name
}

func newModel() *model {
	return &model{
		facts: map[string]map[string]fact{}, replicas: map[string]*replica{}, nodesReady: map[string]int{},
		certificates: map[string]string{}, renewed: map[api.Ref]int{},
		protections: map[api.Ref]*protection{}, scaled: map[api.Ref]int{}, excused: map[types.UID]bool{},
	}
}

// factsAbout returns the present facts of some subjects.
func (m *model) factsAbout(subjects ...string) (found []fact) {
	for _, child := range m.facts {
		for _, f := range child {
			if slices.Contains(subjects, f.subject) {
				found = append(found, f)
			}
		}
	}
	return found
}

// protect records what a parent has now. hostname is the first label of the parent's tailnet name, or empty if
// its status has none.
func (m *model) protect(parent api.Ref, hostname string) error {
	m.step++
	p := &protection{since: m.step, subjects: []string{parent.String()}, pods: map[string]types.UID{}}
	for name, r := range m.replicas {
		if r.owner == parent && r.isRunning() {
			p.pods[name] = r.pod.UID
		}
	}
	own := m.factsAbout(parent.String())
	switch dedicated := slices.ContainsFunc(own, func(f fact) bool { return f.check == Device }); {
	case dedicated:
		// Of the parents with devices, only a kube-apiserver group has a Tailscale Service.
		for _, f := range own {
			if f.check == Config && strings.HasPrefix(f.value, "svc:") {
				p.subjects = append(p.subjects, f.value)
			}
		}
	case hostname != "":
		p.subjects = append(p.subjects, "svc:"+hostname)
	default:
		p.subjects = append(p.subjects, parent.Namespace+"-"+parent.Name)
	}
	if p.had = m.factsAbout(p.subjects...); len(p.had) == 0 {
		return fmt.Errorf("%s has nothing to protect; wait until it is ready", parent.Describe())
	}
	m.protections[parent] = p
	delete(m.scaled, parent)
	return nil
}

func (m *model) release(parents []api.Ref) {
	for parent, p := range m.protections {
		p.released = p.released || slices.Contains(parents, parent) ||
			slices.ContainsFunc(p.had, func(f fact) bool { return slices.Contains(parents, f.owner) })
	}
}

func (m *model) scale(parent api.Ref, replicas int) {
	if fewest, scaled := m.scaled[parent]; !scaled || replicas < fewest {
		m.scaled[parent] = replicas
	}
}

// isSurplus reports whether scaling may have removed a replica.
func (m *model) isSurplus(owner api.Ref, replica string) bool {
	fewest, scaled := m.scaled[owner]
	ordinal, err := strconv.Atoi(replica[strings.LastIndexByte(replica, '-')+1:])
	return scaled && err == nil && ordinal >= fewest
}

func (m *model) report(at time.Time, check Check, parent api.Ref, format string, args ...any) {
	m.violations = append(m.violations, Violation{At: at, Check: check, Parent: parent, Detail: fmt.Sprintf(format, args...)})
}

func (m *model) observe(at time.Time, object metav1.Object, deleted bool) {
	switch object := object.(type) {
	case *corev1.Pod:
		m.observePod(at, object, deleted)
		return
	case *corev1.Node:
		m.observeNode(object, deleted)
		return
	case *corev1.Secret:
		m.observeRenewal(object, deleted)
	}
	child := describe(object)
	before, after := m.facts[child], factsOf(object)
	if deleted {
		after = nil
	}
	if m.facts[child] = after; len(after) == 0 {
		delete(m.facts, child)
	}
	for _, what := range slices.Sorted(maps.Keys(before)) {
		switch now, kept := after[what]; {
		case !kept:
			m.checkLoss(at, before[what], "was removed")
		case now.value != before[what].value:
			m.checkLoss(at, before[what], fmt.Sprintf("changed from %.300s to %.300s", before[what].value, now.value))
		}
	}
}

func (m *model) checkLoss(at time.Time, lost fact, how string) {
	for parent, p := range m.protections {
		switch {
		case p.released || !slices.Contains(p.subjects, lost.subject) || m.isSurplus(lost.owner, lost.replica):
		case lost.check != Advertisement && lost.check != Endpoint:
			m.report(at, lost.check, parent, "%s %s", lost, how)
		default:
			if reason := m.whyNeeded(lost, p.since); reason != "" {
				m.report(at, lost.check, parent, "%s %s, although %s", lost, how, reason)
			}
		}
	}
}

func (m *model) observeChange(change tailnet.Change) {
	if !change.Succeeded() {
		return
	}
	for parent, p := range m.protections {
		switch {
		case p.released:
		case change.Op == tailnet.OpDeleteService && slices.Contains(p.subjects, change.Target):
			m.report(change.At, Service, parent, "%s was deleted from the tailnet", change.Target)
		case change.Op == tailnet.OpDeleteDevice && slices.ContainsFunc(p.had, func(f fact) bool {
			return f.check == Device && f.value == change.Target && !m.isSurplus(f.owner, f.replica)
		}):
			m.report(change.At, Device, parent, "the device %s was deleted from the tailnet", change.Target)
		}
	}
}

func (m *model) withdrawn(parent api.Ref, words []string) error {
	p := m.protections[parent]
	if p == nil {
		return fmt.Errorf("%s was never protected, so what it had is not known", parent.Describe())
	}
	// unchanged has an entry for each thing that led traffic to the parent.
	unchanged := map[string]bool{}
	for _, f := range p.had {
		if now, exists := m.facts[f.child][f.what]; f.check != Device && f.check != Certificate {
			// A proxy's own config has no effect without its Pod, and its Secret stays until the device is deleted.
			unchanged[f.String()] = exists && now.value == f.value && (f.replica == "" || m.replicas[f.replica].isRunning())
		}
	}
	for name, uid := range p.pods {
		unchanged["the Pod "+name] = m.replicas[name].isRunning() && m.replicas[name].pod.UID == uid
	}
	maps.DeleteFunc(unchanged, func(what string, _ bool) bool {
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(what, word) })
	})
	if len(unchanged) == 0 {
		return fmt.Errorf("%s had nothing that is described by %q", parent.Describe(), words)
	}
	if maps.DeleteFunc(unchanged, func(_ string, unchanged bool) bool { return !unchanged }); len(unchanged) > 0 {
		return fmt.Errorf("%s still has %s", parent.Describe(), strings.Join(slices.Sorted(maps.Keys(unchanged)), ", "))
	}
	return nil
}
