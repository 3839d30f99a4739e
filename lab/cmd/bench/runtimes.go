package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// runtimeManifests are one proxy of each kind that is measured, on the runtime $R.
const runtimeManifests = `
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: $R}
spec: {runtime: $R, statefulSet: {pod: {tailscaleContainer: {resources: {limits: {memory: 256Mi}}}}}}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: $R}
spec: {type: egress, proxyClass: $R}
---
apiVersion: v1
kind: Service
metadata: {name: in-$R, annotations: {tailscale.com/expose: "true", tailscale.com/hostname: in-$R, tailscale.com/proxy-class: $R}}
spec: {selector: {app: backend}, ports: [{name: http, port: 80}, {name: echo, port: 7}, {name: discard, port: 9}]}
---
apiVersion: v1
kind: Service
metadata: {name: out-$R, annotations: {tailscale.com/tailnet-ip: $LAPTOP, tailscale.com/proxy-class: $R}}
spec: {type: ExternalName, externalName: placeholder, ports: [{name: discard, port: 9}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web-$R, annotations: {tailscale.com/proxy-class: $R}}
spec: {ingressClassName: tailscale, tls: [{hosts: [web-$R]}], defaultBackend: {service: {name: in-$R, port: {number: 80}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: backend, labels: {app: backend}}, spec: {containers: [{name: probe, image: "` + cluster.ProbeImage + `"}]}}`

const (
	rounds          = 3
	round           = 4 * time.Second
	saturation      = time.Minute
	idleConnections = 10000
)

var runtimeNames = []string{api.RuntimeTailscale, api.RuntimeBuiltin}

// runtimes measures the two runtimes in alternating rounds, and prints a separate table with a column for each.
func (t *trial) runtimes(ctx context.Context) error {
	laptop, err := t.StartMachine(ctx, machine.Spec{Hostname: t.namespace})
	if err != nil {
		return err
	}
	defer laptop.Close()
	removePolicy, err := t.Admin().AddPolicy(ctx, `"grants": [{"src": ["autogroup:member", "tag:k8s"], "dst": ["autogroup:member", "tag:k8s"], "ip": ["*"]}]`)
	if err != nil {
		return err
	}
	defer removePolicy()
	if err := errors.Join(laptop.Serve(), t.startRuntimes(ctx, laptop)); err != nil {
		return err
	}
	inbound := func(runtime string, port int) dial {
		return func(ctx context.Context) (net.Conn, error) {
			return laptop.DialContext(ctx, "tcp", fmt.Sprint("in-", runtime, ":", port))
		}
	}
	fmt.Print("\n### Runtimes\n\n| Measure | Tailscale's image | Built-in | Target |\n|---|--:|--:|---|\n")
	for _, row := range []struct {
		title   string
		rounds  int
		share   float64 // the least share of Tailscale's figure, or else atMost applies
		atMost  float64
		measure func(runtime string, round int) (float64, error)
	}{
		{"HTTPS requests a second, 32 connections", rounds, 1.5, 0, func(runtime string, _ int) (float64, error) {
			return requestRate(ctx, laptop, "https://web-"+runtime+"."+tailnet.Domain, 32, round)
		}},
		{"TCP inbound, one stream, Mbit/s", rounds, 0.8, 0, func(runtime string, _ int) (float64, error) { return throughput(ctx, inbound(runtime, 9), 1, round) }},
		{"TCP outbound, one stream, Mbit/s", rounds, 0.8, 0, func(runtime string, _ int) (float64, error) {
			pod, err := t.proxyOf(ctx, "out-"+runtime)
			if err != nil {
				return 0, err
			}
			return throughput(ctx, func(ctx context.Context) (net.Conn, error) { return t.DialContext(ctx, "tcp", pod.Status.PodIP+":9") }, 1, round)
		}},
		{"A new egress Service on a running group: ms until its first byte", 5, 0, 300, func(runtime string, round int) (float64, error) {
			return t.firstByte(ctx, runtime, fmt.Sprint("a", round), t.clusterIPOf)
		}},
		{"The same, sent to a published endpoint and so without kube-proxy", 5, 0, 300, func(runtime string, round int) (float64, error) {
			return t.firstByte(ctx, runtime, fmt.Sprint("b", round), t.endpointOf)
		}},
	} {
		samples := map[string][]float64{}
		for round := range row.rounds {
			for _, runtime := range runtimeNames {
				value, err := row.measure(runtime, round)
				if err != nil {
					return fmt.Errorf("%s on the runtime %s: %w", row.title, runtime, err)
				}
				fmt.Fprintf(os.Stderr, "  %s: %s: %.0f\n", runtime, row.title, value)
				samples[runtime] = append(samples[runtime], value)
			}
		}
		theirs, ours := median(samples[api.RuntimeTailscale]), median(samples[api.RuntimeBuiltin])
		cell, goal, missed := fmt.Sprintf("%.0f", ours), fmt.Sprintf("at most %g", row.atMost), ours > row.atMost
		if row.share > 0 {
			cell, goal, missed = fmt.Sprintf("%s (%.2f)", cell, ours/theirs), fmt.Sprintf("at least %g of Tailscale's", row.share), ours/theirs < row.share
		}
		fmt.Printf("| %s | %.0f | %s | %s |\n", row.title, theirs, cell+missedIf(missed), goal)
	}
	_, err = throughput(ctx, inbound(api.RuntimeBuiltin, 7), 16, saturation)
	if err := t.printPeak(ctx, "a minute of 16 saturated streams, each echoed", err); err != nil {
		return err
	}
	return t.printPeak(ctx, "that, and 10,000 idle connections", holdIdle(ctx, inbound(api.RuntimeBuiltin, 7), idleConnections))
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (t *trial) startRuntimes(ctx context.Context, laptop *machine.Machine) error {
	for _, runtime := range runtimeNames {
		text := strings.NewReplacer("$R", runtime, "$LAPTOP", laptop.Addresses[0].String()).Replace(runtimeManifests)
		if _, err := t.Manifests.Apply(ctx, t.namespace, []byte(text)); err != nil {
			return err
		}
	}
	_, servicesErr := t.Kubectl(ctx, "wait", "--namespace", t.namespace, "services", "--all", "--for=condition="+api.ConditionProxyReady, "--timeout=3m")
	_, groupsErr := t.Kubectl(ctx, "wait", "proxygroups", "--all", "--for=condition="+api.ConditionProxyGroupReady, "--timeout=3m")
	return errors.Join(servicesErr, groupsErr, cluster.Poll(ctx, func(ctx context.Context) (errs error) {
		for _, runtime := range runtimeNames {
			_, err := requestRate(ctx, laptop, "https://web-"+runtime+"."+tailnet.Domain, 1, time.Second)
			errs = errors.Join(errs, err)
		}
		return errs
	}))
}

func (t *trial) proxyOf(ctx context.Context, service string) (*corev1.Pod, error) {
	name := api.Ref{Kind: api.KindService, Namespace: t.namespace, Name: service}.ChildName() + "-0"
	return t.Client.CoreV1().Pods(cluster.Namespace).Get(ctx, name, metav1.GetOptions{})
}

// printPeak prints the peak resident memory of the built-in proxy. The lab has no cgroups, so the proxy is told
// its memory limit, but nothing enforces it.
func (t *trial) printPeak(ctx context.Context, after string, load error) error {
	pod, err := t.proxyOf(ctx, "in-"+api.RuntimeBuiltin)
	if err = errors.Join(load, err); err != nil {
		return err
	}
	if restarts := pod.Status.ContainerStatuses[0].RestartCount; restarts > 0 {
		return fmt.Errorf("the proxy was restarted %d times", restarts)
	}
	peak, err := t.memoryMiB(ctx, pod, "VmHWM")
	if err != nil {
		return err
	}
	fmt.Printf("| Peak MiB after %s | | %.0f%s | at most 256 |\n", after, peak, missedIf(peak > 256))
	return nil
}

// firstByte connects as soon as the new proxy Service has an address, and again every 10 ms.
func (t *trial) firstByte(ctx context.Context, runtime, round string, addressOf func(ctx context.Context, service string) (string, error)) (float64, error) {
	annotations, err := t.toLedger(ctx, api.AnnotationProxyGroup, runtime)
	if err != nil {
		return 0, err
	}
	time.Sleep(3 * time.Second) // kube-proxy holds back a change that follows another
	prefix, begun := runtime+round, time.Now()
	if err := t.createEgress(ctx, prefix, 1, annotations); err != nil {
		return 0, err
	}
	var address string
	if err := await(ctx, func() (err error) {
		address, err = addressOf(ctx, api.Ref{Kind: api.KindService, Namespace: t.namespace, Name: prefix + "-0"}.ChildName())
		return err
	}); err != nil {
		return 0, err
	}
	err = firstAnswer(ctx, "http://"+address)
	return float64(time.Since(begun).Milliseconds()), err
}

func (t *trial) clusterIPOf(ctx context.Context, service string) (string, error) {
	found, err := t.Client.CoreV1().Services(cluster.Namespace).Get(ctx, service, metav1.GetOptions{})
	return found.Spec.ClusterIP, err
}

func (t *trial) endpointOf(ctx context.Context, service string) (string, error) {
	slice, err := t.Client.DiscoveryV1().EndpointSlices(cluster.Namespace).Get(ctx, service+"-ipv4", metav1.GetOptions{})
	if err != nil || len(slice.Endpoints) == 0 {
		return "", cmp.Or(err, errors.New("it has no endpoint"))
	}
	return fmt.Sprint(slice.Endpoints[0].Addresses[0], ":", *slice.Ports[0].Port), nil
}
