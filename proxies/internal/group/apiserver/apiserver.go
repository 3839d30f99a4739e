// Package apiserver configures a kube-apiserver group, whose replicas run Tailscale's k8s-proxy
// and put the Kubernetes API behind a Tailscale Service.
package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"tailscale.com/kube/k8s-proxy/conf"
	"tailscale.com/kube/kubetypes"
	"tailscale.com/tailcfg"
	"tailscale.com/types/opt"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/group/hosting"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/subsys"
)

// ImpersonatingAccount is the ServiceAccount of auth mode. The chart makes it, on request.
const ImpersonatingAccount = "kube-apiserver-auth-proxy"

// Impersonates reports whether a group is in auth mode.
func Impersonates(group *api.ProxyGroup) bool {
	return group.Spec.Type == api.ProxyGroupTypeKubeAPIServer && settingsOf(group).Mode != api.KubeAPIServerModeNoAuth
}

func settingsOf(group *api.ProxyGroup) api.KubeAPIServer {
	return *cmp.Or(group.Spec.KubeAPIServer, &api.KubeAPIServer{})
}

// Status is the part of a group's status that only this type has.
type Status struct {
	URL string
	// Valid and Configured are the two KubeAPIServerProxy conditions.
	Valid, Configured metav1.Condition
}

// Converge gets the group its Tailscale Service and completes its replicas' config.
func Converge(ctx context.Context, r *round.Round, host *hosting.Host) (Status, error) {
	hosting.Recall(r)
	claim := &hosting.Claim{
		Member: r.Ref, Hostname: cmp.Or(settingsOf(r.Group).Hostname, api.DefaultHostname(r.Group.Name)),
		Ports: []string{"tcp:443"}, Tags: r.TagsOr(r.Group.Spec.Tags), Certificate: true,
		Exclusive: &api.OwningResource{Kind: "ProxyGroup", Name: r.Group.Name, UID: string(r.Group.UID)},
	}
	claims := []*hosting.Claim{claim}
	err := host.Acquire(ctx, r, claims)
	if !claim.Held {
		claims = append(claims, formerName(r)...)
		err = errors.Join(err, host.Acquire(ctx, r, claims[1:]))
	}
	serving := claims[len(claims)-1]
	configure(r, serving)

	advertising := 0
	for _, replica := range r.Replicas {
		advertises := serving.Certified && slices.Contains(replica.Advertising(), hosting.Prefix+serving.Hostname)
		r.Judge(replica, advertises || !serving.Certified)
		if advertises && r.Serving(replica) {
			advertising++
		}
	}
	if err == nil {
		err = errors.Join(host.Release(ctx, r, claims), hosting.SpreadRenewals(ctx, r))
	}
	return status(r, claim, serving, advertising), err
}

// formerName keeps the API reachable under its old name while a new one cannot be had.
func formerName(r *round.Round) []*hosting.Claim {
	for _, replica := range r.Replicas {
		for _, service := range replica.Configured().AdvertiseServices {
			if hostname := tailcfg.ServiceName(service).WithoutPrefix(); hostname != cmp.Or(settingsOf(r.Group).Hostname, api.DefaultHostname(r.Group.Name)) {
				return []*hosting.Claim{{Member: r.Ref, Hostname: hostname, Certificate: true, Frozen: true}}
			}
		}
	}
	return nil
}

func configure(r *round.Round, claim *hosting.Claim) {
	mode, metrics := kubetypes.APIServerProxyModeNoAuth, r.Spec.Metrics()
	if Impersonates(r.Group) {
		mode = kubetypes.APIServerProxyModeAuth
	}
	if r.Spec.Held {
		mode, metrics = present(r.Replicas, mode)
	}
	r.Spec.Certificates = hosting.Certificates(r)
	r.Spec.StartupConfig = fmt.Sprintf("mode=%s,metrics=%t", mode, metrics)
	r.Spec.Render = func(ordinal int, settings device.Config) device.Files {
		config := &conf.ConfigV1Alpha1{
			State: new("kube:" + pod.ReplicaName(r.Spec.Name, ordinal)), LogLevel: new("info"), App: new(pod.APIServerGroup.App()),
			ServerURL: &settings.ServerURL, Hostname: &settings.Hostname, AcceptRoutes: opt.NewBool(settings.AcceptRoutes),
			LocalPort: new(uint16(pod.LocalPort)), HealthCheckEnabled: opt.True, MetricsEnabled: opt.NewBool(metrics),
			APIServerProxy: &conf.APIServerProxyConfig{Enabled: opt.True, Mode: &mode, IssueCerts: opt.NewBool(ordinal == 0)},
		}
		if settings.AuthKey != "" {
			config.AuthKey = &settings.AuthKey
		}
		if claim.Held {
			config.APIServerProxy.ServiceName = new(tailcfg.ServiceName(hosting.Prefix + claim.Hostname))
		}
		if claim.Certified {
			config.AdvertiseServices = []string{hosting.Prefix + claim.Hostname}
		}
		return device.Files{kubetypes.KubeAPIServerConfigFile: device.Encode(conf.VersionedConfig{Version: "v1alpha1", ConfigV1Alpha1: config})}
	}
}

// present returns the settings that the replicas were started with, which must keep matching their Pods.
func present(replicas []device.Replica, otherwise kubetypes.APIServerProxyMode) (mode kubetypes.APIServerProxyMode, metrics bool) {
	for _, replica := range replicas {
		if replica.Config == nil {
			continue
		}
		config, err := conf.Load(replica.Config.Data[kubetypes.KubeAPIServerConfigFile])
		if proxy := config.Parsed.APIServerProxy; err == nil && proxy != nil && proxy.Mode != nil {
			return *proxy.Mode, config.Parsed.MetricsEnabled.EqualBool(true)
		}
	}
	return otherwise, false
}

func status(r *round.Round, asked, serving *hosting.Claim, advertising int) Status {
	s := Status{Valid: subsys.Condition(api.ConditionKubeAPIServerProxyValid, true, api.ReasonKubeAPIServerProxyValid, "")}
	if asked.Problem.State == site.Invalid {
		s.Valid = subsys.Condition(api.ConditionKubeAPIServerProxyValid, false, api.ReasonKubeAPIServerProxyInvalid, asked.Problem.Message)
	}
	if advertising > 0 {
		s.URL = "https://" + serving.FQDN
	}
	waiting := "waiting for a replica to advertise " + hosting.Prefix + asked.Hostname
	switch {
	case advertising > 0 && asked == serving:
		s.Configured = subsys.Condition(api.ConditionKubeAPIServerProxyConfigured, true, api.ReasonKubeAPIServerProxyConfigured,
			fmt.Sprintf("%d of %d replicas advertise the API", advertising, len(r.Replicas)))
		return s
	case asked.Problem.State != "":
		waiting = asked.Problem.Message
	case !asked.Certified:
		waiting = "waiting for Pod " + r.Namespace + "/" + pod.ReplicaName(r.Spec.Name, 0) + " to get a certificate for " + asked.FQDN + "; HTTPS certificates must be enabled in the tailnet"
	}
	s.Configured = subsys.Condition(api.ConditionKubeAPIServerProxyConfigured, false, api.ReasonKubeAPIServerProxyNoBackends, waiting)
	return s
}
