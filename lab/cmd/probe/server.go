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

// serve runs until SIGTERM. Its pages say "<Pod name> <port> <path>".
func serve() error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	page := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		fmt.Fprintln(w, name, local.Port, r.URL.Path)
	})
	secure := httptest.NewUnstartedServer(page) // for its self-signed certificate
	if secure.Listener, err = net.Listen("tcp", ":443"); err != nil {
		return err
	}
	secure.StartTLS()

	ended := make(chan error)
	for _, port := range []string{":7", ":5432"} {
		go func() { ended <- echoTCP(port) }()
		go func() { ended <- echoUDP(port) }()
	}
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

func echoTCP(address string) error {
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
			_, _ = io.Copy(conn, conn) // the caller judges the echo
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
		_, _ = conn.WriteTo(packet[:n], from) // the caller judges the echo
	}
}
