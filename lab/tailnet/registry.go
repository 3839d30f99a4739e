package tailnet

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"tailscale.com/net/tsaddr"

	"github.com/tailbridge/tailbridge/lab/internal/policy"
)

// Registry holds the records of one tailnet. Slices and maps inside a record are
// replaced, never edited, so a shallow copy of a record is safe to hand out.
type Registry struct {
	mu      sync.Mutex
	changed chan struct{}
	domain  string
	// serial counts the devices and Services that were ever created. The numbers of devices, Services and keys start after base.
	serial, base int
	// other is the second tailnet. It is nil in the second tailnet's own registry.
	other *Registry

	devices      []*device
	services     []*service
	keys         []*Key
	certificates []Certificate
	grants       []Grant
	policies     map[string]Policy
	// file is the policy file, merged from its parts.
	file          *policy.File
	fileParts     map[string]*policy.File
	needsApproval bool
	headscale     bool
	// unlisted is the glob from [Admin.Unlist].
	unlisted string

	clients map[string]Client
	// tokens maps an access token to the ID of its client.
	tokens  map[string]string
	faults  []*fault
	calls   []Call
	changes []Change
}

// NewRegistry returns an empty tailnet with the OAuth client [ClientID].
func NewRegistry() *Registry {
	r := newRegistry(Domain, 0, Client{ID: ClientID, Secret: ClientSecret})
	r.other = newRegistry(OtherDomain, otherNumbers, Client{ID: OtherClientID, Secret: OtherClientSecret})
	return r
}

// NewRegistryAt is NewRegistry with another MagicDNS suffix. Its first device gets the addresses that the device with this Number has in any other.
func NewRegistryAt(domain string, number int) *Registry {
	r := NewRegistry()
	r.domain, r.base = domain, number-1
	return r
}

func newRegistry(domain string, base int, client Client) *Registry {
	return &Registry{
		domain:    domain,
		base:      base,
		changed:   make(chan struct{}),
		policies:  map[string]Policy{},
		fileParts: map[string]*policy.File{},
		clients:   map[string]Client{client.ID: client},
		tokens:    map[string]string{},
	}
}

// Topology returns the part of the state that nodes are told about, and a
// channel that is closed when it next changes.
func (r *Registry) Topology() (State, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.topology(), r.changed
}

func (r *Registry) topology() State {
	state := State{Grants: slices.Clone(r.grants), Policies: maps.Clone(r.policies)}
	for _, d := range r.devices {
		state.Devices = append(state.Devices, r.describe(d))
	}
	for _, s := range r.services {
		state.Services = append(state.Services, s.Service)
	}
	return state
}

func (r *Registry) state() State {
	state := r.topology()
	state.Certificates, state.Calls = slices.Clone(r.certificates), slices.Clone(r.calls)
	for _, key := range r.keys {
		state.Keys = append(state.Keys, *key)
	}
	return state
}

// RecordCertificate notes that a certificate was issued.
func (r *Registry) RecordCertificate(certificate Certificate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.certificates = append(r.certificates, certificate)
}

// publish updates the hosts of each Service, and notifies the watchers of the topology.
func (r *Registry) publish() {
	for _, s := range r.services {
		r.elect(s)
	}
	close(r.changed)
	r.changed = make(chan struct{})
}

// allocate returns a number and addresses that nothing has had before, so that
// traffic for a deleted device or Service can never reach its successor.
func (r *Registry) allocate() (int, []netip.Addr) {
	r.serial++
	number := r.base + r.serial
	high, low := byte(number/250), byte(number%250+1)
	ipv6 := netip.AddrFrom16([16]byte{0xfd, 0x7a, 0x11, 0x5c, 0xa1, 0xe0, 14: high, 15: low})
	if ipv6 == tsaddr.TailscaleServiceIPv6() { // each tailscaled answers this address itself, for MagicDNS
		return r.allocate()
	}
	return number, []netip.Addr{netip.AddrFrom4([4]byte{100, 64, high, low}), ipv6}
}

// refusal is an error with the HTTP status that reports it.
type refusal struct {
	status  int
	message string
}

func (e *refusal) Error() string { return e.message }

func badRequest(format string, args ...any) error {
	return &refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func notFound(what string) error { return &refusal{http.StatusNotFound, what + " not found"} }
