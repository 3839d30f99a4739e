package server

import (
	"net"
	"testing"
)

// Only Linux answers on all of 127.0.0.0/8. A connected socket, as resolvers
// use, drops a reply that comes from any other address than the one it asked.
func TestRepliesComeFromTheAddressThatWasAsked(t *testing.T) {
	onEachPath(t, func(t *testing.T, open path) {
		s := start(t, open, Config{Address: ":0", Forwarder: forwarderTo(t, resolver(t, publicNames))})
		_, port, _ := net.SplitHostPort(s.Addr())
		for _, host := range []string{"127.0.0.1", "127.0.0.53", "::1"} {
			conn := dial(t, "udp", net.JoinHostPort(host, port))
			expect(t, conn, ledger, "NOERROR 10.1.0.4")
			expect(t, conn, foreign, "NOERROR 203.0.113.9")
		}
	})
}
