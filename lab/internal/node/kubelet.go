package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailbridge/tailbridge/api"
)

// MissingImage is the only image that cannot be pulled.
const MissingImage = "tailscale:missing"

// controlSet acts as the StatefulSet controller. It creates missing Pods, replaces one outdated Pod at a time,
// and writes the status.
func (n *Node) controlSet(ctx context.Context, set *appsv1.StatefulSet) error {
	template, err := json.Marshal(set.Spec.Template)
	if err != nil {
		return err
	}
	revision := set.Name + "-" + api.Digest(template)[:10]
	status := appsv1.StatefulSetStatus{ObservedGeneration: set.Generation, CurrentRevision: revision, UpdateRevision: revision}
	var outdated *corev1.Pod
	rolling := false
	for i := range int(*set.Spec.Replicas) {
		pod, err := n.pods.Get(fmt.Sprintf("%s-%d", set.Name, i))
		if err != nil {
			_, err = n.client.CoreV1().Pods(n.namespace).Create(ctx, podOf(set, i, revision, n.nodeFor(set, i)), metav1.CreateOptions{})
			return err
		}
		ready := api.IsPodReady(pod)
		status.Replicas++
		if ready {
			status.ReadyReplicas++
		}
		if pod.Labels[appsv1.StatefulSetRevisionLabel] == revision {
			status.UpdatedReplicas++
			rolling = rolling || !ready
		} else {
			outdated, status.CurrentRevision = pod, pod.Labels[appsv1.StatefulSetRevisionLabel]
		}
	}
	if outdated != nil && !rolling && outdated.DeletionTimestamp == nil {
		return n.deletePod(ctx, outdated, 1)
	}
	status.AvailableReplicas = status.ReadyReplicas
	if equality.Semantic.DeepEqual(status, set.Status) {
		return nil
	}
	set = set.DeepCopy()
	set.Status = status
	_, err = n.client.AppsV1().StatefulSets(n.namespace).UpdateStatus(ctx, set, metav1.UpdateOptions{})
	return err
}

func podOf(set *appsv1.StatefulSet, index int, revision, nodeName string) *corev1.Pod {
	template := set.Spec.Template.DeepCopy()
	name := fmt.Sprintf("%s-%d", set.Name, index)
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name:        name,
		Annotations: template.Annotations,
		Labels: labels.Merge(template.Labels, labels.Set{
			appsv1.StatefulSetRevisionLabel: revision,
			appsv1.StatefulSetPodNameLabel:  name,
			appsv1.PodIndexLabel:            strconv.Itoa(index),
		}),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))},
	}}
	pod.Spec.Hostname, pod.Spec.Subdomain, pod.Spec.NodeName = name, set.Spec.ServiceName, nodeName
	return pod
}

func (n *Node) deletePod(ctx context.Context, pod *corev1.Pod, grace int64) error {
	return n.client.CoreV1().Pods(n.namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: &grace, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
}

// unwanted reports whether a Pod's StatefulSet was deleted, or was scaled down to exclude the Pod.
func (n *Node) unwanted(pod *corev1.Pod, owner *metav1.OwnerReference) bool {
	set, err := n.sets.Get(owner.Name)
	index, _ := strconv.Atoi(pod.Labels[appsv1.PodIndexLabel])
	return err != nil || set.UID != owner.UID || index >= int(*set.Spec.Replicas)
}

func (n *Node) runPod(ctx context.Context, pod *corev1.Pod) error {
	owner := metav1.GetControllerOf(pod)
	parked, left := n.held(pod)
	switch {
	case owner == nil || owner.Kind != "StatefulSet":
		return nil
	case pod.DeletionTimestamp == nil && n.unwanted(pod, owner):
		return n.deletePod(ctx, pod, 1)
	case left:
		return nil
	// An API server that stops in the middle of the last deletion leaves the Pod with no grace period.
	case pod.DeletionTimestamp != nil && (*pod.DeletionGracePeriodSeconds > 0 || len(pod.Finalizers) == 0):
		// The image delays its exit until it has stored its identity.
		if p := n.proxies[pod.UID]; p != nil {
			if err := errors.Join(n.flush(ctx, p), n.setOnline(ctx, p, false)); err != nil {
				return err
			}
		}
		return n.deletePod(ctx, pod, 0)
	case pod.DeletionTimestamp != nil:
		return nil
	}

	next := pod.DeepCopy()
	switch container := pod.Spec.Containers[0]; {
	case parked && pod.Status.Phase == corev1.PodPending:
		setCondition(next, corev1.PodCondition{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message: "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.",
		})
	case container.Image == MissingImage:
		next.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: container.Name, Image: container.Image, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
		}}
	default:
		n.assignAddresses(next)
		forwards, err := n.runProxy(ctx, next)
		if err != nil {
			return err
		}
		markRunning(next, forwards)
	}
	if equality.Semantic.DeepEqual(next.Status, pod.Status) {
		return nil
	}
	_, err := n.client.CoreV1().Pods(n.namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{})
	return err
}

func (n *Node) assignAddresses(pod *corev1.Pod) {
	if n.addresses[pod.UID] == 0 {
		n.addresses[pod.UID] = len(n.addresses) + 1
	}
	host := n.addresses[pod.UID]
	pod.Status.PodIP = fmt.Sprintf("10.244.%d.%d", host/256%256, host%256)
	pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}, {IP: fmt.Sprintf("fd00:10:244::%x", host%65536)}}
}

func markRunning(pod *corev1.Pod, forwards bool) {
	container := pod.Spec.Containers[0]
	pod.Status.Phase = corev1.PodRunning
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: container.Name, Image: container.Image, Ready: forwards, Started: &forwards,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}},
	}}
	gated := slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return conditionOf(pod, gate.ConditionType) != corev1.ConditionTrue
	})
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}
	setCondition(pod, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	setCondition(pod, corev1.PodCondition{Type: corev1.ContainersReady, Status: status[forwards]})
	setCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: status[forwards && !gated]})
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.ConditionStatus {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c.Status
		}
	}
	return corev1.ConditionUnknown
}

func setCondition(pod *corev1.Pod, condition corev1.PodCondition) {
	if conditionOf(pod, condition.Type) != condition.Status {
		condition.LastTransitionTime = metav1.Now()
		others := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type })
		pod.Status.Conditions = append(others, condition)
	}
}
