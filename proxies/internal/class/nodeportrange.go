package class

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tailbridge/tailbridge/api"
)

var anyPort = api.PortRange{Port: 1, EndPort: 65535}

// nodePortRange learns the API server's --service-node-port-range, which no API exposes, from
// its refusal of a port that cannot exist. A dry run would skip that check. If a policy
// refuses the Service first, the range stays unknown and any port is accepted.
func nodePortRange(ctx context.Context, client kubernetes.Interface, namespace string) (api.PortRange, error) {
	_, err := client.CoreV1().Services(namespace).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "tailbridge-nodeport-range"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 1, NodePort: 65536}}},
	}, metav1.CreateOptions{})
	if !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) && !apierrors.IsBadRequest(err) {
		return anyPort, fmt.Errorf("asking for the cluster's NodePort range: %w", err)
	}
	var ports api.PortRange
	_, stated, _ := strings.Cut(err.Error(), "valid ports is ")
	if read, _ := fmt.Sscanf(stated, "%d-%d", &ports.Port, &ports.EndPort); read != 2 {
		return anyPort, nil
	}
	return ports, nil
}
