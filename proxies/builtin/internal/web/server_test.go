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
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tailscale.com/client/tailscale/apitype"
	"tailscale.com/tailcfg"

	"github.com/tailbridge/tailbridge/metrics"
	"github.com/tailbridge/tailbridge/proxies/builtin/internal/relay"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

const siteName, adminGrant = "wiki.example.ts.net", "example.com/cap/admin"

// The callers. Any other is unknown to the tailnet.
var ada, robot = netip.MustParseAddrPort("100.64.0.1:5000"), netip.MustParseAddrPort("100.64.0.2:5000")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fixture struct {
	*Server
	t     *testing.T
	site  atomic.Pointer[proxyconfig.Web]
	pairs proxyconfig.KeyPairs
}

func (f *fixture) current(string) *Site {
	web := f.site.Load()
	if web == nil {
		return nil
	}
	table, err := NewTable(web, f.pairs)
	if err != nil {
		f.t.Error(err)
	}
	return &Site{Table: table, Name: web.Name, HasTailnetCertificate: true, Funnel: web.Funnel, OnPod: web.OnPod}
}

// serving has TLS on port 443, plain HTTP on port 80, and a redirect on port 81.
func serving(t *testing.T, routes ...proxyconfig.Route) *fixture {
	f, certified := &fixture{t: t}, httptest.NewTLSServer(nil)
	certified.Close()
	f.site.Store(&proxyconfig.Web{Name: siteName, Routes: routes, Funnel: true, OnPod: true, Listeners: []proxyconfig.Listener{{Port: 443, TLS: true}, {Port: 80}, {Port: 81, Redirect: true}}})
	f.Server = New(metrics.Discard(), Dependencies{
		Site:        f.current,
		Certificate: func(context.Context, string) (*tls.Certificate, error) { return &certified.TLS.Certificates[0], nil },
		Dial:        new(net.Dialer).DialContext, DialFailed: func(error) {},
		Join: func(_, via, backend net.Conn) {
			go func() { _, _ = io.Copy(backend, via); backend.Close() }()
			go func() { _, _ = io.Copy(via, backend); via.Close() }()
		},
		WhoIs: func(_ context.Context, address, _ string) (*apitype.WhoIsResponse, error) {
			who := &apitype.WhoIsResponse{Node: &tailcfg.Node{}, UserProfile: &tailcfg.UserProfile{LoginName: "ada@example.com", DisplayName: "Adá\r\nX-Admin: 1"}}
			if who.CapMap = (tailcfg.PeerCapMap{adminGrant: nil}); address == robot.String() {
				who.CapMap = nil
				who.Node.Tags = []string{"tag:robot"}
			} else if address != ada.String() {
				return nil, errors.New("no such peer")
			}
			return who, nil
		},
	})
	return f
}

// address returns one at which every connection is taken for an arrival.
func (f *fixture) address(info ConnInfo) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(f.t, err)
	f.t.Cleanup(func() { listener.Close() })
	go relay.Accept(listener, func(conn net.Conn) { f.Serve(conn, info) })
	return listener.Addr().String()
}

func (f *fixture) dial(info ConnInfo) net.Conn {
	conn, err := net.Dial("tcp", f.address(info))
	must(f.t, err)
	f.t.Cleanup(func() { conn.Close() })
	must(f.t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	if info.Port == 443 {
		return tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	return conn
}

// send writes a request as it is given, and returns the status, the Location and the body.
func send(conn net.Conn, target, host string, rest ...string) string {
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", target, host, strings.Join(append(rest, ""), "\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "no answer"
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // a short one does not match
	return fmt.Sprint(response.StatusCode, " ", response.Header.Get("Location"), string(body))
}

func backend(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handle)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func named(t *testing.T, name string) string {
	return backend(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, name, " ", r.RequestURI) })
}

// The first rows are the examples in the documentation of Ingress.
func TestPathsMatchAsTheIngressSpecificationSays(t *testing.T) {
	for _, row := range []struct {
		route          proxyconfig.Route
		matched, other string
	}{
		{proxyconfig.Route{Path: "/"}, "/ /foo", ""},
		{proxyconfig.Route{Path: "/foo", Exact: true}, "/foo", "/bar /foo/ /Foo"},
		{proxyconfig.Route{Path: "/foo/", Exact: true}, "/foo/", "/foo"},
		{proxyconfig.Route{Path: "/foo"}, "/foo /foo/", "/"},
		{proxyconfig.Route{Path: "/aaa/bb"}, "", "/aaa/bbb"},
		{proxyconfig.Route{Path: "/aaa/bbb/"}, "/aaa/bbb /aaa/bbb/ /aaa/bbb/ccc", "/aaa/bbbxyz"},
	} {
		for path := range strings.FieldsSeq(row.matched + " " + row.other) {
			if got := matched(t, []proxyconfig.Route{row.route}, httptest.NewRequest(http.MethodGet, path, nil)) >= 0; got != strings.Contains(" "+row.matched+" ", " "+path+" ") {
				t.Errorf("%+v matches %s: %v", row.route, path, got)
			}
		}
	}
}

func TestRequestsAreRoutedAndPassedOnAsTheyWereSent(t *testing.T) {
	f := serving(t, proxyconfig.Route{Path: "/admin", Backend: named(t, "admin")}, proxyconfig.Route{Path: "/docs", Backend: named(t, "docs")}, proxyconfig.Route{Path: "/down", Backend: "http://127.0.0.1:0"})
	for _, row := range []struct {
		port               uint16
		target, host, want string
	}{
		{443, "/docs/a%2Fb//c?x=1;y=%zz", siteName, "200 docs /docs/a%2Fb//c?x=1;y=%zz"},
		{443, "/%61dmin", "any.example", "200 admin /%61dmin"},
		{443, "http://elsewhere.example/docs", siteName, "200 docs /docs"},
		{443, "///admin", siteName, "200 admin ///admin"},
		{443, "x:http://elsewhere.example/admin", siteName, "400"},
		{443, "/other", siteName, "404"},
		{443, "/down", siteName, "502"},
		{443, "/docs/../admin", siteName, "400"},
		{443, "/docs/%2e%2E/admin", siteName, "400"},
		{443, "/docs/..;/admin", siteName, "400"},
		{443, "/docs/..%5cadmin", siteName, "400"},
		{443, "/docs/..a/.b", siteName, "200 docs"},
		{80, "/docs", "Wiki.Example.ts.net.:80", "200 docs"},
		{80, "/docs", "wiki", "200 docs"},
		{80, "/docs", "wiki.rebound.example", "404"},
		{81, "//docs?q", "wiki", "301 https://" + siteName + "//docs?q"},
		{82, "/docs", siteName, "no answer"},
	} {
		if got := send(f.dial(ConnInfo{Caller: ada, Port: row.port}), row.target, row.host); !strings.HasPrefix(got, row.want) {
			t.Errorf("%+v: got %q", row, got)
		}
	}
	if got := send(f.dial(ConnInfo{Caller: ada, Port: 80}), "/docs", siteName, "Cookie: "+strings.Repeat("x", maxHeaderBytes+8<<10)); strings.HasPrefix(got, "200") {
		t.Error("a header above the limit was passed on")
	}
}

func TestAConfigChangeAppliesToOpenConnections(t *testing.T) {
	f := serving(t, proxyconfig.Route{Path: "/", Backend: named(t, "wiki")})
	conns := []net.Conn{f.dial(ConnInfo{Caller: ada, Port: 443}), f.dial(ConnInfo{Origin: Funnel, Port: 443}), f.dial(ConnInfo{Origin: Cluster, Port: 443})}
	check := func(want string) {
		t.Helper()
		var got string
		for _, conn := range conns {
			got += send(conn, "/", siteName)[:4]
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	check("200 200 200 ")
	private := *f.site.Load()
	private.Funnel, private.OnPod = false, false
	f.site.Store(&private)
	check("200 404 404 ")
	f.site.Store(nil)
	check("404 404 404 ")
}
