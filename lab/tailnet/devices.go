package tailnet

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"tailscale.com/util/dnsname"
)

type device struct {
	Device
	// approved are the routes that an administrator has approved.
	approved []netip.Prefix
}

// Join spends an auth key on a new device.
func (r *Registry) Join(authKey, hostname string) (Device, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.join(Login{AuthKey: authKey, Hostname: hostname})
}

func (r *Registry) join(login Login) (Device, error) {
	key, err := r.spendKey(login.AuthKey)
	if err != nil {
		return Device{}, err
	}
	d := &device{Device: Device{Identity: key.Identity, KeyID: key.ID, Created: time.Now()}}
	d.Number, d.Addresses = r.allocate()
	d.ID = r.newID("n", d.Number)
	d.Hostname, d.Name, d.MachineKey = login.Hostname, r.freeName(login.Hostname), login.MachineKey
	d.LockedOut, d.Unapproved = policyFor(r.policies, d.Tags).TailnetLock, r.needsApproval && key.NeedsApproval
	r.devices = append(r.devices, d)
	r.publish()
	return d.Device, nil
}

// Update records what a device says of itself. A new hostname renames it.
func (r *Registry) Update(id string, report Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d, err := r.device(id)
	if err != nil || reflect.DeepEqual(d.Report, report) {
		return
	}
	r.rename(d, report.Hostname)
	d.Report = report
	r.publish()
}

func (r *Registry) rename(d *device, hostname string) {
	if hostname != d.Hostname {
		d.Name = ""
		d.Hostname, d.Name = hostname, r.freeName(hostname)
	}
}

// Has reports whether a device is still a member.
func (r *Registry) Has(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := r.device(id)
	return err == nil
}

// freeName returns an unused MagicDNS name for a hostname. It appends a number if a Service or a device, even an
// offline one, already has the name.
func (r *Registry) freeName(hostname string) string {
	label := cmp.Or(dnsname.SanitizeHostname(hostname), "node")
	name := label + "." + r.domain
	for n := 1; r.deviceNamed(name) || slices.ContainsFunc(r.services, func(s *service) bool { return r.nameOf(s.Service) == name }); n++ {
		suffix := fmt.Sprint("-", n)
		name = fmt.Sprintf("%.*s%s.%s", 63-len(suffix), label, suffix, r.domain)
	}
	return name
}

func (r *Registry) deviceNamed(name string) bool {
	return slices.ContainsFunc(r.devices, func(d *device) bool { return d.Name == name })
}

func (r *Registry) device(id string) (*device, error) {
	i := slices.IndexFunc(r.devices, func(d *device) bool { return d.ID == id })
	if i < 0 {
		return nil, notFound("device")
	}
	return r.devices[i], nil
}

func (r *Registry) describe(d *device) Device {
	described := d.Device
	manual := policyFor(r.policies, d.Tags).ManualRoutes
	for _, route := range d.AdvertisedRoutes {
		if !manual && r.file.ApprovesRoute(d.subject(), route) || slices.Contains(d.approved, route) {
			described.Routes = append(described.Routes, route)
		}
	}
	return described
}

func (r *Registry) deleteDevice(id string) error {
	d, err := r.device(id)
	if err != nil {
		return err
	}
	r.devices = slices.DeleteFunc(r.devices, func(other *device) bool { return other == d })
	r.publish()
	return nil
}
