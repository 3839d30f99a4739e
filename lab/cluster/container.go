package cluster

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

// Signal sends a signal to a Pod's first container, behind the kubelet's back.
func (l *Lab) Signal(ctx context.Context, pod *corev1.Pod, signal syscall.Signal) error {
	_, err := l.tasks(ctx, "kill", "--signal", strconv.Itoa(int(signal)), containerID(pod))
	return err
}

// ProcDir returns the /proc directory of the process in a Pod's first container.
func (l *Lab) ProcDir(ctx context.Context, pod *corev1.Pod) (string, error) {
	tasks, err := l.tasks(ctx, "list")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(tasks) {
		if task := strings.Fields(line); len(task) > 1 && task[0] == containerID(pod) {
			return l.inner("/proc/" + task[1]), nil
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

func (l *Lab) tasks(ctx context.Context, args ...string) (string, error) {
	return l.tool(ctx, "ctr", append([]string{"--address", l.inner(ContainerdSocket), "--namespace", "k8s.io", "tasks"}, args...)...)
}
