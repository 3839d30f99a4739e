package server

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/tailbridge/tailbridge/dns/internal/zone"
)

// portableSocket takes one datagram at a time, on any system.
type portableSocket struct {
	conn    *net.UDPConn
	current *dns.SessionUDP
}

func listenPortable(address string) (udpSocket, error) {
	packets, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, err
	}
	conn := packets.(*net.UDPConn)
	// Each of these is an improvement that some systems and families refuse.
	// The last two let a session reply from the address that was asked.
	_ = conn.SetReadBuffer(receiveBuffer)
	_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
	_ = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true)
	return &portableSocket{conn: conn}, nil
}

func (p *portableSocket) serve(ctx context.Context, s *Server) error {
	defer context.AfterFunc(ctx, p.close)()
	var (
		in      = make([]byte, maxQuerySize)
		out     = make([]byte, 0, zone.MaxUDPSize)
		scratch zone.Scratch
	)
	for {
		size, session, err := dns.ReadFromSessionUDP(p.conn, in)
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil { // Windows reports an oversized datagram as an error
			s.observer.dropped(dropTooLong)
			continue
		}
		p.current = session
		start := time.Now()
		reply, outcome, ok := s.respond(ctx, out, in[:size], zone.UDP, &scratch, p)
		if !ok {
			continue
		}
		if _, err := dns.WriteToSessionUDP(p.conn, reply, session); err != nil {
			s.observer.dropped(dropSendFailed)
		}
		s.observer.answered(reply, outcome, zone.UDP, start, time.Since(start))
	}
}

func (p *portableSocket) sender() func([]byte) {
	session := p.current
	return func(reply []byte) {
		if reply != nil {
			_, _ = dns.WriteToSessionUDP(p.conn, reply, session) // the client will ask again
		}
	}
}

func (p *portableSocket) close() { p.conn.Close() }
