package cluster

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/image"
	"github.com/tailbridge/tailbridge/lab/process"
)

//go:embed addons.yaml
var addons string

func (l *Lab) startAddons(ctx context.Context, images map[string]image.Spec) error {
	if err := l.loadImages(ctx, images); err != nil {
		return err
	}
	text := strings.NewReplacer("$CLUSTER_DNS", l.ClusterDNS(), "$NAMESERVER", l.Nameserver(), "$DOMAIN", l.Domain).Replace(addons)
	if _, err := l.Manifests.Apply(ctx, "", []byte(text)); err != nil {
		return err
	}
	if err := l.AwaitRollout(ctx, "kube-system", "coredns"); err != nil {
		return err
	}
	return Poll(ctx, func(ctx context.Context) error {
		client, err := l.Client.CoreV1().Pods("default").Get(ctx, "client", metav1.GetOptions{})
		if err == nil && !api.IsPodReady(client) {
			return fmt.Errorf("the client Pod is %s", client.Status.Phase)
		}
		return err
	})
}

// AwaitRollout waits until a Deployment has exactly its desired number of Pods, all up to date and ready. An
// error describes its Pods and ends with their logs.
func (l *Lab) AwaitRollout(ctx context.Context, namespace, name string) error {
	var selector string
	err := Poll(ctx, func(ctx context.Context) error {
		deployment, err := l.Client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		selector = metav1.FormatLabelSelector(deployment.Spec.Selector)
		pods, err := l.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		want, status := *deployment.Spec.Replicas, deployment.Status
		if status.ObservedGeneration < deployment.Generation || status.UpdatedReplicas != want || status.ReadyReplicas != want || len(pods.Items) != int(want) {
			return fmt.Errorf("the Deployment %s/%s wants %d Pods and has %d: %d current, %d ready", namespace, name, want, len(pods.Items), status.UpdatedReplicas, status.ReadyReplicas)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\n%s", err, l.DescribePods(ctx, namespace, selector))
	}
	return err
}

// DescribePods returns the state, warnings and last log lines of the Pods that selector matches.
func (l *Lab) DescribePods(ctx context.Context, namespace, selector string) string {
	pods, err := l.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, pod := range pods.Items {
		fmt.Fprintf(&text, "--- Pod %s/%s: %s, ready %t, address %s\n", namespace, pod.Name, pod.Status.Phase, api.IsPodReady(&pod), pod.Status.PodIP)
		events, eventsErr := l.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(pod.UID)})
		for _, event := range events.Items {
			fmt.Fprintf(&text, "warning: %s: %.300s\n", event.Reason, event.Message)
		}
		log, logErr := l.Client.CoreV1().Pods(namespace).GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(25))}).DoRaw(ctx)
		fmt.Fprintln(&text, process.Tail(log, 25))
		if err := errors.Join(eventsErr, logErr); err != nil {
			fmt.Fprintln(&text, err)
		}
	}
	return text.String()
}
