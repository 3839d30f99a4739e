package builtin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"k8s.io/utils/ptr"
	"tailscale.com/client/local"
	_ "tailscale.com/feature/appconnectors" // the admin console asks an app connector for its routes
	_ "tailscale.com/feature/relayserver"   // it runs only where the config names its port
	"tailscale.com/health"
	"tailscale.com/ipn"
	"tailscale.com/ipn/store/kubestore"
	"tailscale.com/tsnet"
	"tailscale.com/types/logger"
	"tailscale.com/types/views"
	"tailscale.com/wgengine/netstack"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// A node is the proxy's tsnet server, which is its device in the tailnet.
type node struct {
	*tsnet.Server
	client *local.Client
	stack  *netstack.Impl
	hooks  *hooks
	grants *grantChecker
}

// A loginError is a failure to log in, for whatever reason. Only the operator can tell whether a new auth key would help.
type loginError string

func (e loginError) Error() string { return string(e) }

// logIn retries until it can return a node that has logged in.
func logIn(ctx context.Context, options Options, source *source, state *state, log *slog.Logger) (*node, error) {
	waiting := func(cause error) { log.Info("waiting for the config", "cause", cause) }
	for {
		config, err := source.await(ctx, func(settings) bool { return true }, waiting)
		if err != nil {
			return nil, err
		}
		profile, err := state.initialize(ctx)
		if err != nil {
			return nil, err
		}
		n, err := startNode(ctx, options, config.tailscaled, profile != "", log)
		if _, failed := errors.AsType[loginError](err); !failed {
			return n, err
		}
		log.Warn("cannot log in to the tailnet, and will try again", "error", err)
		tried := ptr.Deref(config.tailscaled.AuthKey, "")
		if profile, err = state.requestAuthKey(ctx, tried); err != nil {
			return nil, err
		}
		// The operator restarts the proxies that it manages in order to retry, and gives them a new key only once their device is gone. The
		// API server proxy gets a key whenever it asks, so a new key is no reason to erase its identity.
		timeout, managed := 15*time.Second, options.Job != proxyconfig.APIServer
		if managed {
			timeout = 10 * time.Minute
		}
		waitCtx, cancel := context.WithTimeout(ctx, timeout)
		_, err = source.await(waitCtx, func(next settings) bool {
			key := ptr.Deref(next.tailscaled.AuthKey, "")
			return key != "" && key != tried
		}, waiting)
		if cancel(); err == nil && managed {
			if err := state.eraseIdentity(ctx, profile); err != nil {
				return nil, err
			}
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

func logAt(log *slog.Logger, level slog.Level) logger.Logf {
	if !log.Enabled(context.Background(), level) {
		return logger.Discard
	}
	return func(format string, args ...any) {
		log.Log(context.Background(), level, redact(fmt.Sprintf(format, args...)))
	}
}

// startNode leaves nothing running if it fails, so that no late login can leave a device behind.
func startNode(ctx context.Context, options Options, config ipn.ConfigVAlpha, hasIdentity bool, log *slog.Logger) (_ *node, err error) {
	store, err := kubestore.New(logAt(log, slog.LevelDebug), options.StateSecret)
	if err != nil {
		return nil, err
	}
	n := &node{Server: &tsnet.Server{
		Dir: filepath.Join(os.TempDir(), "tailscale"), Store: store, Port: options.WireGuardPort,
		Hostname: ptr.Deref(config.Hostname, ""), ControlURL: ptr.Deref(config.ServerURL, ""), AuthKey: ptr.Deref(config.AuthKey, ""),
		// UserLogf would print the login URL, with which anyone can claim a device that has no auth key.
		UserLogf: logger.Discard, Logf: logAt(log, slog.LevelDebug),
	}}
	if n.client, err = n.LocalClient(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	n.stack = n.Sys().Netstack.Get().(*netstack.Impl)
	n.hooks, n.grants = installHooks(n.stack), checkGrants(n.client, n.hasRoute)
	// tsnet has just reset the preferences. Tailscale Services are advertised later, once there is something to serve.
	config.AdvertiseServices = nil
	if err := errors.Join(n.tuneTCP(), n.configure(ctx, config)); err != nil {
		return nil, err
	}
	if err := n.awaitLogin(ctx, hasIdentity); err != nil {
		return nil, err
	}
	_, err = n.Up(ctx) // this removes the serve config of an earlier process
	return n, err
}

const (
	// maxTCPBuffer limits each connection's buffers. WireGuard holds 64 KiB for every queued packet, so memory use is fifty times the
	// data in flight.
	maxTCPBuffer = 2 << 20
	// timeWait is short because WireGuard already drops duplicates. The stack ignores a caller that reuses a port during it.
	timeWait = time.Second
)

func (n *node) tuneTCP() error {
	for _, option := range []tcpip.SettableTransportProtocolOption{
		&tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: maxTCPBuffer, Max: maxTCPBuffer},
		&tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: maxTCPBuffer, Max: maxTCPBuffer},
		new(tcpip.TCPTimeWaitTimeoutOption(timeWait)),
	} {
		if err := n.stack.SetTransportProtocolOption(tcp.ProtocolNumber, option); err != nil {
			return fmt.Errorf("setting %T: %s", option, err)
		}
	}
	return nil
}

// configure applies what Tailscale's image would take from its config file.
func (n *node) configure(ctx context.Context, config ipn.ConfigVAlpha) error {
	config.ServerURL, config.AuthKey = nil, nil // these apply only at startup
	prefs, err := config.ToPrefs()
	if err != nil {
		return err
	}
	n.Sys().MagicSock.Get().SetStaticEndpoints(views.SliceOf(config.StaticEndpoints))
	_, err = n.client.EditPrefs(ctx, &prefs)
	return err
}

func (n *node) awaitLogin(ctx context.Context, hasIdentity bool) error {
	watcher, err := n.client.WatchIPNBus(ctx, ipn.NotifyInitialState|ipn.NotifyInitialHealthState)
	if err != nil {
		return err
	}
	defer watcher.Close()
	for {
		event, err := watcher.Next()
		if err != nil {
			return err
		}
		switch state := ptr.Deref(event.State, ipn.NoState); {
		case state == ipn.Running:
			return nil
		case event.BrowseToURL != nil, state == ipn.NeedsLogin && n.AuthKey == "":
			return loginError("the coordination server asks for an auth key")
		case state == ipn.NeedsLogin && hasIdentity:
			// The device's key has expired, and tsnet uses an auth key by itself only for a new device.
			if hasIdentity, err = false, n.client.StartLoginInteractive(ctx); err != nil {
				return err
			}
		}
		if event.Health != nil {
			if warning, failed := event.Health.Warnings[health.LoginStateWarnable.Code]; failed {
				return loginError(redact(warning.Text))
			}
		}
	}
}

// credentials finds the auth keys of Tailscale and of Headscale, and the URLs with which anyone can claim a device.
var credentials = regexp.MustCompile(`[th]skey-\S+|(?i:AuthURL|BrowseToURL|popBrowserAuthNow).*`)

func redact(text string) string { return credentials.ReplaceAllString(text, "(a credential)") }

// watchTailnet signals each change of the device, and with peers also each change of its peers. It returns an error when the device
// is logged out.
func (n *node) watchTailnet(ctx context.Context, peers bool, changed chan<- struct{}) error {
	mask := ipn.NotifyInitialState
	if peers {
		mask |= ipn.NotifyPeerChanges | ipn.NotifyPeerPatches // with NotifyPeerPatches, a peer's new endpoint or online state is not reported as a change
	}
	for ctx.Err() == nil {
		watcher, err := n.client.WatchIPNBus(ctx, mask)
		if err != nil {
			return err
		}
		// tsnet disconnects a watcher that falls behind, so the outer loop starts a new one.
		for event, err := watcher.Next(); err == nil; event, err = watcher.Next() {
			if ptr.Deref(event.State, ipn.Running) == ipn.NeedsLogin {
				watcher.Close()
				return errors.New("the device has been logged out")
			}
			if event.State != nil || event.SelfChange != nil || len(event.PeersChanged)+len(event.PeersRemoved) > 0 {
				notify(changed)
			}
		}
		watcher.Close()
	}
	return nil
}
