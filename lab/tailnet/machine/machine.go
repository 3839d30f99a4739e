// Package machine runs tailnet machines outside the cluster. Each is the real
// tailscaled with a TUN device, in a network namespace that is wired to the
// caller's and has few routes: what it reaches in the cluster, other than
// the nodes and the Pods, it reaches through the tailnet. It needs Linux and root.
package machine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tailscale.com/ipn/ipnstate"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// Network is the lab that machines join.
type Network struct {
	// URL is the coordination server's.
	URL string
	CA  *tailnet.CA
	// Dir gets a directory for each machine, with its log.
	Dir string
	// Node is the IPv4 address of the caller's namespace that URL names. Machines reach its /24, where any other nodes are.
	Node netip.Addr
	// Pods is the IPv4 range in which machines look for direct paths, if any.
	Pods netip.Prefix
	// PlainDERP says that the DERP server speaks HTTP.
	PlainDERP bool
}

// Spec describes a machine.
type Spec struct {
	Hostname string
	// With neither Tags nor User, the machine belongs to user@lab.example.
	Tags []string
	User string
	// AcceptRoutes uses subnet routers and app connectors.
	AcceptRoutes bool
	// Isolated makes the Pods and the other machines unreachable, as if they were behind NAT.
	Isolated bool
}

// Machine is a running member of the tailnet.
type Machine struct {
	tailnet.Device

	network Network
	admin   *tailnet.Admin
	dir     string
	cli     string
	space   *namespace
	daemon  *exec.Cmd
	dialled atomic.Uint32

	mu       sync.Mutex
	cleanups []func()
}

// Start returns once the machine has logged in.
func (n Network) Start(ctx context.Context, spec Spec) (_ *Machine, err error) {
	m := &Machine{network: n, admin: tailnet.NewAdmin(n.URL, nil)}
	if err := os.MkdirAll(n.Dir, 0o755); err != nil {
		return nil, err
	}
	if m.dir, err = os.MkdirTemp(n.Dir, spec.Hostname+"-"); err != nil {
		return nil, err
	}
	if err = m.boot(ctx, spec); err == nil {
		err = m.logIn(ctx, spec)
	}
	if err != nil {
		m.Close()
		log, _ := os.ReadFile(m.LogPath())
		return nil, fmt.Errorf("tailnet machine %s: %w\nend of %s:\n%s", spec.Hostname, err, m.LogPath(), process.Tail(log, 20))
	}
	return m, nil
}

// LogPath returns the file that has tailscaled's output.
func (m *Machine) LogPath() string { return filepath.Join(m.dir, "tailscaled.log") }

func (m *Machine) boot(ctx context.Context, spec Spec) error {
	tailscaled, err := tools.Find(ctx, "tailscaled")
	if err != nil {
		return err
	}
	if m.cli, err = tools.Find(ctx, "tailscale"); err != nil {
		return err
	}
	if m.space, err = newNamespace(m.network.CA.PEM); err != nil {
		return err
	}
	routes := []netip.Prefix{netip.PrefixFrom(m.network.Node, 24).Masked()}
	var unreachable []netip.Prefix
	if m.network.Pods.IsValid() && spec.Isolated {
		unreachable = append(unreachable, m.network.Pods, links)
	} else if m.network.Pods.IsValid() {
		routes = append(routes, m.network.Pods, links)
	}
	if err := m.space.connect(ctx, routes, unreachable); err != nil {
		return err
	}
	log, err := os.Create(m.LogPath())
	if err != nil {
		return err
	}
	defer log.Close()
	daemon := exec.Command(tailscaled, "--statedir", m.dir, "--port=41641")
	daemon.Stdout, daemon.Stderr = log, log
	daemon.Env = []string{
		"TS_NO_LOGS_NO_SUPPORT=true",
		"TS_LOGS_DIR=" + m.dir,
		"TS_DISABLE_PORTMAPPER=true",
		fmt.Sprint("TS_DEBUG_USE_DERP_HTTP=", m.network.PlainDERP),
		"TS_DEBUG_FIREWALL_MODE=nftables",
		"TS_DEBUG_ACME_DIRECTORY_URL=" + m.network.URL + "/acme/directory",
	}
	if err := m.space.start(daemon); err != nil {
		return err
	}
	m.daemon = daemon
	return nil
}

func (m *Machine) logIn(ctx context.Context, spec Spec) error {
	identity := tailnet.Identity{Tags: spec.Tags}
	if len(spec.Tags) == 0 {
		identity.User = cmp.Or(spec.User, "user@lab.example")
	}
	key, err := m.admin.CreateKey(ctx, identity)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for m.space.run(func() error { _, err := os.Stat(daemonSocket); return err }) != nil {
		select {
		case <-ctx.Done():
			return errors.New("tailscaled did not start")
		case <-time.After(50 * time.Millisecond):
		}
	}
	_, err = m.Tailscale(ctx, "up", "--login-server", m.network.URL, "--auth-key", key.Secret, "--hostname", spec.Hostname,
		"--netfilter-mode=off", fmt.Sprint("--accept-routes=", spec.AcceptRoutes))
	if err != nil {
		return err
	}
	state, err := m.admin.State(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(state.Devices, func(d tailnet.Device) bool { return d.KeyID == key.ID })
	if i < 0 {
		return errors.New("it logged in but is not in the tailnet")
	}
	m.Device = state.Devices[i]
	return nil
}

// Close stops the machine and removes it from the tailnet.
func (m *Machine) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, cleanup := range m.cleanups {
		cleanup()
	}
	if m.daemon != nil {
		_ = m.daemon.Process.Kill()
		_ = m.daemon.Wait()
	}
	if m.space != nil {
		m.space.close()
	}
	if m.ID != "" {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = m.admin.DeleteDevice(ctx, m.ID) // a scenario may have deleted it
	}
	m.cleanups, m.daemon = nil, nil
}

// Run runs a program on the machine, with its network, MagicDNS and trust in the
// lab's CA, and returns what it printed. Files outside /etc and /run are the caller's.
func (m *Machine) Run(ctx context.Context, program string, args ...string) (string, error) {
	return m.space.output(exec.CommandContext(ctx, program, args...))
}

// Tailscale runs the tailscale command on the machine.
func (m *Machine) Tailscale(ctx context.Context, args ...string) (string, error) {
	return m.Run(ctx, m.cli, args...)
}

// UseExitNode sends all traffic through the peer with this MagicDNS name or
// address, or through none if it is empty.
func (m *Machine) UseExitNode(ctx context.Context, peer string) error {
	if peer != "" {
		status, err := m.Peer(ctx, peer)
		if err != nil {
			return err
		}
		peer = status.TailscaleIPs[0].String()
	}
	_, err := m.Tailscale(ctx, "set", "--exit-node="+peer)
	return err
}

// Status returns what `tailscale status` reports.
func (m *Machine) Status(ctx context.Context) (*ipnstate.Status, error) {
	output, err := m.Tailscale(ctx, "status", "--json")
	if err != nil {
		return nil, err
	}
	var status ipnstate.Status
	return &status, json.Unmarshal([]byte(output), &status)
}

// Peer returns the status of the peer with this MagicDNS name, first label or address.
func (m *Machine) Peer(ctx context.Context, name string) (*ipnstate.PeerStatus, error) {
	status, err := m.Status(ctx)
	if err != nil {
		return nil, err
	}
	address, _ := netip.ParseAddr(name)
	for _, peer := range status.Peer {
		if strings.HasPrefix(peer.DNSName, strings.TrimSuffix(name, ".")+".") || slices.Contains(peer.TailscaleIPs, address) {
			return peer, nil
		}
	}
	return nil, fmt.Errorf("%s has no peer %s", m.Name, name)
}

// Path returns the "ip:port" at which the machine reaches a peer directly, or ""
// while it does not. Paths are looked for only while there is traffic.
func (m *Machine) Path(ctx context.Context, peer string) (string, error) {
	status, err := m.Peer(ctx, peer)
	if err != nil {
		return "", err
	}
	return status.CurAddr, nil
}
