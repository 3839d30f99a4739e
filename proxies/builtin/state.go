package builtin

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"tailscale.com/ipn"
	"tailscale.com/kube/egressservices"
	"tailscale.com/kube/ingressservices"
	"tailscale.com/kube/kubetypes"
	"tailscale.com/tailcfg"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

const writeTimeout = 30 * time.Second

// secretData is a patch for the state Secret. A nil value removes its key.
type secretData map[string][]byte

// state writes the keys that the operator reads from a proxy's state Secret. Tailscale's kubestore writes the device's identity to
// the same Secret.
type state struct {
	secrets corev1.SecretInterface
	options Options
	log     *slog.Logger

	latest  atomic.Pointer[secretData]
	changed chan struct{}
	// reported says that a report has been stored.
	reported atomic.Bool
}

func newState(secrets corev1.SecretInterface, options Options, log *slog.Logger) *state {
	return &state{secrets: secrets, options: options, log: log, changed: make(chan struct{}, 1)}
}

// write returns the key of the stored profile, which is empty if the device has never logged in.
func (s *state) write(ctx context.Context, data secretData) (profile string, err error) {
	patch, err := json.Marshal(map[string]secretData{"data": data})
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	secret, err := s.secrets.Patch(ctx, s.options.StateSecret, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return "", fmt.Errorf("writing the Secret %s: %w", s.options.StateSecret, err)
	}
	return string(secret.Data[string(ipn.CurrentProfileStateKey)]), nil
}

// initialize records this Pod in the Secret, and removes what an earlier process had reported.
func (s *state) initialize(ctx context.Context) (profile string, err error) {
	return s.write(ctx, secretData{
		kubetypes.KeyPodUID: []byte(s.options.PodUID), kubetypes.KeyCapVer: fmt.Append(nil, tailcfg.CurrentCapabilityVersion),
		kubetypes.KeyHTTPSEndpoint: nil, egressservices.KeyEgressServices: nil, ingressservices.IngressConfigKey: nil, proxyconfig.ReportKey: nil, proxyconfig.MoreEgressKey: nil,
	})
}

// requestAuthKey asks the operator for a new auth key. failed is the key that did not work, or empty if there was none.
func (s *state) requestAuthKey(ctx context.Context, failed string) (profile string, err error) {
	return s.write(ctx, secretData{kubetypes.KeyReissueAuthkey: append([]byte{}, failed...)})
}

// eraseIdentity removes the identity of a device that the operator has found to be deleted.
func (s *state) eraseIdentity(ctx context.Context, profile string) error {
	erased := secretData{
		kubetypes.KeyReissueAuthkey: nil, kubetypes.KeyDeviceID: nil, kubetypes.KeyDeviceFQDN: nil, kubetypes.KeyDeviceIPs: nil,
		string(ipn.MachineKeyStateKey): nil, string(ipn.CurrentProfileStateKey): nil, string(ipn.KnownProfilesStateKey): nil,
	}
	if profile != "" {
		erased[profile] = nil
	}
	_, err := s.write(ctx, erased)
	return err
}

// report never waits, so that an API server that is down delays no traffic.
func (s *state) report(data secretData) {
	s.latest.Store(&data)
	notify(s.changed)
}

func (s *state) runReporter(ctx context.Context) {
	written := secretData{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		}
		changes := maps.Clone(*s.latest.Load())
		maps.DeleteFunc(changes, func(key string, value []byte) bool {
			before, known := written[key]
			return known && reflect.DeepEqual(before, value)
		})
		if len(changes) == 0 {
			continue
		}
		// A write that returns an error may still have been applied.
		maps.DeleteFunc(written, func(key string, _ []byte) bool { _, replaced := changes[key]; return replaced })
		if _, err := s.write(ctx, changes); err != nil {
			s.log.Warn("cannot report to the operator", "error", err)
			time.AfterFunc(2*time.Second, func() { notify(s.changed) })
			continue
		}
		maps.Copy(written, changes)
		s.reported.Store(true)
	}
}
