package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"tailscale.com/types/key"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

const (
	profileKey = "profile-0001"
	// reissueWait is how long the image waits for another auth key before it exits.
	reissueWait = 10 * time.Minute
)

// proxyConfig is what the stand-in reads of a proxy's config, for either image.
type proxyConfig struct {
	AuthKey, Hostname string
	AdvertiseServices []string
	APIServerProxy    struct{ ServiceName string }
}

// stateEdit is a merge patch for a state Secret's data: nil removes a key.
type stateEdit map[string][]byte

// A proxy is one run of a Pod's container. Like the image, it reads its state Secret only when it
// starts, tries to log in once, and afterwards writes only what changes in its own memory.
type proxy struct {
	name   string // of its Pod and its state Secret
	config proxyConfig
	// stored is what the proxy has written to the Secret, and pending is what it still has to write.
	stored, pending stateEdit

	// device has an ID once it has logged in.
	device tailnet.Device
	online bool
	// failedAt is when its login failed, and failedKey the auth key that it had then.
	failedAt  time.Time
	failedKey string
	// exiting means that the proxy exits once pending is written. The kubelet then restarts it.
	exiting bool
}

// runProxy does what the official image does with its Secret, and reports
// whether the proxy would now forward traffic.
func (n *Node) runProxy(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if parent, _ := api.ParentOf(pod); parent.Kind == api.KindRecorder {
		return n.runRecorder(ctx, pod, parent.Name)
	}
	p := n.proxies[pod.UID]
	config, mounted := n.configOf(pod)
	switch {
	case p == nil && !mounted:
		return false, nil
	case p == nil:
		var err error
		if p, err = n.startProxy(ctx, pod, config); err != nil {
			return false, err
		}
		n.proxies[pod.UID] = p
	case mounted:
		p.config = config
	}
	var err error
	switch {
	case p.exiting:
	case p.device.ID != "":
		err = n.serve(ctx, pod, p)
	case !p.failedAt.IsZero():
		p.awaitAuthKey()
	}
	if err == nil {
		err = n.flush(ctx, p)
	}
	if err == nil && p.exiting {
		err = n.endProxy(ctx, pod.UID)
		n.Wake()
	}
	return p.device.ID != "" && !p.exiting, err
}

// configOf reads a proxy's config. A group's replica has a separate config Secret, and any other proxy has its
// config in its state Secret.
func (n *Node) configOf(pod *corev1.Pod) (config proxyConfig, found bool) {
	secret, err := n.secrets.Get(pod.Name)
	if err != nil {
		return config, false
	}
	if separate, err := n.secrets.Get(pod.Name + "-config"); err == nil {
		secret = separate
	}
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		if strings.HasSuffix(key, ".hujson") {
			return config, json.Unmarshal(secret.Data[key], &config) == nil
		}
	}
	return config, false
}

// loadState reads a Pod's state Secret, and queues a machine key if that has none. It also returns the public key.
func (n *Node) loadState(ctx context.Context, pod *corev1.Pod) (*proxy, string, error) {
	secret, err := n.client.CoreV1().Secrets(n.namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if err != nil {
		return nil, "", err
	}
	p := &proxy{name: pod.Name, stored: stateEdit{}, pending: stateEdit{}}
	for key, value := range secret.Data {
		p.stored[key] = append([]byte{}, value...) // an empty value is not a missing one
	}
	var machineKey key.MachinePrivate
	if machineKey.UnmarshalText(secret.Data["_machinekey"]) != nil {
		machineKey = key.NewMachine()
	}
	private, err := machineKey.MarshalText()
	p.store(stateEdit{"_machinekey": private})
	return p, machineKey.Public().String(), err
}

// startProxy clears what the last run reported, stores a machine key if there is none, and logs
// in. Whatever the cause of a failed login, the proxy then asks for another auth key.
func (n *Node) startProxy(ctx context.Context, pod *corev1.Pod, config proxyConfig) (*proxy, error) {
	p, machineKey, err := n.loadState(ctx, pod)
	if err != nil {
		return nil, err
	}
	p.config = config
	p.store(stateEdit{
		"pod_uid": []byte(pod.UID), "tailscale_capver": []byte("142"),
		"https_endpoint": nil, "egress-services": nil, "ingress-config.json": nil,
	})
	// A request for a new auth key stays in the Secret, even after a successful login, until the config has a different key.
	if config.AuthKey != "" && config.AuthKey != string(p.stored["reissue_authkey"]) {
		p.store(stateEdit{"reissue_authkey": nil})
	}
	if err := n.flush(ctx, p); err != nil {
		return nil, err
	}
	p.device, err = n.tailnet.LogIn(ctx, tailnet.Login{MachineKey: machineKey, AuthKey: config.AuthKey, Hostname: config.Hostname})
	if err != nil {
		n.lastError = fmt.Errorf("%s: %w", pod.Name, err)
		p.failedAt, p.failedKey = time.Now(), config.AuthKey
		p.pending["reissue_authkey"] = append([]byte{}, config.AuthKey...)
	}
	return p, nil
}

// awaitAuthKey throws the proxy's identity away as soon as its config has any other auth key.
func (p *proxy) awaitAuthKey() {
	if p.config.AuthKey != "" && p.config.AuthKey != p.failedKey {
		for _, key := range []string{"reissue_authkey", "device_id", "device_fqdn", "device_ips", "_machinekey", "_current-profile", "_profiles", profileKey} {
			p.pending[key] = nil
		}
		p.exiting = true
	}
	p.exiting = p.exiting || time.Since(p.failedAt) >= reissueWait
}

// serve applies the config of a proxy that has logged in.
func (n *Node) serve(ctx context.Context, pod *corev1.Pod, p *proxy) error {
	if err := n.setOnline(ctx, p, true); err != nil {
		return err
	}
	if p.config.Hostname != p.device.Hostname {
		renamed, err := n.tailnetOf(p).Rename(ctx, p.device.ID, p.config.Hostname)
		if err != nil {
			return err
		}
		p.device = renamed
	}
	device := p.device
	edit := stateEdit{
		"device_id":   []byte(device.ID),
		"device_fqdn": []byte(device.Name + "."),
		"device_ips":  fmt.Appendf(nil, `["%s","%s"]`, device.Addresses[0], device.Addresses[1]),
	}
	maps.Copy(edit, p.profile())
	if secret, err := n.secrets.Get(p.name); err == nil {
		if _, serves := secret.Data["serve-config"]; serves {
			edit["https_endpoint"] = []byte(device.Name)
		}
	}
	n.reportRules(pod, edit)
	n.reportTables(pod, edit)
	p.store(edit)
	if err := n.issueCertificates(ctx, pod, p); err != nil {
		n.lastError = err // the proxy serves its other names meanwhile
	}
	return nil
}

// profile is what tailscaled itself stores once it has logged in.
func (p *proxy) profile() stateEdit {
	advertised, _ := json.Marshal(p.config.AdvertiseServices)
	return stateEdit{
		"_current-profile": []byte(profileKey),
		profileKey:         fmt.Appendf(nil, `{"AdvertiseServices":%s,"Config":{"NodeID":%q,"UserProfile":{"LoginName":%q}}}`, advertised, p.device.ID, p.device.Name),
	}
}

func (n *Node) tailnetOf(p *proxy) *tailnet.Admin {
	if strings.HasSuffix(p.device.Name, "."+tailnet.OtherDomain) {
		return n.tailnet.Other()
	}
	return n.tailnet
}

func (n *Node) setOnline(ctx context.Context, p *proxy, online bool) error {
	if p.online == online {
		return nil
	}
	err := n.tailnetOf(p).SetOnline(ctx, p.device.ID, online)
	if err == nil {
		p.online = online
	}
	return err
}

// endProxy takes a Pod's proxy offline and forgets it.
func (n *Node) endProxy(ctx context.Context, pod types.UID) error {
	err := n.setOnline(ctx, n.proxies[pod], false)
	if err == nil {
		delete(n.proxies, pod)
	}
	return err
}

// store queues the entries of an edit that differ from what is stored.
func (p *proxy) store(edit stateEdit) {
	for key, value := range edit {
		old := p.stored[key]
		if _, queued := p.pending[key]; queued || (old == nil) != (value == nil) || !bytes.Equal(old, value) {
			p.pending[key] = value
		}
	}
}

// flush writes what is pending. A proxy may not create its Secret, so without one the edit is lost.
func (n *Node) flush(ctx context.Context, p *proxy) error {
	if len(p.pending) == 0 {
		return nil
	}
	patch, err := json.Marshal(map[string]stateEdit{"data": p.pending})
	if err != nil {
		return err
	}
	_, err = n.client.CoreV1().Secrets(n.namespace).Patch(ctx, p.name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err == nil || apierrors.IsNotFound(err) {
		maps.Copy(p.stored, p.pending)
		clear(p.pending)
	}
	return err
}

// noticeLogouts ends the proxies whose device was deleted or has expired, as the image does when
// tailscaled leaves the state Running.
func (n *Node) noticeLogouts(ctx context.Context) error {
	var changes []tailnet.Change
	var errs []error
	for i, admin := range []*tailnet.Admin{n.tailnet, n.tailnet.Other()} {
		news, err := admin.Changes(ctx, n.changesRead[i])
		n.changesRead[i] += len(news)
		changes, errs = append(changes, news...), append(errs, err)
	}
	for _, change := range changes {
		if !change.Succeeded() || change.Op != tailnet.OpDeleteDevice && change.Op != tailnet.OpExpireDevice {
			continue
		}
		for _, p := range n.proxies {
			p.exiting = p.exiting || p.device.ID == change.Target
		}
	}
	return errors.Join(errs...)
}
