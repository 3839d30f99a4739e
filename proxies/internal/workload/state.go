package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/subsys"
)

// slowLogin is how long a running proxy may take before its parent says that it has not logged in.
const slowLogin = 30 * time.Second

// State is how a workload is faring.
type State struct {
	Exists   bool // the StatefulSet does
	Created  bool // and only since this reconcile
	Replicas []device.Replica
	// Ready counts the replicas that carry traffic.
	Ready int
	// Waiting says what the first replica that is not ready and up to date waits for.
	Waiting string
	// Conditions are those of HostnameGranted and StaticEndpointsReady that apply.
	Conditions []metav1.Condition
	// Unapplied describes settings that have no effect.
	Unapplied []string
}

// Devices lists the replicas that have joined the tailnet.
func (s State) Devices() (devices []api.Device) {
	for _, replica := range s.Replicas {
		// Status keys the list by name, and a new device can be given that of one that was deleted.
		if replica.FQDN() != "" && !slices.ContainsFunc(devices, func(d api.Device) bool { return d.Hostname == replica.FQDN() }) {
			devices = append(devices, replica.Status())
		}
	}
	return devices
}

func (r *Runner) stateOf(spec *Spec, set *appsv1.StatefulSet, replicas []device.Replica, recheck *site.Recheck) State {
	state := State{Exists: set != nil, Replicas: replicas, Unapplied: spec.Unapplied()}
	var clashes []string
	for _, replica := range replicas {
		if replica.Ready() {
			state.Ready++
		}
		if state.Waiting == "" {
			state.Waiting = r.waitingFor(spec, set, replica, recheck)
		}
		// Replicas that all ask for one name cannot all have it.
		asked := spec.Hostname(replica.Ordinal)
		if shared := len(replicas) > 1 && spec.Hostname(0) == spec.Hostname(1); !shared && replica.FQDN() != "" && replica.Hostname() != asked {
			clashes = append(clashes, fmt.Sprintf("the device asked for the name %s and has %s", asked, replica.FQDN()))
		}
	}
	if len(clashes) > 0 {
		state.Conditions = append(state.Conditions, subsys.Condition(api.ConditionHostnameGranted, false, api.ReasonHostnameTaken,
			strings.Join(clashes, "; ")+"; another device holds that name, or this one was renamed in the admin console"))
	}
	if spec.wantsStaticEndpoints() {
		state.Conditions = append(state.Conditions, staticEndpointsCondition(spec, set, replicas))
	}
	if spec.Reclaim && r.InstallationTag == "" {
		state.Unapplied = append(state.Unapplied, api.AnnotationReclaimHostname+" needs the operator's --installation-tag, as proof that the old device is ours")
	}
	for _, other := range r.StatefulSets.OwnedBy(spec.Parent) {
		if other.Name != spec.Name {
			state.Unapplied = append(state.Unapplied, "StatefulSet "+other.Name+" is a duplicate proxy that is not kept up to date; it goes when this object is deleted")
		}
	}
	return state
}

// waitingFor gives one text for all the steps of a start that goes well, since each change of it is a write.
func (r *Runner) waitingFor(spec *Spec, set *appsv1.StatefulSet, replica device.Replica, recheck *site.Recheck) string {
	p, subject := replica.Pod, "Pod "+r.Namespace+"/"+replica.Name
	starting := "waiting for " + subject + " to start and log in"
	switch {
	case set == nil:
		return starting
	case p == nil:
		if refusal := r.rejection(set); refusal != "" {
			return subject + " was not admitted: " + refusal
		}
		return starting
	case replica.Ready() && isCurrent(set, p):
		return ""
	case p.DeletionTimestamp != nil || replica.Ready():
		return starting
	case api.PodTrouble(p) != "":
		return subject + " " + api.PodTrouble(p)
	case replica.LoginFailed():
		return subject + " could not log in to the tailnet, and is being given a new auth key"
	case pod.Crashing(p) != "" && spec.Kind == pod.Egress && spec.TargetName != "" && replica.ID() != "":
		return fmt.Sprintf("%s logs in and then exits, as it does when it cannot see %s; check that the machine exists and that the tailnet's policy lets the proxy reach it", subject, spec.TargetName)
	case pod.Crashing(p) != "":
		return fmt.Sprintf("%s has exited; see the log of its container %s", subject, pod.Crashing(p))
	case !r.NodeIsUp(p):
		return subject + " is on node " + p.Spec.NodeName + ", which is not ready"
	case replica.Running():
		return "waiting for " + subject + " to take up the group's traffic"
	}
	if started, running := pod.Started(p); running && recheck.Reached(started.Add(slowLogin)) {
		return fmt.Sprintf("%s is running but has not logged in and set its rules; check that it can reach %s, and see its log", subject, r.LoginServer)
	}
	return starting
}

// rejection returns the latest refusal to create one of a StatefulSet's Pods.
func (r *Runner) rejection(set *appsv1.StatefulSet) string {
	events := r.rejections(string(set.UID))
	if len(events) == 0 {
		return ""
	}
	latest := slices.MaxFunc(events, func(a, b *corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	_, cause, _ := strings.Cut(latest.Message, "error: ")
	if strings.Contains(cause, "already exists") {
		return "" // the controller raced with itself
	}
	return cause
}

// NodeIsUp reports whether a Pod's node is not known to be down. A Pod on a dead node keeps the
// container status that it last had.
func (r *Runner) NodeIsUp(p *corev1.Pod) bool {
	node, known := r.Nodes.Get("", p.Spec.NodeName)
	return !known || !slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue
	})
}

// UnappliedCondition reports settings that have no effect, if there are any.
func UnappliedCondition(notes []string) []metav1.Condition {
	if len(notes) == 0 {
		return nil
	}
	return []metav1.Condition{subsys.Condition(api.ConditionSettingsApplied, false, api.ReasonNotApplied, strings.Join(notes, "; "))}
}
