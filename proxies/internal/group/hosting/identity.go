package hosting

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/subsys"
)

// identity returns this installation's ID among the owners of Tailscale Services. It is stored on first use.
func (h *Host) identity(ctx context.Context, s *site.Site) (string, error) {
	h.mu.Lock()
	id := h.operatorID
	h.mu.Unlock()
	if id != "" {
		return id, nil
	}
	configMaps := s.Client.CoreV1().ConfigMaps(s.Namespace)
	stored, err := configMaps.Get(ctx, api.IdentityConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if id, err = firstIdentity(ctx, s); err == nil {
			stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: api.IdentityConfigMap}, Data: map[string]string{api.IdentityKey: id}}
			// Whoever else creates it has worked out the same.
			if _, err = configMaps.Create(ctx, stored, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
				err = nil
			}
		}
	}
	if err != nil {
		return "", fmt.Errorf("finding this installation's ID: %w", err)
	}
	if id = strings.TrimSpace(stored.Data[api.IdentityKey]); id == "" {
		return "", fmt.Errorf("the ConfigMap %s has no %s; restore it, or delete the ConfigMap", api.IdentityConfigMap, api.IdentityKey)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operatorID = id
	return id, nil
}

// firstIdentity is the device ID of Tailscale's operator if it ran here, so that its Services
// become ours and can become its own again. Otherwise it follows from the cluster and the namespace.
func firstIdentity(ctx context.Context, s *site.Site) (string, error) {
	secret, err := s.Secrets.Fetch(ctx, s.Namespace, s.UpstreamSecret)
	if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	if id := subsys.ProfileOf(secret).Config.NodeID; id != "" {
		return id, nil
	}
	system, err := s.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return "tailbridge-" + api.Digest([]byte(string(system.UID) + s.Namespace))[:16], nil
}
