// Package table plans what is made from the route table of a Gateway, or of an Ingress that needs more than paths:
// the Secret from which the built-in proxies read it, and the Services through which Pods reach it.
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
	// maxSize leaves room in a Secret, which holds 1 MiB.
	maxSize = 900 << 10
)

// SecretName names a parent's Secret.
func SecretName(parent api.Ref) string { return parent.ChildName() + "-routes" }

// IsSecret tells it from the Secrets of a parent's replicas.
func IsSecret(secret *corev1.Secret) bool {
	return secret.Labels[api.LabelSecretType] == api.SecretTypeRoutes
}

// A Summary is what groups, other parents and the metrics need of a table, so that they need not read it.
type Summary struct {
	// Certify says that a listener serves the tailnet's certificate.
	Certify bool `json:"certify,omitempty"`
	// PodPorts is keyed by a listener's port and protocol, such as 443/TCP.
	PodPorts     map[string]uint16 `json:"podPorts,omitempty"`
	Certificates []Validity        `json:"certificates,omitempty"`
}

// Validity is when a certificate expires, and from when on it should have been renewed.
type Validity struct {
	Overdue time.Time `json:"overdue"`
	Expires time.Time `json:"expires"`
}

// SummaryOf is empty for a Secret that is nil or damaged.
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
	// TakenPort reports whether another table has a port of the Pods, and is older if this one has it too.
	TakenPort func(port uint16) bool
	// Domains are those under which an own domain may have a record, and Zones those of the tailnets.
	Domains, Zones []string
}

// A Table is one that has been compiled.
type Table struct {
	Web          *proxyconfig.Web
	Certificates *Certificates
	Certify      bool
	Sources      Sources
}

// Fits reports whether a table has room in its Secret.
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
	// Rewrites says that a stored table changes.
	Rewrites bool
	// Doubts are the objects that the stored table was compiled from, and that the caches lack or may have an older version of. They are read again first.
	Doubts []Object
	// Notes describe the names that Pods are not given.
	Notes []string
}

// Remove plans for a parent that should have no table.
func Remove(parent *workload.Inputs) *Plan {
	return &Plan{RemoveServices: slices.DeleteFunc(slices.Clone(parent.Services), func(service *corev1.Service) bool { return !IsService(service) })}
}

// Keep plans for a table. With inCluster it is also served to Pods, by the proxies that servers describes.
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
		_ = json.Unmarshal(proxyconfig.Decompress(stored[sourcesKey]), &before) // a damaged list raises no doubt
		out.Doubts = t.Sources.missingOrOlder(before)
	}
	return out
}

// compressed returns the stored value if that has the same text, so that another version of gzip causes no write.
func compressed(text, stored []byte) []byte {
	if bytes.Equal(proxyconfig.Decompress(stored), text) {
		return stored
	}
	return proxyconfig.Compress(text)
}

// Stored returns the table that is being served, with the certificates that its Secrets have now. It is false if there is none.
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
			kept, _ := certificates.Add(namespace, name) // the problem is in the certificates' condition
			return kept == ""
		})
	}
	return Table{Web: web, Certificates: certificates, Certify: SummaryOf(in.Secret).Certify}, true
}
