package apiserver

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

func TestServerKeepsItsLayoutDataAndRBACAcrossARestart(t *testing.T) {
	ctx := t.Context()
	s := New(t, Options{Families: DualStackIPv6First})
	if _, err := s.Manifests.Apply(ctx, "default", []byte(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: nobody}
---
# an empty document
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ipFamilyPolicy: RequireDualStack, ports: [{port: 80}]}
`)); err != nil {
		t.Fatal(err)
	}
	if err := s.Restart(ctx); err != nil {
		t.Fatal(err)
	}
	web, err := s.Client.CoreV1().Services("default").Get(ctx, "web", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if want := []corev1.IPFamily{corev1.IPv6Protocol, corev1.IPv4Protocol}; !slices.Equal(web.Spec.IPFamilies, want) {
		t.Errorf("families are %v, want %v", web.Spec.IPFamilies, want)
	}
	config, err := s.ServiceAccountConfig(ctx, "default", "nobody")
	if err != nil {
		t.Fatal(err)
	}
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("default").List(ctx, metav1.ListOptions{})
	if !apierrors.IsForbidden(err) {
		t.Errorf("a ServiceAccount without a Role listed Secrets: %v", err)
	}
}
