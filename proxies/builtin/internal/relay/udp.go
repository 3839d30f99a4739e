package relay

import (
	"bytes"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// MaxDatagram is the largest UDP payload that is forwarded. Each flow holds a buffer of this size.
const MaxDatagram = 8 << 10

// A socket buffers at most maxPending bytes for flows that are being opened. Each datagram counts pendingOverhead on top of its
// size.
const maxPending, pendingOverhead = 1 << 20, 1 << 10

// A flow carries the datagrams between one source address and port, and a backend.
type flow struct {
	caller  netip.Addr
	backend net.Conn
	// active is when it last carried a datagram, in Unix nanoseconds.
	active atomic.Int64
}

// ForwardFlow serves a socket that has one caller, and closes it when the flow ends.
func (r *Relay) ForwardFlow(conn net.PacketConn, dial Dial) {
	defer conn.Close()
	r.forwardPackets(conn, dial, func() { conn.Close() })
}

// ForwardPackets gives each caller of a socket a flow of its own, until the socket is closed.
func (r *Relay) ForwardPackets(conn net.PacketConn, dial Dial) {
	r.forwardPackets(conn, dial, func() {})
}

// A socket has the flows of one listening port.
type socket struct {
	net.PacketConn
	mu    sync.Mutex
	flows map[netip.AddrPort]*flow
	// pending buffers the datagrams of each caller whose backend is being dialled, so that a slow lookup delays no other flow.
	pending     map[netip.AddrPort][][]byte
	pendingSize int
	closed      bool
}

func (r *Relay) forwardPackets(conn net.PacketConn, dial Dial, ended func()) {
	s := &socket{PacketConn: conn, flows: map[netip.AddrPort]*flow{}, pending: map[netip.AddrPort][][]byte{}}
	defer s.closeFlows()
	for buffer := make([]byte, MaxDatagram+1); ; {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		source := AddressOf(from)
		s.mu.Lock()
		f := s.flows[source]
		switch {
		case f != nil:
		case s.pendingSize+n+pendingOverhead > maxPending:
			r.fail(reasonFlowLimit, "dropping the datagrams of new UDP flows while their backend is looked up", slog.Any("caller", source.Addr()))
		default:
			if s.pending[source] == nil {
				go func() { defer ended(); r.runFlow(s, from, dial) }()
			}
			s.pending[source], s.pendingSize = append(s.pending[source], bytes.Clone(buffer[:n])), s.pendingSize+n+pendingOverhead
		}
		s.mu.Unlock()
		if f != nil {
			r.send(f, buffer[:n])
		}
	}
}

func (s *socket) closeFlows() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, f := range s.flows {
		f.backend.Close()
	}
}

func (r *Relay) runFlow(s *socket, caller net.Addr, dial Dial) {
	var f *flow
	source := AddressOf(caller)
	if backend, err := dial(); err != nil {
		r.DialFailed(err)
	} else {
		f = r.open(source.Addr(), backend)
		defer r.close(f)
	}
	s.mu.Lock()
	open := f != nil && !s.closed
	for _, datagram := range s.pending[source] {
		if s.pendingSize -= len(datagram) + pendingOverhead; open {
			r.send(f, datagram)
		}
	}
	if delete(s.pending, source); open {
		s.flows[source] = f
	}
	s.mu.Unlock()
	if !open {
		return
	}
	r.copyReplies(f, s, caller)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.flows, source)
}

func (r *Relay) send(f *flow, datagram []byte) {
	if r.recordDatagram(f, len(datagram)) {
		_, _ = f.backend.Write(datagram) // UDP may lose a datagram
	}
}

func (r *Relay) recordDatagram(f *flow, size int) bool {
	if size > MaxDatagram {
		r.fail(reasonOversize, "dropping datagrams above the size limit", slog.Any("caller", f.caller))
		return false
	}
	f.active.Store(time.Now().UnixNano())
	return true
}

// copyReplies passes the backend's datagrams to the caller, until the flow is idle or closed.
func (r *Relay) copyReplies(f *flow, conn net.PacketConn, caller net.Addr) {
	buffer := make([]byte, MaxDatagram+1)
	for {
		expiry := time.Unix(0, f.active.Load()).Add(r.limits.FlowIdle)
		if time.Now().After(expiry) || f.backend.SetReadDeadline(expiry) != nil {
			return
		}
		switch n, err := f.backend.Read(buffer); {
		case err != nil && !isDeadline(err):
			return
		case err == nil && r.recordDatagram(f, n):
			_, _ = conn.WriteTo(buffer[:n], caller) // UDP may lose a datagram
		}
	}
}

// open always adds the flow. At the limit, it first closes the idlest flow of the caller that has the most.
func (r *Relay) open(caller netip.Addr, backend net.Conn) *flow {
	f := &flow{caller: caller, backend: backend}
	f.active.Store(time.Now().UnixNano())
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.flowCount >= r.limits.Flows {
		r.evict()
	}
	if r.flows[caller] == nil {
		r.flows[caller] = map[*flow]struct{}{}
	}
	r.flows[caller][f] = struct{}{}
	r.flowCount++
	return f
}

func (r *Relay) evict() {
	var busiest map[*flow]struct{}
	for _, flows := range r.flows {
		if len(flows) > len(busiest) {
			busiest = flows
		}
	}
	var idlest *flow
	for f := range busiest {
		if idlest == nil || f.active.Load() < idlest.active.Load() {
			idlest = f
		}
	}
	r.removeFlow(idlest)
	r.fail(reasonFlowLimit, "closing the idlest UDP flows to stay within the limit", slog.Any("caller", idlest.caller))
}

func (r *Relay) close(f *flow) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.removeFlow(f)
}

func (r *Relay) removeFlow(f *flow) {
	if _, open := r.flows[f.caller][f]; !open {
		return
	}
	f.backend.Close()
	r.flowCount--
	if delete(r.flows[f.caller], f); len(r.flows[f.caller]) == 0 {
		delete(r.flows, f.caller)
	}
}
