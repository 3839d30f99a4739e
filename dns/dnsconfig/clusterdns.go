package dnsconfig

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/dns/internal/clusterdns"
	"github.com/tailbridge/tailbridge/subsys"
)

// Cluster DNS cannot be watched, so it is checked on a timer.
const minRecheck, maxRecheck = time.Second, 30 * time.Second

// checkClusterDNS configures cluster DNS if the spec asks for that, and reports whether it forwards to the nameserver.
func (r *reconciler) checkClusterDNS(ctx context.Context, config *api.DNSConfig, p *plan, seen observation) error {
	route := clusterdns.Route{Zones: p.zones, Nameserver: seen.ip}
	var conditions []metav1.Condition
	var removeErr error
	switch {
	case !config.Spec.ClusterDNS.Configure:
		removeErr = r.editor.remove(ctx)
	case seen.ip == "":
		conditions = append(conditions, subsys.Condition(api.ConditionClusterDNSConfigured, false, api.ReasonNameserverPending, "the nameserver has no address yet"))
	default:
		conditions = append(conditions, r.editor.ensure(ctx, config, route, time.Now()))
	}
	configured := meta.IsStatusConditionTrue(conditions, api.ConditionClusterDNSConfigured)
	conditions = append(conditions, r.probe(ctx, route, seen, configured))
	if ctx.Err() != nil {
		return ctx.Err() // a cancelled probe says nothing about cluster DNS
	}
	config, err := r.report(ctx, config, seen.ip, clusterDNSConditions, conditions...)
	if err == nil {
		r.queue.AddAfter(key, recheckAfter(config.Status.Conditions, time.Now()))
	}
	return errors.Join(removeErr, err)
}

// recheckAfter is short just after a change, when the next is likeliest and a
// person may be waiting for it.
func recheckAfter(conditions []metav1.Condition, now time.Time) time.Duration {
	wait := maxRecheck
	for _, condition := range conditions {
		wait = min(wait, now.Sub(condition.LastTransitionTime.Time)/8)
	}
	return max(wait, minRecheck)
}

func (r *reconciler) probe(ctx context.Context, route clusterdns.Route, seen observation, configured bool) metav1.Condition {
	resolver := r.resolver
	var err error
	if resolver == "" {
		resolver, err = clusterdns.OwnResolver()
	}
	failed := func(reason, message string) metav1.Condition {
		condition := subsys.Condition(api.ConditionClusterDNSReady, false, reason, message)
		if !configured && route.Nameserver != "" { // added last, to keep its lines
			condition.Message += ". " + route.Advice(resolver)
		}
		return condition
	}
	if !seen.serving {
		return failed(api.ReasonNameserverPending, "the nameserver is not ready")
	}
	if err != nil {
		return failed(api.ReasonClusterDNSUnreachable, fmt.Sprintf("cannot find cluster DNS (%v); give its address with --cluster-dns-address", err))
	}
	missing, reachable := clusterdns.Probe(ctx, resolver, route.Zones)
	message := fmt.Sprintf("cluster DNS at %s does not get its answers for %s from the nameserver at %s", resolver, join(missing, ", "), route.Nameserver)
	switch {
	case len(missing) == 0:
		return subsys.Condition(api.ConditionClusterDNSReady, true, api.ReasonClusterDNSForwarding, "Pods can resolve names in "+join(route.Zones, ", "))
	case !reachable:
		return failed(api.ReasonClusterDNSUnreachable, fmt.Sprintf("cluster DNS at %s does not answer the operator", resolver))
	case seen.upstreamPod != "": // Tailscale's nameserver has no SOA record, so the probe fails even if cluster DNS forwards to that Pod
		return subsys.Condition(api.ConditionClusterDNSReady, false, api.ReasonNameserverPending,
			"Pod "+seen.upstreamPod+" of Tailscale's nameserver may still get the queries; the operator can test cluster DNS once that Pod has been replaced")
	case configured:
		message += ". Cluster DNS can take two minutes to load its new configuration; after that, check that it can reach cluster IPs. " +
			"If the cluster has NodeLocal DNSCache, the chart value clusterDNS.configMap must name the ConfigMap of that cache"
	}
	return failed(api.ReasonClusterDNSNotForwarding, message)
}

// exportClusterDNSFaults reads the cache at each scrape, so every replica reports the same figure.
func (r *reconciler) exportClusterDNSFaults() {
	r.Telemetry.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tailbridge_cluster_dns_faults",
		Help: "1 while the nameserver is ready and cluster DNS does not get its answers from it.",
	}, func() float64 {
		for _, config := range r.DNSConfigs.List() {
			if found := meta.FindStatusCondition(config.Status.Conditions, api.ConditionClusterDNSReady); found != nil && found.Reason == api.ReasonClusterDNSNotForwarding {
				return 1
			}
		}
		return 0
	}))
}
