package dnsconfig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/subsys"
)

var (
	nameserverConditions = []string{api.ConditionNameserverReady, api.ConditionSettingsApplied}
	clusterDNSConditions = []string{api.ConditionClusterDNSReady, api.ConditionClusterDNSConfigured}
)

// observation is the state of the running nameserver.
type observation struct {
	ip      string // of the Service; empty if there is none
	serving bool
	// podProblem is why a Pod cannot be created, scheduled or started.
	podProblem string
	// upstreamPod names a Pod of Tailscale's nameserver that may still get queries.
	upstreamPod string
}

func (r *reconciler) observe() observation {
	var seen observation
	if service, exists := r.Services.Get(r.Namespace, api.NameserverName); exists && api.IsManaged(service) && service.Spec.ClusterIP != corev1.ClusterIPNone {
		seen.ip = service.Spec.ClusterIP
	}
	if deployment, exists := r.Deployments.Get(r.Namespace, api.NameserverName); exists && api.IsManaged(deployment) {
		seen.serving = seen.ip != "" && deployment.Status.ReadyReplicas > 0
		seen.podProblem = podProblem(deployment, r.pods(api.NameserverName))
	}
	for _, pod := range r.pods(api.NameserverName) {
		if isUpstream(pod) && mayGetQueries(pod, time.Now()) {
			seen.upstreamPod = max(seen.upstreamPod, pod.Name) // the cache has no order, and the message must not change with it
		}
	}
	return seen
}

// isUpstream reports whether a Pod with the nameserver's selector was made by Tailscale's operator.
func isUpstream(pod *corev1.Pod) bool {
	return !labels.SelectorFromValidatedSet(componentLabels()).Matches(labels.Set(pod.Labels))
}

// mayGetQueries reports whether a Pod is ready, or is terminating within its grace period. On a lost node, a Pod
// can stay long after that period, and must not hide a fault of cluster DNS.
func mayGetQueries(pod *corev1.Pod, now time.Time) bool {
	return api.IsPodReady(pod) || pod.DeletionTimestamp != nil && now.Before(pod.DeletionTimestamp.Time)
}

func podProblem(deployment *appsv1.Deployment, pods []*corev1.Pod) string {
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return "a Pod was refused: " + condition.Message
		}
	}
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if cause := api.PodTrouble(pod); cause != "" {
			return "Pod " + pod.Name + " " + cause
		}
		for _, container := range pod.Status.ContainerStatuses {
			if exit := container.LastTerminationState.Terminated; exit != nil && !container.Ready {
				return fmt.Sprintf("Pod %s has exited (%s); see its log", pod.Name, exit.Reason)
			}
		}
	}
	return ""
}

// nameserverStatus returns NameserverReady and, if a part of the spec has no effect, SettingsApplied.
func nameserverStatus(p *plan, seen observation, fault error) []metav1.Condition {
	unapplied := slices.Clone(p.unapplied)
	if p.clusterIP != "" && seen.ip != "" && seen.ip != p.clusterIP {
		unapplied = append(unapplied, fmt.Sprintf(
			"service.clusterIP is %s, but the Service has %s and cannot change it; delete the Service %s/%s, and the operator creates it again with the new address", p.clusterIP, seen.ip, p.namespace, api.NameserverName))
	}
	var ready metav1.Condition
	switch {
	case seen.serving:
		ready = subsys.Condition(api.ConditionNameserverReady, true, api.ReasonNameserverCreated, "the nameserver answers at "+seen.ip)
		if fault != nil {
			unapplied = append(unapplied, fault.Error())
		}
		if seen.podProblem != "" {
			unapplied = append(unapplied, seen.podProblem)
		}
	case fault != nil:
		ready = subsys.Condition(api.ConditionNameserverReady, false, api.ReasonNameserverCreationFailed, fault.Error())
	case p.spec.Replicas != nil && *p.spec.Replicas == 0:
		ready = subsys.Condition(api.ConditionNameserverReady, false, api.ReasonNameserverPending, "replicas is 0")
	default:
		ready = subsys.Condition(api.ConditionNameserverReady, false, api.ReasonNameserverPending, cmp.Or(seen.podProblem, "waiting for a nameserver Pod to be ready"))
	}
	if len(unapplied) == 0 {
		return []metav1.Condition{ready}
	}
	return []metav1.Condition{ready, subsys.Condition(api.ConditionSettingsApplied, false, api.ReasonNotApplied, strings.Join(unapplied, "; "))}
}

func (r *reconciler) reportNameserver(ctx context.Context, config *api.DNSConfig, p *plan, seen observation, fault error) (*api.DNSConfig, error) {
	return r.report(ctx, config, seen.ip, nameserverConditions, nameserverStatus(p, seen, fault)...)
}

func (r *reconciler) reportInvalid(ctx context.Context, config *api.DNSConfig, cause error) error {
	message := fmt.Sprintf("nothing was changed, because spec.nameserver is invalid: %v", cause)
	_, err := r.report(ctx, config, r.observe().ip, nameserverConditions,
		subsys.Condition(api.ConditionNameserverReady, false, api.ReasonNameserverInvalid, message))
	return err
}

func (r *reconciler) reportExtra(ctx context.Context, extra, active *api.DNSConfig) error {
	message := fmt.Sprintf("a cluster has one nameserver, and the older DNSConfig %q already configures it; delete one of the two", active.Name)
	_, err := r.report(ctx, extra, "", slices.Concat(nameserverConditions, clusterDNSConditions),
		subsys.Condition(api.ConditionNameserverReady, false, api.ReasonMultipleDNSConfigs, message))
	return err
}

// report writes the address and the conditions of the owned types, and records
// an event for each new fault that needs a person.
func (r *reconciler) report(ctx context.Context, config *api.DNSConfig, ip string, owned []string, conditions ...metav1.Condition) (*api.DNSConfig, error) {
	written, err := r.DNSConfigs.EditStatus(ctx, config, func(next *api.DNSConfig) {
		if next.Status.Nameserver = nil; ip != "" {
			next.Status.Nameserver = &api.NameserverStatus{IP: ip}
		}
		subsys.SetConditions(&next.Status.Conditions, next.Generation, owned, conditions...)
	})
	if err != nil {
		return nil, err
	}
	for _, condition := range conditions {
		if condition.Status == metav1.ConditionFalse && condition.Reason != api.ReasonNameserverPending {
			r.WarnIfNew(config, config.Status.Conditions, condition, condition.Reason)
		}
	}
	return written, nil
}
