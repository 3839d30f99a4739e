package builtin

import (
	"net"
	"net/netip"
	"sync/atomic"

	"tailscale.com/types/nettype"
	"tailscale.com/wgengine/netstack"
)

// hooks pass to the proxy each TCP connection and UDP flow that the tailnet's policy allows. Whatever the proxy does not handle is
// refused. By default the stack would forward it to the Pod's loopback address, where the health port is.
type hooks struct {
	proxy atomic.Pointer[proxy]
	// listenerFor returns the handler of a tsnet listener, or nil.
	listenerFor func(caller, target netip.AddrPort) func(net.Conn)
}

// installHooks replaces tsnet's handlers, which have no fallback for UDP, and would hold a lock while a backend is dialled.
func installHooks(stack *netstack.Impl) *hooks {
	tsnetHandler := stack.GetTCPHandlerForFlow
	h := &hooks{listenerFor: func(caller, target netip.AddrPort) func(net.Conn) {
		handler, _ := tsnetHandler(caller, target)
		return handler
	}}
	stack.GetTCPHandlerForFlow = func(caller, target netip.AddrPort) (handler func(net.Conn), intercept bool) {
		if p := h.proxy.Load(); p != nil {
			handler = p.acceptTCP(caller, target)
		}
		return handler, true
	}
	stack.GetUDPHandlerForFlow = func(_, target netip.AddrPort) (handler func(nettype.ConnPacketConn), intercept bool) {
		if p := h.proxy.Load(); p != nil {
			handler = p.acceptUDP(target)
		}
		return handler, true
	}
	return h
}
