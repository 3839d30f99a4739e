package parent

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/dedicated"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/serve"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

// ingressStatus is what an Ingress's status, and the annotation that stands in for its conditions, should say.
type ingressStatus struct {
	workload.Verdict
	event string // the reason of the Warning event if it is invalid
	notes []serve.Note
	// addresses replace the present ones if setsAddresses.
	addresses     []networkingv1.IngressLoadBalancerIngress
	setsAddresses bool
}

func (r *round) ingress(ctx context.Context, ingress *networkingv1.Ingress) error {
	if ingress.DeletionTimestamp != nil || !api.IsOurIngress(ingress, r.IngressClass) {
		return r.releaseIngress(ctx, ingress)
	}
	intent, invalid := api.ReadIngress(ingress)
	kind := kindIngress
	if intent.Group != "" {
		kind = kindGroupIngress
	}
	var (
		status ingressStatus
		err    error
	)
	routes := serve.Resolve(ingress, intent, r.Services.Get)
	switch {
	case invalid != nil:
		status.Verdict = workload.Invalid(invalid)
	case intent.Group != "":
		ingress, status, err = r.memberIngress(ctx, ingress, intent, routes)
	case len(routes.Backends) == 0 && len(r.Found(r.ref)) == 0:
		status.State = site.Pending
	default:
		// A proxy that has lost its last backend serves nothing, since the address may pass to another Service.
		ingress, status, err = r.dedicatedIngress(ctx, ingress, intent, routes)
	}
	if status.State == "" {
		return err
	}
	if status.notes = routes.Notes; invalid == nil && len(routes.Backends) == 0 && status.State != site.Failed {
		status.State, status.event = site.Invalid, "NoValidBackends"
		status.Message = strings.Join(append([]string{"the Ingress has no backend that can be served"}, noteTexts(routes.Notes)...), "; ")
	}
	return errors.Join(err, r.reportIngress(ctx, ingress, kind, status))
}

func noteTexts(notes []serve.Note) (texts []string) {
	for _, note := range notes {
		texts = append(texts, note.Text)
	}
	return texts
}

func (r *round) dedicatedIngress(ctx context.Context, ingress *networkingv1.Ingress, intent api.IngressIntent, routes serve.Routes) (*networkingv1.Ingress, ingressStatus, error) {
	ingress, err := r.Ingresses.Edit(ctx, ingress, func(next *networkingv1.Ingress) {
		subsys.SetFinalizers(next, finalizers(next, api.Finalizer, r.groupHolding() != "")...)
	})
	if err != nil {
		return ingress, ingressStatus{}, err
	}
	notes := slices.Concat(intent.Ignored, noteTexts(routes.Notes))
	result, verdict, err := r.ensure(ctx, ingress, dedicated.IngressSpec(ingress, intent, routes), api.ClassOf(ingress, r.DefaultClass), notes...)
	status := ingressStatus{Verdict: verdict, setsAddresses: len(result.Replicas) > 0}
	if !status.setsAddresses {
		return ingress, status, err
	}
	replica := result.Replicas[0]
	served := api.CanonicalName(string(replica.Reported(kubetypes.KeyHTTPSEndpoint)))
	switch {
	case served == kubetypes.ValueNoHTTPS:
		status.State, status.event = site.Invalid, "HTTPSNotEnabled"
		status.Message = "HTTPS certificates are not enabled in the tailnet; enable them on the DNS page of its admin console"
	case served != "":
		status.addresses = ingressAddresses(served, true, serve.ServesPlainHTTP(intent))
	default:
		// The proxy clears its report at each start, which is no reason for the address to flap.
		status.setsAddresses = !hasHostname(ingress, replica)
		if status.State == site.Ready {
			status.State, status.Message = site.Pending, "waiting for Pod "+r.Namespace+"/"+replica.Name+" to serve HTTPS"
		}
	}
	return ingress, status, err
}

func hasHostname(ingress *networkingv1.Ingress, replica device.Replica) bool {
	addresses := ingress.Status.LoadBalancer.Ingress
	return len(addresses) > 0 && addresses[0].Hostname == replica.FQDN()
}

func ingressAddresses(hostname string, https, http bool) []networkingv1.IngressLoadBalancerIngress {
	address := networkingv1.IngressLoadBalancerIngress{Hostname: hostname}
	if https {
		address.Ports = append(address.Ports, networkingv1.IngressPortStatus{Protocol: corev1.ProtocolTCP, Port: 443})
	}
	if http {
		address.Ports = append(address.Ports, networkingv1.IngressPortStatus{Protocol: corev1.ProtocolTCP, Port: 80})
	}
	if len(address.Ports) == 0 {
		return nil
	}
	return []networkingv1.IngressLoadBalancerIngress{address}
}

func (r *round) reportIngress(ctx context.Context, ingress *networkingv1.Ingress, kind string, status ingressStatus) (err error) {
	if status.setsAddresses {
		if ingress, err = r.Ingresses.EditStatus(ctx, ingress, func(next *networkingv1.Ingress) { next.Status.LoadBalancer.Ingress = status.addresses }); err != nil {
			return err
		}
	}
	before, now := api.IngressConditions(ingress), status.Conditions(api.ConditionProxyReady, proxyReasons)
	if _, err = r.Ingresses.Edit(ctx, ingress, func(next *networkingv1.Ingress) {
		conditions := slices.Clone(before)
		subsys.SetConditions(&conditions, next.Generation, api.SideConditions(), now...)
		subsys.Annotate(next, api.AnnotationConditions, string(device.Encode(conditions)))
	}); err != nil {
		return err
	}
	if status.event == "" {
		status.event = "InvalidIngressConfiguration"
	}
	r.announce(ingress, kind, status.State, before, now[0], status.event)
	if unapplied := meta.FindStatusCondition(now, api.ConditionSettingsApplied); unapplied != nil {
		if was := meta.FindStatusCondition(before, unapplied.Type); was == nil || was.Message != unapplied.Message {
			for _, note := range status.notes {
				r.Events.Event(ingress, corev1.EventTypeWarning, note.Event, note.Text)
			}
		}
	}
	return nil
}

func (r *round) releaseIngress(ctx context.Context, ingress *networkingv1.Ingress) error {
	gone, err := r.vacate(ctx)
	if verdict := stuck(err); verdict.State != "" {
		return errors.Join(err, r.reportIngress(ctx, ingress, kindIngress, ingressStatus{Verdict: verdict}))
	}
	if ingress.DeletionTimestamp == nil && hasOurFinalizer(ingress) {
		// The Ingress's next controller may already have written its own address. Ours has ports and no IP.
		var statusErr error
		if ingress, statusErr = r.Ingresses.EditStatus(ctx, ingress, func(next *networkingv1.Ingress) {
			next.Status.LoadBalancer.Ingress = slices.DeleteFunc(next.Status.LoadBalancer.Ingress, func(entry networkingv1.IngressLoadBalancerIngress) bool {
				return entry.IP == "" && len(entry.Ports) > 0
			})
		}); statusErr != nil {
			return errors.Join(err, statusErr)
		}
	}
	if gone {
		_, err = r.Ingresses.Edit(ctx, ingress, func(next *networkingv1.Ingress) {
			subsys.SetFinalizers(next)
			subsys.Annotate(next, api.AnnotationConditions, "")
		})
	}
	return err
}
