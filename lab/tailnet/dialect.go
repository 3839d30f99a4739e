package tailnet

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	tailscale "tailscale.com/client/tailscale/v2"
)

// ImitateHeadscale makes the API answer as Headscale's does from now on. Devices and keys are numbered from 1, a device's
// name has no DNS suffix, nothing says whether a device is connected, and there is no endpoint for Services.
func (a *Admin) ImitateHeadscale(ctx context.Context) error {
	return imitateHeadscale.do(ctx, a, none{})
}

// Rebuild simulates the loss of the server's database. All devices, keys and Services are forgotten, and their IDs are reused.
func (a *Admin) Rebuild(ctx context.Context) error { return rebuild.do(ctx, a, none{}) }

var (
	imitateHeadscale = command[none, none]{"imitate-headscale", func(r *Registry, _ none) (none, error) {
		r.headscale = true
		return none{}, nil
	}}
	rebuild = command[none, none]{"rebuild", func(r *Registry, _ none) (none, error) {
		r.devices, r.keys, r.services, r.serial = nil, nil, nil, 0
		r.publish()
		return none{}, nil
	}}

	// errNoEndpoint is answered in plain text, as a router does for a path that it does not know.
	errNoEndpoint = &refusal{http.StatusNotFound, "no such endpoint"}
)

// newID returns the ID of the device or key with a number.
func (r *Registry) newID(prefix string, number int) string {
	if r.headscale {
		return fmt.Sprint(number)
	}
	return fmt.Sprintf("%s%dCNTRL", prefix, number)
}

// shownDevice is a device as the API shows it.
type shownDevice struct {
	tailscale.Device
	Connected *bool `json:"connectedToControl,omitempty"`
}

func (r *Registry) show(d *device) shownDevice {
	shown := shownDevice{apiDevice(d), new(d.Online)}
	if r.headscale {
		shown.Name, _, _ = strings.Cut(d.Name, ".")
		shown.Connected = nil
	}
	return shown
}
