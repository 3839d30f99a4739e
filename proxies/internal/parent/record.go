package parent

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

func (r *reconciler) recordOf(service *corev1.Service) string {
	if service == nil || !r.isChild(service) || service.DeletionTimestamp != nil {
		return ""
	}
	return api.CanonicalName(service.Annotations[api.AnnotationDNSName])
}

// watchRecords wakes those whose claim to a name is younger than one that came, went or changed.
func (r *reconciler) watchRecords() {
	r.claimants = r.Services.Index("record", func(service *corev1.Service) []string { return strings.Fields(r.recordOf(service)) })
	r.Services.OnEach(func(changed *corev1.Service) {
		name := r.recordOf(changed)
		if name == "" {
			return
		}
		claimants := r.claimants(name)
		if slices.ContainsFunc(claimants, func(other *corev1.Service) bool { return api.OlderClaim(other, changed) }) {
			return // it was not the one that answers
		}
		for _, other := range claimants {
			if parent, ok := api.ParentOf(other); ok {
				r.queue.Add(parent)
			}
		}
	})
}

// recordCondition tells a parent whose name leads Pods to another's proxy.
func (r *reconciler) recordCondition(front *corev1.Service) []metav1.Condition {
	name := r.recordOf(front)
	claimants := r.claimants(name)
	if len(claimants) < 2 {
		return nil
	}
	oldest := slices.MinFunc(claimants, api.CompareClaims)
	if oldest.Name == front.Name {
		return nil
	}
	reason := api.ReasonNameClaimed
	message := fmt.Sprintf("an older object also claims %s, so Pods that look it up reach that one's proxy; `tailbridge doctor %[1]s` shows which", name)
	if oldest.Spec.ClusterIP != corev1.ClusterIPNone && !slices.Equal(portsOf(oldest), portsOf(front)) {
		reason, message = api.ReasonPortsDiffer, message+"; it forwards only the ports "+strings.Join(portsOf(oldest), ", ")
	}
	return []metav1.Condition{subsys.Condition(api.ConditionDNSRecordPublished, false, reason, message)}
}

func portsOf(front *corev1.Service) (ports []string) {
	for _, port := range front.Spec.Ports {
		if port.Name != workload.HealthPortName {
			ports = append(ports, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
		}
	}
	slices.Sort(ports)
	return ports
}
