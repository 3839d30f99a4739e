package builtin

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/kube/certs"
	"tailscale.com/kube/localclient"

	"github.com/tailbridge/tailbridge/metrics"
	"github.com/tailbridge/tailbridge/proxies/builtin/internal/relay"
	"github.com/tailbridge/tailbridge/proxies/builtin/internal/web"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// retryPeriod is the delay before the proxy retries a config that it could not fully apply.
const retryPeriod = 2 * time.Second

type proxy struct {
	options   Options
	telemetry *metrics.Telemetry
	log       *slog.Logger
	cluster   *rest.Config
	relay     *relay.Relay
	dialer    *net.Dialer

	// These are set once the node has logged in.
	node         *node
	web          *web.Server
	certificates *certificates

	// Connections read these, and apply replaces them whole.
	sites  atomic.Pointer[sites]
	egress atomic.Pointer[map[uint16]egressPort]
	// unready points to the reason why the proxy is not ready, or to nil.
	unready atomic.Pointer[error]

	// Only the goroutine of serve uses the rest.
	sockets     sockets
	tables      *tables
	status      *ipnstate.Status
	names       addressesByName
	prefs       *ipn.ConfigVAlpha
	serveConfig *ipn.ServeConfig
	report      proxyconfig.Report
	name        string
	draining    bool
}

func newProxy(options Options, telemetry *metrics.Telemetry, cluster *rest.Config) *proxy {
	p := &proxy{
		options: options, telemetry: telemetry, log: telemetry.Log, cluster: cluster,
		relay: relay.New(telemetry, options.limits()), dialer: relay.NewDialer(options.PodIPs), sockets: sockets{open: map[string]io.Closer{}},
	}
	p.sites.Store(&sites{})
	p.unready.Store(new(errors.New("it has not logged in yet")))
	telemetry.Ready("proxy", func() error { return *p.unready.Load() })
	return p
}

func (p *proxy) setUp(state *state) {
	p.certificates = &certificates{fetch: p.node.client.GetCertificate, cached: map[string]cachedCertificate{}}
	if p.options.issuesCertificates() {
		p.certificates.issuer = certs.NewCertManager(localclient.New(p.node.client), logAt(p.log, slog.LevelWarn))
	}
	p.web = web.New(p.telemetry, web.Dependencies{
		Site:  func(service string) *web.Site { return p.sites.Load().web[service] },
		Join:  func(served, via, backend net.Conn) { p.relay.JoinVia(served.(*relay.Conn), via, backend) },
		WhoIs: p.whoIs, Certificate: p.certificates.get, Dial: p.dialer.DialContext, DialFailed: p.relay.DialFailed,
	})
	p.telemetry.Registry.MustRegister(clientMetrics{p.node.client})
	p.telemetry.Ready("state", func() error {
		if !state.reported.Load() {
			return errors.New("the device has not been reported to the operator yet")
		}
		return nil
	})
	p.node.hooks.proxy.Store(p)
}

// serve applies each change of the config or of the tailnet. It drains when stop ends, and background lasts until it has drained.
func (p *proxy) serve(stop, background context.Context, source *source, state *state) error {
	p.setUp(state)
	p.tables = &tables{source: source, watched: map[string]*watchedTable{}}
	config, err := source.await(stop, func(settings) bool { return true }, func(error) {})
	if err != nil {
		return err
	}
	tailnetChanged, ended := make(chan struct{}, 1), make(chan error, 3)
	go func() {
		ended <- p.node.watchTailnet(background, p.options.Job == proxyconfig.EgressGroup || p.options.Job == proxyconfig.Dedicated, tailnetChanged)
	}()
	mode := config.apiServer.Mode
	if mode != nil {
		go func() { ended <- p.runAPIServerProxy(background, *mode) }()
	}
	for stopping := stop.Done(); ; {
		next, unreadable := source.read()
		if unreadable == nil {
			config = next
		}
		// The chart changes the ServiceAccount's RBAC together with the mode. A group's Pods are replaced instead.
		if p.options.Job == proxyconfig.APIServer && *config.apiServer.Mode != *mode {
			return errors.New("restarting, because the mode has changed")
		}
		var retry <-chan time.Time
		if !p.apply(background, config, unreadable, state) {
			retry = time.After(retryPeriod)
		}
		select {
		case <-source.changed:
		case <-retry:
		case <-tailnetChanged:
			p.status = nil
		case <-stopping:
			stopping, p.draining = nil, true
			entries := len(config.egress) + len(config.moreEgress)
			go func() { ended <- p.drain(entries) }()
		case err := <-ended:
			return err
		}
	}
}

// drain keeps serving while callers learn that the Pod is terminating, and then waits a while for their connections to end.
// The operator rewrites EndpointSlices for each of an egress group's entries, so the delay grows with them, within the Pod's grace
// period of 60 s.
func (p *proxy) drain(entries int) error {
	// A single proxy stops quickly, because its replacement cannot start before then.
	delay, timeout := time.Duration(0), 3*time.Second
	if p.options.Job == proxyconfig.EgressGroup || p.options.hostsServices() {
		delay = min(max(10*time.Second, time.Duration(entries)*10*time.Millisecond), 50*time.Second)
		timeout = min(15*time.Second, 55*time.Second-delay)
	}
	p.log.Info("draining", "connections", p.relay.OpenConnections())
	p.web.CloseIdle()
	time.Sleep(delay)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	p.relay.Drain(ctx)
	time.Sleep(200 * time.Millisecond) // for the last packets to leave
	return nil
}
