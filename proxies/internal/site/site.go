// Package site holds what every proxy reconciler shares: the operator, the Tailscale API and
// the installation's settings.
package site

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
	"github.com/tailbridge/tailbridge/subsys"
)

// Settings are the operator's flags for proxies, read and checked.
type Settings struct {
	ProxyImage, K8sProxyImage string
	FirewallMode              string
	PriorityClass             string
	DefaultClass              string
	DefaultTags               []string
	InstallationTag           string
	IngressClass              string
	DefaultLoadBalancer       bool
	ClusterDomain             string
	// IPv6First says that a Pod's primary address is an IPv6 one.
	IPv6First   bool
	LoginServer string
	// UpstreamSecret is where Tailscale's operator kept its own device.
	UpstreamSecret string
}

// Site is one installation.
type Site struct {
	*subsys.Operator
	Settings
	Tailnet *tailnet.Client
}

// ErrNoClass matches the error for a class that does not exist.
var ErrNoClass = errors.New("does not exist")

// Class returns the ProxyClass of that name if proxies may use it, and nil for no name.
func (s *Site) Class(name string) (*api.ProxyClass, error) {
	if name == "" {
		return nil, nil
	}
	class, exists := s.ProxyClasses.Get("", name)
	if !exists {
		return nil, fmt.Errorf("waiting for ProxyClass %.253q, which %w", name, ErrNoClass)
	}
	if class.IsReady() {
		return class, nil
	}
	verdict := meta.FindStatusCondition(class.Status.Conditions, api.ConditionProxyClassReady)
	if verdict == nil || verdict.ObservedGeneration != class.Generation {
		return nil, &UnjudgedError{Class: name}
	}
	return nil, fmt.Errorf("waiting for ProxyClass %s, which is not valid: %s", name, verdict.Message)
}

// UnjudgedError is a class that has just been written. Its verdict follows within moments, so
// those who use it keep their status meanwhile.
type UnjudgedError struct{ Class string }

func (e *UnjudgedError) Error() string {
	return "waiting for ProxyClass " + e.Class + " to be checked"
}

// ServiceRules returns the settings that bear on reading a Service.
func (s *Site) ServiceRules() api.ServiceRules {
	return api.ServiceRules{DefaultLoadBalancer: s.DefaultLoadBalancer, Zones: api.ZonesOf(s.DNSConfigs.List())}
}

// OnZonesChange calls listener when the names that ServiceRules accepts may have changed.
func (s *Site) OnZonesChange(listener func()) {
	zones := func(config *api.DNSConfig) []string {
		if config == nil {
			return nil
		}
		return config.Spec.Nameserver.Zones
	}
	s.DNSConfigs.OnChange(func(before, after *api.DNSConfig) {
		if !slices.Equal(zones(before), zones(after)) {
			listener()
		}
	})
}

// TagsOr returns a parent's own tags, or else the default ones, sorted.
func (s *Site) TagsOr(own []string) []string {
	if len(own) == 0 {
		own = s.DefaultTags
	}
	return slices.Compact(slices.Sorted(slices.Values(own)))
}

// ServiceHost is the cluster DNS name of a Service in the operator's namespace.
func (s *Site) ServiceHost(name string) string {
	return name + "." + s.Namespace + ".svc." + s.ClusterDomain
}

// Recheck is how soon a key must be reconciled again although no event will come. Zero is never.
type Recheck time.Duration

// In asks for a reconcile after delay, unless one is due sooner.
func (r *Recheck) In(delay time.Duration) {
	if next := Recheck(max(delay, time.Millisecond)); *r == 0 || next < *r {
		*r = next
	}
}

// Reached reports whether a moment has come, and otherwise asks for a reconcile then.
func (r *Recheck) Reached(moment time.Time) bool {
	wait := time.Until(moment)
	if wait > 0 {
		r.In(wait)
	}
	return wait <= 0
}

// Schedule hands the request to a queue.
func (r *Recheck) Schedule(queue *subsys.Queue, key api.Ref) {
	if *r > 0 {
		queue.AddAfter(key, time.Duration(*r))
	}
}
