package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"tailscale.com/ipn"
	"tailscale.com/kube/egressservices"
	"tailscale.com/tailcfg"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/builtin/internal/web"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// apply brings the proxy in line with its config and the network map, reports the result, and returns whether all of it worked. If
// the latest config cannot be read, config is the previous one and unreadable is the error.
func (p *proxy) apply(ctx context.Context, config settings, unreadable error, state *state) (done bool) {
	routes := config.egressRoutes()
	if err := p.readStatus(ctx, len(routes) > 0); err != nil {
		p.log.Warn("cannot read the network map", "error", err)
		return false
	}
	read, tableErr := p.tables.sync(ctx, config.tableNames())
	current, wanted := p.sitesOf(config, read), wantedSockets{}
	p.node.grants.service.Store(config.apiServer.ServiceName)
	p.sites.Store(current)
	p.addSiteSockets(wanted, current)

	tcp, applied, socketsOf := map[uint16]egressPort{}, map[string]*egressservices.ServiceStatus{}, map[string][]string{}
	for key, route := range routes {
		targets := p.resolve(p.names, cmp.Or(route.TailnetTarget.IP, route.TailnetTarget.FQDN))
		socketsOf[key] = p.addEgress(wanted, tcp, targets, route.Ports)
		applied[key] = &egressservices.ServiceStatus{Ports: route.Ports, TailnetTarget: route.TailnetTarget, TailnetTargetIPs: targets}
	}
	p.egress.Store(&tcp)
	failures := p.sockets.sync(wanted)
	nodeErr := errors.Join(p.applyServeConfig(ctx, current), p.applyPrefs(ctx, config.tailscaled, current), p.syncCertificates(ctx, config, current))

	report := proxyconfig.Report{PodUID: p.options.PodUID, Applied: config.digest, Tables: slices.Sorted(maps.Keys(read))}
	var unready error
	switch {
	case config.Egress != nil && len(applied[""].TailnetTargetIPs) == 0:
		report.Problem = "cannot see " + config.Egress.Host + "; check that the machine exists and that the tailnet's policy lets the proxy reach it"
		unready = errors.New(report.Problem)
	case p.options.Job == proxyconfig.APIServer && len(p.status.CertDomains) == 0:
		report.Problem = "cannot get a certificate; enable HTTPS certificates on the DNS page of Tailscale's admin console"
		unready = errors.New(report.Problem)
	case nodeErr != nil:
		report.Problem = fmt.Sprintf("cannot apply its config: %.300v", nodeErr)
	case unreadable != nil:
		report.Problem = fmt.Sprintf("serves its earlier config, because it cannot read the present one: %.300v", unreadable)
	}
	if tableErr != nil {
		report.Note = fmt.Sprintf("%.300v", tableErr)
	}
	if len(failures) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(failures)))
		report.Note = fmt.Sprintf("%s is not served: %.300v", first, failures[first])
	}
	maps.DeleteFunc(applied, func(key string, _ *egressservices.ServiceStatus) bool {
		return slices.ContainsFunc(socketsOf[key], func(name string) bool { return failures[name] != nil })
	})
	p.logChange(report)
	state.report(p.stateData(config, current, applied, report))
	p.unready.Store(&unready)
	return nodeErr == nil && len(failures) == 0
}

// readStatus leaves out the peers unless they are needed, since a tailnet can have many thousands.
func (p *proxy) readStatus(ctx context.Context, peers bool) (err error) {
	if p.status != nil && (!peers || p.names != nil) {
		return nil
	}
	read := p.node.client.StatusWithoutPeers
	if peers {
		read = p.node.client.Status
	}
	if p.status, err = read(ctx); err != nil {
		return err
	}
	if p.names = nil; peers {
		p.names = addressesIn(p.status)
	}
	return nil
}

func (p *proxy) sitesOf(config settings, tables map[string]*web.Table) *sites {
	current := &sites{byName: map[string]proxyconfig.Site{"": config.Device}, names: map[netip.Addr]string{}, web: map[string]*web.Site{}, unread: map[string]bool{}}
	maps.Copy(current.byName, config.Services)
	for name, site := range current.byName {
		current.unread[name] = site.Table != nil && tables[site.Table.Secret] == nil
		if served := webSite(site, tables); served != nil {
			current.web[name] = served
		}
	}
	if device := current.web[""]; device != nil {
		device.Name, device.HasTailnetCertificate = api.CanonicalName(p.status.Self.DNSName), device.HasTailnetCertificate && len(p.status.CertDomains) > 0
	}
	current.isConnector = len(config.tailscaled.AdvertiseRoutes) > 0 || config.tailscaled.AppConnector != nil && config.tailscaled.AppConnector.Advertise
	for _, address := range p.status.TailscaleIPs {
		current.names[address] = ""
	}
	hosted, _ := tailcfg.UnmarshalNodeCapJSON[tailcfg.ServiceIPMappings](p.status.Self.CapMap, tailcfg.NodeAttrServiceHost) // a malformed list counts as empty
	for _, mappings := range hosted {
		for service, addresses := range mappings {
			for _, address := range addresses {
				current.names[address] = service.String()
			}
		}
	}
	if service := config.apiServer.ServiceName; len(p.status.TailscaleIPs) > 0 && (service != nil || p.options.Job == proxyconfig.APIServer) {
		if current.apiServer = netip.AddrPortFrom(p.status.TailscaleIPs[0], 443); service != nil {
			current.apiServerSite = service.String()
		}
	}
	return current
}

// applyServeConfig lists the TCP ports of each Tailscale Service in the serve config, because the TCP/IP stack drops all others.
// The ports have no handler there, so their connections reach the hooks. Tailscale's own forwarder does not support half-close.
func (p *proxy) applyServeConfig(ctx context.Context, current *sites) error {
	if !p.options.hostsServices() {
		return nil
	}
	config := &ipn.ServeConfig{Services: map[tailcfg.ServiceName]*ipn.ServiceConfig{}}
	add := func(service string, port uint16) {
		name := tailcfg.ServiceName(service)
		if config.Services[name] == nil {
			config.Services[name] = &ipn.ServiceConfig{TCP: map[uint16]*ipn.TCPPortHandler{}}
		}
		config.Services[name].TCP[port] = &ipn.TCPPortHandler{}
	}
	for service, site := range current.byName {
		for _, port := range cmp.Or(site.Forward, &proxyconfig.Forward{}).TCP {
			add(service, port)
		}
	}
	for service, site := range current.web {
		for _, listener := range site.Listeners() {
			add(service, listener.Port)
		}
	}
	if current.apiServerSite != "" {
		add(current.apiServerSite, current.apiServer.Port())
	}
	if reflect.DeepEqual(config, p.serveConfig) {
		return nil
	}
	err := p.node.client.SetServeConfig(ctx, config)
	if p.serveConfig = config; err != nil {
		p.serveConfig = nil
	}
	return err
}

// applyPrefs writes the preferences only if they have changed, because each write briefly withdraws the routes that an app connector
// has learned.
func (p *proxy) applyPrefs(ctx context.Context, config ipn.ConfigVAlpha, current *sites) error {
	// After a restart, wait for a Service's route table before advertising it, so that callers stay with another replica.
	config.AdvertiseServices = slices.DeleteFunc(slices.Clone(config.AdvertiseServices), func(service string) bool {
		return current.unread[service] && (p.prefs == nil || !slices.Contains(p.prefs.AdvertiseServices, service))
	})
	if config.AuthKey = nil; p.draining {
		config.AdvertiseServices = nil
	}
	if reflect.DeepEqual(&config, p.prefs) {
		return nil
	}
	err := p.node.configure(ctx, config)
	if p.prefs = &config; err != nil {
		p.prefs = nil
	}
	return err
}

func (p *proxy) syncCertificates(ctx context.Context, config settings, current *sites) error {
	var names, served []string
	for service, site := range current.web {
		if !site.HasTailnetCertificate {
			continue
		}
		if names = append(names, site.Name); slices.Contains(config.tailscaled.AdvertiseServices, service) {
			served = append(served, site.Name)
		}
	}
	if current.apiServer.IsValid() {
		label, domain, _ := strings.Cut(api.CanonicalName(p.status.Self.DNSName), ".")
		names = append(names, cmp.Or(tailcfg.ServiceName(current.apiServerSite).WithoutPrefix(), label)+"."+domain)
	}
	return p.certificates.update(ctx, names, served)
}

func (p *proxy) logChange(report proxyconfig.Report) {
	name := api.CanonicalName(p.status.Self.DNSName)
	switch cause := cmp.Or(report.Problem, report.Note); {
	case reflect.DeepEqual(report, p.report) && name == p.name:
	case cause != "":
		p.log.Warn("the proxy does not serve all of its config", "cause", cause)
	default:
		p.log.Info("serving", "name", name)
	}
	p.report, p.name = report, name
}
