package statusrule

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// A claim is an object whose status says that traffic flows, with a function that tests it.
type claim struct {
	object string
	try    func(context.Context) error
}

func allTrue(object metav1.Object, conditions []metav1.Condition) bool {
	return object.GetDeletionTimestamp() == nil && len(conditions) > 0 &&
		!slices.ContainsFunc(conditions, func(condition metav1.Condition) bool { return condition.Status != metav1.ConditionTrue })
}

func (c *Check) claims(ctx context.Context) (claims []claim, err error) {
	services, servicesErr := c.Lab.Client.CoreV1().Services(c.Namespace).List(ctx, metav1.ListOptions{})
	ingresses, ingressesErr := c.Lab.Client.NetworkingV1().Ingresses(c.Namespace).List(ctx, metav1.ListOptions{})
	connectors, connectorsErr := list[api.Connector](ctx, c, "connectors")
	groups, groupsErr := list[api.ProxyGroup](ctx, c, "proxygroups")
	if err := errors.Join(servicesErr, ingressesErr, connectorsErr, groupsErr); err != nil {
		return nil, err
	}
	for _, service := range services.Items {
		if try := c.throughService(&service); try != nil && allTrue(&service, service.Status.Conditions) {
			claims = append(claims, claim{"Service " + service.Name, try})
		}
	}
	for _, ingress := range ingresses.Items {
		if published := ingress.Status.LoadBalancer.Ingress; len(published) > 0 && allTrue(&ingress, api.IngressConditions(&ingress)) {
			scheme := "https://"
			if plain, _ := api.Switch(ingress.Annotations, api.AnnotationPlainHTTP); plain {
				scheme = "http://"
			}
			claims = append(claims, claim{"Ingress " + ingress.Name, c.fetch(scheme + published[0].Hostname)})
		}
	}
	for _, connector := range connectors {
		for _, device := range connector.Status.Devices {
			if allTrue(&connector, connector.Status.Conditions) {
				claims = append(claims, claim{"Connector " + connector.Name + " at " + device.Hostname, c.reachDevice(device.Hostname)})
			}
		}
	}
	// Ingress and egress groups are tested through their members.
	for _, group := range groups {
		if group.Status.URL != "" && allTrue(&group, group.Status.Conditions) {
			claims = append(claims, claim{"ProxyGroup " + group.Name, c.fetch(group.Status.URL + "/version")})
		}
	}
	return claims, nil
}

func list[T api.Connector | api.ProxyGroup](ctx context.Context, c *Check, resource string) ([]T, error) {
	var found struct{ Items []T }
	body, err := c.Lab.Client.Discovery().RESTClient().Get().AbsPath("/apis", api.GroupVersion.String(), resource).Param("labelSelector", c.Selector).DoRaw(ctx)
	if apierrors.IsNotFound(err) { // a scenario may remove the CRDs
		return nil, nil
	}
	err = cmp.Or(err, json.Unmarshal(body, &found))
	return found.Items, err
}

// publishedName finds an exposed Service's name in its conditions, since only a LoadBalancer has it in its status.
var publishedName = regexp.MustCompile(`(?:in the tailnet as |Tailscale Service svc:)([a-z0-9-]+)`)

// throughService returns nil for a Service that has only UDP ports, or that is not the operator's.
func (c *Check) throughService(service *corev1.Service) func(context.Context) error {
	port := "80"
	if i := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Protocol == corev1.ProtocolTCP }); i >= 0 {
		port = fmt.Sprint(service.Spec.Ports[i].Port)
	} else if len(service.Spec.Ports) > 0 {
		return nil
	}
	if cmp.Or(service.Annotations[api.AnnotationTailnetFQDN], service.Annotations[api.AnnotationTailnetIP]) != "" {
		return c.connectFromPod(net.JoinHostPort(service.Name+"."+service.Namespace, port))
	}
	for _, condition := range service.Status.Conditions {
		if name := publishedName.FindStringSubmatch(condition.Message); name != nil {
			return c.connect(net.JoinHostPort(name[1]+"."+tailnet.Domain, port))
		}
	}
	// The last release and Tailscale's operator do not put the name in a condition.
	if slices.ContainsFunc(service.Status.Conditions, func(condition metav1.Condition) bool { return condition.Message != condition.Reason }) && service.Annotations[api.AnnotationServedAs] != "" {
		return func(context.Context) error { return errors.New("no condition gives its name in the tailnet") }
	}
	return nil
}

var direct = &http.Client{Transport: &http.Transport{}}

func (c *Check) connectFromPod(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		client, err := c.Lab.Client.CoreV1().Pods("default").Get(ctx, "client", metav1.GetOptions{})
		if err == nil {
			_, err = process.Get(ctx, direct, "http://"+net.JoinHostPort(client.Status.PodIP, "9000")+"/run?"+url.Values{"arg": {"connect", address}}.Encode())
		}
		return err
	}
}

// connect succeeds if either address family does, since a Service may have only one.
func (c *Check) connect(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		outcomes := make(chan error, 2)
		for _, network := range []string{"tcp4", "tcp6"} {
			go func() {
				conn, err := c.Machine.DialContext(ctx, network, address)
				if err == nil {
					conn.Close()
				}
				outcomes <- err
			}()
		}
		if <-outcomes == nil {
			return nil
		}
		return <-outcomes
	}
}

// reachDevice connects to a closed port, and counts a refusal as success. Only its scenario knows what a Connector routes to.
func (c *Check) reachDevice(name string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := c.Machine.DialContext(ctx, "tcp", net.JoinHostPort(name, "1"))
		if err == nil {
			return conn.Close()
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return nil
		}
		return err
	}
}

// fetch accepts any answer but the one that a proxy gives when it cannot reach its backend.
func (c *Check) fetch(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := c.Machine.HTTPClient().Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusBadGateway {
			return errors.New(url + ": " + response.Status)
		}
		return nil
	}
}
