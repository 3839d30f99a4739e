package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// proxyConfig is what the stand-in reads of a proxy's config, for either image.
type proxyConfig struct {
	AuthKey, Hostname string
	AdvertiseServices []string
}

// stateEdit is a merge patch for a state Secret's data: nil removes a key.
type stateEdit map[string][]byte

// runProxy does what the official image does with its Secret, and reports
// whether the proxy would now forward traffic.
func (n *Node) runProxy(ctx context.Context, pod *corev1.Pod, tailnetState tailnet.State) (bool, error) {
	secret, err := n.secrets.Get(pod.Name)
	if err != nil {
		return false, nil
	}
	config, found := n.configOf(pod, secret)
	if !found {
		return false, nil
	}
	edit := stateEdit{"pod_uid": []byte(pod.UID), "tailscale_capver": []byte("142")}
	device, loggedIn := n.logIn(ctx, secret.Data, config, tailnetState, edit)
	if loggedIn {
		reportDevice(device, config, edit)
		if _, serves := secret.Data["serve-config"]; serves {
			edit["https_endpoint"] = []byte(device.Name)
		}
		n.reportRules(pod, edit)
	}

	maps.DeleteFunc(edit, func(key string, value []byte) bool {
		old, present := secret.Data[key]
		return present == (value != nil) && bytes.Equal(old, value)
	})
	if len(edit) == 0 {
		return loggedIn, nil
	}
	patch, err := json.Marshal(map[string]stateEdit{"data": edit})
	if err != nil {
		return false, err
	}
	_, err = n.client.CoreV1().Secrets(n.namespace).Patch(ctx, secret.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return loggedIn, err
}

// configOf finds a group's config beside the state Secret, and any other in it.
func (n *Node) configOf(pod *corev1.Pod, secret *corev1.Secret) (config proxyConfig, found bool) {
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

// logIn uses the stored identity, or else the config's key. When neither
// works, it asks for another key as containerboot does.
func (n *Node) logIn(ctx context.Context, data map[string][]byte, config proxyConfig, state tailnet.State, edit stateEdit) (tailnet.Device, bool) {
	failedKey, asked := data["reissue_authkey"]
	if asked && (config.AuthKey == "" || config.AuthKey == string(failedKey)) {
		return tailnet.Device{}, false
	}
	if id := string(data["device_id"]); id != "" && !asked {
		if device, exists := state.Device(id); exists {
			return device, true
		}
	}
	// The cached Secret may not show yet what an earlier pass wrote.
	if device, spent := n.joined[config.AuthKey]; spent {
		if _, exists := state.Device(device.ID); exists {
			return device, true
		}
	}
	device, err := n.tailnet.Join(ctx, config.AuthKey, config.Hostname)
	if err != nil {
		n.lastError = err
		edit["reissue_authkey"] = append([]byte{}, config.AuthKey...)
		return device, false
	}
	n.joined[config.AuthKey] = device
	return device, true
}

func reportDevice(device tailnet.Device, config proxyConfig, edit stateEdit) {
	edit["reissue_authkey"] = nil
	edit["device_id"] = []byte(device.ID)
	edit["device_fqdn"] = []byte(device.Name + ".")
	edit["device_ips"] = fmt.Appendf(nil, `["%s","%s"]`, device.Addresses[0], device.Addresses[1])
	advertised, _ := json.Marshal(config.AdvertiseServices)
	edit["_current-profile"] = []byte("profile-0001")
	edit["profile-0001"] = fmt.Appendf(nil, `{"AdvertiseServices":%s,"Config":{"NodeID":%q,"UserProfile":{"LoginName":%q}}}`, advertised, device.ID, device.Name)
}

// reportRules echoes a group's ConfigMap as applied. Every egress target
// resolves, but for those whose name begins with "gone".
func (n *Node) reportRules(pod *corev1.Pod, edit stateEdit) {
	addresses := fmt.Sprintf(`"podIPv4":%q,"podIPv6":%q`, pod.Status.PodIPs[0].IP, pod.Status.PodIPs[1].IP)
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		configMap, err := n.configMaps.Get(volume.ConfigMap.Name)
		if err != nil {
			continue
		}
		if rules := configMap.BinaryData["ingress-config.json"]; len(rules) > 0 {
			edit["ingress-config.json"] = fmt.Appendf(nil, `{"configs":%s,%s}`, rules, addresses)
		}
		var services map[string]*struct {
			Ports            json.RawMessage `json:"ports"`
			TailnetTarget    json.RawMessage `json:"tailnetTarget"`
			TailnetTargetIPs []string        `json:"tailnetTargetIPs"`
		}
		if json.Unmarshal(configMap.BinaryData["egress-services"], &services) != nil {
			continue
		}
		for _, service := range services {
			if !bytes.Contains(service.TailnetTarget, []byte(`"gone`)) {
				service.TailnetTargetIPs = []string{"100.64.99.1", "fd7a:115c:a1e0::9901"}
			}
		}
		applied, _ := json.Marshal(services)
		edit["egress-services"] = fmt.Appendf(nil, `{%s,"services":%s}`, addresses, applied)
	}
}
