package node

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// crashBackoff is how long the kubelet waits before it starts a container again that has failed.
const crashBackoff = 2 * time.Second

// runRecorder is runProxy for a Recorder's Pod. A recorder reads its auth key only when it starts, exits if it
// cannot log in, and stores only tailscaled's own state. It keeps running after a logout.
func (n *Node) runRecorder(ctx context.Context, pod *corev1.Pod, recorder string) (bool, error) {
	p := n.proxies[pod.UID]
	if p == nil || p.device.ID == "" && time.Since(p.failedAt) >= crashBackoff {
		auth, err := n.secrets.Get(recorder + "-auth-" + pod.Labels[appsv1.PodIndexLabel])
		if err != nil {
			return false, nil // its Secret's arrival is an event
		}
		if p, err = n.startRecorder(ctx, pod, string(auth.Data["authkey"])); err != nil {
			return false, err
		}
		n.proxies[pod.UID] = p
	}
	if p.device.ID == "" {
		return false, nil
	}
	p.store(p.profile())
	if err := n.flush(ctx, p); err != nil || p.exiting {
		return true, err
	}
	return true, n.setOnline(ctx, p, true)
}

func (n *Node) startRecorder(ctx context.Context, pod *corev1.Pod, authKey string) (*proxy, error) {
	p, machineKey, err := n.loadState(ctx, pod)
	if err == nil {
		err = n.flush(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	if p.device, err = n.tailnet.LogIn(ctx, tailnet.Login{MachineKey: machineKey, AuthKey: authKey, Hostname: pod.Name}); err != nil {
		n.lastError, p.failedAt = fmt.Errorf("%s: %w", pod.Name, err), time.Now()
		n.running.Go(func() {
			select {
			case <-ctx.Done():
			case <-time.After(crashBackoff):
				n.Wake()
			}
		})
	}
	return p, nil
}
