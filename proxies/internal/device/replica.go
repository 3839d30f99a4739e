// Package device owns the life of a proxy's place in the tailnet: its Secrets, auth keys and
// tags, its healing and its removal.
package device

import (
	"encoding/json"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/subsys"
)

// Replica is one proxy, as the caches show it. Any of its objects can be nil.
type Replica struct {
	Name    string // of its Pod and its state Secret
	Ordinal int
	// Config is the same Secret as State, except in a group.
	State, Config *corev1.Secret
	Pod           *corev1.Pod
}

// Reported returns what the proxy has written under a key of its state.
func (r Replica) Reported(key string) []byte {
	if r.State == nil {
		return nil
	}
	return r.State.Data[key]
}

// ID is the device's, once the proxy has reported it.
func (r Replica) ID() string { return string(r.Reported(kubetypes.KeyDeviceID)) }

// anyID also finds a device that has logged in and not yet said so.
func (r Replica) anyID() string {
	if id := r.ID(); id != "" {
		return id
	}
	return subsys.ProfileOf(r.State).Config.NodeID
}

// FQDN is the device's canonical MagicDNS name. It outlasts the Pod.
func (r Replica) FQDN() string {
	return api.CanonicalName(string(r.Reported(kubetypes.KeyDeviceFQDN)))
}

// Hostname is the first label of FQDN.
func (r Replica) Hostname() string {
	hostname, _, _ := strings.Cut(r.FQDN(), ".")
	return hostname
}

// Addresses are the device's tailnet addresses.
func (r Replica) Addresses() []netip.Addr {
	var addresses []netip.Addr
	if json.Unmarshal(r.Reported(kubetypes.KeyDeviceIPs), &addresses) != nil {
		return nil
	}
	return addresses
}

// Advertising returns the Tailscale Services that the proxy has taken up.
func (r Replica) Advertising() []string { return subsys.ProfileOf(r.State).AdvertiseServices }

// failedKey returns the key with which the proxy could not log in. It is empty if the proxy had none.
func (r Replica) failedKey() (key string, failed bool) {
	if r.State == nil {
		return "", false
	}
	value, failed := r.State.Data[kubetypes.KeyReissueAuthkey]
	return string(value), failed
}

// LoginFailed reports whether the proxy is waiting for another auth key.
func (r Replica) LoginFailed() bool {
	_, failed := r.failedKey()
	return failed
}

// Running reports whether the present Pod has logged in and is not on its way out.
func (r Replica) Running() bool {
	return r.Pod != nil && r.Pod.DeletionTimestamp == nil && pod.Is(r.Pod, corev1.ContainersReady) &&
		string(r.Reported(kubetypes.KeyPodUID)) == string(r.Pod.UID) && r.FQDN() != "" && !r.LoginFailed()
}

// Ready reports whether the replica carries traffic.
func (r Replica) Ready() bool { return r.Running() && api.IsPodReady(r.Pod) }

// Status describes the device in a Connector's or a group's status.
func (r Replica) Status() api.Device {
	status := api.Device{Hostname: r.FQDN()}
	for _, address := range r.Addresses() {
		status.TailnetIPs = append(status.TailnetIPs, address.String())
	}
	for _, endpoint := range r.Configured().StaticEndpoints {
		status.StaticEndpoints = append(status.StaticEndpoints, endpoint.String())
	}
	return status
}
