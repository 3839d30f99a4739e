package parent

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"tailscale.com/net/tsaddr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/dedicated"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

var serviceConditions = append(api.SideConditions(),
	api.ConditionProxyReady,
	api.ConditionEgressValid, api.ConditionEgressConfigured, api.ConditionEgressReady,
	api.ConditionIngressValid, api.ConditionIngressConfigured)

// serviceStatus is what a Service's status should say.
type serviceStatus struct {
	kind  string
	state site.State // empty to leave the status as it is
	// conditions begin with the one that tells the state.
	conditions []metav1.Condition
	// addresses are for a load balancer, if setsAddresses.
	addresses     []corev1.LoadBalancerIngress
	setsAddresses bool
}

func (r *round) service(ctx context.Context, service *corev1.Service) error {
	intent, invalid := api.ReadService(service, r.ServiceRules())
	var (
		status serviceStatus
		err    error
	)
	switch {
	case service.DeletionTimestamp != nil || intent.Role == api.RoleNone && invalid == nil:
		return r.releaseService(ctx, service)
	case invalid != nil:
		status = invalidService(intent, invalid)
	case intent.Group != "":
		service, status, err = r.memberService(ctx, service, intent)
	default:
		service, status, err = r.dedicatedService(ctx, service, intent)
	}
	if status.state == "" {
		return err
	}
	return errors.Join(err, r.reportService(ctx, service, status))
}

func dedicatedStatus(intent api.ServiceIntent, verdict workload.Verdict) serviceStatus {
	status := serviceStatus{kind: kindEgress, state: verdict.State, conditions: verdict.Conditions(api.ConditionProxyReady, proxyReasons)}
	if intent.Role == api.RoleExpose {
		status.kind = kindExpose
	}
	return status
}

func invalidService(intent api.ServiceIntent, cause error) serviceStatus {
	if intent.Group != "" {
		return invalidMember(intent, cause.Error())
	}
	return dedicatedStatus(intent, workload.Invalid(cause))
}

func (r *round) dedicatedService(ctx context.Context, service *corev1.Service, intent api.ServiceIntent) (*corev1.Service, serviceStatus, error) {
	result, verdict, err := r.ensure(ctx, service, dedicated.ServiceSpec(service, intent), api.ClassOf(service, r.DefaultClass))
	// The finalizer shares a write with externalName. Children that it comes too late for are removed by their labels.
	service, editErr := r.Services.Edit(ctx, service, func(next *corev1.Service) {
		subsys.SetFinalizers(next, finalizers(next, api.Finalizer, r.groupHolding() != "")...)
		if intent.Role == api.RoleEgress && result.Exists {
			r.pointAt(result.Front)(next)
		}
	})
	if editErr != nil {
		err = errors.Join(err, editErr)
		verdict = result.Verdict(err)
	}
	// The new StatefulSet brings another reconcile. In a burst that one has more to say, and the write is saved.
	if result.Created && err == nil && !hasOurCondition(service) {
		verdict = workload.Verdict{}
	}
	status := dedicatedStatus(intent, verdict)
	if status.setsAddresses = intent.LoadBalancer && len(result.Replicas) > 0; status.setsAddresses {
		status.addresses = deviceAddresses(result.Replicas[0], intent)
	}
	return service, status, err
}

// pointAt makes an egress Service another name for the Service in front of its proxy.
func (r *round) pointAt(front *corev1.Service) func(*corev1.Service) {
	return func(next *corev1.Service) {
		host := r.ServiceHost(front.Name)
		if next.Spec.Type != corev1.ServiceTypeExternalName {
			next.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, Ports: next.Spec.Ports, SessionAffinity: corev1.ServiceAffinityNone}
			for i := range next.Spec.Ports {
				next.Spec.Ports[i].NodePort = 0
			}
		}
		// A user may have committed the name with a final dot.
		if api.CanonicalName(next.Spec.ExternalName) != host {
			next.Spec.ExternalName = host
		}
		next.Spec.Selector = nil
	}
}

// deviceAddresses lists only the addresses in the family that the proxy forwards.
func deviceAddresses(replica device.Replica, intent api.ServiceIntent) []corev1.LoadBalancerIngress {
	if replica.FQDN() == "" {
		return nil
	}
	addresses := []corev1.LoadBalancerIngress{{Hostname: replica.FQDN()}}
	for _, address := range replica.Addresses() {
		if address.Is4() == intent.TargetIP.Is4() {
			addresses = append(addresses, corev1.LoadBalancerIngress{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
		}
	}
	return addresses
}

func (r *round) reportService(ctx context.Context, service *corev1.Service, status serviceStatus) error {
	_, err := r.Services.EditStatus(ctx, service, func(next *corev1.Service) {
		subsys.SetConditions(&next.Status.Conditions, next.Generation, serviceConditions, status.conditions...)
		if status.setsAddresses {
			next.Status.LoadBalancer.Ingress = status.addresses
		}
	})
	if err == nil && len(status.conditions) > 0 {
		r.announce(service, status.kind, status.state, service.Status.Conditions, status.conditions[0], "INVALIDSERVICE")
	}
	return err
}

func hasOurCondition(service *corev1.Service) bool {
	return slices.ContainsFunc(service.Status.Conditions, func(condition metav1.Condition) bool {
		return slices.Contains(serviceConditions, condition.Type)
	})
}

func (r *round) releaseService(ctx context.Context, service *corev1.Service) error {
	gone, err := r.vacate(ctx)
	if verdict := stuck(err); verdict.State != "" {
		return errors.Join(err, r.reportService(ctx, service, dedicatedStatus(api.ServiceIntent{}, verdict)))
	}
	if service.DeletionTimestamp == nil && hasOurCondition(service) {
		var statusErr error
		if service, statusErr = r.Services.EditStatus(ctx, service, func(next *corev1.Service) {
			subsys.SetConditions(&next.Status.Conditions, 0, serviceConditions)
			// Another load balancer's addresses stay.
			if slices.ContainsFunc(next.Status.LoadBalancer.Ingress, func(entry corev1.LoadBalancerIngress) bool { return isTailnetAddress(entry.IP) }) {
				next.Status.LoadBalancer.Ingress = nil
			}
		}); statusErr != nil {
			return errors.Join(err, statusErr)
		}
	}
	if gone {
		_, err = r.Services.Edit(ctx, service, func(next *corev1.Service) { subsys.SetFinalizers(next) })
	}
	return err
}

func isTailnetAddress(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && tsaddr.IsTailscaleIP(address)
}
