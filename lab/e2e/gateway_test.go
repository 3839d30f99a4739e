//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/gatewayapi"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

const gatewayVersion = "gateway.networking.k8s.io/v1"

var gatewayCRDs sync.Mutex

// installGatewayAPI leaves the CRDs and the class in the lab. The operators have started without them.
func installGatewayAPI(s *scenario.Scenario) {
	s.Helper()
	gatewayCRDs.Lock()
	defer gatewayCRDs.Unlock()
	crds, err := gatewayapi.CRDs(s.Ctx)
	s.Must(err)
	_, err = s.Lab.Manifests.Apply(s.Ctx, "", crds)
	s.Must(err)
	s.Eventually("the class is made", func() error {
		_, err := s.Lab.Manifests.Apply(s.Ctx, "", []byte(gatewayapi.Class))
		return err
	})
	s.Object(gatewayVersion, "GatewayClass", "", "tailscale").AwaitTrue("Accepted")
}

func awaitRoute(s *scenario.Scenario, route *scenario.Object, parts ...string) {
	s.Helper()
	s.Eventually(route.String()+" has its status", func() error { return scenario.Contains(route.Field(".status.parents[*].conditions[*]"), parts...) })
}

func refused(check func() error) func() error {
	return func() error { return scenario.Contains(fmt.Sprint(check()), "403") }
}

func TestGatewayServesRoutesAndChecksGrants(t *testing.T) {
	s := scenario.Shared(t)
	installGatewayAPI(s)
	applyPlainService(s, "wiki").Patch("spec: {ports: [{name: http, port: 80}, {name: tcp, port: 7}, {name: udp, port: 7, protocol: UDP}]}")
	s.Backend("wiki")
	route := s.ApplyExample("gateway.yaml", "hostname: apps", "hostname: "+s.Name("apps"))
	gateway, name := s.Object(gatewayVersion, "Gateway", s.Namespace, "apps"), s.FQDN("apps")
	laptop, admin := s.Machine("laptop"), s.MachineWith(machine.Spec{Hostname: s.Name("admin"), User: s.ID + "-admin@lab.example"})
	gateway.AwaitTrue("Programmed", name)
	s.Eventually("the backend gets the caller's identity", laptop.Fetches("https://"+name+"/?headers", "wiki 80 /", "Tailscale-User-Login: "+s.ID+"@lab.example"))
	device, pods := s.AwaitDevice(name), gateway.AwaitPods(1)
	gateway.AwaitField(".status.addresses[*].value", device.Addresses[0].String()+" "+device.Addresses[1].String())
	awaitRoute(s, route, `"reason":"Accepted"`, `"reason":"ResolvedRefs"`)
	stop := s.Steady(onOneConnection(s, laptop, name))

	s.AddPolicy(`"grants": [{"src": ["$ID-admin@lab.example"], "dst": ["tag:k8s"], "app": {"example.com/cap/wiki-admin": [{}]}}],`)
	limited := s.ApplyExample("gateway-grant.yaml")
	s.Logf("a new route was live after %v", s.Eventually("a caller without the grant is refused", refused(laptop.Fetches("https://"+name+"/admin"))))
	s.Eventually("and one with it is served", admin.Fetches("https://"+name+"/admin", "wiki 80 /admin"))
	s.Must(errors.Join(refused(laptop.Fetches("https://"+name+"//%61dmin/x"))(), scenario.Fails(laptop.Fetches("https://"+name+"/x/../admin"))()))

	gateway.Annotate(api.AnnotationInCluster, "true")
	s.Eventually("a Pod uses the same URL", s.Client().Fetches("https://"+name+"/home", "wiki 80 /home"))
	page, err := s.Client().Probe("get", "https://"+name+"/?headers")
	s.Must(errors.Join(err, scenario.Equal(strings.Contains(page, "Tailscale-"), false), refused(s.Client().Fetches("https://"+name+"/admin"))()))

	limited.Annotate(api.AnnotationRequiredGrant, "wiki admins")
	s.Eventually("a limit that is invalid refuses everyone", refused(admin.Fetches("https://"+name+"/admin")))
	broken := s.Apply(`{apiVersion: ` + gatewayVersion + `, kind: HTTPRoute, metadata: {name: broken},
  spec: {parentRefs: [{name: apps}], rules: [{matches: [{path: {type: RegularExpression, value: "/("}}], backendRefs: [{name: wiki, port: 80}]}]}}`)
	awaitRoute(s, broken, "UnsupportedValue", "missing closing )")

	gateway.Patch("spec: {listeners: [{name: https, protocol: HTTPS, port: 443}, {name: tcp, protocol: TCP, port: 7}, {name: udp, protocol: UDP, port: 7}]}")
	for _, protocol := range []string{"TCP", "UDP"} {
		s.Apply(`{apiVersion: ` + gatewayVersion + `, kind: ` + protocol + `Route, metadata: {name: echo}, spec: {parentRefs: [{name: apps}], rules: [{backendRefs: [{name: wiki, port: 7}]}]}}`)
		s.Eventually(protocol+" passes", laptop.Echoes(strings.ToLower(protocol), name+":7"))
		s.Eventually("and so does a Pod's", s.Client().Echoes(strings.ToLower(protocol), name+":7"))
	}
	gateway.Annotate(api.AnnotationTags, "web")
	gateway.AwaitFalse("Accepted", "is not a tag")
	broken.Delete()
	limited.Delete()
	s.Eventually("an invalid Gateway still follows its routes", laptop.Fetches("https://"+name+"/admin", "wiki 80"))
	s.Must(errors.Join(stop().Err(), s.NotRestarted(pods...)()))

	gateway.Delete()
	gateway.AwaitNoChildren()
	route.AwaitField(".status.parents[*].controllerName", "")
	s.Must(s.NoDevice(device.ID)())
}

// onOneConnection is a check that fails for good once its connection is cut.
func onOneConnection(s *scenario.Scenario, from *scenario.Machine, name string) func() error {
	plain, err := from.DialContext(s.Ctx, "tcp", name+":443")
	s.Must(err)
	conn := tls.Client(plain, &tls.Config{ServerName: name, InsecureSkipVerify: true})
	s.Cleanup(func() { conn.Close() })
	reader := bufio.NewReader(conn)
	return func() error {
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second)) // the write reports a closed connection
		fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", name)
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return errors.Join(err, scenario.Equal(response.StatusCode, http.StatusOK))
	}
}

// applyCertificate writes a Secret as cert-manager would, in the namespace where the lab's operator may read them, and returns its serial number.
func applyCertificate(s *scenario.Scenario, host string) (secret *scenario.Object, serial string) {
	ca, caErr := cluster.Authority()
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.Must(errors.Join(caErr, keyErr))
	chain, signErr := ca.Sign(host, key.Public(), 90*24*time.Hour)
	der, encodeErr := x509.MarshalPKCS8PrivateKey(key)
	private := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	pair, pairErr := tls.X509KeyPair(chain, private)
	s.Must(errors.Join(signErr, encodeErr, pairErr))
	return s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: corp-$ID, namespace: default}, stringData: {tls.crt: %q, tls.key: %q}}`,
		chain, private)), pair.Leaf.SerialNumber.String()
}

// fetchesAt is a check that a machine gets a page from a user's own domain, with a certificate that has this
// serial number. It connects to the given address, which external-dns would publish for the domain.
func fetchesAt(s *scenario.Scenario, from *scenario.Machine, address, url, serial string, parts ...string) func() error {
	client := from.HTTPClient()
	client.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return from.DialContext(ctx, network, net.JoinHostPort(address, "443"))
	}
	client.Transport.(*http.Transport).TLSClientConfig.VerifyConnection = func(state tls.ConnectionState) error {
		return scenario.Equal(state.PeerCertificates[0].SerialNumber.String(), serial)
	}
	return func() error {
		page, err := scenario.Get(s.Ctx, client, url)
		return errors.Join(err, scenario.Contains(page, parts...))
	}
}

// applyGroupGateway serves wiki.corp.example and the tailnet name s.Name("corp") on a group of two built-in proxies.
func applyGroupGateway(s *scenario.Scenario) (group, gateway, secret *scenario.Object, serial string) {
	installGatewayAPI(s)
	s.ApplyExample("builtin-class.yaml", "unprivileged", s.Name("unprivileged"))
	group = s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: inbound-$ID}, spec: {type: ingress, proxyClass: unprivileged-$ID, tags: [$TAG]}}`)
	secret, serial = applyCertificate(s, "*.corp.example")
	s.Apply(`{apiVersion: ` + gatewayVersion + `, kind: ReferenceGrant, metadata: {name: corp-$ID, namespace: default},
  spec: {from: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: $NAMESPACE}], to: [{group: "", kind: Secret, name: corp-$ID}]}}`)
	applyPlainService(s, "wiki")
	s.ApplyExample("gateway-own-domain.yaml", "hostname: corp", "hostname: corp-$ID\n    tailscale.com/proxy-group: inbound-$ID\n    tailscale.com/tags: $TAG\n    "+api.AnnotationInCluster+`: "true"`,
		"name: corp-example", "name: corp-$ID, namespace: default", `      hostname: "*.corp.example"`+"\n", "", "[wiki.corp.example]", "[wiki.corp.example, corp-$ID.$DOMAIN]")
	gateway = s.Object(gatewayVersion, "Gateway", s.Namespace, "corp")
	gateway.AwaitTrue("Programmed")
	return group, gateway, secret, serial
}

func TestGatewayOnAGroupServesAnOwnDomain(t *testing.T) {
	s := scenario.Shared(t)
	s.Backend("wiki")
	group, gateway, secret, serial := applyGroupGateway(s)
	laptop, address := s.Machine("laptop"), gateway.Field(".status.addresses[0].value")
	own := func(serial string) func() error {
		return fetchesAt(s, laptop, address, "https://wiki.corp.example/?headers", serial, "wiki 80", "Tailscale-User-Login")
	}
	s.Eventually("the own domain is served", own(serial))
	s.Eventually("and on the same listener the tailnet name", laptop.Fetches("https://"+s.FQDN("corp"), "wiki 80"))
	s.Eventually("which Pods reach too", s.Client().Fetches("https://"+s.FQDN("corp"), "wiki 80"))
	gateway.AwaitFalse(api.ConditionSettingsApplied, "no record for wiki.corp.example", "spec.nameserver.domains")
	pods := group.AwaitPods(2)

	_, serial = applyCertificate(s, "*.corp.example")
	s.Eventually("a renewed certificate is served", own(serial))
	secret.Patch(`stringData: {tls.key: "not a key"}`)
	gateway.AwaitFalse(api.ConditionCertificatesValid, "last good certificate is still served")
	s.Consistently(2*time.Second, "the last good one is served", own(serial))

	s.AddPolicy(`"grants": [{"src": ["$ID@lab.example"], "dst": ["svc:corp-$ID"], "app": {"example.com/cap/wiki": [{}]}}],`)
	route := s.Object(gatewayVersion, "HTTPRoute", s.Namespace, "wiki")
	route.Annotate(api.AnnotationRequiredGrant, "example.com/cap/other")
	s.Eventually("another grant is not enough", refused(own(serial)))
	route.Annotate(api.AnnotationRequiredGrant, "example.com/cap/wiki")
	s.Eventually("a grant towards the Tailscale Service is", own(serial))

	s.Object(gatewayVersion, "ReferenceGrant", "default", s.Name("corp")).Delete()
	gateway.AwaitFalse("Programmed", "no ReferenceGrant")
	s.Eventually("a certificate whose ReferenceGrant is gone is withdrawn", scenario.Fails(own(serial)))
	s.Must(s.NotRestarted(pods...)())
	gateway.Delete()
	gateway.AwaitNoChildren()
	s.Must(noTailscaleService(s, "corp")())
}

func TestIngressOptsIntoItsOwnDomain(t *testing.T) {
	s, _ := beginWithBuiltinClass(t)
	host := s.Name("wiki") + ".corp.example"
	_, serial := applyCertificate(s, host)
	s.Apply(`{apiVersion: v1, kind: Service, metadata: {name: wiki-$ID, namespace: default}, spec: {type: ExternalName, externalName: wiki.$NAMESPACE.svc.cluster.local, ports: [{port: 80}]}}`)
	applyPlainService(s, "wiki")
	s.Backend("wiki")
	ingress := s.ApplyExample("ingress-own-domain.yaml", "  name: wiki\n", "  name: wiki-$ID\n  namespace: default\n", "{name: wiki,", "{name: wiki-$ID,", "wiki.corp.example", host,
		"corp-example", "corp-$ID", "unprivileged", "unprivileged-$ID", `own-domains: "true"`, `own-domains: "false"`)
	laptop := s.Machine("laptop")
	stop := s.Steady(laptop.Fetches("https://"+s.FQDN("wiki"), "wiki 80"))
	ingress.AwaitField(".status.loadBalancer.ingress[*].hostname", s.FQDN("wiki"))
	address, pods := s.AwaitDevice(s.FQDN("wiki")).Addresses[0].String(), ingress.AwaitPods(1)
	own := fetchesAt(s, laptop, address, "https://"+host, serial, "wiki 80")
	s.Must(scenario.Fails(own)())

	ingress.Annotate(api.AnnotationOwnDomains, "true")
	s.Eventually("the own domain is served", own)
	ingress.AwaitField(".status.loadBalancer.ingress[0].ip", address)
	ingress.AwaitNoCondition(api.ConditionSettingsApplied)
	s.Must(errors.Join(stop().Err(), s.NotRestarted(pods...)()))

	ingress.Annotate(api.AnnotationRequiredGrant, "example.com/cap/wiki")
	s.Eventually("a caller without the grant is refused", refused(own))
}
