package sweep

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// A step is one change that a user makes to one object, which is always named "subject".
type step struct {
	name string
	// from is nil for a creation, and to for a deletion.
	from, to object
	// foreground deletes as kubectl's --cascade=foreground does.
	foreground bool
	// discards says that the change rightly removes a device, a Tailscale Service or a certificate. A deletion always does.
	discards bool
	// scaledTo is the new number of replicas, if that is all that changes.
	scaledTo int
	// neighbours are other objects that work before the change. The continuity checks protect them.
	neighbours []object
	// members are the objects that are affected by the change to a group, a Tailnet or a policy.
	members []object
	// admits means that the members are served only after the change. stops means that they are no longer served after
	// it, but keep their devices.
	admits, stops bool
	// restriction is set if the change takes access away.
	restriction *restriction
	// always is checked after each of the operator's calls.
	always func(*lab) error
}

const newTag = "tag:restricted"

var (
	ingressGroup, otherIngressGroup = group("in", api.ProxyGroupTypeIngress, 2), group("other", api.ProxyGroupTypeIngress, 1)
	egressGroup, otherEgressGroup   = group("out", api.ProxyGroupTypeEgress, 2), group("other", api.ProxyGroupTypeEgress, 1)

	ingressNeighbours = []object{ingressGroup, on(ingressGroup, ingress("neighbour")), on(ingressGroup, exposed("neighbour-svc"))}
	egressNeighbours  = []object{egressGroup, on(egressGroup, egress("neighbour"))}
)

func steps() []step {
	return slices.Concat(
		exposedServiceSteps(), egressServiceSteps(), ingressSteps(), connectorSteps(),
		moves("exposed Service", exposed, ingressGroup, otherIngressGroup),
		moves("egress Service", egress, egressGroup, otherEgressGroup),
		moves("Ingress", ingress, ingressGroup, otherIngressGroup),
		egressGroupSteps(), machineSteps(), ingressGroupSteps(), apiServerGroupSteps(),
		gatewaySteps(), recorderSteps(), peerRelaySteps(), tailnetSteps(), groupPolicySteps(), tenantPolicySteps(),
	)
}

// beside gives steps their neighbours, and a name that begins with their kind.
func beside(kind string, neighbours []object, steps ...step) []step {
	for i := range steps {
		steps[i].name = kind + " " + steps[i].name
		steps[i].neighbours = slices.Concat(neighbours, steps[i].neighbours)
	}
	return steps
}

func childName(parent object) string { return refOf(parent).ChildName() }

// commonSteps returns the steps that every kind with a dedicated proxy has.
func commonSteps[T object](subject, renamed, retagged T, more ...step) []step {
	return append(more,
		step{name: "created", to: subject},
		step{name: "renamed", from: subject, to: renamed},
		step{name: "retagged", from: subject, to: retagged, restriction: devicesRetagged()},
		step{name: "deleted", from: subject, restriction: stopped(childName(subject))},
	)
}

func retagged[T object](subject T) T { return annotated(subject, api.AnnotationTags, newTag) }

func exposedServiceSteps() []step {
	alone, member := exposed("subject"), on(ingressGroup, exposed("subject"))
	rename := func(s *corev1.Service) *corev1.Service { return annotated(s, api.AnnotationHostname, "renamed") }
	withdrawn := dropped("configmaps", "in-ingress-config", "svc:subject")
	return slices.Concat(
		beside("exposed Service", []object{exposed("neighbour")}, commonSteps(alone, rename(alone), retagged(alone),
			step{name: "no longer exposed", discards: true, from: alone, to: service("subject"), restriction: stopped(childName(alone))},
		)...),
		beside("exposed Service on a group", ingressNeighbours,
			step{name: "created", to: member},
			step{name: "renamed", discards: true, from: member, to: rename(member)},
			step{name: "retagged", from: member, to: retagged(member), restriction: serviceRetagged()},
			step{name: "no longer exposed", discards: true, from: member, to: service("subject"), restriction: withdrawn},
			step{name: "deleted", from: member, restriction: withdrawn},
		))
}

func egressServiceSteps() []step {
	alone, member := egress("subject"), on(egressGroup, egress("subject"))
	retarget := func(s *corev1.Service) *corev1.Service {
		return annotated(s, api.AnnotationTailnetFQDN, "elsewhere."+tailnet.Domain)
	}
	onePort := edited(member, func(s *corev1.Service) { s.Spec.Ports = s.Spec.Ports[:1] })
	otherPort := edited(member, func(s *corev1.Service) { s.Spec.Ports[1].Port = 3306 })
	withdrawn := dropped("configmaps", "out-egress-config", "subject-target")
	return slices.Concat(
		beside("egress Service", []object{egress("neighbour")}, commonSteps(alone, annotated(alone, api.AnnotationHostname, "renamed"), retagged(alone),
			step{name: "given another target", from: alone, to: retarget(alone)},
		)...),
		beside("egress Service on a group", egressNeighbours,
			step{name: "created", to: member},
			step{name: "given another target", from: member, to: retarget(member), restriction: withdrawn},
			step{name: "gains a port", from: onePort, to: member},
			step{name: "loses a port", from: otherPort, to: onePort, restriction: dropped("configmaps", "out-egress-config", ":3306")},
			step{name: "deleted", from: member, restriction: withdrawn},
		))
}

func ingressSteps() []step {
	alone, member := ingress("subject"), on(ingressGroup, ingress("subject"))
	rename := func(i *networkingv1.Ingress) { i.Spec.TLS[0].Hosts[0] = "renamed" }
	onePath := func(i *networkingv1.Ingress) { i.Spec.Rules[0].HTTP.Paths = i.Spec.Rules[0].HTTP.Paths[:1] }
	secret := childName(alone) + "-0"
	return slices.Concat(
		beside("Ingress", []object{ingress("neighbour")}, commonSteps(alone, edited(alone, rename), retagged(alone),
			step{name: "loses a path", from: alone, to: edited(alone, onePath), restriction: dropped("secrets", secret, "/admin-of-subject")},
			step{name: "leaves Funnel", from: annotated(alone, api.AnnotationFunnel, "true"), to: alone, restriction: dropped("secrets", secret, "AllowFunnel")},
		)...),
		beside("Ingress on a group", ingressNeighbours,
			step{name: "created", to: member},
			step{name: "renamed", discards: true, from: member, to: edited(member, rename)},
			step{name: "retagged", from: member, to: retagged(member), restriction: serviceRetagged()},
			step{name: "loses a path", from: member, to: edited(member, onePath), restriction: dropped("configmaps", "in-ingress-config", "/admin-of-subject")},
			step{
				name: "loses plain HTTP", from: annotated(member, api.AnnotationHTTPEndpoint, "enabled"), to: member,
				restriction: dropped("configmaps", "in-ingress-config", "subject."+tailnet.Domain+":80"),
			},
			step{name: "deleted", from: member, restriction: dropped("configmaps", "in-ingress-config", "svc:subject")},
		))
}

func connectorSteps() []step {
	subject := connector("subject", 1)
	return beside("Connector", []object{connector("neighbour", 1)}, commonSteps(subject,
		edited(subject, func(c *api.Connector) { c.Spec.HostnamePrefix = "renamed" }),
		edited(subject, func(c *api.Connector) { c.Spec.Tags = []string{newTag} }),
		step{name: "scaled up", scaledTo: 2, from: subject, to: connector("subject", 2)},
		step{name: "scaled down", scaledTo: 1, discards: true, from: connector("subject", 2), to: subject},
		step{
			name: "loses a route", from: subject, restriction: dropped("secrets", childName(subject)+"-0", "10.50.0.0/16"),
			to: edited(subject, func(c *api.Connector) { c.Spec.SubnetRouter.AdvertiseRoutes = []string{"10.40.0.0/16"} }),
		},
	)...)
}

// moves returns the steps that take an object onto a group, off it, and to another group.
func moves[T object](kind string, named func(string) T, first, second *api.ProxyGroup) []step {
	subject := named("subject")
	return beside(kind, []object{first, on(first, named("neighbour-svc"))},
		step{name: "moved onto a group", discards: true, from: subject, to: on(first, subject)},
		step{name: "moved off a group", discards: true, from: on(first, subject), to: subject},
		step{name: "moved between groups", discards: true, from: on(first, subject), to: on(second, subject), neighbours: []object{second, on(second, ingressOrEgress(second, "second"))}},
	)
}

func ingressOrEgress(g *api.ProxyGroup, name string) object {
	if g.Spec.Type == api.ProxyGroupTypeEgress {
		return egress(name)
	}
	return ingress(name)
}

// commonGroupSteps returns the steps that every type of group has.
func commonGroupSteps(subject *api.ProxyGroup, members ...object) []step {
	with := func(change func(*api.ProxyGroupSpec)) *api.ProxyGroup {
		return edited(subject, func(g *api.ProxyGroup) { change(&g.Spec) })
	}
	single := with(func(s *api.ProxyGroupSpec) { s.Replicas = new(int32(1)) })
	steps := []step{
		{name: "created", to: subject},
		{name: "scaled up", scaledTo: 2, from: single, to: subject},
		{name: "scaled down", scaledTo: 1, discards: true, from: subject, to: single},
		{name: "given another prefix", from: subject, to: with(func(s *api.ProxyGroupSpec) { s.HostnamePrefix = "renamed" })},
		{name: "retagged", from: subject, to: with(func(s *api.ProxyGroupSpec) { s.Tags = []string{newTag} }), restriction: devicesRetagged()},
		{name: "deleted", from: subject, restriction: stopped("subject")},
		{name: "deleted in the foreground", from: subject, foreground: true},
	}
	for i := range steps {
		steps[i].members = members
	}
	return steps
}

func egressGroupSteps() []step {
	subject := group("subject", api.ProxyGroupTypeEgress, 2)
	return beside("egress group", []object{otherEgressGroup, on(otherEgressGroup, egress("neighbour"))},
		commonGroupSteps(subject, on(subject, egress("member")))...)
}

func ingressGroupSteps() []step {
	subject := group("subject", api.ProxyGroupTypeIngress, 2)
	return beside("ingress group", []object{otherIngressGroup, on(otherIngressGroup, ingress("neighbour"))},
		commonGroupSteps(subject, on(subject, ingress("member")))...)
}

func apiServerGroupSteps() []step {
	subject := group("subject", api.ProxyGroupTypeKubeAPIServer, 2)
	with := func(settings api.KubeAPIServer) *api.ProxyGroup {
		return edited(subject, func(g *api.ProxyGroup) { g.Spec.KubeAPIServer = &settings })
	}
	return beside("kube-apiserver group", []object{group("neighbour", api.ProxyGroupTypeKubeAPIServer, 1)}, append(commonGroupSteps(subject),
		step{name: "renamed", discards: true, from: subject, to: with(api.KubeAPIServer{Hostname: "renamed"}), always: servesAPIAs("subject", "renamed")},
		step{name: "stops impersonating", from: subject, to: with(api.KubeAPIServer{Mode: api.KubeAPIServerModeNoAuth})},
	)...)
}
