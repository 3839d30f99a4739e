// Package builtin is --mode=proxy: a proxy that needs no privileges, because it uses the userspace TCP/IP stack of Tailscale's
// library tsnet. It reads the same config as Tailscale's images and reports under the same keys, so a device can move between the
// two runtimes.
package builtin

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"tailscale.com/envknob"
	"tailscale.com/hostinfo"

	"github.com/tailbridge/tailbridge/metrics"
	"github.com/tailbridge/tailbridge/proxies/builtin/internal/relay"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// Options are the flags of a proxy. The operator and the chart set them.
type Options struct {
	Job           proxyconfig.Job `placeholder:"JOB" help:"What the proxy is: dedicated, peer-relay, egress-group, ingress-group, kube-apiserver-group or api-server."`
	StateSecret   string          `placeholder:"NAME" help:"The Secret that holds the device's identity."`
	ConfigMap     string          `placeholder:"NAME" help:"The ConfigMap of an egress or ingress group, or of the API server proxy."`
	WireGuardPort uint16          `name:"wireguard-port" env:"PORT,TS_PORT" placeholder:"PORT" help:"The UDP port on which peers reach the proxy (default: any)."`
	App           string          `env:"TS_INTERNAL_APP" placeholder:"NAME" help:"How the proxy describes itself to the coordination server."`
	PodUID        string          `name:"pod-uid" env:"POD_UID" placeholder:"UID" help:"The UID of the proxy's Pod."`
	PodIPs        []netip.Addr    `name:"pod-ips" env:"POD_IPS" placeholder:"ADDRESS" help:"The addresses of the proxy's Pod."`
	MemoryLimit   int64           `env:"MEMORY_LIMIT" placeholder:"BYTES" help:"The container's memory limit, below which the proxy collects its garbage."`
}

func (o Options) limits() relay.Limits {
	limits := relay.Limits{Connections: 16384, ConnectionsPerCaller: 12288, Flows: 4096, FlowIdle: 2 * time.Minute}
	// Tailscale's api-proxy has its own HTTP server, whose connections cost more and never time out. Each watch uses one.
	if o.Job == proxyconfig.APIServer || o.Job == proxyconfig.APIServerGroup {
		limits.ConnectionsPerCaller = 2048
	}
	return limits
}

// Run serves until ctx ends, and then drains. It returns an error if the device is logged out, because the proxy logs in only at
// startup.
func Run(ctx context.Context, options Options, telemetry *metrics.Telemetry, namespace string, cluster func() (*rest.Config, error)) error {
	if err := options.check(); err != nil {
		return err
	}
	config, err := cluster()
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	options.setUpProcess()
	p := newProxy(options, telemetry, config)
	// The watches and the reports outlive ctx, because a draining proxy still needs them.
	background, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	source, state := watch(background, client, namespace, options), newState(client.CoreV1().Secrets(namespace), options, telemetry.Log)
	if p.node, err = logIn(ctx, options, source, state, telemetry.Log); err != nil {
		return unlessStopped(ctx, err)
	}
	defer p.node.Close()
	go state.runReporter(background)
	return unlessStopped(ctx, p.serve(ctx, background, source, state))
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (o Options) check() error {
	withConfigMap := []proxyconfig.Job{proxyconfig.EgressGroup, proxyconfig.IngressGroup, proxyconfig.APIServer}
	switch needsConfigMap := slices.Contains(withConfigMap, o.Job); {
	case !needsConfigMap && !slices.Contains([]proxyconfig.Job{proxyconfig.Dedicated, proxyconfig.PeerRelay, proxyconfig.APIServerGroup}, o.Job):
		return fmt.Errorf("--job: %q is not the job of a proxy; the operator starts proxies, for a ProxyClass with the runtime builtin", o.Job)
	case o.StateSecret == "":
		return errors.New("--state-secret is missing")
	case needsConfigMap != (o.ConfigMap != ""):
		return fmt.Errorf("--config-map goes with the jobs %v, and with no other", withConfigMap)
	}
	return nil
}

func (o Options) hostsServices() bool {
	return o.Job == proxyconfig.IngressGroup || o.Job == proxyconfig.APIServerGroup
}

// issuesCertificates reports whether this replica requests certificates. In a group only the first does, and shares them with the
// others.
func (o Options) issuesCertificates() bool {
	return !o.hostsServices() || strings.HasSuffix(o.StateSecret, "-0")
}

// setUpProcess sets what Tailscale's packages and Go's runtime read from the process as a whole.
func (o Options) setUpProcess() {
	hostinfo.SetApp(o.App)
	defaults := map[string]string{
		"TS_KUBERNETES_READ_API_SERVER_ADDRESS_FROM_ENV": "true", // the state must not depend on cluster DNS
		"TS_DEBUG_ACME_FORCE_RENEWAL":                    "true", // the ACME account of the last certificate may be another replica's
		"TS_NETSTACK_KEEPALIVE_IDLE":                     "5m",   // frees the connections of a caller that has disappeared
	}
	if o.hostsServices() {
		if defaults["TS_CERT_SHARE_MODE"] = "ro"; o.issuesCertificates() {
			defaults["TS_CERT_SHARE_MODE"] = "rw"
		}
	}
	for name, value := range defaults {
		if os.Getenv(name) == "" {
			envknob.Setenv(name, value)
		}
	}
	// The rest of the limit is for the program's code, and for the kernel's sockets.
	if o.MemoryLimit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(o.MemoryLimit / 4 * 3)
	}
}
