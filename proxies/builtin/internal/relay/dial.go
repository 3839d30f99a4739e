package relay

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// DialTimeout bounds the opening of a connection to a backend, the lookup of its name included.
const DialTimeout = 10 * time.Second

// A Dial opens the connection to one backend.
type Dial func() (net.Conn, error)

// ErrOwnAddress is returned for a backend that would lead to the proxy itself or to its node.
var ErrOwnAddress = errors.New("a backend must not have a loopback, link-local or multicast address, or that of the proxy's Pod")

// NewDialer returns a dialer for backends in the Pod's network. It checks the address that a name has resolved to, so no DNS answer
// can lead a caller to the health port or to a link-local service of the node.
func NewDialer(podAddresses []netip.Addr) *net.Dialer {
	return &net.Dialer{Timeout: DialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		target, _ := netip.ParseAddrPort(address) // a missing host means localhost, and is refused as an invalid address
		if ip := target.Addr().Unmap().WithZone(""); !ip.IsGlobalUnicast() || slices.Contains(podAddresses, ip) {
			return ErrOwnAddress
		}
		return nil
	}}
}
