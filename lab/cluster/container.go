package cluster

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/lab/internal/workers"
)

// Signal sends a signal to a Pod's first container through containerd, without involving the kubelet.
func (l *Lab) Signal(ctx context.Context, pod *corev1.Pod, signal syscall.Signal) error {
	_, err := l.ctr(ctx, pod.Spec.NodeName, "tasks", "kill", "--signal", strconv.Itoa(int(signal)), containerID(pod))
	return err
}

// ProcDir returns the /proc directory of the process in a Pod's first container.
func (l *Lab) ProcDir(ctx context.Context, pod *corev1.Pod) (string, error) {
	tasks, err := l.ctr(ctx, pod.Spec.NodeName, "tasks", "list")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(tasks) {
		if task := strings.Fields(line); len(task) > 1 && task[0] == containerID(pod) {
			return l.onNode(pod.Spec.NodeName, "/proc/"+task[1])
		}
	}
	return "", fmt.Errorf("the Pod %s has no running container", pod.Name)
}

func containerID(pod *corev1.Pod) string {
	if len(pod.Status.ContainerStatuses) == 0 {
		return ""
	}
	return strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
}

// ctr runs containerd's client against one node.
func (l *Lab) ctr(ctx context.Context, node string, args ...string) (string, error) {
	socket, err := l.onNode(node, ContainerdSocket)
	if err != nil {
		return "", err
	}
	return l.tool(ctx, "ctr", append([]string{"--address", socket, "--namespace", "k8s.io"}, args...)...)
}

// inner returns the host's path to a file in the lab's mount namespace.
func (l *Lab) inner(path string) string { return fmt.Sprintf("/proc/%d/root%s", l.PID, path) }

// onNode returns the host's path to a file in a node's mount namespace.
func (l *Lab) onNode(node, path string) (string, error) {
	if node == NodeName {
		return l.inner(path), nil
	}
	pid, err := os.ReadFile(l.inner(workers.PIDFile(node)))
	return l.inner(fmt.Sprintf("/proc/%s/root%s", pid, path)), err
}
