package subsys

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
)

// podExits learns from the kubelet which operator processes have exited. Each process writes its
// identity to its container's termination message, which the kubelet copies into the Pod's status
// only once that container has ended. So the proof names one process, and depends on no clock.
type podExits struct {
	pods      *Store[*corev1.Pod]
	namespace string
	log       *slog.Logger
}

func terminationMessage(holder string) string { return "This container held Leases as " + holder + "." }

// Announce does nothing outside a Pod, where the file does not exist.
func (p podExits) Announce(holder string) {
	file, err := os.OpenFile(corev1.TerminationMessagePathDefault, os.O_WRONLY|os.O_TRUNC, 0)
	if err == nil {
		_, err = file.WriteString(terminationMessage(holder))
		err = errors.Join(err, file.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.log.Warn("Cannot write the termination message, so after a crash this replica's shards wait for their Leases to expire", "error", err)
	}
}

func (p podExits) HasExited(holder string) bool {
	pod, exists := p.pods.Get(p.namespace, api.ReplicaOfHolder(holder))
	names := func(exit *corev1.ContainerStateTerminated) bool {
		return exit != nil && strings.Contains(exit.Message, terminationMessage(holder))
	}
	return exists && slices.ContainsFunc(pod.Status.ContainerStatuses, func(container corev1.ContainerStatus) bool {
		return names(container.State.Terminated) || names(container.LastTerminationState.Terminated)
	})
}
