// Package server owns the nameserver's sockets, and counts what passes through them.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"github.com/tailbridge/tailbridge/dns/internal/forward"
	"github.com/tailbridge/tailbridge/dns/internal/zone"
	"github.com/tailbridge/tailbridge/metrics"
)

const (
	// maxForwarded is how many queries may wait for a forwarder at once.
	maxForwarded = 512
	// maxQuerySize is far above any real query, padding included.
	maxQuerySize = 4096
	// receiveBuffer holds a burst of several thousand queries. The kernel
	// lowers it to net.core.rmem_max.
	receiveBuffer = 4 << 20
)

// Config says what to serve and where.
type Config struct {
	Address   string
	Zone      *zone.Zone
	Forwarder *forward.Forwarder // nil for no forwarding
	// TraceRatio is the share of queries that get a span.
	TraceRatio float64
	Telemetry  *metrics.Telemetry
}

// Server answers on one address, over UDP and TCP.
type Server struct {
	zone      *zone.Zone
	forwarder *forward.Forwarder
	observer  *observer
	tcp       net.Listener
	udp       []udpSocket

	forwardSlots chan struct{}
	forwarding   sync.WaitGroup
}

// udpSocket is read by one goroutine.
type udpSocket interface {
	// serve answers queries until ctx ends.
	serve(ctx context.Context, s *Server) error
	close()
}

// Listen binds the sockets. Serve must be called to release them.
func Listen(config Config) (*Server, error) {
	return listen(config, min(runtime.GOMAXPROCS(0), maxUDPSockets), listenUDP)
}

func listen(config Config, readers int, openUDP func(address string) (udpSocket, error)) (*Server, error) {
	s := &Server{zone: config.Zone, forwarder: config.Forwarder, forwardSlots: make(chan struct{}, maxForwarded)}
	err := s.bind(config.Address, readers, openUDP)
	// A port that the system chose for TCP may be taken for UDP.
	_, port, _ := net.SplitHostPort(config.Address)
	for tries := 0; port == "0" && errors.Is(err, syscall.EADDRINUSE) && tries < 10; tries++ {
		err = s.bind(config.Address, readers, openUDP)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot serve DNS on %q: %w", config.Address, err)
	}
	s.observer = newObserver(config.Telemetry, config.TraceRatio)
	return s, nil
}

// bind takes the TCP port first. That one is never shared, so a second server
// on the same address fails there instead of stealing datagrams.
func (s *Server) bind(address string, readers int, openUDP func(address string) (udpSocket, error)) (err error) {
	if s.tcp, err = net.Listen("tcp", address); err != nil {
		return err
	}
	for range readers {
		socket, err := openUDP(s.tcp.Addr().String())
		if err != nil {
			s.close()
			return err
		}
		s.udp = append(s.udp, socket)
	}
	return nil
}

func (s *Server) close() {
	s.tcp.Close()
	for _, socket := range s.udp {
		socket.close()
	}
	s.udp = nil
}

// Addr returns the address that was bound.
func (s *Server) Addr() string { return s.tcp.Addr().String() }

// Serve answers queries until ctx ends or a socket fails.
func (s *Server) Serve(ctx context.Context) error {
	defer s.close()
	defer s.forwarding.Wait()
	readers, ctx := errgroup.WithContext(ctx)
	for _, socket := range s.udp {
		readers.Go(func() error { return socket.serve(ctx, s) })
	}
	readers.Go(func() error { s.serveTCP(ctx); return nil })
	return readers.Wait()
}

// client is where a query came from.
type client interface {
	// sender returns a function that delivers one reply, at any later time and
	// from any goroutine. It must be called once, with nil if there is no reply.
	sender() func(reply []byte)
}

// respond appends the reply to query to out. It returns false if there is
// nothing to send now: the message was dropped, or went to a forwarder and its
// reply will reach from directly.
func (s *Server) respond(ctx context.Context, out, query []byte, over zone.Transport, scratch *zone.Scratch, from client) ([]byte, zone.Outcome, bool) {
	reply, outcome, ok := s.zone.QuickReply(out, query, over, scratch)
	if ok && (s.forwarder == nil || outcome.Rcode != dns.RcodeNameError) {
		return reply, outcome, true
	}
	exchange, ok := s.zone.Reply(query)
	if !ok {
		s.observer.dropped(dropNotQuery)
		return out, zone.Outcome{}, false
	}
	if s.forwarder != nil && forward.Wants(exchange) {
		select {
		case s.forwardSlots <- struct{}{}:
			send := from.sender()
			s.forwarding.Go(func() { s.forward(ctx, exchange, over, send) })
			return out, zone.Outcome{}, false
		default:
			forward.Fail(exchange)
		}
	}
	reply, outcome, ok = s.pack(exchange, over)
	return append(out, reply...), outcome, ok
}

func (s *Server) forward(ctx context.Context, exchange zone.Exchange, over zone.Transport, send func([]byte)) {
	defer func() { <-s.forwardSlots }()
	start := time.Now()
	s.forwarder.Resolve(ctx, exchange)
	reply, outcome, ok := s.pack(exchange, over)
	if ok {
		s.observer.forwarded(outcome)
		s.observer.answered(reply, outcome, over, start, time.Since(start))
	}
	send(reply)
}

func (s *Server) pack(exchange zone.Exchange, over zone.Transport) ([]byte, zone.Outcome, bool) {
	reply, err := exchange.Pack(over)
	if err != nil {
		s.observer.dropped(dropSendFailed)
		return nil, zone.Outcome{}, false
	}
	outcome := zone.Outcome{Rcode: exchange.Reply.Rcode}
	if len(exchange.Reply.Question) > 0 {
		outcome.Type = exchange.Reply.Question[0].Qtype
	}
	return reply, outcome, true
}
