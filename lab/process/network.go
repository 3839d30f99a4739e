package process

import "os"

// HostNetworkVariable is set for a process that runs inside a lab's network
// namespace. It holds the path of the namespace that the process came from.
const HostNetworkVariable = "TAILBRIDGE_HOST_NETWORK"

// OnHostNetwork runs work where downloads are possible: a lab has no route out.
func OnHostNetwork(work func() error) error {
	if host := os.Getenv(HostNetworkVariable); host != "" {
		return InNetwork(host, work)
	}
	return work()
}
