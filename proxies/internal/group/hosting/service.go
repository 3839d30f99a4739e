package hosting

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

// How long an answer from Tailscale is trusted. Nothing tells us of a change there.
const (
	trustHeld    = 5 * time.Minute
	trustRefused = 20 * time.Second
	failedRetry  = 5 * time.Second
)

// check is what the API last showed for a claim.
type check struct {
	asked     string
	addresses []netip.Addr
	refusal   string
	until     time.Time
}

// pending is a Service that must be written.
type pending struct{ tailnet.Service }

func (c *Claim) asked(r *round.Round) string {
	return fmt.Sprint(r.Ref.Name, c.Member, c.Ports, c.Tags, c.Share, c.Exclusive)
}

func (c *Claim) recheck() time.Duration {
	switch c.Problem.State {
	case site.Failed:
		return failedRetry
	case site.Invalid:
		return trustRefused
	default:
		return trustHeld
	}
}

func (h *Host) remember(hostname string, result check) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.checked == nil {
		h.checked = map[string]check{}
	}
	maps.DeleteFunc(h.checked, func(_ string, old check) bool { return time.Now().After(old.until) })
	h.checked[hostname] = result
}

func (h *Host) recall(hostname string) check {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.checked[hostname]
}

func (c *Claim) settle(result check) {
	if c.Held = result.refusal == ""; c.Held {
		c.Addresses = result.addresses
	} else {
		c.Problem = report.Member{State: site.Invalid, Message: result.refusal}
	}
}

func (c *Claim) fail(err error) { c.Problem = report.Member{State: site.Failed, Message: err.Error()} }

// inspect settles a claim, or leaves in it the Service to write.
func (h *Host) inspect(ctx context.Context, r *round.Round, claim *Claim) {
	// Another replica may have led the group meanwhile, so the report must agree.
	if last := h.recall(claim.Hostname); last.asked == claim.asked(r) && time.Now().Before(last.until) &&
		(last.refusal != "" || claim.Held && slices.Equal(last.addresses, claim.Addresses)) {
		claim.settle(last)
		return
	}
	operatorID, err := h.identity(ctx, r.Site)
	if err != nil {
		claim.fail(err)
		return
	}
	var live *tailnet.Service
	switch found, err := r.Tailnet.Service(ctx, Prefix+claim.Hostname); {
	case err == nil:
		live = &found
	case !errors.Is(err, tailnet.ErrNotFound):
		claim.fail(err)
		return
	}
	want, refusal := claim.decide(live, operatorID)
	switch {
	case refusal != "":
		h.conclude(r, claim, check{refusal: refusal, until: time.Now().Add(trustRefused)})
	case live != nil && sameSet(want.Ports, live.Ports) && sameSet(want.Tags, live.Tags) && maps.Equal(want.Annotations, live.Annotations):
		h.conclude(r, claim, held(*live))
	default:
		claim.write = &pending{want}
	}
}

func (h *Host) put(ctx context.Context, r *round.Round, claim *Claim) {
	if err := r.Tailnet.PutService(ctx, claim.write.Service); err != nil {
		claim.fail(err)
		return
	}
	written, err := r.Tailnet.Service(ctx, claim.write.Name)
	if err != nil {
		claim.fail(err)
		return
	}
	result := held(written)
	// The API has no conditional write, so another cluster that joined at the same moment may yet overwrite this.
	result.until = time.Now().Add(trustRefused)
	h.conclude(r, claim, result)
}

func (h *Host) conclude(r *round.Round, claim *Claim, result check) {
	result.asked = claim.asked(r)
	h.remember(claim.Hostname, result)
	claim.settle(result)
}

func held(service tailnet.Service) check {
	result := check{until: time.Now().Add(trustHeld)}
	for _, text := range service.Addrs {
		if address, err := netip.ParseAddr(text); err == nil {
			result.addresses = append(result.addresses, address)
		}
	}
	slices.SortFunc(result.addresses, netip.Addr.Compare)
	return result
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// decide returns the Service as it should be, given the one that exists, or why it cannot be had.
func (c *Claim) decide(live *tailnet.Service, operatorID string) (want tailnet.Service, refusal string) {
	ours := api.ServiceOwner{OperatorID: operatorID, Resource: c.Exclusive}
	if live == nil {
		return tailnet.Service{
			Name: Prefix + c.Hostname, Comment: "Managed by tailbridge. Changes made here are undone.", Ports: c.Ports, Tags: c.Tags,
			Annotations: map[string]string{api.ServiceOwnersKey: api.ServiceOwners{ours}.String()},
		}, ""
	}
	owners := api.ServiceOwnersOf(live.Annotations)
	exclusive := slices.ContainsFunc(owners, func(owner api.ServiceOwner) bool { return owner.Resource != nil })
	const taken = "the Tailscale Service %s %s; choose another host name"
	switch {
	case len(owners) == 0:
		return want, fmt.Sprintf(taken+", or delete that Service", live.Name, "exists and was not made by an operator")
	case c.Exclusive != nil && (len(owners) > 1 || !exclusive || !owners.Has(operatorID) || owners[0].Resource.UID != c.Exclusive.UID):
		return want, fmt.Sprintf(taken, live.Name, "belongs to another object or cluster")
	case c.Exclusive == nil && exclusive:
		return want, fmt.Sprintf(taken, live.Name, "belongs to a kube-apiserver ProxyGroup")
	case !owners.Has(operatorID) && !c.Share:
		return want, fmt.Sprintf(taken+", or share its traffic with the annotation %s: \"true\"", live.Name, "belongs to another cluster", api.AnnotationShareService)
	}
	want = *live
	if !owners.Has(operatorID) {
		want.Annotations = maps.Clone(live.Annotations)
		want.Annotations[api.ServiceOwnersKey] = append(owners, ours).String()
	}
	// Only the first of several owners sets ports and tags, or they would undo each other's writes.
	if owners[0].OperatorID == operatorID {
		want.Ports, want.Tags = c.Ports, c.Tags
	}
	return want, ""
}
