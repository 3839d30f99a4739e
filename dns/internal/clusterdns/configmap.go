// Package clusterdns knows the cluster's own DNS service: how to make it
// forward our zones, and how to ask whether it does.
package clusterdns

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/dns/internal/zone"
)

const (
	corefileKey = "Corefile"
	// importedKey is ours alone in coredns-custom, whose *.server keys k3s and AKS import.
	importedKey    = "tailbridge.server"
	stubDomainsKey = "stubDomains"
)

// Route sends the queries for some zones to the nameserver. The zero Route sends none.
type Route struct {
	Zones      []zone.Name
	Nameserver string // an IP address
}

// without moves the zones that others serve out of the route.
func (r Route) without(served []zone.Name) (rest Route, taken []zone.Name) {
	rest.Nameserver = r.Nameserver
	for _, apex := range r.Zones {
		if slices.Contains(served, apex) {
			taken = append(taken, apex)
		} else {
			rest.Zones = append(rest.Zones, apex)
		}
	}
	return rest, taken
}

// Edit makes our part of the ConfigMap of CoreDNS or kube-dns say route, and
// touches no other part. It leaves out, and returns, the zones for which the
// ConfigMap has an entry that is not ours.
func Edit(config *corev1.ConfigMap, route Route) (taken []zone.Name, err error) {
	corefile, isCoreDNS := config.Data[corefileKey]
	switch {
	case isCoreDNS:
		if corefile, taken, err = editCorefile(corefile, route); err == nil {
			config.Data[corefileKey] = corefile
		}
		return taken, err
	case strings.HasSuffix(config.Name, "-custom"):
		return editImported(config, route), nil
	case config.Name == "kube-dns":
		return editStubDomains(config, route)
	case len(route.Zones) == 0:
		return nil, nil
	}
	return nil, errors.New("it has no key Corefile, and is neither coredns-custom nor kube-dns")
}

func editImported(config *corev1.ConfigMap, route Route) (taken []zone.Name) {
	var served []zone.Name
	for key, text := range config.Data {
		if key != importedKey && strings.HasSuffix(key, ".server") {
			zones, _ := survey(text)
			served = append(served, zones...)
		}
	}
	if route, taken = route.without(served); len(route.Zones) == 0 {
		delete(config.Data, importedKey)
	} else {
		setKey(config, importedKey, route.Block())
	}
	return taken
}

// editStubDomains lists our entries in an annotation, since JSON has no comments.
func editStubDomains(config *corev1.ConfigMap, route Route) (taken []zone.Name, err error) {
	var before map[string][]string
	if text := config.Data[stubDomainsKey]; strings.TrimSpace(text) != "" {
		if err := json.Unmarshal([]byte(text), &before); err != nil {
			return nil, fmt.Errorf("%s: %w", stubDomainsKey, err)
		}
	}
	ours := strings.Split(config.Annotations[api.AnnotationStubDomains], ",")
	stubs := map[string][]string{}
	var served []zone.Name
	for domain, servers := range before {
		if !slices.Contains(ours, domain) {
			stubs[domain] = servers
			served = append(served, zone.Name(api.CanonicalName(domain)))
		}
	}
	route, taken = route.without(served)
	ours = nil
	for _, apex := range route.Zones {
		stubs[string(apex)] = []string{route.Nameserver}
		ours = append(ours, string(apex))
	}
	if delete(config.Annotations, api.AnnotationStubDomains); len(ours) > 0 {
		metav1.SetMetaDataAnnotation(&config.ObjectMeta, api.AnnotationStubDomains, strings.Join(ours, ","))
	}
	switch {
	case maps.EqualFunc(before, stubs, slices.Equal):
	case len(stubs) == 0:
		delete(config.Data, stubDomainsKey)
	default:
		text, _ := json.Marshal(stubs) // strings always encode
		setKey(config, stubDomainsKey, string(text))
	}
	return taken, nil
}

func setKey(config *corev1.ConfigMap, key, value string) {
	if config.Data == nil {
		config.Data = map[string]string{}
	}
	config.Data[key] = value
}
