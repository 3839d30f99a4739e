package builtin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"
	"tailscale.com/client/local"
	"tailscale.com/client/tailscale/apitype"
	apiproxy "tailscale.com/k8s-operator/api-proxy"
	"tailscale.com/kube/kubetypes"
	"tailscale.com/tailcfg"
)

// runAPIServerProxy listens on port 443 of the device until ctx ends. Tailscale's package decides who a caller
// is impersonated as and what is recorded, since users' grants and recorders depend on exactly that.
func (p *proxy) runAPIServerProxy(ctx context.Context, mode kubetypes.APIServerProxyMode) error {
	config := rest.CopyConfig(p.cluster)
	switch mode {
	case kubetypes.APIServerProxyModeAuth:
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return onlyImpersonated{next} })
	case kubetypes.APIServerProxyModeNoAuth:
	default:
		// The package would take it for a mode that impersonates nobody and keeps the proxy's token.
		return fmt.Errorf("the API server proxy's mode %q is not auth or noauth", mode)
	}
	lines := slog.NewLogLogger(p.log.Handler(), slog.LevelInfo).Writer()
	log := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "msg"}), zapcore.AddSync(lines), zap.InfoLevel))
	server, err := apiproxy.NewAPIServerProxy(log.Sugar(), config, p.node.Server, mode, true)
	if err != nil {
		return err
	}
	return server.Run(ctx)
}

// onlyImpersonated is the last check before the API server. Tailscale's package forwards a request with the proxy's own permissions
// if it fails to identify the caller.
type onlyImpersonated struct{ next http.RoundTripper }

func (o onlyImpersonated) RoundTrip(request *http.Request) (*http.Response, error) {
	var refusal string
	switch clean := path.Clean(request.URL.Path); {
	case request.Header.Get(authenticationv1.ImpersonateUserHeader) == "":
		refusal = "refusing a request that impersonates nobody"
	case sessionPath.MatchString(clean) && request.URL.EscapedPath() != clean:
		refusal = "refusing a session whose path is spelled so that it would not be recorded"
	default:
		return o.next.RoundTrip(request)
	}
	if request.Body != nil {
		request.Body.Close()
	}
	return nil, errors.New(refusal)
}

var sessionPath = regexp.MustCompile(`^/api/v1/namespaces/[^/]+/pods/[^/]+/(exec|attach)$`)

// A grantChecker intercepts the WhoIs calls that Tailscale's package makes to tsnet, and checks and corrects the grants in the
// answers.
type grantChecker struct {
	next http.RoundTripper
	// unchecked is a client that bypasses the grantChecker.
	unchecked *local.Client
	// service is the Tailscale Service that the API is served as, if any.
	service atomic.Pointer[tailcfg.ServiceName]
	routed  func(netip.Addr) bool
}

// checkGrants must be called before the client is first used.
func checkGrants(client *local.Client, routed func(netip.Addr) bool) *grantChecker {
	g := &grantChecker{routed: routed, next: &http.Transport{DialContext: client.Dial}, unchecked: &local.Client{Dial: client.Dial}}
	client.Transport = g
	return g
}

func (g *grantChecker) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path != "/localapi/v0/whois" {
		return g.next.RoundTrip(request)
	}
	who, err := g.whoIs(request.Context(), request.URL.Query().Get("addr"))
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(who)
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}, err
}

// whoIs adds the caller's grants for the Tailscale Service to those for the device. Tailscale's image reads only the latter.
// It fails if a grant is malformed, because Tailscale's package would then return an empty success or skip the impersonation.
func (g *grantChecker) whoIs(ctx context.Context, address string) (*apitype.WhoIsResponse, error) {
	who, err := g.unchecked.WhoIs(ctx, address)
	if err != nil {
		return nil, err
	}
	var forService tailcfg.PeerCapMap
	if service := g.service.Load(); service != nil {
		found, err := g.unchecked.WhoIsForService(ctx, address, *service)
		if err != nil {
			return nil, err
		}
		forService = found.CapMap
	}
	who.CapMap, err = kubernetesGrants(who.CapMap, forService, g.routed)
	return who, err
}

// kubernetesGrants leaves out the recorders that the tailnet does not route, which Tailscale's package would dial through the Pod's network.
func kubernetesGrants(forDevice, forService tailcfg.PeerCapMap, routed func(netip.Addr) bool) (tailcfg.PeerCapMap, error) {
	// The legacy capability name counts only for a caller with no grant under the current one.
	for _, name := range []tailcfg.PeerCapability{tailcfg.PeerCapabilityKubernetes, "https://" + tailcfg.PeerCapabilityKubernetes} {
		rules, err := tailcfg.UnmarshalCapJSON[kubetypes.KubernetesCapRule](tailcfg.PeerCapMap{name: slices.Concat(forDevice[name], forService[name])}, name)
		if err != nil {
			return nil, fmt.Errorf("a grant of %s in the tailnet's policy is malformed: %w", name, err)
		}
		var grants []tailcfg.RawMessage
		for _, rule := range rules {
			rule.RecorderAddrs = slices.DeleteFunc(rule.RecorderAddrs, func(recorder netip.AddrPort) bool { return !routed(recorder.Addr()) })
			if text := tailcfg.RawMessage(encode(rule)); !slices.Contains(grants, text) {
				grants = append(grants, text)
			}
		}
		if len(grants) > 0 {
			return tailcfg.PeerCapMap{name: grants}, nil
		}
	}
	return nil, nil
}
