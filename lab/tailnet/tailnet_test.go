package tailnet

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tailscale.com/net/tsaddr"
)

func joined(t *testing.T, r *Registry, hostname string) Device {
	t.Helper()
	r.mu.Lock()
	key := r.createKey(Identity{Tags: []string{"tag:k8s"}}, "", 0)
	r.mu.Unlock()
	device, err := r.Join(key.Secret, hostname)
	if err != nil {
		t.Fatal(err)
	}
	return device
}

func TestOnlyAFreshKeyJoins(t *testing.T) {
	for want, spoil := range map[string]func(*Registry, *Key){
		"already used": func(r *Registry, k *Key) { _, _ = r.Join(k.Secret, "first") },
		"revoked":      func(_ *Registry, k *Key) { k.Revoked = true },
		"expired":      func(*Registry, *Key) { time.Sleep(time.Hour) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := NewRegistry()
			key := r.createKey(Identity{User: "a@lab.example"}, "", time.Hour)
			spoil(r, key)
			if _, err := r.Join(key.Secret, "second"); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestDevicesAndServicesShareOneSetOfNames(t *testing.T) {
	r := NewRegistry()
	first := joined(t, r, "Wiki")
	if _, err := r.putService(Service{Name: "svc:wiki"}); err == nil {
		t.Error("a Service took a device's name")
	}
	if _, err := r.putService(Service{Name: "svc:wiki-1"}); err != nil {
		t.Fatal(err)
	}
	if name := joined(t, r, "wiki").Name; name != "wiki-2."+Domain {
		t.Errorf("with wiki and wiki-1 taken, got %s", name)
	}
	if err := r.deleteDevice(first.ID); err != nil {
		t.Fatal(err)
	}
	successor := joined(t, r, "wiki")
	if successor.Name != first.Name || slices.Equal(successor.Addresses, first.Addresses) {
		t.Errorf("%+v should have the name but not the addresses of %+v", successor, first)
	}
	r.Update(successor.ID, Report{Hostname: "docs", AdvertisedRoutes: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}})
	state, _ := r.Topology()
	if renamed, _ := state.Device("docs"); renamed.ID != successor.ID || len(renamed.Routes) != 1 {
		t.Errorf("after a new hostname and a route, got %+v", renamed)
	}
}

func TestNoDeviceGetsTheAddressOfMagicDNS(t *testing.T) {
	r, taken := NewRegistry(), map[netip.Addr]bool{tsaddr.TailscaleServiceIP(): true, tsaddr.TailscaleServiceIPv6(): true}
	for range 300 {
		for _, address := range joined(t, r, "wiki").Addresses {
			if taken[address] {
				t.Fatalf("a device got %s, which is taken", address)
			}
			taken[address] = true
		}
	}
}

func TestPeersLeaveAWithdrawnHostOnlyAfterTheDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRegistry()
		if _, err := r.putService(Service{Name: "svc:shop"}); err != nil {
			t.Fatal(err)
		}
		a, b := joined(t, r, "a"), joined(t, r, "b")
		for _, step := range []struct {
			what       string
			device     Device
			advertises bool
			wait       time.Duration
			want       string
		}{
			{"the first host gets the traffic at once", b, true, 0, b.ID},
			{"another host does not take it away", a, true, time.Minute, b.ID},
			{"a withdrawal takes time", b, false, defaultFailoverDelay - time.Second, b.ID},
			{"and can be undone in that time", b, true, time.Minute, b.ID},
			{"but then takes effect", b, false, defaultFailoverDelay, a.ID},
			{"as does the last host's", a, false, defaultFailoverDelay, ""},
		} {
			r.Update(step.device.ID, Report{Hostname: step.device.Hostname, Online: true, Services: map[string]bool{"svc:shop": step.advertises}})
			time.Sleep(step.wait)
			synctest.Wait()
			if state, _ := r.Topology(); state.Services[0].Primary != step.want {
				t.Fatalf("%s: the primary is %q, want %q", step.what, state.Services[0].Primary, step.want)
			}
		}
	})
}
