package node

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailbridge/tailbridge/api"
)

// provisionBalancers gives each of a PeerRelay's load balancers an address that is derived from its name.
func (n *Node) provisionBalancers(ctx context.Context) error {
	services, err := n.services.List(labels.SelectorFromSet(labels.Set{api.LabelParentKind: string(api.KindPeerRelay)}))
	errs := []error{err}
	for _, service := range services {
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
			continue
		}
		next, host := service.DeepCopy(), crc32.ChecksumIEEE([]byte(service.Name))
		next.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: fmt.Sprintf("198.18.%d.%d", host>>8%256, host%256)}}
		_, err := n.client.CoreV1().Services(n.namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
