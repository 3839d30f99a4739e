package control

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"

	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// node is what the coordination protocol knows of a device, beyond the registry's record.
type node struct {
	deviceID  string
	machine   key.MachinePublic
	key       key.NodePublic
	disco     key.DiscoPublic
	version   tailcfg.CapabilityVersion
	hostinfo  *tailcfg.Hostinfo
	endpoints []netip.AddrPort
	homeRelay int

	// services are as last reported, when their hash was servicesHash.
	services     map[string]bool
	servicesHash string

	// stream numbers the node's map streams. Only the latest says whether it is online.
	stream int
	online bool
}

func (s session) register(_ context.Context, w http.ResponseWriter, request *tailcfg.RegisterRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var login tailnet.Login
	if request.Auth != nil && request.Hostinfo != nil {
		login.AuthKey, login.Hostname = request.Auth.AuthKey, request.Hostinfo.Hostname
	}
	n := s.nodes[s.machine]
	if n != nil && (request.NodeKey == n.key || request.OldNodeKey == n.key) {
		login.MachineKey = s.machine.String()
	}
	device, err := s.registry.LogIn(login)
	if err != nil {
		s.log.Printf("%s %s refused: %v", s.machine.ShortString(), login.Hostname, err)
		if status := tailnet.FaultStatus(err); status != 0 {
			http.Error(w, err.Error(), status)
		} else {
			_ = json.NewEncoder(w).Encode(tailcfg.RegisterResponse{Error: err.Error()})
		}
		return
	}
	if n == nil || n.deviceID != device.ID {
		s.log.Printf("%s joined as %s with key %s, tags %v", device.Name, device.ID, device.KeyID, device.Tags)
		n = &node{deviceID: device.ID, machine: s.machine, hostinfo: request.Hostinfo}
		s.nodes[s.machine] = n
	}
	n.key = request.NodeKey
	s.report(n)
	user := profile(device)
	_ = json.NewEncoder(w).Encode(tailcfg.RegisterResponse{
		MachineAuthorized: !device.Unapproved,
		User:              tailcfg.User{ID: user.ID, DisplayName: user.DisplayName},
		Login:             tailcfg.Login{ID: tailcfg.LoginID(user.ID), LoginName: user.LoginName, DisplayName: user.DisplayName},
	})
}

// member returns the session's node, if it has this key and is neither deleted nor expired. s.mu is held.
func (s session) member(nodeKey key.NodePublic) (*node, error) {
	n := s.nodes[s.machine]
	if n == nil || n.key != nodeKey || !s.registry.Authorized(n.deviceID) {
		return nil, errors.New("node not found")
	}
	return n, nil
}

// learn records what a map request says about its sender. A streaming request only subscribes to updates, and
// its fields are ignored because they may be older than an update that was already seen.
func (n *node) learn(request *tailcfg.MapRequest) {
	n.version = request.Version
	if request.Stream {
		return
	}
	n.disco, n.endpoints = request.DiscoKey, request.Endpoints
	if request.Hostinfo != nil {
		n.hostinfo = request.Hostinfo
		if network := request.Hostinfo.NetInfo; network != nil {
			n.homeRelay = network.PreferredDERP
		}
	}
	if n.hostinfo.ServicesHash == "" {
		n.services, n.servicesHash = nil, ""
	}
}

// report passes a node's changes on to the registry and to its peers. s.mu is held.
func (s *Server) report(n *node) {
	s.registry.Update(n.deviceID, tailnet.Report{
		Hostname:         n.hostinfo.Hostname,
		MachineKey:       n.machine.String(),
		Online:           n.online,
		AdvertisedRoutes: n.hostinfo.RoutableIPs,
		AppConnector:     n.hostinfo.AppConnector.EqualBool(true),
		Funnel:           n.hostinfo.IngressEnabled,
		Services:         n.services,
	})
	select {
	case s.stale <- struct{}{}:
	default:
	}
}

// A node announces only a hash of its Services. The server asks for the list
// with a request inside the map stream, and the node posts the response here.
const (
	servicesRequest   = "GET /vip-services HTTP/1.1\r\nHost: node\r\n\r\n"
	servicesReplyPath = "/machine/vip-services/"
)

func (s session) acceptServices(w http.ResponseWriter, r *http.Request) {
	var list tailcfg.C2NVIPServicesResponse
	response, err := http.ReadResponse(bufio.NewReader(r.Body), nil)
	if err == nil {
		defer response.Body.Close()
		err = json.NewDecoder(response.Body).Decode(&list)
	}
	if err != nil {
		s.log.Printf("reading a node's Services: %v", err)
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.nodes[s.machine]
	// A list for any other hash is out of date, or ahead of an update that will ask again.
	if n == nil || list.ServicesHash != n.hostinfo.ServicesHash {
		return
	}
	n.services, n.servicesHash = map[string]bool{}, list.ServicesHash
	for _, service := range list.VIPServices {
		n.services[service.Name.String()] = service.Active
	}
	s.log.Printf("%s (%s) hosts %v", n.hostinfo.Hostname, n.deviceID, n.services)
	s.report(n)
}
