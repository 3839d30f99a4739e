package control

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"

	"github.com/tailbridge/tailbridge/lab/internal/policy"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// settleTime is a delay that merges the updates of a starting node into one update for its peers.
const settleTime = 50 * time.Millisecond

// view is the tailnet at one moment. It is never changed, only replaced.
type view struct {
	state tailnet.State
	file  *policy.File
	// members are the devices that have a real node, by device ID.
	members map[string]*member
	ordered []*member
	// outdated is closed when there is a newer view.
	outdated chan struct{}
}

type member struct {
	tailnet.Device
	// node is the device as peers see it. Views share the pointer while it is the same.
	node *tailcfg.Node
	// access has the peers in the order of view.ordered.
	access policy.Access
}

func (s *Server) refreshViews(ctx context.Context) {
	for {
		s.mu.Lock()
		state, changed := s.registry.Topology()
		previous := s.view
		s.view = newView(state, s.registry.PolicyFile(), s.nodes, previous)
		s.mu.Unlock()
		close(previous.outdated)

		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-s.stale:
		}
		time.Sleep(settleTime)
	}
}

func newView(state tailnet.State, file *policy.File, nodes map[key.MachinePublic]*node, previous *view) *view {
	byDevice := map[string]*node{}
	for _, n := range nodes {
		byDevice[n.deviceID] = n
	}
	v := &view{state: state, file: file, members: map[string]*member{}, outdated: make(chan struct{})}
	routes := assignRoutes(state)
	for _, device := range state.Devices {
		n := byDevice[device.ID]
		if device.Simulated {
			n = simulated(device)
		} else if n == nil {
			continue
		}
		m := &member{Device: device, node: describe(device, n, routes[device.ID])}
		if old := previous.members[device.ID]; old != nil && reflect.DeepEqual(old.node, m.node) {
			m.node = old.node
		}
		v.members[device.ID] = m
		v.ordered = append(v.ordered, m)
	}
	v.applyPolicy()
	return v
}

// simulated returns a node for a device that exists only as a record. Its public keys have no private keys.
func simulated(device tailnet.Device) *node {
	n, digits := &node{version: tailcfg.CurrentCapabilityVersion, hostinfo: &tailcfg.Hostinfo{}}, sha256.Sum256([]byte(device.ID))
	// Any 32 bytes are a public key.
	_ = n.key.UnmarshalText(fmt.Appendf(nil, "nodekey:%x", digits))
	_ = n.disco.UnmarshalText(fmt.Appendf(nil, "discokey:%x", digits))
	return n
}

// assignRoutes returns, by device ID, what peers send to each device besides its
// own addresses. A subnet goes to its oldest router that is online, a Service to
// its primary, and a default route to all that offer one.
func assignRoutes(state tailnet.State) map[string][]netip.Prefix {
	routes := map[string][]netip.Prefix{}
	taken := map[netip.Prefix]bool{}
	for _, online := range []bool{true, false} {
		for _, device := range state.Devices {
			for _, route := range device.Routes {
				if device.Online == online && (route.Bits() == 0 || !taken[route]) {
					taken[route] = true
					routes[device.ID] = append(routes[device.ID], route)
				}
			}
		}
	}
	for _, service := range state.Services {
		routes[service.Primary] = append(routes[service.Primary], single(service.Addrs)...)
	}
	return routes
}

func describe(device tailnet.Device, n *node, routes []netip.Prefix) *tailcfg.Node {
	addresses := single(device.Addresses)
	shown := tailcfg.Hostinfo{Hostname: device.Hostname, OS: n.hostinfo.OS, Services: n.hostinfo.Services, AppConnector: n.hostinfo.AppConnector}
	return &tailcfg.Node{
		ID:                tailcfg.NodeID(device.Number),
		StableID:          tailcfg.StableNodeID(device.ID),
		Name:              device.Name + ".",
		User:              profile(device).ID,
		Tags:              device.Tags,
		Key:               n.key,
		Machine:           n.machine,
		DiscoKey:          n.disco,
		Addresses:         addresses,
		AllowedIPs:        slices.Concat(addresses, routes),
		PrimaryRoutes:     slices.DeleteFunc(slices.Clone(routes), func(p netip.Prefix) bool { return p.Bits() == 0 }),
		Endpoints:         n.endpoints,
		HomeDERP:          cmp.Or(n.homeRelay, relayRegion),
		Hostinfo:          shown.View(),
		Cap:               n.version,
		Created:           device.Created.UTC(),
		Online:            &device.Online,
		MachineAuthorized: !device.Unapproved,
	}
}

// profile returns a device's user. A tagged device is its own user, with its MagicDNS name as the name.
func profile(device tailnet.Device) tailcfg.UserProfile {
	if len(device.Tags) > 0 {
		return tailcfg.UserProfile{ID: tailcfg.UserID(1<<32 + device.Number), LoginName: device.Name, DisplayName: device.Name}
	}
	return tailcfg.UserProfile{ID: tailcfg.UserID(crc32.ChecksumIEEE([]byte(device.User))), LoginName: device.User, DisplayName: device.User}
}

func single(addresses []netip.Addr) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, address := range addresses {
		prefixes = append(prefixes, netip.PrefixFrom(address, address.BitLen()))
	}
	return prefixes
}
