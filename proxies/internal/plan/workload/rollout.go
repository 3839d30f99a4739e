package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/rollout"
)

// annotationMadeFrom holds a StatefulSet's origins.
const annotationMadeFrom = "tailbridge/made-from"

// annotationClass names the ProxyClass that a Service's or an Ingress's Pod template was made with, so that a TenantPolicy can check it.
// It is defaultClass for the operator's default class at the time, and noClass for a proxy that opted out of that.
const annotationClass, defaultClass, noClass = "tailbridge/class", "(default)", "(none)"

// origins are short hashes of what a Pod template is made from. They distinguish an edit of the parent,
// which takes effect at once, from a change that reaches many proxies and is rolled out in turns.
type origins struct{ parent, settings, class, restart string }

func (o origins) String() string {
	return strings.Join([]string{o.parent, o.settings, o.class, o.restart}, ",")
}

func shortHash[T any](value T) string { return api.Digest(plan.Encode(value))[:8] }

func originsOf(spec *Spec, settings *plan.Settings) origins {
	out := origins{
		parent:   shortHash([]string{spec.Kind.App(), spec.ServiceAccount, spec.TargetName, spec.TargetIP.String(), shortHash(spec.Kind.ServesPods())}),
		settings: shortHash([]string{spec.Image(settings), settings.FirewallMode, settings.PriorityClass}),
		restart:  spec.Restart,
	}
	if spec.Own != nil {
		out.parent = shortHash(spec.Own.Edited)
	}
	if spec.Class != nil {
		out.class = shortHash([]string{spec.Class.Name, shortHash(spec.Class.Spec)})
	}
	return out
}

// origins returns those of the template that the StatefulSet has. If they were never recorded, its parent is taken to be unchanged.
func (s StatefulSet) origins(want origins) origins {
	if parts := strings.Split(s.Annotations[annotationMadeFrom], ","); len(parts) == 4 {
		return origins{parts[0], parts[1], parts[2], parts[3]}
	}
	had := origins{parent: want.parent, restart: s.Spec.Template.Annotations[api.AnnotationRestart]}
	if want.class != "" {
		had.class = "unknown"
	}
	return had
}

// Class returns the ProxyClass that the template was made with, which may be none, and whether that is known.
// A former default counts as the present one, since that change is the administrator's and reaches the proxy in its turn.
func (s StatefulSet) Class(settings *plan.Settings) (name string, known bool) {
	switch name = s.Annotations[annotationClass]; name {
	case defaultClass:
		return settings.DefaultClass, true
	case noClass:
		return "", true
	}
	return name, name != ""
}

func classMark(spec *Spec, settings *plan.Settings) string {
	name := ""
	if spec.Class != nil {
		name = spec.Class.Name
	}
	switch {
	case spec.Parent.Namespace == "":
		return ""
	case name == settings.DefaultClass:
		return defaultClass
	}
	return cmp.Or(name, noClass)
}

// restart stands for the last request to restart. Removing the annotation is not one.
func (s StatefulSet) restart() string {
	switch {
	case !s.Exists():
		return ""
	case strings.TrimSpace(s.Annotations[api.AnnotationRestart]) != "":
		return shortHash(strings.TrimSpace(s.Annotations[api.AnnotationRestart]))
	}
	return s.Spec.Template.Annotations[api.AnnotationRestart]
}

func changesBetween(had, want origins, spec *Spec, template *corev1.PodTemplateSpec) (changes []rollout.Change) {
	// A success counts only for proxies that run the same image, and that likewise do or do not program a firewall.
	variant := shortHash([]string{template.Spec.Containers[0].Image, strconv.FormatBool(spec.Kind == pod.Ingress)})
	if had.class != want.class {
		source := "the choice of no ProxyClass"
		if spec.Class != nil {
			source = "ProxyClass " + spec.Class.Name
		}
		changes = append(changes, rollout.Change{Source: source, Version: want.class + variant})
	}
	if had.restart != want.restart {
		changes = append(changes, rollout.Change{Source: rollout.SourceRestart, Version: want.restart})
	}
	// If nothing else has changed, this release renders the template differently.
	if had.settings != want.settings || len(changes) == 0 {
		changes = append(changes, rollout.Change{Source: rollout.SourceSettings, Version: want.settings + variant})
	}
	return changes
}

// awaitTurn returns the request with which a new template waits, or nil if it may be written now.
func (in *Inputs) awaitTurn(spec *Spec, set StatefulSet, template *corev1.PodTemplateSpec, want origins) *rollout.Request {
	had, inputs := set.origins(want), template.Annotations[api.AnnotationInputsHash]
	turn, hasTurn := in.Rollout.Turns[set.Name]
	if had.parent != want.parent || set.replicas() == 0 || hasTurn && !turn.Missed && turn.Template == inputs {
		return nil
	}
	request := &rollout.Request{Template: inputs, Changes: changesBetween(had, want, spec, template), Since: in.Now.UTC()}
	switch last := rollout.RequestOf(set); {
	case last == nil || last.Template != inputs:
	case turn.Missed && turn.Since.Equal(last.Since):
		request.Repeated = true
	default:
		request.Since, request.Repeated = last.Since, last.Repeated
	}
	return request
}

// rolloutCondition sets RolledOut to false for a workload that waits for its turn, or whose turn has failed.
func (in *Inputs) rolloutCondition(name string, next *SetPlan) []metav1.Condition {
	var message string
	turn, reason := in.Rollout.Turns[name], api.ReasonRolloutStopped
	switch {
	case turn.Fault != "":
		message = turn.Stopped()
	case next == nil || next.Request == nil:
		return nil
	default:
		if failed, stopped := in.Rollout.StoppedBy(next.Request.Sources()); stopped {
			message = "this proxy runs as before: " + failed.Stopped()
		} else {
			reason, message = api.ReasonWaitingForTurn, "this proxy runs as before, and waits for its turn to restart after a change to "+strings.Join(next.Request.Sources(), " and ")
		}
	}
	return []metav1.Condition{plan.Condition(api.ConditionRolledOut, false, reason, message)}
}

// Progress describes a StatefulSet to the planner of rollouts, given all of its parent's replicas and any turn that it has.
func Progress(set StatefulSet, replicas []device.Replica, turn rollout.Turn) rollout.Workload {
	if set.RejectedAt.Before(turn.Given) { // the event outlasts its cause
		set.Rejection = ""
	}
	parent, _ := api.ParentOf(set)
	out := rollout.Workload{
		Name: set.Name, Request: rollout.RequestOf(set), Template: set.Spec.Template.Annotations[api.AnnotationInputsHash],
		Replicas: set.replicas(), Group: parent.Kind == api.KindProxyGroup, Ready: true, Current: true,
	}
	for ordinal := range set.replicas() {
		r := device.Replica{Name: pod.ReplicaName(set.Name, ordinal)}
		if i := slices.IndexFunc(replicas, func(found device.Replica) bool { return found.Name == r.Name }); i >= 0 {
			r = replicas[i]
		}
		out.Ready, out.Current = out.Ready && r.Ready(), out.Current && r.Pod != nil && isCurrent(set, r.Pod)
		out.NodeDown = out.NodeDown || r.NodeDown && r.Running()
		if r.Ready() {
			since, _ := pod.Since(r.Pod, corev1.PodReady)
			out.ReadySince = slices.MaxFunc([]time.Time{out.ReadySince, since}, time.Time.Compare)
		} else if fault := startFault(set, r); fault != "" {
			out.Fault = cmp.Or(out.Fault, "Pod "+set.Namespace+"/"+r.Name+" "+fault)
		}
	}
	return out
}

// startFault says why a replica does not start from its StatefulSet's template, if that is known.
func startFault(set StatefulSet, r device.Replica) string {
	switch {
	case r.Pod == nil && set.Rejection != "":
		return set.notAdmitted()
	case r.Pod == nil || r.Pod.DeletionTimestamp != nil || !isCurrent(set, r.Pod):
		return ""
	case api.PodTrouble(r.Pod) != "":
		return api.PodTrouble(r.Pod)
	case pod.Crashing(r.Pod) != "":
		return exited(r.Pod)
	}
	return ""
}
