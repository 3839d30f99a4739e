// Package hosting holds the Tailscale Services that ingress and kube-apiserver groups host, and
// their shared certificates. It never changes or deletes a Service that is not this installation's.
package hosting

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/subsys"
)

const (
	// Prefix makes a host name the name of a Tailscale Service.
	Prefix        = "svc:"
	parallelCalls = 4
)

// Host acts for every group.
type Host struct {
	mu         sync.Mutex
	operatorID string
	checked    map[string]check // by host name
}

// A Claim is a member's request for a name.
type Claim struct {
	Member      api.Ref
	Hostname    string
	Ports, Tags []string
	// Share allows joining a Service that another cluster made.
	Share bool
	// Exclusive is set by a kube-apiserver group, whose Service is its own alone.
	Exclusive   *api.OwningResource
	Certificate bool
	// Frozen keeps the name, if it is held, and changes nothing.
	Frozen bool

	// Acquire sets the rest.
	report.Name
	// Held says that the group may serve the name, if only as it has so far.
	Held      bool
	Certified bool
	// Problem, if it has a State, is why the name is not held as asked.
	Problem report.Member

	write *pending
}

// Suffix returns the tailnet's DNS suffix, as the group has learned it, or "".
func Suffix(r *round.Round) string {
	for _, replica := range r.Replicas {
		if _, suffix, found := strings.Cut(replica.FQDN(), "."); found {
			return suffix
		}
	}
	for _, name := range r.Reports.Of(r.Ref.Name).Names {
		if _, suffix, found := strings.Cut(name.FQDN, "."); found {
			return suffix
		}
	}
	return ""
}

// Recall begins the round's list of names with those that the group holds: the reported ones,
// those of its certificates and replicas, and the given ones. Tailscale's operator reports none.
func Recall(r *round.Round, services ...string) {
	maps.Copy(r.Report.Names, r.Reports.Of(r.Ref.Name).Names)
	for _, replica := range r.Replicas {
		services = append(services, replica.Configured().AdvertiseServices...)
	}
	for _, certificate := range certificates(r) {
		services = append(services, hostnameOf(certificate.Name))
	}
	for _, service := range services {
		hostname := strings.TrimPrefix(service, Prefix)
		if _, known := r.Report.Names[hostname]; !known {
			r.Report.Names[hostname] = report.Name{}
		}
	}
}

func hostnameOf(fqdn string) string {
	hostname, _, _ := strings.Cut(fqdn, ".")
	return hostname
}

// Acquire gets each claim its Tailscale Service and certificate. The claims have different names.
func (h *Host) Acquire(ctx context.Context, r *round.Round, claims []*Claim) error {
	suffix := Suffix(r)
	var active []*Claim
	for _, claim := range claims {
		claim.Name, claim.Held = r.Report.Names[claim.Hostname]
		others := slices.DeleteFunc(r.Reports.Holding(claim.Hostname), func(group string) bool { return group == r.Ref.Name })
		switch {
		case claim.Frozen:
		case suffix == "":
			claim.Problem = report.Member{State: site.Pending, Message: "waiting for a replica of ProxyGroup " + r.Ref.Name + " to log in"}
		case len(others) > 0 && !claim.Held:
			claim.Problem = report.Member{State: site.Pending, Message: "waiting for ProxyGroup " + others[0] + " to release the name " + claim.Hostname}
		default:
			claim.Name.Member, claim.FQDN = claim.Member.String(), claim.Hostname+"."+suffix
			active = append(active, claim)
		}
	}
	together(active, func(claim *Claim) { h.inspect(ctx, r, claim) })

	// A Service is on record before it exists, so that no crash leaves one behind.
	writing := slices.DeleteFunc(slices.Clone(active), func(claim *Claim) bool { return claim.write == nil })
	for _, claim := range writing {
		r.Report.Names[claim.Hostname] = claim.Name
	}
	if len(writing) > 0 {
		if err := r.Reports.Write(ctx, r.Ref.Name, report.Report{Members: r.Reports.Of(r.Ref.Name).Members, Names: r.Report.Names}); err != nil {
			return err
		}
	}
	together(writing, func(claim *Claim) { h.put(ctx, r, claim) })

	for _, claim := range active {
		if claim.Held {
			r.Report.Names[claim.Hostname] = claim.Name
		}
		r.Recheck.In(claim.recheck())
	}
	return ensureCertificates(ctx, r, claims)
}

func together(claims []*Claim, do func(*Claim)) {
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for _, claim := range claims {
		calls.Go(func() error {
			do(claim)
			return nil
		})
	}
	_ = calls.Wait()
}

// Release gives up the names that none of these claims has, once no replica is told to advertise them.
func (h *Host) Release(ctx context.Context, r *round.Round, claims []*Claim) error {
	kept := map[string]bool{}
	for _, claim := range claims {
		kept[claim.Hostname] = claim.Held || claim.write != nil
	}
	for _, replica := range r.Replicas {
		for _, service := range replica.Configured().AdvertiseServices {
			kept[strings.TrimPrefix(service, Prefix)] = true
		}
	}
	var errs []error
	for _, hostname := range slices.Sorted(maps.Keys(r.Report.Names)) {
		if kept[hostname] {
			continue
		}
		err := h.release(ctx, r, hostname)
		if errs = append(errs, err); err == nil {
			delete(r.Report.Names, hostname)
		} else if member, ok := api.ParseRef(r.Report.Names[hostname].Member); ok && subsys.Fault(err) != nil {
			r.Tell(member, report.Member{State: site.Failed, Message: "cannot release the name " + hostname + " yet: " + err.Error()})
		}
	}
	return errors.Join(errs...)
}

func (h *Host) release(ctx context.Context, r *round.Round, hostname string) error {
	if member, ok := api.ParseRef(r.Report.Names[hostname].Member); ok {
		if err := subsys.ConfirmParent(ctx, member); err != nil {
			return err
		}
	}
	h.remember(hostname, check{})
	// Another group of this installation has the same owner entry.
	if !slices.ContainsFunc(r.Reports.Holding(hostname), func(group string) bool { return group != r.Ref.Name }) {
		operatorID, err := h.identity(ctx, r.Site)
		if err == nil {
			err = r.Reports.Confirm(ctx, r.Ref.Name)
		}
		if err == nil {
			err = r.Tailnet.ReleaseService(ctx, Prefix+hostname, operatorID)
		}
		if err != nil {
			return err
		}
	}
	return removeCertificate(ctx, r, hostname)
}
