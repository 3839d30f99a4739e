// Package peerrelay plans for a PeerRelay. Its objects have the names that Tailscale's operator gives them.
package peerrelay

import (
	"cmp"
	"net/netip"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/unapplied"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// port is where each replica relays, and where its load balancer listens.
const port = 41641

var reasons = plan.Reasons{
	plan.Ready: api.ReasonPeerRelayReady, plan.Pending: api.ReasonPodsPending,
	plan.Invalid: api.ReasonPeerRelayInvalid, plan.Failed: api.ReasonPeerRelayCreationFailed,
}

// StatefulSetName also names a PeerRelay's ServiceAccount and Role.
func StatefulSetName(relay string) string { return "peerrelay-" + relay }

// Inputs are what a PeerRelay's plan needs besides a parent's inputs.
type Inputs struct {
	// Collision says that another object has the name of its StatefulSet, Role or ServiceAccount.
	Collision error
	// Addresses returns the addresses that a load balancer's host name last resolved to.
	Addresses func(host string) []netip.Addr
}

// Plan plans for a PeerRelay.
func Plan(in *parent.Inputs, relay *api.PeerRelay, relayIn Inputs) parent.Plan {
	name := StatefulSetName(relay.Name)
	spec := &workload.Spec{
		Spec:     pod.Spec{Kind: pod.PeerRelay, Parent: in.Parent, Name: name, Selector: in.Parent.Labels(), ServiceAccount: name, Class: in.Class.Object},
		Replicas: int(ptr.Deref(relay.Spec.Replicas, 1)), Tags: relay.Spec.Tags,
		Hostname: func(ordinal int) string {
			return api.LabelValue(pod.ReplicaName(cmp.Or(relay.Spec.HostnamePrefix, relay.Name), ordinal))
		},
	}
	in.ChooseRuntime(spec, workload.Losses{})
	spec.Render = func(ordinal int, settings device.Config) device.Files {
		replica := in.Wanted(spec)[ordinal]
		settings.RelayServerStaticEndpoints = endpointsOf(in.Service(replica.Name), replica, relayIn)
		return settings.ForRelay(replica, port)
	}
	return parent.Replicas(in, parent.Resource{
		Object: relay, Condition: api.ConditionPeerRelayReady, Reasons: reasons, Unavailable: api.ReasonTailnetUnavailable,
		Spec: spec, Invalid: check(relay, spec), Collision: relayIn.Collision, Notes: append(unapplied.Resource(relay), overruled(relay)...),
		Complete: func(proxies *workload.Plan) func(*plan.Status, *parent.Status) {
			planBalancers(in, relay, spec, proxies)
			return func(status *plan.Status, fields *parent.Status) {
				fields.PeerRelay = describe(in, proxies.State, relayIn, status)
			}
		},
	})
}

func check(relay *api.PeerRelay, spec *workload.Spec) plan.Status {
	err := cmp.Or(parent.FirstError(apivalidation.ValidateAnnotations(relay.Spec.Service.Annotations, field.NewPath("spec", "service", "annotations"))), parent.CheckReplicas(spec.Name, spec.Replicas))
	if err != nil {
		return plan.Status{State: plan.Invalid, Message: err.Error()}
	}
	if aws := relay.Spec.AWS; aws != nil {
		allocations := sets.New[string]()
		for _, address := range aws.ElasticIPs[:min(spec.Replicas, len(aws.ElasticIPs))] {
			allocations.Insert(address.AllocationID)
		}
		if len(allocations) < spec.Replicas {
			return plan.Status{State: plan.Invalid, Reason: api.ReasonAWSConfigInvalid, Message: "spec.aws.elasticIPs needs an address of its own for each replica"}
		}
	}
	return plan.Status{}
}

// describe returns the endpoints that the replicas advertise. It makes the status pending while a load balancer has no address.
func describe(in *parent.Inputs, state workload.State, relayIn Inputs, status *plan.Status) *api.PeerRelayStatus {
	out := &api.PeerRelayStatus{}
	for _, replica := range state.Replicas {
		balancer, advertised := in.Service(replica.Name), replica.Configured().RelayServerStaticEndpoints
		for _, endpoint := range advertised {
			out.Endpoints = append(out.Endpoints, api.PeerRelayEndpoint{Replica: int32(replica.Ordinal), Address: endpoint.Addr().String(), Port: port})
		}
		lacksAddress := balancer == nil || len(balancer.Status.LoadBalancer.Ingress) == 0 || len(endpointsOf(balancer, replica, relayIn)) == 0
		if lacksAddress && (status.State == plan.Ready || status.State == plan.Pending && status.Reason == "") {
			status.State, status.Reason = plan.Pending, api.ReasonEndpointsPending
			status.Message = "waiting for the load balancer of Service " + in.Settings.Namespace + "/" + replica.Name + " to get an address; if this lasts, see that Service's events"
		}
	}
	return out
}
