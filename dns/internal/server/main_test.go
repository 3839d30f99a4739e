package server

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/tailbridge/tailbridge/dns/internal/zone"
	"github.com/tailbridge/tailbridge/metrics"
)

const (
	ledger   = "ledger.amber-fox.ts.net."
	many     = "many.amber-fox.ts.net." // has 200 addresses
	patience = time.Minute
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A path is a way to open the sockets.
type path func(Config) (*Server, error)

func portable(config Config) (*Server, error) { return listen(config, 1, listenPortable) }

// onEachPath runs a test with this system's sockets and with the portable ones.
func onEachPath(t *testing.T, test func(*testing.T, path)) {
	t.Run("native", func(t *testing.T) { test(t, Listen) })
	t.Run("portable", func(t *testing.T) { test(t, portable) })
}

// start serves an example zone until the test ends.
func start(t *testing.T, open path, config Config) *Server {
	t.Helper()
	config.Zone = zone.New([]zone.Name{"ts.net"}, zone.DefaultTTL)
	config.Zone.Set("ledger.amber-fox.ts.net", []netip.Addr{netip.MustParseAddr("10.1.0.4")})
	var addrs []netip.Addr
	for i := range byte(200) {
		addrs = append(addrs, netip.AddrFrom4([4]byte{10, 2, 0, i}))
	}
	config.Zone.Set("many.amber-fox.ts.net", addrs)
	config.Zone.MarkSynced()
	if config.Address == "" {
		config.Address = "127.0.0.1:0"
	}
	if config.Telemetry == nil {
		config.Telemetry = metrics.Discard()
	}
	s, err := open(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.Serve(ctx) }()
	t.Cleanup(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return s
}

func question(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }

func dial(t *testing.T, network, address string) *dns.Conn {
	t.Helper()
	conn, err := net.Dial(network, address)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return &dns.Conn{Conn: conn, UDPSize: dns.MaxMsgSize}
}

func exchange(t *testing.T, conn *dns.Conn, query *dns.Msg) *dns.Msg {
	t.Helper()
	must(t, conn.WriteMsg(query))
	reply, err := conn.ReadMsg()
	must(t, err)
	if reply.Id != query.Id {
		t.Fatalf("got the reply to another query:\n%v", reply)
	}
	return reply
}

// summary is a reply's code and the data of its answers.
func summary(reply *dns.Msg) string {
	words := []string{dns.RcodeToString[reply.Rcode]}
	for _, rr := range reply.Answer {
		words = append(words, dns.Field(rr, 1))
	}
	return strings.Join(words, " ")
}

func expect(t *testing.T, conn *dns.Conn, name, want string) {
	t.Helper()
	if got := summary(exchange(t, conn, question(name, dns.TypeA))); got != want {
		t.Errorf("%s: got %s, want %s", name, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awaitMetric waits for a counter or gauge, whose label values are given in the order of their names.
func awaitMetric(t *testing.T, telemetry *metrics.Telemetry, want float64, name string, values ...string) {
	t.Helper()
	var got float64
	for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		families, err := telemetry.Registry.Gather()
		must(t, err)
		for _, family := range families {
			for _, series := range family.GetMetric() {
				var labels []string
				for _, label := range series.GetLabel() {
					labels = append(labels, label.GetValue())
				}
				if family.GetName() != name || fmt.Sprint(labels) != fmt.Sprint(values) {
					continue
				}
				if got = series.GetCounter().GetValue() + series.GetGauge().GetValue(); got == want {
					return
				}
			}
		}
	}
	t.Fatalf("%s%v is %v, want %v", name, values, got, want)
}
