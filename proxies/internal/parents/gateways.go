package parents

import (
	"context"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"tailscale.com/net/tsaddr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/gateways"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

// gatewayConditions are the conditions that the operator removes from a Gateway when they no longer apply.
var gatewayConditions = append(api.SideConditions(), string(gatewayv1.GatewayConditionInsecureFrontendValidationMode))

func (r *Reconciler) gateways() parentKind {
	return &kind[*gatewayv1.Gateway]{
		store: r.Operator.Gateways,
		concerns: func(gateway *gatewayv1.Gateway) bool {
			return r.Operator.IsOurGateway(gateway) || parent.HasOurFinalizer(gateway)
		},
		classAndGroup: func(gateway *gatewayv1.Gateway) (class, group string) {
			return api.ClassOf(gateway, r.Settings.DefaultClass), api.GroupOf(gateway)
		},
		planFor: func(in *parent.Inputs, gateway *gatewayv1.Gateway) parent.Plan {
			return parent.Gateway(in, r.Gateways.Gather(gateway, in.Table))
		},
		setStatus:   r.setGatewayStatus,
		clearStatus: r.clearGatewayStatus,
	}
}

// setGatewayStatus lists only IP addresses. external-dns would make a CNAME of the MagicDNS name, which public resolvers cannot follow.
func (r *Reconciler) setGatewayStatus(ctx context.Context, gateway *gatewayv1.Gateway, status parent.Status) (*gatewayv1.Gateway, []metav1.Condition, error) {
	written, err := r.Operator.Gateways.EditStatus(ctx, gateway, func(next *gatewayv1.Gateway) {
		subsys.SetConditions(&next.Status.Conditions, next.Generation, gatewayConditions, slices.Concat(status.Conditions, workloads.Conditions(status.Gateway.Conditions))...)
		if !status.SetsAddresses {
			return
		}
		next.Status.Listeners, next.Status.AttachedListenerSets = gateways.Listeners(next.Status.Listeners, next.Generation, status.Gateway.Listeners), nil
		if next.Spec.AllowedListeners != nil {
			next.Status.AttachedListenerSets = &status.Gateway.AttachedSets
		}
		next.Status.Addresses = nil
		for _, address := range status.GatewayAddresses {
			next.Status.Addresses = append(next.Status.Addresses, gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.IPAddressType), Value: address.String()})
		}
	})
	return written, gateway.Status.Conditions, err
}

// clearGatewayStatus keeps the conditions and addresses that the Gateway's next controller may have written.
func (r *Reconciler) clearGatewayStatus(ctx context.Context, gateway *gatewayv1.Gateway, _ []metav1.Condition) (*gatewayv1.Gateway, error) {
	if !parent.HasOurFinalizer(gateway) {
		return gateway, nil
	}
	return r.Operator.Gateways.EditStatus(ctx, gateway, func(next *gatewayv1.Gateway) {
		subsys.SetConditions(&next.Status.Conditions, next.Generation, api.SideConditions())
		next.Status.Addresses = slices.DeleteFunc(next.Status.Addresses, func(address gatewayv1.GatewayStatusAddress) bool { return isTailnetAddress(address.Value) })
	})
}

func isTailnetAddress(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && tsaddr.IsTailscaleIP(address)
}
