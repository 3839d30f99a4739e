package web

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return ctx
}

// client reaches a backend through port 443.
func client(t *testing.T, backend string, http2 bool) *http.Client {
	address := serving(t, proxyconfig.Route{Path: "/", Backend: backend}).address(ConnInfo{Caller: ada, Port: 443})
	transport := &http.Transport{
		ForceAttemptHTTP2: http2, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) },
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func TestAResponseIsStreamedOverEveryProtocol(t *testing.T) {
	unfinished := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Proto, r.Host)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	plain, secure := backend(t, unfinished), httptest.NewUnstartedServer(unfinished)
	secure.EnableHTTP2 = true
	secure.StartTLS()
	defer secure.Close()
	for url, want := range map[string]string{plain: "HTTP/1.1", strings.Replace(plain, "http", "h2c", 1): "HTTP/2.0", secure.URL: "HTTP/2.0"} {
		for _, http2 := range []bool{false, true} {
			request, err := http.NewRequestWithContext(bounded(t), http.MethodGet, "https://"+siteName, nil)
			must(t, err)
			response, err := client(t, url, http2).Do(request)
			must(t, err)
			line, err := bufio.NewReader(response.Body).ReadString('\n')
			must(t, errors.Join(err, response.Body.Close()))
			if line != want+" "+siteName+"\n" || response.ProtoAtLeast(2, 0) != http2 {
				t.Errorf("%s: got %q over %s", url, line, response.Proto)
			}
		}
	}
}

func TestAWebSocketPasses(t *testing.T) {
	ctx := bounded(t)
	plain := backend(t, func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(ctx, socket, websocket.MessageText)
			defer conn.Close()
			_, _ = io.Copy(conn, conn) // the caller checks what comes back
		}
	})
	for _, url := range []string{plain, strings.Replace(plain, "http", "h2c", 1)} {
		socket, _, err := websocket.Dial(ctx, "wss://"+siteName, &websocket.DialOptions{HTTPClient: client(t, url, false)}) //nolint:bodyclose // the socket owns it
		must(t, err)
		must(t, socket.Write(ctx, websocket.MessageText, []byte("hello")))
		if _, answer, err := socket.Read(ctx); string(answer) != "hello" {
			t.Errorf("%s: got %q, %v", url, answer, err)
		}
		must(t, socket.Close(websocket.StatusNormalClosure, ""))
	}
}

func TestGRPCPassesWithItsStreamsAndItsStatus(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server, states := grpc.NewServer(), health.NewServer()
	healthv1.RegisterHealthServer(server, states)
	go server.Serve(listener) //nolint:errcheck // it ends when it is stopped
	defer server.Stop()
	f := serving(t, proxyconfig.Route{Path: "/", Backend: "http://" + listener.Addr().String()})
	for port, security := range map[uint16]credentials.TransportCredentials{443: credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}), 80: insecure.NewCredentials()} {
		conn, err := grpc.NewClient("passthrough:///"+f.address(ConnInfo{Caller: ada, Port: port}), grpc.WithTransportCredentials(security), grpc.WithAuthority(siteName), grpc.WithNoProxy())
		must(t, err)
		defer conn.Close()
		remote, service := healthv1.NewHealthClient(conn), &healthv1.HealthCheckRequest{Service: fmt.Sprint(port)}
		if _, err := remote.Check(bounded(t), service); status.Code(err) != codes.NotFound {
			t.Errorf("port %d: got %v, want the backend's NotFound", port, err)
		}
		stream, err := remote.Watch(bounded(t), service)
		must(t, err)
		for _, want := range []healthv1.HealthCheckResponse_ServingStatus{healthv1.HealthCheckResponse_SERVICE_UNKNOWN, healthv1.HealthCheckResponse_SERVING} {
			if got, err := stream.Recv(); got.GetStatus() != want {
				t.Errorf("port %d: got %v, %v, want %v", port, got, err, want)
			}
			states.SetServingStatus(service.Service, healthv1.HealthCheckResponse_SERVING)
		}
	}
}

func TestUpgradesToHTTPAreRemoved(t *testing.T) {
	f := serving(t, proxyconfig.Route{Path: "/", Backend: backend(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["Upgrade"]) })})
	for protocols, want := range map[string]string{"h2c": "200 []", "websocket, H2C": "200 []", "HTTP/2.0": "200 []", "SPDY/3.1": "200 [SPDY/3.1]"} {
		if got := send(f.dial(ConnInfo{Caller: ada, Port: 443}), "/", siteName, "Connection: Upgrade", "Upgrade: "+protocols); got != want {
			t.Errorf("%s: got %q, want %q", protocols, got, want)
		}
	}
}
