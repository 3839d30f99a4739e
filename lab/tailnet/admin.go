package tailnet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"
)

// Admin changes a lab tailnet as its administrator or its devices would, and injects faults.
type Admin struct {
	url    string
	client *http.Client
}

// NewAdmin returns the admin of the tailnet served at url. client may be nil.
func NewAdmin(url string, client *http.Client) *Admin {
	return &Admin{url: url, client: cmp.Or(client, &http.Client{Transport: &http.Transport{}})}
}

// State returns all the records.
func (a *Admin) State(ctx context.Context) (State, error) { return readState.call(ctx, a, none{}) }

// Changes returns the attempts to change the tailnet, oldest first, leaving out the first skip of them.
func (a *Admin) Changes(ctx context.Context, skip int) ([]Change, error) {
	return readChanges.call(ctx, a, skip)
}

// CreateKey makes a single-use, pre-approved auth key, whoever owns the tags.
func (a *Admin) CreateKey(ctx context.Context, identity Identity) (Key, error) {
	return createKey.call(ctx, a, identity)
}

// ExpireKey ends a key's lifetime now.
func (a *Admin) ExpireKey(ctx context.Context, idOrSecret string) error {
	return expireKey.do(ctx, a, idOrSecret)
}

// Join spends an auth key as a proxy would, on a device that never comes online.
func (a *Admin) Join(ctx context.Context, authKey, hostname string) (Device, error) {
	return join.call(ctx, a, Login{AuthKey: authKey, Hostname: hostname})
}

// LogIn logs a machine in as a proxy would, to whichever tailnet knows one of its keys. Unlike
// Join, it is subject to faults of [OpLogin].
func (a *Admin) LogIn(ctx context.Context, login Login) (Device, error) {
	return logIn.call(ctx, a, login)
}

// Rename reports a device's new hostname, as its node would.
func (a *Admin) Rename(ctx context.Context, id, hostname string) (Device, error) {
	return rename.call(ctx, a, renaming{id, hostname})
}

// SetOnline reports whether a device is connected to the coordination server, as its node would.
func (a *Admin) SetOnline(ctx context.Context, id string, online bool) error {
	return setOnline.do(ctx, a, presence{id, online})
}

// ExpireDevice enables key expiry for a device and ends its node key's lifetime now. The device
// stays a member, but its node is logged out and needs a new auth key.
func (a *Admin) ExpireDevice(ctx context.Context, id string) error {
	return expireDevice.do(ctx, a, id)
}

// DeleteDevice removes a device. A real node is logged out and needs a new key.
func (a *Admin) DeleteDevice(ctx context.Context, id string) error {
	return deleteDevice.do(ctx, a, id)
}

// ApproveRoutes replaces the approved routes of a device under [Policy].ManualRoutes.
func (a *Admin) ApproveRoutes(ctx context.Context, id string, routes []netip.Prefix) error {
	return approveRoutes.do(ctx, a, approval{id, routes})
}

// SetApproved approves a device, or withdraws its approval.
func (a *Admin) SetApproved(ctx context.Context, id string, approved bool) error {
	return setApproved.do(ctx, a, deviceApproval{id, approved})
}

// Sign lets in a device that [Policy].TailnetLock has locked out.
func (a *Admin) Sign(ctx context.Context, id string) error { return sign.do(ctx, a, id) }

// PutService creates or replaces a Service, as another cluster or a person would.
func (a *Admin) PutService(ctx context.Context, service Service) (Service, error) {
	return putService.call(ctx, a, service)
}

// SetPrimary sends a Service's traffic to one of its hosts.
func (a *Admin) SetPrimary(ctx context.Context, service, deviceID string) error {
	return setPrimary.do(ctx, a, Service{Name: service, Primary: deviceID})
}

// DeleteService removes a Service.
func (a *Admin) DeleteService(ctx context.Context, name string) error {
	return deleteService.do(ctx, a, name)
}

// PutClient creates or replaces a client, and revokes the access tokens it had.
func (a *Admin) PutClient(ctx context.Context, client Client) error {
	return putClient.do(ctx, a, client)
}

// SetPolicy replaces a tag's policy.
func (a *Admin) SetPolicy(ctx context.Context, tag string, policy Policy) error {
	return setPolicy.do(ctx, a, tagPolicy{tag, policy})
}

// Grant adds a grant, or replaces the one with the same From and To.
func (a *Admin) Grant(ctx context.Context, grant Grant) error { return setGrant.do(ctx, a, grant) }

// Inject starts a fault, which lasts until clear is called, even if ctx ends.
func (a *Admin) Inject(ctx context.Context, fault Fault) (clear func(), err error) {
	id, err := inject.call(ctx, a, fault)
	return func() { _ = clearFault.do(context.WithoutCancel(ctx), a, id) }, err
}

// command defines one admin call. Its method call is the client, and run is the server's handler.
type command[In, Out any] struct {
	name string
	run  func(*Registry, In) (Out, error)
}

func (c command[In, Out]) do(ctx context.Context, a *Admin, in In) error {
	_, err := c.call(ctx, a, in)
	return err
}

func (c command[In, Out]) call(ctx context.Context, a *Admin, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url+"/admin/"+c.name, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	response, err := a.client.Do(request)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		failure := errorBody{response.Status}
		_ = json.NewDecoder(response.Body).Decode(&failure)
		return out, fmt.Errorf("lab tailnet: %s: %s", c.name, failure.Message)
	}
	return out, json.NewDecoder(response.Body).Decode(&out)
}

func (c command[In, Out]) route(mux *http.ServeMux, r *Registry) {
	mux.HandleFunc("POST /admin/"+c.name, func(w http.ResponseWriter, request *http.Request) {
		var in In
		if err := json.NewDecoder(request.Body).Decode(&in); err != nil {
			reply(w, none{}, err)
			return
		}
		r.mu.Lock()
		out, err := c.run(r, in)
		r.mu.Unlock()
		reply(w, out, err)
	})
}

func (r *Registry) routeAdmin(mux *http.ServeMux) {
	for _, c := range []interface {
		route(*http.ServeMux, *Registry)
	}{
		readState, readChanges, createKey, expireKey, join, logIn, rename, setOnline, expireDevice, deleteDevice, approveRoutes,
		setApproved, sign, addPolicy, removePolicy, requireApproval, setPrimary,
		putService, deleteService, putClient, setPolicy, setGrant, inject, clearFault, imitateHeadscale, rebuild, addFleet, setTags, unlist,
	} {
		c.route(mux, r)
	}
}

type (
	renaming struct{ ID, Hostname string }
	presence struct {
		ID     string
		Online bool
	}
	approval struct {
		ID     string
		Routes []netip.Prefix
	}
	deviceApproval struct {
		ID       string
		Approved bool
	}
	tagPolicy struct {
		Tag    string
		Policy Policy
	}
)

var (
	readState = command[none, State]{"state", func(r *Registry, _ none) (State, error) {
		return r.state(), nil
	}}
	createKey = command[Identity, Key]{"create-key", func(r *Registry, identity Identity) (Key, error) {
		return *r.createKey(identity, "", 0), nil
	}}
	expireKey = command[string, none]{"expire-key", func(r *Registry, id string) (none, error) {
		key, err := r.key(id)
		if err == nil {
			key.Expires = time.Now()
		}
		return none{}, err
	}}
	readChanges = command[int, []Change]{"changes", func(r *Registry, skip int) ([]Change, error) {
		return slices.Clone(r.changes[min(max(skip, 0), len(r.changes)):]), nil
	}}
	join  = command[Login, Device]{"join", (*Registry).join}
	logIn = command[Login, Device]{"log-in", func(r *Registry, login Login) (Device, error) {
		if r.other != nil && r.machine(login.MachineKey) == nil && r.other.knows(login) {
			return r.other.LogIn(login)
		}
		return r.logIn(login)
	}}
	rename = command[renaming, Device]{"rename", func(r *Registry, in renaming) (Device, error) {
		d, err := r.device(in.ID)
		if err != nil {
			return Device{}, err
		}
		r.rename(d, in.Hostname)
		r.publish()
		return d.Device, nil
	}}
	setOnline = command[presence, none]{"set-online", func(r *Registry, in presence) (none, error) {
		// A deleted device's node may not know yet.
		if d, err := r.device(in.ID); err == nil {
			d.Online = in.Online
			r.publish()
		}
		return none{}, nil
	}}
	expireDevice = command[string, none]{"expire-device", func(r *Registry, id string) (none, error) {
		d, err := r.device(id)
		if err == nil {
			d.Expires = time.Now()
			r.publish()
		}
		return none{}, r.recordAdmin(OpExpireDevice, id, err)
	}}
	deleteDevice = command[string, none]{"delete-device", func(r *Registry, id string) (none, error) {
		return none{}, r.recordAdmin(OpDeleteDevice, id, r.deleteDevice(id))
	}}
	approveRoutes = command[approval, none]{"approve-routes", func(r *Registry, in approval) (none, error) {
		d, err := r.device(in.ID)
		if err == nil {
			d.approved = in.Routes
			r.publish()
		}
		return none{}, err
	}}
	setApproved = command[deviceApproval, none]{"set-approved", func(r *Registry, in deviceApproval) (none, error) {
		d, err := r.device(in.ID)
		if err == nil {
			d.Unapproved = !in.Approved
			r.publish()
		}
		return none{}, err
	}}
	sign = command[string, none]{"sign", func(r *Registry, id string) (none, error) {
		d, err := r.device(id)
		if err == nil {
			d.LockedOut = false
			r.publish()
		}
		return none{}, err
	}}
	putService = command[Service, Service]{"put-service", func(r *Registry, wanted Service) (Service, error) {
		stored, err := r.putService(wanted)
		return stored, r.recordAdmin(OpPutService, wanted.Name, err)
	}}
	setPrimary = command[Service, none]{"set-primary", func(r *Registry, wanted Service) (none, error) {
		s, err := r.service(wanted.Name)
		if err != nil || !slices.Contains(s.Hosts, wanted.Primary) {
			return none{}, badRequest("%s is no host of %s", wanted.Primary, wanted.Name)
		}
		s.Primary, s.MovedAt = wanted.Primary, time.Now()
		r.publish()
		return none{}, nil
	}}
	deleteService = command[string, none]{"delete-service", func(r *Registry, name string) (none, error) {
		return none{}, r.recordAdmin(OpDeleteService, name, r.deleteService(name))
	}}
	putClient = command[Client, none]{"put-client", func(r *Registry, client Client) (none, error) {
		r.putClient(client)
		return none{}, nil
	}}
	setPolicy = command[tagPolicy, none]{"set-policy", func(r *Registry, in tagPolicy) (none, error) {
		r.policies[in.Tag] = in.Policy
		r.publish()
		return none{}, nil
	}}
	setGrant = command[Grant, none]{"grant", func(r *Registry, grant Grant) (none, error) {
		r.grants = append(slices.DeleteFunc(r.grants, func(g Grant) bool { return g.From == grant.From && g.To == grant.To }), grant)
		r.publish()
		return none{}, nil
	}}
	inject = command[Fault, string]{"inject", func(r *Registry, f Fault) (string, error) {
		if !f.Hang && (f.Status < 300 || f.Status > 599) {
			return "", badRequest("a fault needs Hang or a Status from 300 to 599")
		}
		if f.Hang && !f.Op.isAPICall() {
			return "", badRequest("a %s cannot hang; give the fault a Status", f.Op)
		}
		id := rand.Text()
		r.faults = append(r.faults, &fault{f, id, make(chan struct{})})
		r.publish()
		return id, nil
	}}
	clearFault = command[string, none]{"clear-fault", func(r *Registry, id string) (none, error) {
		r.clearFault(id)
		return none{}, nil
	}}
)
