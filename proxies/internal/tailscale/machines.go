package tailscale

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tsservice"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
	"github.com/tailbridge/tailbridge/subsys"
)

const (
	// maxProbes is how many of the machines that a listing lacks are then read one by one, by their IDs.
	maxProbes = 20
	// Listings are at least shortestPause apart, however many groups appear, and at most afterFailedListing after one has failed.
	shortestPause, afterFailedListing = time.Second, 10 * time.Second
)

// machineListing is one tailnet's, which all of its groups share.
type machineListing struct {
	remote.Machines
	client string
	// begun counts the listings that have begun, and number says which of them this is. Unlike times, the numbers
	// always show whether a listing began before or after a group asked.
	begun, number uint64
	// users has the groups that select machines.
	users map[api.Ref]machineUser
}

type machineUser struct {
	term uint64
	// first is the number of the first listing that began after the group asked in this term.
	first uint64
}

// Machines returns the last listing for a group, and makes sure that the tailnet keeps being listed. It makes no call. A listing
// from before this replica's leadership term is not returned, because the previous leader may have acted on a newer one.
func (t *Tailnets) Machines(ctx context.Context, group api.Ref) remote.Machines {
	c, err := t.callerOf(t.NameOf(group))
	if err != nil {
		return remote.Machines{Problem: err.Error()}
	}
	client := c.api.Fingerprint()
	c.mu.Lock()
	defer c.mu.Unlock()
	user, known := c.machines.users[group]
	if !known || user.term != subsys.TermID(ctx) {
		user = machineUser{subsys.TermID(ctx), c.machines.begun + 1}
		c.machines.users[group] = user
		select {
		case c.listMachines <- struct{}{}:
		default:
		}
	}
	if c.machines.number < user.first || c.machines.client != client {
		return remote.Machines{}
	}
	return c.machines.Machines
}

// followMachines lists the tailnet at intervals while a group of this replica selects machines, until ctx ends.
func (p *Poller) followMachines(ctx context.Context, interval time.Duration) {
	c := p.Caller
	for pause := interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-c.listMachines:
		case <-time.After(pause - shortestPause):
		}
		if pause = interval; !p.pollMachines(ctx) {
			pause = min(interval, afterFailedListing)
		}
		time.Sleep(shortestPause)
	}
}

// pollMachines enqueues the groups whose listing has changed, and reports whether the listing succeeded.
func (p *Poller) pollMachines(ctx context.Context) bool {
	c := p.Caller
	c.mu.Lock()
	maps.DeleteFunc(c.machines.users, func(ref api.Ref, _ machineUser) bool {
		group, exists := c.op.ProxyGroups.Get("", ref.Name)
		return !exists || len(group.Spec.Machines) == 0 || p.queueOf(ref) == nil
	})
	c.machines.begun++
	last, users := c.machines, maps.Clone(c.machines.users)
	c.mu.Unlock()
	next, client := remote.Machines{}, c.api.Fingerprint()
	if len(users) > 0 {
		next = c.findMachines(ctx, slices.Collect(maps.Keys(users)), last.Gone)
	}
	c.mu.Lock()
	c.machines.Machines, c.machines.number, c.machines.client = next, last.begun, client
	c.mu.Unlock()
	changed := last.client != client || !reflect.DeepEqual(last.Machines, next)
	for group, user := range users {
		if changed || last.number < user.first {
			p.enqueue(group)
		}
	}
	return next.Problem == ""
}

func (c *Caller) findMachines(ctx context.Context, groups []api.Ref, goneBefore sets.Set[string]) remote.Machines {
	served := sets.New[string]()
	for _, group := range groups {
		for _, service := range c.op.Services.OwnedBy(group) {
			served.Insert(egress.MachineOf(service).ID)
		}
	}
	devices, listed, err := c.list(ctx)
	switch {
	case err != nil:
		return remote.Machines{Problem: err.Error()}
	case listed.otherTailnet != nil:
		return remote.Machines{Problem: listed.otherTailnet.Error()}
	case len(devices) == 0 && len(served.Delete("")) > 0:
		return remote.Machines{Problem: "the Tailscale API lists no device, not even the group's replicas"}
	}
	out := remote.Machines{Listed: true, Whole: true, Gone: sets.New[string]()}
	services, err := c.api.Services(ctx)
	switch refusal, _ := errors.AsType[*tailnet.Error](err); {
	case err == nil, errors.Is(err, tailnet.ErrNoServices):
	case refusal != nil && refusal.Status == http.StatusForbidden:
		out.Note = "the credentials may not list Tailscale Services, so no more of those are selected"
	default:
		out.Problem = err.Error()
	}
	missing := served.Delete("")
	for _, service := range services {
		out.Found = append(out.Found, serviceMachine(service))
		missing.Delete(service.Name)
	}
	own, joining := c.ownEgressProxies()
	for _, found := range devices {
		switch {
		case own.Has(found.ID):
			out.Gone.Insert(found.ID)
		case missing.Has(found.ID) || !joining.Has(found.Hostname): // anyone can give a proxy the host name of a machine that is served
			out.Found = append(out.Found, deviceMachine(found))
		}
		missing.Delete(found.ID)
	}
	out.Gone = out.Gone.Union(missing.Intersection(goneBefore))
	c.probe(ctx, missing.Difference(goneBefore), err == nil, &out)
	slices.SortFunc(out.Found, func(a, b remote.Machine) int {
		return cmp.Or(cmp.Compare(strings.Index(b.ID, ":"), strings.Index(a.ID, ":")), cmp.Compare(a.ID, b.ID))
	})
	return out
}

// probe asks for some of the machines that a listing lacks, drawn at random. One that exists shows that the listing was cut short.
func (c *Caller) probe(ctx context.Context, missing sets.Set[string], mayReadServices bool, out *remote.Machines) {
	probes := 0
	for id := range missing {
		var found remote.Machine
		var err error
		switch isService := strings.HasPrefix(id, tsservice.Prefix); {
		case probes == maxProbes:
			return
		case isService && !mayReadServices:
			continue
		case isService:
			var service tailnet.Service
			service, err = c.api.Service(ctx, id)
			found = serviceMachine(service)
		default:
			var one tailnet.Device
			one, err = c.api.Device(ctx, id)
			found = deviceMachine(one)
		}
		switch probes++; {
		case errors.Is(err, tailnet.ErrNotFound):
			out.Gone.Insert(id)
		case err != nil:
			out.Whole, out.Problem = false, err.Error()
			return
		default:
			out.Whole, out.Found = false, append(out.Found, found)
		}
	}
}

func deviceMachine(found tailnet.Device) remote.Machine {
	return remote.Machine{ID: found.ID, Name: api.CanonicalName(found.Name), Tags: slices.Sorted(slices.Values(found.Tags)), Addresses: device.ParseAddresses(found.Addresses)}
}

func serviceMachine(found tailnet.Service) remote.Machine {
	return remote.Machine{ID: found.Name, Name: api.CanonicalName(strings.TrimPrefix(found.Name, tsservice.Prefix)), Tags: slices.Sorted(slices.Values(found.Tags))}
}

// ownEgressProxies returns their devices' IDs, and the host names of those that may have joined and not yet stored an ID.
func (c *Caller) ownEgressProxies() (ids, joining sets.Set[string]) {
	ids, joining = sets.New[string](), sets.New[string]()
	for _, secret := range c.op.Secrets.List() {
		owner, _ := api.OwnerOf(secret)
		if !c.holds(secret) || !c.isEgress(owner) {
			continue
		}
		ids.Insert(replicaOf(secret).ReportedID())
		if config := (device.Replica{Config: secret}).Configured(); config.AuthKey != "" {
			joining.Insert(config.Hostname)
		}
	}
	return ids, joining
}

// isEgress is also true of a Service or a group that has been deleted, because its proxies are about to be deleted too.
func (c *Caller) isEgress(owner api.Ref) bool {
	switch owner.Kind {
	case api.KindProxyGroup:
		group, exists := c.op.ProxyGroups.Get("", owner.Name)
		return !exists || group.Spec.Type == api.ProxyGroupTypeEgress
	case api.KindService:
		service, exists := c.op.Services.Get(owner.Namespace, owner.Name)
		if !exists {
			return true
		}
		intent, _ := api.ReadService(service, api.ServiceRules{})
		return intent.Role == api.RoleEgress
	}
	return false
}
