// Package workers names the worker nodes of a lab, and makes them fail.
package workers

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// Max is the most workers that a lab has address ranges for.
const Max = 9

// Supervisor is where a lab takes requests for faults, on the loopback of its own network namespace.
const Supervisor = "127.0.0.1:8481"

// Name returns a worker's name. Workers are numbered from 1.
func Name(number int) string { return fmt.Sprint("worker-", number) }

// Names returns the names of the first count workers.
func Names(count int) (names []string) {
	for number := range count {
		names = append(names, Name(number+1))
	}
	return names
}

// PIDFile holds the ID of a worker's first process. Both the path and the ID are those inside the lab.
func PIDFile(name string) string { return "/run/lab/" + name + "/pid" }

// An Action is something that happens to a node.
type Action string

const (
	// Kill ends all of a worker's processes without notifying any peer, as a power failure does.
	Kill Action = "kill"
	// Freeze stops all of a worker's processes. Its kernel still accepts connections.
	Freeze Action = "freeze"
	// FreezeKubelet stops a worker's kubelet alone, so that its Pods go on working.
	FreezeKubelet Action = "freeze-kubelet"
	// Partition drops all packets from and to a worker.
	Partition Action = "partition"
	// FreezeAPIServer is for the control plane's node.
	FreezeAPIServer Action = "freeze-api-server"
	// Restore undoes any of these. A worker that was killed boots again, with the disk that it had.
	Restore Action = "restore"
)

// Do returns once the action has been taken. The caller must be in the lab's network.
func Do(ctx context.Context, node string, action Action) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+Supervisor+"/"+url.PathEscape(node)+"/"+string(action), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(response.Body) // the status says enough without it
		return fmt.Errorf("%s %s: %s: %s", action, node, response.Status, cause)
	}
	return nil
}
