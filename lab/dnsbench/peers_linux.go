package dnsbench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// These are the names of the servers that the performance targets compare.
const (
	ours      = "tailbridge"
	tailscale = "Tailscale's nameserver"
	knot      = "Knot"
)

// A peer is a server to measure. It starts in a directory made by writeZone.
type peer struct {
	name, version string
	names         int // in its zone
	command       []string
	config        string // saved as the file "conf", with $DIR replaced
	program       string // copied into the directory as "program"
	echoes        bool
}

const knotConfig = `
server:
  listen: [0.0.0.0@1053, ::@1053]
  rundir: $DIR
  udp-workers: 1
  tcp-workers: 1
  background-workers: 1
database:
  storage: $DIR
zone:
  - domain: ts.net
    file: $DIR/zone
`

// NSD limits its rate and adds an authority section unless told not to.
const nsdConfig = `
server:
  port: 1053
  server-count: 1
  rrl-ratelimit: 0
  minimal-responses: yes
  username: ""
  database: ""
  zonesdir: $DIR
  zonelistfile: $DIR/zones
  xfrdfile: ""
  xfrdir: $DIR
  pidfile: ""
remote-control:
  control-enable: no
zone:
  name: ts.net
  zonefile: zone
`

// CoreDNS's file plugin would add an authority section.
const coreDNSConfig = "ts.net:1053 {\n  minimal\n  file zone\n}\n"

func findPeers(ctx context.Context, names int) ([]peer, error) {
	var errs []error
	found := func(path string, err error) string {
		errs = append(errs, err)
		return path
	}
	version := func(program, flag string) string {
		output, err := exec.CommandContext(ctx, program, flag).CombinedOutput()
		return found(regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(string(output)), err)
	}
	tailbridge := []string{found(tools.Tailbridge(ctx)), "--mode=nameserver", "--records-file=config/records.json"}
	baseline := found(tools.Build(ctx, "./lab/dnsbench/peer", "lab-dns-peer"))
	knotd, nsd, coreDNS := found(tools.Find(ctx, "knotd")), found(tools.Find(ctx, "nsd")), found(tools.Find(ctx, "coredns"))
	peers := []peer{
		{name: ours, names: names, command: tailbridge},
		{name: "tailbridge, tracing to a dead collector", names: names, command: append([]string{"env", "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318"}, tailbridge...)},
		{name: fmt.Sprintf("tailbridge, %s names", thousands(float64(10*names))), names: 10 * names, command: tailbridge},
		// Tailscale's nameserver reads its records only from /config, so it runs in a chroot.
		{name: tailscale, version: tools.TailscaleVersion, names: names, program: found(tools.File(ctx, "k8s-nameserver")), command: []string{"chroot", ".", "/program"}},
		{name: knot, version: version(knotd, "-V"), names: names, config: knotConfig, command: []string{knotd, "-c", "conf"}},
		{name: "NSD", version: version(nsd, "-v"), names: names, config: nsdConfig, command: []string{nsd, "-d", "-c", "conf"}},
		{name: "CoreDNS", version: version(coreDNS, "-version"), names: names, config: coreDNSConfig, command: []string{coreDNS, "-conf", "conf"}},
		{name: "Plain miekg/dns", names: names, command: []string{baseline, "miekg", "zone"}},
		{name: "Bare echo loop", names: names, command: []string{baseline, "echo"}, echoes: true},
	}
	return peers, errors.Join(errs...)
}

func (p peer) prepare(dir string) error {
	if err := writeZone(dir, p.names); err != nil {
		return err
	}
	if p.program != "" {
		content, err := os.ReadFile(p.program)
		return errors.Join(err, process.WriteExecutable(filepath.Join(dir, "program"), content))
	}
	return os.WriteFile(filepath.Join(dir, "conf"), []byte(os.Expand(p.config, func(string) string { return dir })), 0o644)
}
