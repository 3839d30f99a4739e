package process

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// FreePort returns a loopback TCP port that nothing listens on. It lies below
// the ephemeral range, so no outgoing connection takes it while a program is
// starting or restarting.
func FreePort() (port int, err error) {
	for range 100 {
		port = 10000 + rand.IntN(20000)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no free port: %w", err)
}
