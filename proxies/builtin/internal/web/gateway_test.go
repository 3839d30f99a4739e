package web

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// matched returns the index of the route that takes a request, or -1.
func matched(t testing.TB, routes []proxyconfig.Route, request *http.Request) int {
	table, err := NewTable(&proxyconfig.Web{Listeners: []proxyconfig.Listener{{Port: 80}}, Routes: routes}, nil)
	if err != nil {
		t.Fatal(err)
	}
	found := table.ports[port{number: 80}][0].match(&Site{Table: table, Name: siteName}, hostOf(request.Host), request)
	for i := range routes {
		if found != nil && found.Route == &routes[i] {
			return i
		}
	}
	return -1
}

func on(hosts ...string) map[int][]string { return map[int][]string{0: hosts} }

func TestTheMostSpecificHostAndThenPathWins(t *testing.T) {
	routes := []proxyconfig.Route{
		{Path: "/", Pattern: `/v\d+/.*`}, {Path: "/"}, {Path: "/a/b"}, {Path: "/a", On: on("*.example.com")}, {Path: "/a", On: on("*.shop.example.com")},
		{Path: "/a/only", On: on("www.shop.example.com")}, {Path: "/own", On: on(proxyconfig.TailnetName)},
		{Path: "/q", Query: []proxyconfig.Match{{Name: "k", Value: "v"}}}, {Path: "/q", Headers: []proxyconfig.Match{{Name: "host", Value: "h.*", IsPattern: true}}},
	}
	for url, want := range map[string]int{
		"http://other/v1/x": 0, "http://other/x/v1/x": 1, "http://other/a/b/c": 2, "http://example.com/a": 1, "http://x.y.example.com/a/b": 3,
		"http://WWW.Shop.example.com.:8080/a": 4, "http://www.shop.example.com/a/only": 5, "http://wiki/own": 6, "http://" + siteName + "/own": 6, "http://other/own": 1,
		"http://host/q?k=v&k=w": 7, "http://host/q?k=w&k=v": 8, "http://other/q": 1,
	} {
		if got := matched(t, routes, httptest.NewRequest(http.MethodGet, url, nil)); got != want {
			t.Errorf("%s: got route %d, want %d", url, got, want)
		}
	}
}

func TestARouteWithAGrantRefusesAllWhoAreNotKnownToHoldIt(t *testing.T) {
	backend := named(t, "admin")
	f := serving(t, proxyconfig.Route{Path: "/admin", Grants: []string{adminGrant}, Backend: backend}, proxyconfig.Route{Path: "/both", Grants: []string{adminGrant, "example.com/cap/other"}, Backend: backend},
		proxyconfig.Route{Path: "/invalid", Status: http.StatusForbidden, Backend: backend}, proxyconfig.Route{Path: "/", Backend: backend})
	holder := ConnInfo{Caller: ada, Port: 443}
	if got := send(f.dial(holder), "/admin", siteName); got != "200 admin /admin" {
		t.Errorf("the holder got %q", got)
	}
	for _, row := range []struct {
		who    string
		from   ConnInfo
		target string
	}{
		{"a caller without it", ConnInfo{Caller: robot, Port: 443}, "/admin"}, {"one that spells the path otherwise", ConnInfo{Caller: robot, Port: 443}, "//%61dmin/"},
		{"one that cannot be looked up", ConnInfo{Port: 443}, "/admin"}, {"a Pod with the holder's address", ConnInfo{Caller: ada, Origin: Cluster, Port: 443}, "/admin"},
		{"the internet", ConnInfo{Caller: ada, Origin: Funnel, Port: 443}, "/admin"}, {"the holder of one of two", holder, "/both"}, {"anyone, if the limit is invalid", holder, "/invalid"},
	} {
		if got := send(f.dial(row.from), row.target, siteName); !strings.HasPrefix(got, "403 ") {
			t.Errorf("%s got %q", row.who, got)
		}
	}
}

func TestAReplacedPrefixKeepsTheEscapesOfTheRest(t *testing.T) {
	backend := named(t, "b")
	replacing := func(prefix, with string) proxyconfig.Route {
		return proxyconfig.Route{Path: prefix, Backend: backend, Filters: proxyconfig.Filters{Path: &proxyconfig.PathEdit{With: with, Prefix: true}}}
	}
	f := serving(t, replacing("/old/x/", "/new"), replacing("/strip", "/"), replacing("/", "/under/"))
	for target, want := range map[string]string{
		"/old/x": "/new", "/old/x/": "/new/", "/old/x/a%2Fb?q=1": "/new/a%2Fb?q=1", "//%6Fld%2F/x/y": "/new/y", "/strip": "/", "/strip/a": "/a", "/": "/under/", "/a": "/under/a",
	} {
		if got := send(f.dial(ConnInfo{Caller: ada, Port: 443}), target, siteName); got != "200 b "+want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

func TestAMirrorGetsTheBodyAndDelaysNothing(t *testing.T) {
	copies, release := make(chan string, 1), make(chan struct{})
	defer close(release)
	mirror := backend(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one does not match
		copies <- r.Header.Get("Tailscale-User-Login") + " " + string(body)
		<-release
	})
	echo := backend(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	f := serving(t, proxyconfig.Route{Path: "/", Backend: echo, Filters: proxyconfig.Filters{Mirrors: []proxyconfig.Mirror{{Backend: proxyconfig.Backend{URL: mirror}, Share: 1}}}})
	if got := send(f.dial(ConnInfo{Caller: ada, Port: 443}), "/", siteName, "Content-Length: 9\r\n\r\nhello"); got != "200 hello\r\n\r\n" {
		t.Errorf("the caller got %q", got)
	}
	select {
	case got := <-copies:
		if got != "ada@example.com hello\r\n\r\n" {
			t.Errorf("the mirror got %q", got)
		}
	case <-time.After(30 * time.Second):
		t.Error("the mirror got nothing")
	}
}

func TestOnePortPassesTLSThroughForOneNameAndTerminatesItForAnother(t *testing.T) {
	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "backend saw ", r.TLS.ServerName) }))
	defer secure.Close()
	f := serving(t)
	f.site.Store(&proxyconfig.Web{
		Name:      siteName,
		Listeners: []proxyconfig.Listener{{Port: 443, TLS: true, Protocol: proxyconfig.TCP, Passthrough: true, Host: "*.db.example"}, {Port: 443, TLS: true}},
		Routes: []proxyconfig.Route{
			{Path: "/", On: on("open.db.example"), Backend: secure.URL}, {Path: "/", On: on("closed.db.example"), Grants: []string{adminGrant}, Backend: secure.URL},
			{Path: "/", On: map[int][]string{1: {""}}, Backend: named(t, "web")},
		},
	})
	for _, row := range []struct{ sni, host, want string }{
		{"open.db.example", "any", "200 backend saw open.db.example"}, {"closed.db.example", "any", "no answer"}, {"unrouted.db.example", "any", "no answer"},
		{"www.example", "www.example", "200 web /"}, {"www.example", "closed.db.example", "421 "},
	} {
		conn := tls.Client(f.dial(ConnInfo{Caller: robot, Port: 443}).(*tls.Conn).NetConn(), &tls.Config{ServerName: row.sni, InsecureSkipVerify: true})
		if got := send(conn, "/", row.host); !strings.HasPrefix(got, row.want) {
			t.Errorf("%+v: got %q", row, got)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, count := range []int{5, 5000} {
		var routes []proxyconfig.Route
		for i := range count {
			routes = append(routes, proxyconfig.Route{Path: fmt.Sprint("/app", i), On: on(fmt.Sprint("host", i%100, ".example"))})
		}
		table, _ := NewTable(&proxyconfig.Web{Listeners: []proxyconfig.Listener{{Port: 80}}, Routes: slices.Clip(routes)}, nil) // it has no pattern
		site, request := &Site{Table: table, Name: siteName}, httptest.NewRequest(http.MethodGet, "/app4/a/b", nil)
		b.Run(fmt.Sprint(count, " routes"), func(b *testing.B) {
			for b.Loop() {
				table.ports[port{number: 80}][0].match(site, "host4.example", request)
			}
		})
	}
}

func TestTheInternetReachesNoOwnDomain(t *testing.T) {
	f := serving(t, proxyconfig.Route{Path: "/", On: on("internal.corp.example"), Backend: named(t, "internal")}, proxyconfig.Route{Path: "/", Backend: named(t, "public")})
	for origin, want := range map[Origin]string{Tailnet: "200 internal /", Funnel: "200 public /"} {
		if got := send(f.dial(ConnInfo{Caller: ada, Origin: origin, Port: 443}), "/", "internal.corp.example"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
