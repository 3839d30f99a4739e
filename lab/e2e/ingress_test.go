//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

func TestIngressServesHTTPS(t *testing.T) {
	s := scenario.Shared(t)
	ingress := s.ApplyExample("ingress.yaml", "[wiki]", "["+s.Name("wiki")+"]")
	s.Backend("wiki")
	laptop := s.MachineWith(machine.Spec{Hostname: s.Name("laptop"), Tags: []string{tailnet.FunnelTag}})
	url := "https://" + s.FQDN("wiki")
	ingress.AwaitTrue(api.ConditionProxyReady)
	ingress.AwaitField(".status.loadBalancer.ingress[*].hostname", s.FQDN("wiki"))
	ingress.AwaitField(".status.loadBalancer.ingress[0].ports[*].port", "443 80")
	s.Eventually("the default backend answers", laptop.Fetches(url+"/home", "wiki 8080 /home"))
	s.Eventually("a path has its own backend", laptop.Fetches(url+"/admin/users", "wiki 443 /admin/users"))
	s.Eventually("port 80 redirects", redirects(laptop.HTTPClient(), "http://"+s.FQDN("wiki")+"/a?b=c", url+"/a?b=c"))
	// This proxy would refuse a Pod's traffic, so Pods must not be sent to it.
	s.Must(s.Client().Resolves(s.FQDN("wiki"))())

	pods := ingress.AwaitPods(1)
	fromInternet := func() error {
		_, err := scenario.Get(s.Ctx, laptop.FunnelClient(), url)
		return err
	}
	s.Must(scenario.Fails(fromInternet)())
	ingress.Annotate(api.AnnotationFunnel, "true")
	s.Within(configReloadTimeout, "Funnel is on", fromInternet)
	ingress.Annotate(api.AnnotationFunnel, "")
	s.Within(configReloadTimeout, "Funnel is off", scenario.Fails(fromInternet))

	s.Backend("blog")
	ingress.Patch("spec: {defaultBackend: {service: {name: blog, port: {name: null, number: 80}}}}")
	ingress.AwaitEvent("InvalidIngressBackend", "blog")
	applyPlainService(s, "blog")
	s.Within(configReloadTimeout, "a backend that comes later is served", laptop.Fetches(url, "blog 80"))
	s.Must(s.NotRestarted(pods...)())

	ingress.Patch("spec: {ingressClassName: other}")
	ingress.AwaitReleased(s.Name("wiki"))
	ingress.AwaitField(".status.loadBalancer.ingress", "")
}

func redirects(client *http.Client, from, to string) func() error {
	return func() error {
		response, err := client.Get(from)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return scenario.Equal(fmt.Sprint(response.StatusCode, " ", response.Header.Get("Location")), "301 "+to)
	}
}

func TestIngressHasTheSameURLForPods(t *testing.T) {
	s := scenario.Shared(t)
	annotated := s.ApplyExample("ingress-same-url.yaml", "[wiki]", "["+s.Name("wiki")+"]")
	labelled := s.Apply(`
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: later}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [later-$ID]}]
  defaultBackend: {service: {name: wiki, port: {number: 80}}}`)
	s.Backend("wiki")
	laptop, client := s.Machine("laptop"), s.Client()
	url := "https://" + s.FQDN("wiki") + "/home"
	s.Eventually("the tailnet gets the page", laptop.Fetches(url, "wiki 8080 /home"))
	s.Eventually("and so does a Pod", client.Fetches(url, "wiki 8080 /home"))
	// The proxy forwards only its Pod's first address.
	s.Eventually("no other is published", client.Resolves(s.FQDN("wiki"), annotated.AwaitPods(1)[0].Status.PodIP))
	labelled.AwaitTrue(api.ConditionProxyReady)
	annotated.CheckConfined()
	labelled.CheckConfined()

	labelled.Patch(fmt.Sprintf(`metadata: {labels: {%s: "true"}}`, api.AnnotationForwardClusterTraffic))
	annotated.Annotate(api.AnnotationForwardClusterTraffic, "")
	s.Eventually("the label works like the annotation", client.Fetches("https://"+s.FQDN("later"), "wiki 8080"))
	s.Eventually("without either, the record is deleted", client.Resolves(s.FQDN("wiki")))
	s.Eventually("and the tailnet is still served", laptop.Fetches(url, "wiki 8080 /home"))
}

func TestIngressSaysThatHTTPSIsOff(t *testing.T) {
	s := scenario.Shared(t)
	if headscale == "" {
		s.Must(s.Admin.SetPolicy(s.Ctx, s.Tag, tailnet.Policy{NoHTTPS: true}))
	}
	ingress := s.ApplyExample("ingress.yaml", "[wiki]", "["+s.Name("wiki")+"]", `funnel: "false"`, "tags: "+s.Tag)
	ingress.AwaitFalse(api.ConditionProxyReady, "HTTPS", "tailnet", api.AnnotationPlainHTTP)
	s.Must(scenario.Equal(ingress.Field(".status.loadBalancer.ingress"), ""))
	s.Backend("wiki")
	ingress.Annotate(api.AnnotationPlainHTTP, "true")
	ingress.AwaitTrue(api.ConditionProxyReady)
	s.Eventually("plain HTTP needs no certificate", s.Machine("laptop").Fetches("http://"+s.FQDN("wiki")+"/home", "wiki 8080 /home"))
}
