// Package headscale runs a Headscale binary as a lab's coordination server. A reverse proxy serves it at the
// stand-in's usual address, and also answers the calls of tailnet.Admin that have an equivalent in Headscale's
// API.
package headscale

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tailbridge/tailbridge/lab/process"
)

// PlainDERP lets a node use a DERP server that speaks plain HTTP.
const PlainDERP = "TS_DEBUG_USE_DERP_HTTP=true"

// listen is Headscale's own address, on the loopback of the lab's network.
const listen = "127.0.0.1:8482"

// config is Headscale's configuration. It turns off everything that would contact another host.
const config = `
server_url: http://%[1]s
listen_addr: ` + listen + `
metrics_listen_addr: ""
disable_check_updates: true
logtail: {enabled: false}
unix_socket: %[2]s/headscale.sock
noise: {private_key_path: %[2]s/noise.key}
database: {type: sqlite, sqlite: {path: %[2]s/db.sqlite}}
prefixes: {v4: 100.64.0.0/10, v6: "fd7a:115c:a1e0::/48"}
policy: {mode: database}
dns: {magic_dns: true, base_domain: %[3]s, override_local_dns: false}
derp:
  urls: []
  auto_update_enabled: false
  server:
    enabled: true
    region_id: 999
    region_code: lab
    region_name: Lab
    stun_listen_addr: %[4]s:3478
    private_key_path: %[2]s/derp.key
    automatically_add_embedded_derp_region: true
    ipv4: %[4]s
`

// Options say what to run, and where.
type Options struct {
	Program, Dir, Log string
	Address           netip.AddrPort
	// Suffix is the tailnet's MagicDNS suffix.
	Suffix string
}

// A Server runs until this process ends.
type Server struct {
	Options
	*process.Process
	admin
}

// Start returns once the server answers.
func Start(ctx context.Context, options Options) (_ *Server, err error) {
	s := &Server{Options: options}
	text := fmt.Appendf(nil, config, s.Address, s.Dir, s.Suffix, s.Address.Addr())
	if err := cmp.Or(os.MkdirAll(s.Dir, 0o700), os.WriteFile(filepath.Join(s.Dir, "config.yaml"), text, 0o600)); err != nil {
		return nil, err
	}
	if s.Process, err = process.Start(s.command(context.WithoutCancel(ctx), "serve"), s.Log); err != nil {
		return nil, err
	}
	if err := s.Await(ctx, func(ctx context.Context) error {
		_, err := process.Get(ctx, http.DefaultClient, "http://"+listen+"/health")
		return err
	}); err != nil {
		return nil, err
	}
	key, keyErr := process.Output(s.command(ctx, "apikeys", "create"))
	listener, err := net.Listen("tcp", s.Address.String())
	if err := errors.Join(keyErr, err); err != nil {
		return nil, err
	}
	s.key, s.suffix, s.users = strings.TrimSpace(key), s.Suffix, map[string]string{}
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: listen}))
	s.route(mux)
	go http.Serve(listener, mux) //nolint:errcheck // it ends with the process
	return s, nil
}

func (s *Server) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, s.Program, append([]string{"--config", filepath.Join(s.Dir, "config.yaml")}, args...)...)
}

// A Client is an OAuth client. Headscale chooses its ID and secret.
type Client struct {
	ID     string `json:"id"`
	Secret string `json:"key"`
}

// CreateClient creates the operator's OAuth client, as docs/headscale.md describes.
func (s *Server) CreateClient(ctx context.Context) (client Client, err error) {
	out, err := process.Output(s.command(ctx, "oauth-clients", "create", "--scope", "auth_keys", "--scope", "devices:core", "--tag", "tag:k8s-operator", "--output", "json"))
	err = cmp.Or(err, json.Unmarshal([]byte(out), &client))
	return client, err
}
