package continuity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
)

// A fact is one thing in a child that a parent depends on.
type fact struct {
	check Check
	// subject identifies what depends on the fact: a parent's Ref, a Tailscale Service's name, or a key of an egress
	// group's config.
	subject string
	// child names the object, such as "Secret wiki-0". what describes the fact, and is unique within the child.
	child, what string
	// value must stay the same.
	value string
	// owner is the parent that has the Pods: the group, for a member's fact.
	owner api.Ref
	// replica names the Pod, or address gives its address, if the fact is about only one.
	replica, address string
}

func (f fact) String() string { return f.what + " in " + f.child }

// facts collects the facts of one child, keyed by fact.what.
type facts struct {
	common fact
	found  map[string]fact
}

func (s facts) add(f fact) {
	f.child, f.owner, f.replica = s.common.child, s.common.owner, s.common.replica
	if f.subject == "" {
		f.subject = s.common.subject
	}
	s.found[f.what] = f
}

func describe(object metav1.Object) string {
	_, kind, _ := strings.Cut(fmt.Sprintf("%T", object), ".")
	return kind + " " + object.GetName()
}

// Passing is the name prefix of selected machines that may be added and removed while their group is protected.
const Passing = "passing-"

// factsOf returns the facts in a child, keyed by fact.what.
func factsOf(object metav1.Object) map[string]fact {
	parent, isChild := api.ParentOf(object)
	if !isChild || strings.HasPrefix(object.GetName(), "ts-"+Passing) {
		return nil
	}
	owner, _ := api.OwnerOf(object)
	s := facts{fact{subject: parent.String(), child: describe(object), owner: owner}, map[string]fact{}}
	switch child := object.(type) {
	case *corev1.Secret:
		s.readSecret(child)
	case *corev1.ConfigMap:
		s.readGroupConfig(child)
	case *corev1.Service:
		if child.Labels[api.LabelPeerRelayReplica] != "" {
			s.common.replica = child.Name
			s.add(fact{check: Config, what: "the load balancer", value: string(child.UID)})
		}
		if name := child.Annotations[api.AnnotationDNSName]; name != "" {
			s.add(fact{check: Record, what: "the record " + api.CanonicalName(name), value: fmt.Sprint(child.UID, child.Spec.ClusterIPs, child.Spec.Selector)})
		}
	case *discoveryv1.EndpointSlice:
		for _, endpoint := range child.Endpoints {
			if api.IsPublishedEndpoint(endpoint) && len(endpoint.Addresses) > 0 {
				s.add(fact{check: Endpoint, what: "the endpoint " + endpoint.Addresses[0], address: endpoint.Addresses[0]})
			}
		}
	}
	return s.found
}

func isCertificate(secret *corev1.Secret) bool { return secret.Labels[api.LabelSecretType] == "certs" }

func (s facts) readSecret(secret *corev1.Secret) {
	if secret.Labels[api.LabelSecretType] == api.SecretTypeRoutes {
		s.add(fact{check: Config, what: "the route table", value: api.Digest(slices.Concat(secret.Data["routes.json.gz"], secret.Data["certificates.json"]))})
		return
	}
	if !isCertificate(secret) {
		s.common.replica, _, _ = api.ReplicaOf(secret)
	}
	for key, value := range secret.Data {
		switch {
		case len(value) == 0:
		case key == "device_id":
			s.add(fact{check: Device, what: "the device " + string(value), value: string(value)})
		case strings.HasPrefix(key, "profile-") && s.common.owner.Kind == api.KindRecorder:
			var profile struct{ Config struct{ NodeID string } }
			_ = json.Unmarshal(value, &profile) // a damaged profile loses the fact
			s.add(fact{check: Device, what: "the device " + profile.Config.NodeID, value: profile.Config.NodeID})
		// Before its first successful login, a proxy creates a new machine key for each auth key that it tries.
		case key == "_machinekey" && len(secret.Data["device_id"])+len(secret.Data["_current-profile"]) > 0:
			s.add(fact{check: Device, what: "the machine key", value: api.Digest(value)})
		case strings.HasSuffix(key, ".crt"):
			// A proxy renews a certificate in place, so only another Secret is a replacement.
			s.add(fact{check: Certificate, what: "the certificate " + key, value: string(secret.UID)})
		case key == "serve-config":
			s.add(fact{check: Config, what: key, value: canonical(value)})
		case strings.HasSuffix(key, ".hujson"):
			s.readProxyConfig(value)
		}
	}
}

func (s facts) readProxyConfig(text []byte) {
	var config struct {
		AdvertiseServices, AdvertiseRoutes, RelayServerStaticEndpoints []string
		APIServerProxy                                                 struct{ ServiceName string }
	}
	_ = json.Unmarshal(text, &config) // a damaged config offers nothing
	for _, service := range config.AdvertiseServices {
		s.add(fact{check: Advertisement, subject: service, what: "the advertisement of " + service})
	}
	for _, route := range config.AdvertiseRoutes {
		s.add(fact{check: Config, what: "the route " + route})
	}
	for _, endpoint := range config.RelayServerStaticEndpoints {
		s.add(fact{check: Config, what: "the relay's endpoint " + endpoint})
	}
	if service := config.APIServerProxy.ServiceName; service != "" {
		s.add(fact{check: Config, what: "the API server proxy for " + service, value: service})
	}
}

func (s facts) readGroupConfig(configMap *corev1.ConfigMap) {
	var serve struct{ Services map[string]json.RawMessage }
	var builtin struct{ Services map[string]json.RawMessage }
	var forwarded, egress map[string]json.RawMessage
	// A missing or damaged file offers nothing.
	_ = json.Unmarshal(configMap.BinaryData["serve-config.json"], &serve)
	_ = json.Unmarshal(configMap.BinaryData["ingress-config.json"], &forwarded)
	_ = json.Unmarshal(configMap.BinaryData["egress-services"], &egress)
	_ = json.Unmarshal(configMap.BinaryData["tailbridge.json"], &builtin)
	maps.DeleteFunc(builtin.Services, func(_ string, site json.RawMessage) bool { return !bytes.HasPrefix(site, []byte(`{"table"`)) }) // only a Gateway is in no other file
	for file, entries := range map[string]map[string]json.RawMessage{
		"serve-config.json": serve.Services, "ingress-config.json": forwarded, "egress-services": egress, "tailbridge.json": builtin.Services,
	} {
		for key, entry := range entries {
			s.add(fact{check: Config, subject: key, what: "the entry " + key + " of " + file, value: canonical(entry)})
		}
	}
}

// canonical re-encodes JSON, so that whitespace and the order of keys do not affect a comparison.
func canonical(text []byte) string {
	var value any
	if json.Unmarshal(text, &value) == nil {
		text, _ = json.Marshal(value) // what was decoded can be encoded
	}
	return string(text)
}
