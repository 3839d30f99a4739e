package tailnet

import (
	"slices"
	"time"
)

// Op names a call of the HTTP API.
type Op string

// The calls of the HTTP API. OpToken is both ways of getting an access token.
const (
	OpToken         Op = "token"
	OpCreateKey     Op = "create-key"
	OpRevokeKey     Op = "revoke-key"
	OpGetKey        Op = "get-key"
	OpListKeys      Op = "list-keys"
	OpGetDevice     Op = "get-device"
	OpListDevices   Op = "list-devices"
	OpDeleteDevice  Op = "delete-device"
	OpSetTags       Op = "set-tags"
	OpGetService    Op = "get-service"
	OpListServices  Op = "list-services"
	OpPutService    Op = "put-service"
	OpDeleteService Op = "delete-service"
)

// OpLogin is a machine's login at the coordination server. It is not a call of the HTTP API, so it matches only
// a [Fault] or a filter that names it. Such a fault does not affect connected nodes.
const OpLogin Op = "login"

// OpConnect is a node's connection to the coordination server. Like [OpLogin], only a [Fault] that
// names it matches it. The fault disconnects the nodes, which then count as offline and keep their peers.
const OpConnect Op = "connection"

func (op Op) isAPICall() bool { return op != OpLogin && op != OpConnect }

// MayConnect reports whether no [Fault] keeps a device from the coordination server.
func (r *Registry) MayConnect(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	d, err := r.device(id)
	return err != nil || r.faultFor(Call{Op: OpConnect, Tags: d.Tags}) == nil
}

// OpExpireDevice is the [Change] that [Admin.ExpireDevice] makes.
const OpExpireDevice Op = "expire-device"

// Call counts the API calls that are alike. As a filter, an empty field matches all.
type Call struct {
	Op     Op
	Client string
	// Tag is for filters, and matches a call that has it among its Tags.
	Tag string
	// Tags are those of the key, device or Service that the call was about.
	Tags []string
	// Status is 0 for a call that was left hanging.
	Status int
	Times  int
}

func (c Call) matches(like Call) bool {
	return (like.Op == "" && c.Op.isAPICall() || like.Op == c.Op) &&
		(like.Client == "" || like.Client == c.Client) &&
		(like.Tag == "" || slices.Contains(c.Tags, like.Tag))
}

// Fault makes API calls, or logins, fail without taking effect.
type Fault struct {
	// Op, Client and Tag select the calls; an empty one selects all.
	Op     Op
	Client string
	Tag    string

	Status     int
	Message    string
	RetryAfter time.Duration
	// Hang gives no answer until the caller gives up or the fault is cleared.
	Hang bool
}

type fault struct {
	Fault
	id      string
	cleared chan struct{}
}

func (r *Registry) faultFor(call Call) *fault {
	for _, f := range r.faults {
		if call.matches(Call{Op: f.Op, Client: f.Client, Tag: f.Tag}) {
			return f
		}
	}
	return nil
}

func (r *Registry) clearFault(id string) {
	if i := slices.IndexFunc(r.faults, func(f *fault) bool { return f.id == id }); i >= 0 {
		close(r.faults[i].cleared)
		r.faults = slices.Delete(r.faults, i, i+1)
	}
}

func (r *Registry) count(call Call) {
	i := slices.IndexFunc(r.calls, func(c Call) bool {
		return c.Op == call.Op && c.Client == call.Client && c.Status == call.Status && slices.Equal(c.Tags, call.Tags)
	})
	if i < 0 {
		i, r.calls = len(r.calls), append(r.calls, call)
	}
	r.calls[i].Times++
}
