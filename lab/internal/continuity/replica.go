package continuity

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
)

const (
	// never is the step of something that has not happened.
	never = math.MaxInt
	// These limits for restarting a Pod that does not log in are half the documented backoff. The margin allows for
	// late writes, and for timestamps in whole seconds.
	firstBackoff, longestBackoff = 5 * time.Second, 30 * time.Second
)

// A replica follows the successive Pods that have one name.
type replica struct {
	owner api.Ref
	pod   *corev1.Pod // nil between two Pods
	// created is the step at which the Pod appeared. running is the step since which its containers have been ready, or never.
	created, running int
	// restarts are the times at which the operator deleted its Pods since one last ran.
	restarts []time.Time
}

// isRunning reports whether the replica's proxy has logged in and is not being stopped. r may be nil.
func (r *replica) isRunning() bool {
	return r != nil && r.pod != nil && r.pod.DeletionTimestamp == nil && slices.ContainsFunc(r.pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.ContainersReady && c.Status == corev1.ConditionTrue
	})
}

func (m *model) observePod(at time.Time, pod *corev1.Pod, deleted bool) {
	r := m.replicas[pod.Name]
	if r == nil {
		r = &replica{}
		m.replicas[pod.Name] = r
	}
	same := r.pod != nil && r.pod.UID == pod.UID
	if r.pod != nil && r.pod.DeletionTimestamp == nil && (deleted || !same || pod.DeletionTimestamp != nil) {
		if same && pod.DeletionTimestamp != nil {
			at = pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
		}
		m.checkRestart(at, r)
	}
	if !same {
		r.created, r.running = m.step, never
	}
	r.owner, _ = api.OwnerOf(pod)
	if r.pod = pod; deleted {
		r.pod = nil
	}
	if r.isRunning() {
		r.running, r.restarts = min(r.running, m.step), nil
	} else {
		r.running = never
	}
}

func (m *model) checkRestart(at time.Time, r *replica) {
	switch p := m.protections[r.owner]; {
	case p == nil || p.released || m.excused[r.pod.UID] || m.isSurplus(r.owner, r.pod.Name):
		r.restarts = nil
	case !r.isRunning():
		r.restarts = append(r.restarts, at)
		var least time.Duration
		for i := range len(r.restarts) - 1 {
			least += min(firstBackoff<<min(i, 10), longestBackoff)
		}
		// Any two may come close together, if the first deletion was slow to arrive.
		if took := at.Sub(r.restarts[0]); len(r.restarts) > 2 && took < least {
			m.report(at, Backoff, r.owner, "the Pod %s was restarted %d times in %s", r.pod.Name, len(r.restarts), took.Round(time.Second))
		}
	case m.renewed[r.owner] < r.created:
		m.report(at, Restart, r.owner, "the Pod %s was deleted while it was running", r.pod.Name)
	default:
		for name := range p.pods {
			if other := m.replicas[name].pod; name != r.pod.Name && !m.isSurplus(r.owner, name) && (other == nil || !api.IsPodReady(other)) {
				m.report(at, Restart, r.owner, "the Pod %s was restarted for a renewed certificate while %s was not ready", r.pod.Name, name)
			}
		}
	}
}

func (m *model) observeRenewal(secret *corev1.Secret, deleted bool) {
	certificate := secret.Data[corev1.TLSCertKey]
	if deleted || !isCertificate(secret) || len(certificate) == 0 {
		delete(m.certificates, secret.Name)
		return
	}
	if before := m.certificates[secret.Name]; before != "" && before != api.Digest(certificate) {
		group, _ := api.OwnerOf(secret)
		m.renewed[group] = m.step
	}
	m.certificates[secret.Name] = api.Digest(certificate)
}

func (m *model) observeNode(node *corev1.Node, deleted bool) {
	down := deleted || slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
	if down {
		m.nodesReady[node.Name] = never
	} else {
		m.nodesReady[node.Name] = min(m.nodesReady[node.Name], m.step)
	}
}

// markUncertain stops treating a Pod or a Node as healthy, because some of its events were missed.
func (m *model) markUncertain(object metav1.Object) {
	switch object.(type) {
	case *corev1.Pod:
		if r := m.replicas[object.GetName()]; r != nil {
			r.running = never
		}
	case *corev1.Node:
		m.nodesReady[object.GetName()] = never
	}
}

// whyNeeded explains why a replica's advertisement or endpoint had to stay. It returns "" if the removal was allowed.
//
// An operator whose cache lags may act on a failure long after it has ended. So a replica counts
// as healthy only if neither its Pod nor its Node has failed since the step of the protection.
func (m *model) whyNeeded(lost fact, since int) string {
	r := m.replicaOf(lost)
	switch {
	case !r.isRunning() || r.running > since || !api.IsPodReady(r.pod) || m.isSurplus(r.owner, r.pod.Name):
		return ""
	case m.nodesReady[r.pod.Spec.NodeName] < since:
		return "the Pod " + r.pod.Name + " was healthy"
	case !slices.ContainsFunc(m.factsAbout(lost.subject), func(other fact) bool {
		return other.check == lost.check && (lost.check == Advertisement || other.child == lost.child)
	}):
		return "the Pod " + r.pod.Name + " was the last to serve, and only its Node had failed"
	}
	return ""
}

func (m *model) replicaOf(f fact) *replica {
	if f.address == "" {
		return m.replicas[f.replica]
	}
	for _, r := range m.replicas {
		if r.pod != nil && slices.Contains(r.pod.Status.PodIPs, corev1.PodIP{IP: f.address}) {
			return r
		}
	}
	return nil
}
