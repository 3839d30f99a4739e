package dnsbench

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/nameserver"
)

const (
	namespace = metav1.NamespaceDefault
	replicas  = 2
	// latencyTarget is for the 99th percentile, and memoryTarget for a replica's peak in MiB.
	latencyTarget = 100 * time.Millisecond
	memoryTarget  = 80
)

// measurePropagation measures the time from just before a change's API call until every replica answers with the
// new record. No operator runs.
func measurePropagation(ctx context.Context, out io.Writer, dir string, size scale) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	cluster, err := apiserver.Start(ctx, apiserver.Options{NoCRDs: true})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := createRecords(ctx, cluster.Client, size.clusterNames); err != nil {
		return err
	}
	var servers []*nameserver.Server
	for i := range replicas {
		s, err := nameserver.Start(ctx, filepath.Join(dir, fmt.Sprintf("nameserver-%d.log", i)), "--kubeconfig="+cluster.Kubeconfig, "--namespace="+namespace)
		if err != nil {
			return err
		}
		defer s.Kill()
		servers = append(servers, s)
		if err := s.Await(ctx, func(context.Context) error {
			return nameserver.Answers(s.Address, hostName(0), hostAddress(0).String())()
		}); err != nil {
			return err
		}
	}
	delays := make([]time.Duration, size.changes)
	for i := range delays {
		if delays[i], err = timeChange(ctx, cluster.Client, servers, i%size.clusterNames, hostAddress(size.clusterNames+i)); err != nil {
			return err
		}
	}
	return reportPropagation(out, servers, delays, size)
}

// reportPropagation gives the memory of the replica with the highest peak.
func reportPropagation(out io.Writer, servers []*nameserver.Server, delays []time.Duration, size scale) error {
	var used usage
	for _, s := range servers {
		var replica usage
		if err := replica.add(s.PID()); err != nil {
			return err
		}
		if replica.peak > used.peak {
			used = replica
		}
	}
	p99 := quantile(delays, 0.99)
	_, err := fmt.Fprintf(out, `### From an endpoint change to the answers of %d replicas, %s names in the cluster

| Changes | Median | p99 | Slowest | p99 within %s | Memory of a replica (peak), MiB | Of that, the program's file | Peak within %d MiB |
|--:|--:|--:|--:|---|--:|--:|---|
| %s | %s | %s | %s | %s | %.0f (%.0f) | %.0f | %s |

`, replicas, thousands(float64(size.clusterNames)), latencyTarget, memoryTarget, thousands(float64(size.changes)),
		milliseconds(quantile(delays, 0.5)), milliseconds(p99), milliseconds(quantile(delays, 1)), yesOrNo(p99 <= latencyTarget),
		used.resident, used.peak, used.file, yesOrNo(used.peak <= memoryTarget))
	return err
}

func timeChange(ctx context.Context, client kubernetes.Interface, servers []*nameserver.Server, host int, to netip.Addr) (time.Duration, error) {
	start := time.Now()
	if _, err := client.DiscoveryV1().EndpointSlices(namespace).Update(ctx, endpoints(host, to), metav1.UpdateOptions{}); err != nil {
		return 0, err
	}
	for _, s := range servers {
		for check := nameserver.Answers(s.Address, hostName(host), to.String()); check() != nil; time.Sleep(200 * time.Microsecond) {
			if ctx.Err() != nil {
				return 0, s.Blame(fmt.Errorf("%w: %w", ctx.Err(), check()))
			}
		}
	}
	return time.Since(start), nil
}

func createRecords(ctx context.Context, client kubernetes.Interface, names int) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(16)
	for host := range names {
		writers.Go(func() error {
			service := &corev1.Service{ObjectMeta: proxy(host), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
			service.Annotations[api.AnnotationDNSName] = hostName(host)
			if _, err := client.CoreV1().Services(namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
				return err
			}
			_, err := client.DiscoveryV1().EndpointSlices(namespace).Create(ctx, endpoints(host, hostAddress(host)), metav1.CreateOptions{})
			return err
		})
	}
	return writers.Wait()
}

func proxy(host int) metav1.ObjectMeta {
	parent := api.Ref{Kind: api.KindService, Namespace: "shop", Name: fmt.Sprint("host-", host)}
	return parent.Child(namespace, parent.ChildName())
}

func endpoints(host int, address netip.Addr) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: proxy(host), AddressType: discoveryv1.AddressTypeIPv4}
	slice.Labels[discoveryv1.LabelServiceName] = slice.Name
	slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{address.String()}}}
	return slice
}
