package machine

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
)

// Greeting is how a machine with this MagicDNS name answers every HTTP request.
func Greeting(name string) string { return "hello from " + name + "\n" }

// Serve makes the machine answer on its tailnet addresses, and on no other: HTTP
// on port 80 and HTTPS on 443 with its [Greeting], one metric on 9100, TCP and UDP echo on 7 and 5432, and TCP discard on 9.
func (m *Machine) Serve() error {
	certified, err := m.network.CA.ServerConfig(m.Name)
	if err != nil {
		return err
	}
	web := &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, Greeting(m.Name)) }),
	}
	metrics := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintf(w, "lab_machine{name=%q} 1\n", m.Name)
	})}
	m.onClose(web)
	m.onClose(metrics)
	streams := map[uint16]func(net.Listener){
		80:   func(l net.Listener) { _ = web.Serve(l) },
		443:  func(l net.Listener) { _ = web.Serve(tls.NewListener(l, certified)) },
		9100: func(l net.Listener) { _ = metrics.Serve(l) },
		7:    echoStreams,
		5432: echoStreams,
		9:    func(l net.Listener) { copyStreams(l, func(net.Conn) io.Writer { return io.Discard }) },
	}
	return m.space.inNetwork(func() error {
		for _, address := range m.Addresses {
			for port, serve := range streams {
				listener, err := net.Listen("tcp", netip.AddrPortFrom(address, port).String())
				if err != nil {
					return err
				}
				m.onClose(listener)
				go serve(listener)
			}
			for _, port := range []uint16{7, 5432} {
				conn, err := net.ListenPacket("udp", netip.AddrPortFrom(address, port).String())
				if err != nil {
					return err
				}
				m.onClose(conn)
				go echoPackets(conn)
			}
		}
		return nil
	})
}

func (m *Machine) onClose(closer io.Closer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cleanups = append(m.cleanups, func() { closer.Close() })
}

func echoStreams(listener net.Listener) {
	copyStreams(listener, func(conn net.Conn) io.Writer { return conn })
}

func copyStreams(listener net.Listener, to func(net.Conn) io.Writer) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(to(conn), conn)
		}()
	}
}

func echoPackets(conn net.PacketConn) {
	packet := make([]byte, 64<<10)
	for {
		n, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(packet[:n], from)
	}
}
