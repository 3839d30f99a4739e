package table

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// maxPEM limits the size of one key pair or CA bundle, and maxKeyPairs that of all key pairs in a table.
const maxPEM, maxKeyPairs = 32 << 10, 512 << 10

// A Source looks up users' TLS Secrets and CA bundles. It returns nil for an object that does not exist.
type Source interface {
	// ReadsCertificatesIn reports whether the operator may look in a namespace.
	ReadsCertificatesIn(namespace string) bool
	TLSSecret(namespace, name string) *corev1.Secret
	CABundle(namespace, name string) *corev1.ConfigMap
}

// Certificates collects the key pairs of one table.
type Certificates struct {
	source Source
	timer  *plan.Timer
	stored proxyconfig.KeyPairs
	hosts  map[string][]string

	pairs    proxyconfig.KeyPairs
	leaves   map[string]*x509.Certificate
	size     int
	validity []Validity
	problems map[string]error
	// unusable and expiring are the messages for the condition.
	unusable, expiring []string
}

// NewCertificates returns an empty collection. stored is the table's Secret or nil, and supplies the last good key pairs.
func NewCertificates(source Source, stored *corev1.Secret, timer *plan.Timer) *Certificates {
	c := &Certificates{source: source, timer: timer, hosts: map[string][]string{}, pairs: proxyconfig.KeyPairs{}, leaves: map[string]*x509.Certificate{}, problems: map[string]error{}}
	if stored != nil {
		_ = json.Unmarshal(stored.Data[proxyconfig.KeyPairsKey], &c.stored) // a damaged list counts as empty
	}
	return c
}

// RequireHosts keeps a Secret's stored certificate from being replaced by one that lacks any of these hosts. Call it before Add.
func (c *Certificates) RequireHosts(namespace, name string, hosts ...string) {
	c.hosts[namespace+"/"+name] = append(c.hosts[namespace+"/"+name], hosts...)
}

// Add adds a Secret's key pair to the table and returns its key, or "" if there is no usable pair. It can return both a key and an
// error, such as when the last good pair is still served.
func (c *Certificates) Add(namespace, name string) (key string, err error) {
	key = namespace + "/" + name
	err, seen := c.problems[key]
	if !seen {
		if err = c.add(namespace, name); err != nil {
			c.unusable = append(c.unusable, err.Error())
		}
		c.problems[key] = err
	}
	if _, has := c.pairs[key]; !has {
		return "", err
	}
	return key, err
}

func (c *Certificates) add(namespace, name string) error {
	key := namespace + "/" + name
	if !c.source.ReadsCertificatesIn(namespace) {
		return namespaceNotListed("Secret", namespace, name)
	}
	pair, leaf, err := c.read(c.source.TLSSecret(namespace, name))
	last, lastLeaf := c.last(key)
	for _, host := range c.hosts[key] {
		if err == nil && !covers(leaf, host) && covers(lastLeaf, host) && c.timer.Now.Before(lastLeaf.NotAfter) {
			err = errors.New("has a certificate that is not valid for " + host)
		}
	}
	if err != nil {
		err = fmt.Errorf("the Secret %s %w", key, err)
		if lastLeaf != nil && last != pair && (leaf == nil || c.timer.Now.Before(lastLeaf.NotAfter)) {
			pair, leaf, err = last, lastLeaf, fmt.Errorf("%w; its last good certificate is still served", err)
		}
	}
	if leaf == nil {
		return err
	}
	if c.size += len(pair.Certificate) + len(pair.Key); c.size > maxKeyPairs {
		return fmt.Errorf("the Secret %s is left out, because one object's certificates may take %d KiB", key, maxKeyPairs>>10)
	}
	// cert-manager renews when a third of the lifetime is left, so the renewal is overdue when a sixth, or at most 14 days, is left.
	validity := Validity{Overdue: leaf.NotAfter.Add(-min(leaf.NotAfter.Sub(leaf.NotBefore)/6, 14*24*time.Hour)), Expires: leaf.NotAfter}
	if c.pairs[key], c.leaves[key], c.validity = pair, leaf, append(c.validity, validity); c.timer.Reached(validity.Overdue) {
		c.expiring = append(c.expiring, fmt.Sprintf("the certificate of the Secret %s expires at %s; renew it", key, leaf.NotAfter.Format(time.RFC3339)))
	}
	return err
}

// CheckHost records a problem if host is an own domain that none of these key pairs covers. field is where the user should name a
// Secret.
func (c *Certificates) CheckHost(host string, keys []string, field string) {
	isOwnDomain := strings.Contains(host, ".") && !isUnder(host, []string{api.DefaultZone})
	if isOwnDomain && !slices.ContainsFunc(keys, func(key string) bool { return covers(c.leaves[key], host) }) {
		c.unusable = append(c.unusable, fmt.Sprintf("no certificate is valid for %s; name a Secret that has one in %s", host, field))
	}
}

// covers reports whether a certificate, which may be nil, is valid for a host or for any name under a wildcard.
func covers(leaf *x509.Certificate, host string) bool {
	return leaf != nil && (leaf.VerifyHostname(host) == nil || slices.ContainsFunc(leaf.DNSNames, func(name string) bool { return proxyconfig.HostMatches(host, strings.ToLower(name)) }))
}

// read parses a TLS Secret. For an expired certificate it returns both the certificate and an error. Each error's text continues
// "the Secret <name> ...".
func (c *Certificates) read(secret *corev1.Secret) (pair proxyconfig.KeyPair, leaf *x509.Certificate, err error) {
	if secret == nil {
		return pair, nil, errors.New("does not exist, or does not have the type " + string(corev1.SecretTypeTLS) + ", which `kubectl create secret tls` gives it")
	}
	pair = proxyconfig.KeyPair{Certificate: string(secret.Data[corev1.TLSCertKey]), Key: string(secret.Data[corev1.TLSPrivateKeyKey])}
	if len(pair.Certificate)+len(pair.Key) > maxPEM {
		return pair, nil, fmt.Errorf("is above the limit of %d KiB", maxPEM>>10)
	}
	// JSON would replace such bytes, and the stored pair would then differ from this one.
	pair.Certificate, pair.Key = strings.ToValidUTF8(pair.Certificate, ""), strings.ToValidUTF8(pair.Key, "")
	parsed, err := pair.Parse()
	switch {
	case err != nil && strings.Contains(pair.Key, "BEGIN CERTIFICATE") && strings.Contains(pair.Certificate, "PRIVATE KEY"):
		return pair, nil, errors.New("has its key in tls.crt and its certificate in tls.key, which must be the other way round")
	case err != nil:
		return pair, nil, fmt.Errorf("has no certificate in tls.crt with its key in tls.key (%.100s)", err.Error())
	case c.timer.Reached(parsed.Leaf.NotAfter):
		return pair, parsed.Leaf, errors.New("has a certificate that expired at " + parsed.Leaf.NotAfter.Format(time.RFC3339))
	}
	return pair, parsed.Leaf, nil
}

func (c *Certificates) last(key string) (proxyconfig.KeyPair, *x509.Certificate) {
	parsed, _ := c.stored[key].Parse() // Leaf is nil if no pair is stored
	return c.stored[key], parsed.Leaf
}

// CAs returns the certificates in a ConfigMap's ca.crt.
func (c *Certificates) CAs(namespace, name string) (string, error) {
	if !c.source.ReadsCertificatesIn(namespace) {
		return "", namespaceNotListed("ConfigMap", namespace, name)
	}
	configMap := c.source.CABundle(namespace, name)
	if configMap == nil {
		return "", fmt.Errorf("the ConfigMap %s/%s does not exist", namespace, name)
	}
	bundle := configMap.Data[corev1.ServiceAccountRootCAKey]
	if len(bundle) > maxPEM || !x509.NewCertPool().AppendCertsFromPEM([]byte(bundle)) {
		return "", fmt.Errorf("the ConfigMap %s/%s needs the key ca.crt, with up to %d KiB of certificates in PEM", namespace, name, maxPEM>>10)
	}
	return bundle + "\n", nil
}

func namespaceNotListed(kind, namespace, name string) error {
	return fmt.Errorf("the operator may not read the %s %s/%s; add %[2]s to the chart's certificateNamespaces", kind, namespace, name)
}

// Condition returns the condition CertificatesValid if a certificate is unusable or expiring, and otherwise nothing.
func (c *Certificates) Condition() []metav1.Condition {
	reason := api.ReasonCertificateExpiring
	switch {
	case len(c.unusable) > 0:
		reason = api.ReasonCertificateUnusable
	case len(c.expiring) == 0:
		return nil
	}
	return []metav1.Condition{plan.Condition(api.ConditionCertificatesValid, false, reason, strings.Join(slices.Concat(c.unusable, c.expiring), "; "))}
}
