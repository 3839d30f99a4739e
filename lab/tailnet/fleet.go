package tailnet

import (
	"context"
	"fmt"
	"path"
	"time"
)

// A Fleet is a set of devices that exist only as records. Nodes see them as offline peers.
type Fleet struct {
	// The devices are named <Prefix>-0, <Prefix>-1 and so on.
	Prefix string
	Count  int
	Tags   []string
}

// AddFleet returns the devices that it has added.
func (a *Admin) AddFleet(ctx context.Context, fleet Fleet) ([]Device, error) {
	return addFleet.call(ctx, a, fleet)
}

// SetTags replaces a device's tags.
func (a *Admin) SetTags(ctx context.Context, id string, tags ...string) error {
	return setTags.do(ctx, a, tagging{id, tags})
}

// Unlist omits the devices whose names match a glob from the API's list, which simulates an incomplete answer.
// An empty glob lists all devices again.
func (a *Admin) Unlist(ctx context.Context, glob string) error { return unlist.do(ctx, a, glob) }

type tagging struct {
	ID   string
	Tags []string
}

func (r *Registry) isListed(d *device) bool {
	hidden, _ := path.Match(r.unlisted, d.Name)
	return !hidden
}

var (
	addFleet = command[Fleet, []Device]{"add-fleet", func(r *Registry, fleet Fleet) (added []Device, err error) {
		for i := range fleet.Count {
			d := &device{Device: Device{Identity: Identity{Tags: fleet.Tags}, Created: time.Now(), Simulated: true}}
			d.Number, d.Addresses = r.allocate()
			d.ID, d.Hostname = r.newID("n", d.Number), fmt.Sprint(fleet.Prefix, "-", i)
			d.Name = r.freeName(d.Hostname)
			r.devices, added = append(r.devices, d), append(added, d.Device)
		}
		r.publish()
		return added, nil
	}}
	setTags = command[tagging, none]{"set-tags", func(r *Registry, in tagging) (none, error) {
		d, err := r.device(in.ID)
		if err == nil {
			d.Identity = Identity{Tags: in.Tags}
			r.publish()
		}
		return none{}, err
	}}
	unlist = command[string, none]{"unlist", func(r *Registry, glob string) (none, error) {
		r.unlisted = glob
		return none{}, nil
	}}
)
