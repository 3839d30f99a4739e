// Package table holds what Gateways and Ingresses with a route table have in common: backends, certificates and required grants. It
// plans the Secret from which the built-in proxies read a table, and the Services through which Pods reach it.
package table

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

const (
	// AnnotationSummary holds the Secret's Summary.
	AnnotationSummary = "tailbridge/route-table"
	sourcesKey        = "sources.json.gz"
	// maxSize stays safely below a Secret's limit of 1 MiB.
	maxSize = 900 << 10
)

// SecretName returns the name of the Secret that holds a parent's table.
func SecretName(parent api.Ref) string { return parent.ChildName() + "-routes" }

// IsSecret reports whether a Secret holds a route table.
func IsSecret(secret *corev1.Secret) bool {
	return secret.Labels[api.LabelSecretType] == api.SecretTypeRoutes
}

// A Summary is what groups, other parents and the metrics need to know about a table, so that they need not decompress it.
type Summary struct {
	// Certify says that a listener serves the tailnet's certificate.
	Certify bool `json:"certify,omitempty"`
	// PodPorts is keyed by a listener's port and protocol, such as 443/TCP.
	PodPorts     map[string]uint16 `json:"podPorts,omitempty"`
	Certificates []Validity        `json:"certificates,omitempty"`
}

// Validity has the time at which a certificate's renewal is overdue, and the time at which it expires.
type Validity struct {
	Overdue time.Time `json:"overdue"`
	Expires time.Time `json:"expires"`
}

// SummaryOf reads a Secret's Summary. It is empty if the Secret is nil or the annotation is damaged.
func SummaryOf(secret *corev1.Secret) (summary Summary) {
	if secret != nil {
		_ = json.Unmarshal([]byte(secret.Annotations[AnnotationSummary]), &summary) // a damaged one is rewritten
	}
	return summary
}

// Inputs are what the caches show for one parent's table.
type Inputs struct {
	// Secret is nil if there is none.
	Secret *corev1.Secret
	// Source finds the certificates.
	Source Source
	// TakenPort reports whether another table uses a Pod port. If this table uses it too, the older one keeps it.
	TakenPort func(port uint16) bool
	// Domains are the domains in which own domains may get DNS records. Zones are the tailnets' DNS zones.
	Domains, Zones []string
}

// A Table is a compiled route table.
type Table struct {
	Web          *proxyconfig.Web
	Certificates *Certificates
	Certify      bool
	Sources      Sources
}

// Fits reports whether a table is small enough for its Secret.
func (t Table) Fits() bool {
	web, others := plan.Encode(t.Web), plan.Encode(t.Sources)
	bytesLeft := maxSize - len(plan.Encode(t.Certificates.pairs))
	return len(web)+len(others) <= bytesLeft || len(proxyconfig.Compress(web))+len(proxyconfig.Compress(others)) <= bytesLeft
}

// Plan is what to write for one parent's table.
type Plan struct {
	// Secret is nil if there should be none.
	Secret         *corev1.Secret
	Services       []*workload.ProxyService
	RemoveServices []*corev1.Service
	// Rewrites is true if the plan changes a stored table.
	Rewrites bool
	// Doubts are the stored table's sources for which the caches may be stale, because the object is missing or older there. The
	// reconciler reads them from the API server before it applies the plan.
	Doubts []Object
	// Notes describe the names and ports that Pods cannot reach.
	Notes []string
}

// Remove plans for a parent that should have no table.
func Remove(parent *workload.Inputs) *Plan {
	return &Plan{RemoveServices: slices.DeleteFunc(slices.Clone(parent.Services), func(service *corev1.Service) bool { return !IsService(service) })}
}

// Keep plans a table's Secret. With inCluster, it also plans the Services through which Pods reach the servers.
func Keep(parent *workload.Inputs, in Inputs, t Table, inCluster bool, servers Servers) *Plan {
	out, summary := Remove(parent), Summary{Certify: t.Certify, Certificates: t.Certificates.validity}
	for i := range t.Web.Listeners {
		t.Web.Listeners[i].PodPort = 0
	}
	if inCluster {
		summary.PodPorts = assignPodPorts(parent.Parent, in, t.Web)
		out.addServices(parent, in, t.Web, servers)
	}
	out.Secret = &corev1.Secret{ObjectMeta: parent.Parent.Child(parent.Settings.Namespace, SecretName(parent.Parent))}
	out.Secret.Labels[api.LabelSecretType], out.Secret.Annotations[AnnotationSummary] = api.SecretTypeRoutes, string(plan.Encode(summary))
	var stored map[string][]byte
	if in.Secret != nil {
		stored = in.Secret.Data
	}
	out.Secret.Data = map[string][]byte{
		proxyconfig.TableKey: compressed(plan.Encode(t.Web), stored[proxyconfig.TableKey]), proxyconfig.KeyPairsKey: plan.Encode(t.Certificates.pairs),
		sourcesKey: compressed(plan.Encode(t.Sources), stored[sourcesKey]),
	}
	out.Rewrites = stored != nil && !bytes.Equal(out.Secret.Data[proxyconfig.TableKey], stored[proxyconfig.TableKey])
	if !bytes.Equal(out.Secret.Data[sourcesKey], stored[sourcesKey]) {
		var before Sources
		_ = json.Unmarshal(proxyconfig.Decompress(stored[sourcesKey]), &before) // a damaged list counts as empty
		out.Doubts = t.Sources.missingOrOlder(before)
	}
	return out
}

// compressed returns stored if it decompresses to text, so that a change in gzip's output causes no write.
func compressed(text, stored []byte) []byte {
	if bytes.Equal(proxyconfig.Decompress(stored), text) {
		return stored
	}
	return proxyconfig.Compress(text)
}

// Stored returns the table that is being served, with the current certificates from the users' Secrets. It returns false if there is
// none.
func Stored(in Inputs, certificates *Certificates) (Table, bool) {
	if in.Secret == nil {
		return Table{}, false
	}
	web, _, err := proxyconfig.ParseTable(in.Secret.Data)
	if err != nil {
		return Table{}, false
	}
	for i, listener := range web.Listeners {
		web.Listeners[i].Certificates = slices.DeleteFunc(listener.Certificates, func(key string) bool {
			namespace, name, _ := strings.Cut(key, "/")
			kept, _ := certificates.Add(namespace, name) // Certificates.Condition reports the error
			return kept == ""
		})
	}
	return Table{Web: web, Certificates: certificates, Certify: SummaryOf(in.Secret).Certify}, true
}
