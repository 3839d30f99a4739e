package clusterdns

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/tailbridge/tailbridge/dns/internal/zone"
)

const (
	probeTimeout = 1500 * time.Millisecond
	// One lost datagram must not turn a condition false.
	probeAttempts = 3
)

// OwnResolver returns the address that this Pod, like any other, sends its queries to.
func OwnResolver() (string, error) {
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return "", errors.New("the operator is not running in a Pod")
	}
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil {
		return "", err
	}
	if len(config.Servers) == 0 {
		return "", errors.New("/etc/resolv.conf names no server")
	}
	return net.JoinHostPort(config.Servers[0], config.Port), nil
}

// Probe asks resolver for the SOA record of each zone, and returns the zones
// for which it did not come from our nameserver. Only the nameserver gives
// zone.Mailbox as the contact, and it needs no records to do so.
func Probe(ctx context.Context, resolver string, zones []zone.Name) (missing []zone.Name, reachable bool) {
	replies := make([]*dns.Msg, len(zones))
	var probes sync.WaitGroup
	for i, apex := range zones {
		probes.Go(func() { replies[i] = ask(ctx, resolver, new(dns.Msg).SetQuestion(string(apex)+".", dns.TypeSOA)) })
	}
	probes.Wait()
	for i, reply := range replies {
		reachable = reachable || reply != nil
		if reply == nil || !slices.ContainsFunc(reply.Answer, isOurSOA) {
			missing = append(missing, zones[i])
		}
	}
	// A resolver that is waiting on a dead server is silent too. Asking for
	// something that it answers itself tells the two apart.
	if !reachable {
		reachable = ask(ctx, resolver, new(dns.Msg).SetQuestion("kubernetes.default.svc.cluster.local.", dns.TypeA)) != nil
	}
	return missing, reachable
}

func ask(ctx context.Context, resolver string, query *dns.Msg) *dns.Msg {
	client := dns.Client{Timeout: probeTimeout}
	for range probeAttempts {
		if reply, _, err := client.ExchangeContext(ctx, query, resolver); err == nil {
			return reply
		}
	}
	return nil
}

func isOurSOA(rr dns.RR) bool {
	soa, ok := rr.(*dns.SOA)
	return ok && dns.CanonicalName(soa.Mbox) == zone.Mailbox
}
