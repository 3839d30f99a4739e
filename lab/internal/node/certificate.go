package node

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailbridge/tailbridge/api"
)

// issueCertificates acts as a group's replica 0, which fills the empty certificate Secrets of the names that it serves.
func (n *Node) issueCertificates(ctx context.Context, pod *corev1.Pod, p *proxy) error {
	group, _ := api.ParentOf(pod)
	if !n.options.IssueCertificates || group.Kind != api.KindProxyGroup || pod.Labels[appsv1.PodIndexLabel] != "0" {
		return nil
	}
	secrets, err := n.secrets.List(labels.SelectorFromSet(labels.Set{api.LabelProxyGroup: group.Name, api.LabelSecretType: "certs"}))
	errs := []error{err}
	for _, secret := range secrets {
		if len(secret.Data[corev1.TLSCertKey]) > 0 || !n.serves(pod, p, secret.Name) {
			continue
		}
		filled := secret.DeepCopy()
		if filled.Data, err = selfSigned(secret.Name); err == nil {
			// The resource version keeps a stale cache from causing a second certificate.
			_, err = n.client.CoreV1().Secrets(n.namespace).Update(ctx, filled, metav1.UpdateOptions{})
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// serves reports whether a replica's config has it answer HTTPS for a name.
func (n *Node) serves(pod *corev1.Pod, p *proxy, name string) bool {
	hostname, _, _ := strings.Cut(name, ".")
	return p.config.APIServerProxy.ServiceName == "svc:"+hostname || slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.ConfigMap == nil {
			return false
		}
		configMap, err := n.configMaps.Get(volume.ConfigMap.Name)
		return err == nil && bytes.Contains(configMap.BinaryData["serve-config.json"], []byte(`"`+name+`:443"`))
	})
}

func selfSigned(name string) (map[string][]byte, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{DNSNames: []string{name}, NotBefore: time.Now(), NotAfter: time.Now().Add(90 * 24 * time.Hour)}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, leaf, leaf, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return map[string][]byte{
		corev1.TLSCertKey:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		corev1.TLSPrivateKeyKey: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}, errors.Join(certificateErr, keyErr)
}
