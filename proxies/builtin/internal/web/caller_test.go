package web

import (
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

func TestOnlyTheProxySetsIdentityHeaders(t *testing.T) {
	f := serving(t, proxyconfig.Route{Path: "/", Backend: backend(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the trailers follow it
		r.Header.Del("User-Agent")
		_, _ = r.Header.Write(w), r.Trailer.Write(w) // the caller checks what comes back
	})})
	forgeries := []string{
		"Tailscale-User-Login: forged", "TAILSCALE-USER-NAME: forged", "Tailscale_User_Login: forged", "Tailscale.User.Login: forged", "Tailscale-Funnel-Request: forged", "Tailscale-App-Capabilities: forged",
		"X-Forwarded-For: forged", "x_forwarded_for: forged", "X-Forwarded-Host: forged", "X-Forwarded-Proto: forged", "Forwarded: for=forged",
		"Connection: Tailscale-User-Login, X-Forwarded-For, Tailscale-Funnel-Request",
		"Trailer: Tailscale-User-Login", "Transfer-Encoding: chunked", "", "1", "x", "0", "Tailscale-User-Login: forged",
	}
	const host, secure = "X-Forwarded-Host: " + siteName + "\r\n", "X-Forwarded-Proto: https\r\n"
	for name, row := range map[string]struct {
		ConnInfo
		want string
	}{
		"a user": {ConnInfo{Caller: ada, Port: 443}, "Tailscale-Headers-Info: https://tailscale.com/s/serve-headers\r\nTailscale-User-Login: ada@example.com\r\n" +
			"Tailscale-User-Name: =?utf-8?q?Ad=C3=A1=0D=0AX-Admin:_1?=\r\nTailscale-User-Profile-Pic: \r\nX-Forwarded-For: 100.64.0.1\r\n" + host + secure},
		"a tagged device, without TLS":      {ConnInfo{Caller: robot, Port: 80}, "X-Forwarded-For: 100.64.0.2\r\n" + host},
		"an unknown address":                {ConnInfo{Caller: netip.MustParseAddrPort("10.0.0.9:1"), Port: 443}, "X-Forwarded-For: 10.0.0.9\r\n" + host + secure},
		"a Pod with a user's address":       {ConnInfo{Caller: ada, Origin: Cluster, Port: 443}, "X-Forwarded-For: 100.64.0.1\r\n" + host + secure},
		"the internet, with the same again": {ConnInfo{Caller: ada, Origin: Funnel, Port: 443}, "Tailscale-Funnel-Request: ?1\r\nX-Forwarded-For: 100.64.0.1\r\n" + host + secure},
	} {
		if got := send(f.dial(row.ConnInfo), "/", siteName, forgeries...); strings.TrimPrefix(got, "200 ") != row.want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, row.want)
		}
	}
}
