// Package ingress serves the members of an ingress group, each as a Tailscale Service: an Ingress
// through the replicas' web server, and a Service by forwarding its packets.
package ingress

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	"tailscale.com/ipn"
	"tailscale.com/kube/ingressservices"
	"tailscale.com/kube/kubetypes"
	"tailscale.com/tailcfg"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/group/hosting"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
)

// files are the replicas' two configs, both keyed by "svc:<host name>".
type files struct {
	web       map[tailcfg.ServiceName]*ipn.ServiceConfig
	forwarded ingressservices.Configs
}

func readFiles(mounted map[string][]byte) (f files) {
	var serveConfig ipn.ServeConfig
	// Damaged files are rebuilt.
	_ = json.Unmarshal(mounted[pod.GroupServeConfigKey], &serveConfig)
	_ = json.Unmarshal(mounted[ingressservices.IngressConfigKey], &f.forwarded)
	f.web = serveConfig.Services
	return f
}

func (f files) services() []string {
	services := slices.Collect(maps.Keys(f.forwarded))
	for name := range f.web {
		services = append(services, string(name))
	}
	return services
}

// Converge does for a group's members what they ask.
func (g *Groups) Converge(ctx context.Context, r *round.Round) error {
	live := readFiles(r.Mounted())
	hosting.Recall(r, live.services()...)
	members := g.admit(r, live)
	var claims []*hosting.Claim
	for _, m := range members {
		claims = append(claims, &m.Claim)
	}
	acquireErr := g.host.Acquire(ctx, r, claims)

	next := files{web: map[tailcfg.ServiceName]*ipn.ServiceConfig{}, forwarded: ingressservices.Configs{}}
	for _, m := range members {
		m.configure(next, live)
	}
	mountErr := r.Mount(ctx, map[string][]byte{
		pod.GroupServeConfigKey:          device.Encode(ipn.ServeConfig{Services: next.web}),
		ingressservices.IngressConfigKey: device.Encode(next.forwarded),
	})
	if mountErr != nil {
		next = live
	}
	advertised := advertise(r, members, next)
	r.Spec.Certificates = hosting.Certificates(r)
	r.Spec.Render = func(ordinal int, settings device.Config) device.Files {
		settings.AdvertiseServices = advertised[ordinal]
		return settings.ForGroup()
	}
	for _, m := range members {
		m.tell(r, advertised)
	}
	if err := errors.Join(acquireErr, mountErr); err != nil {
		return err
	}
	return errors.Join(g.host.Release(ctx, r, claims), hosting.SpreadRenewals(ctx, r))
}

// advertise returns, by ordinal, the Services that each replica can carry. A replica that is not
// serving is given none, since its successor would advertise them before it had its rules.
func advertise(r *round.Round, members []*member, f files) map[int][]string {
	advertised := map[int][]string{}
	for _, replica := range r.Replicas {
		if !r.Serving(replica) {
			continue
		}
		var rules ingressservices.Status
		if json.Unmarshal(replica.Reported(ingressservices.IngressConfigKey), &rules) != nil || !round.IsOwnReport(replica, rules.PodIPv4, rules.PodIPv6) {
			rules.Configs = nil
		}
		applied, advertising := true, replica.Advertising()
		for _, m := range members {
			web := f.web[tailcfg.ServiceName(m.service())]
			mapping, forwarded := f.forwarded[m.service()]
			mapped := forwarded && reflect.DeepEqual(rules.Configs[m.service()], mapping)
			applied = applied && mapped == forwarded
			if m.Held && (web != nil && (m.Certified || web.TCP[80] != nil) || mapped && m.hasEndpoints) {
				advertised[replica.Ordinal] = append(advertised[replica.Ordinal], m.service())
				applied = applied && slices.Contains(advertising, m.service())
			}
		}
		slices.Sort(advertised[replica.Ordinal])
		r.Judge(replica, applied)
	}
	return advertised
}

func (m *member) tell(r *round.Round, advertised map[int][]string) {
	entry, withoutHTTPS := m.Problem, false
	for _, replica := range r.Replicas {
		if slices.Contains(advertised[replica.Ordinal], m.service()) && slices.Contains(replica.Advertising(), m.service()) {
			entry.Name, entry.HTTPS = m.Hostname, m.Certified
		}
		withoutHTTPS = withoutHTTPS || string(replica.Reported(kubetypes.KeyHTTPSEndpoint)) == kubetypes.ValueNoHTTPS
	}
	waiting := func(message string) { entry.State, entry.Message = site.Pending, message }
	switch {
	case m.Frozen && entry.State == "":
		return // its own reconcile knows what is wrong
	case entry.State == site.Failed && entry.Name != "":
		entry = report.Member{State: site.Ready, Note: entry.Message, Name: entry.Name, HTTPS: entry.HTTPS} // traffic still flows
	case entry.State != "":
	case m.Certificate && !m.Certified && withoutHTTPS:
		waiting("waiting for a certificate for " + m.FQDN + "; check that HTTPS certificates are enabled on the DNS page of the tailnet's admin console")
	case m.Certificate && !m.Certified:
		waiting("waiting for Pod " + r.Namespace + "/" + pod.ReplicaName(r.Spec.Name, 0) + " to get a certificate for " + m.FQDN)
	case m.Member.Kind == api.KindService && !m.hasEndpoints:
		waiting("the Service has no ready endpoint, so it is not advertised")
	case entry.Name == "":
		waiting("waiting for a replica of ProxyGroup " + r.Ref.Name + " to advertise " + m.service())
	default:
		entry.State = site.Ready
	}
	r.Tell(m.Member, entry)
}
