package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
)

// serve runs until SIGTERM. Each page says "<Pod name> <port> <path>". With the query parameter "headers", it
// also lists the request's headers.
func serve() error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	page := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if fmt.Fprintln(w, name, local.Port, r.URL.Path); r.URL.Query().Has("headers") {
			_ = r.Header.Write(w) // the caller checks the page
		}
	})
	secure := httptest.NewUnstartedServer(page) // for its self-signed certificate
	if secure.Listener, err = net.Listen("tcp", ":443"); err != nil {
		return err
	}
	secure.StartTLS()

	ended := make(chan error)
	for _, port := range []string{":7", ":5432"} {
		go func() { ended <- copyTCP(port, func(conn net.Conn) io.Writer { return conn }) }()
		go func() { ended <- echoUDP(port) }()
	}
	go func() { ended <- copyTCP(":9", func(net.Conn) io.Writer { return io.Discard }) }()
	go func() { ended <- http.ListenAndServe(":80", page) }()
	go func() { ended <- http.ListenAndServe(":8080", page) }()
	go func() { ended <- http.ListenAndServe(":9000", http.HandlerFunc(runForCaller)) }()
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	select {
	case err := <-ended:
		return err
	case <-terminated:
		return nil
	}
}

func runForCaller(w http.ResponseWriter, r *http.Request) {
	output, err := run(r.URL.Query()["arg"])
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	fmt.Fprint(w, output)
}

func copyTCP(address string, to func(net.Conn) io.Writer) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			// The wrapper rules out splice, which would hold two more file descriptors for each connection.
			_, _ = io.Copy(struct{ io.Writer }{to(conn)}, conn) // the caller checks the echo
		}()
	}
}

func echoUDP(address string) error {
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	packet := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(packet)
		if err != nil {
			return err
		}
		_, _ = conn.WriteTo(packet[:n], from) // the caller checks the echo
	}
}
