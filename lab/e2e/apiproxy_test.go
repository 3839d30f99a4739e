//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// An administrator reaches the cluster only through the API server proxy.
type administrator struct {
	remoteKubectl
	user string
}

func newAdministrator(s *scenario.Scenario, hostname string) administrator {
	user := s.Name("ada") + "@lab.example"
	s.AddPolicy(`"grants": [{"src": ["` + user + `"], "dst": ["tag:k8s-operator"], "ip": ["tcp:443"], "app": {"tailscale.com/cap/kubernetes": [{"impersonate": {"groups": ["admins-$ID"]}}]}}]`)
	s.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: admins-$ID},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: admins-$ID}]}`)
	s.Backend("wiki")
	desk := s.MachineWith(machine.Spec{Hostname: s.Name("desk"), User: user})
	return administrator{remoteKubectl{s: s, machine: desk, url: "https://" + hostname + ".lab.ts.net", token: "unused"}, user}
}

// kubeconfig is for a guide's commands.
func (a administrator) kubeconfig() string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  users: [{name: u, user: {token: unused}}], clusters: [{name: c, cluster: {server: %q}}]}`, a.url)
}

// checkEverything runs each kind of request that kubectl makes.
func (a administrator) checkEverything() {
	s := a.s
	s.Helper()
	a.checkGetLogsAndExec()
	s.Must(a.prints(a.user, "auth", "whoami")())

	ctx, cancel := context.WithCancel(s.Ctx)
	forwarded := make(chan struct{})
	go func() {
		defer close(forwarded)
		_, _ = a.runUntil(ctx, "port-forward", "wiki", "18080:8080") // it ends when it is cancelled
	}()
	defer func() { cancel(); <-forwarded }()
	s.Eventually("kubectl port-forward works", a.machine.Fetches("http://127.0.0.1:18080", "wiki 8080"))

	mark, watched := fmt.Sprint(time.Now().UnixNano()), make(chan error)
	go func() {
		_, err := a.run("wait", "pod/wiki", "--for=jsonpath={.metadata.annotations.mark}="+mark, "--timeout=20s")
		watched <- err
	}()
	time.Sleep(time.Second) // wait, so that the change arrives through the watch
	s.Object("v1", "Pod", s.Namespace, "wiki").Annotate("mark", mark)
	s.Must(<-watched)
}

func TestAPIServerProxyJoinsAndOutlastsAnUpgrade(t *testing.T) {
	s := scenario.Exclusive(t)
	secret, pod := s.Object("v1", "Secret", cluster.Namespace, "operator"), s.Object("v1", "Pod", cluster.Namespace, api.APIServerProxyName+"-0")
	s.Cleanup(func() {
		pod.AwaitGone()
		secret.Delete()
		device, _ := s.Tailnet().Device(s.Name("east"))
		s.Must(s.Admin.DeleteDevice(s.Ctx, device.ID))
	})
	values := []string{"--set", "apiServerProxyConfig.mode=true,operatorConfig.hostname=" + s.Name("east")}
	s.Upgrade(values...)
	ada := newAdministrator(s, s.Name("east"))
	ada.checkEverything()
	s.Must(scenario.Equal(fmt.Sprint(s.AwaitDevice(s.Name("east")).Tags), "[tag:k8s-operator]"))
	s.Must(scenario.Contains(fmt.Sprint(askDoctor(s, s.FQDN("east"))), "ready as "+s.FQDN("east")))
	secret.AwaitField(".data.tailbridge-auth-key", "")
	s.Must(ada.prints("<"+ada.user+" admins-"+s.ID+" system:authenticated>",
		"auth", "whoami", "-o", "jsonpath=<{.status.userInfo.username} {.status.userInfo.groups[*]}>", "--as", "root", "--as-group", "system:masters", "--as-uid", "0")())
	checkMalformedGrants(s, ada.url)

	running, err := scenario.Read[corev1.Pod](pod)
	s.Must(err)
	session := make(chan error)
	go func() {
		out, err := ada.runUntil(s.Ctx, "exec", "wiki", "--", "sh", "-c", "touch /tmp/began; until [ -e /tmp/done ]; do sleep 0.2; done; echo survived")
		session <- errors.Join(err, scenario.Contains(out, "survived"))
	}()
	s.Eventually("a session has begun", func() error { _, err := s.Exec(s.Namespace, "wiki", "ls", "/tmp/began"); return err })
	s.Must(s.Lab.Install(s.Ctx, append(values, "--set", "operatorConfig.podLabels.release=next")...))
	_, err = s.Exec(s.Namespace, "wiki", "touch", "/tmp/done")
	s.Must(errors.Join(err, <-session, s.NotRestarted(*running)()))

	s.Must(s.Lab.Install(s.Ctx, append(values, "--set", "apiServerProxyConfig.mode=noauth")...))
	s.Eventually("the caller's own token now counts", func() error { return ada.isRefused("logged in", "get", "--raw", "/api/v1/pods") })
}

// checkMalformedGrants requests something that only the proxy's own ServiceAccount may read.
func checkMalformedGrants(s *scenario.Scenario, url string) {
	for i, capability := range []string{"tailscale.com/cap/kubernetes", "https://tailscale.com/cap/kubernetes"} {
		user := fmt.Sprint(s.Name("eve"), i, "@lab.example")
		s.AddPolicy(fmt.Sprintf(`"grants": [{"src": [%q], "dst": ["tag:k8s-operator"], "ip": ["tcp:443"], "app": {%q: [{"impersonate": "admins"}]}}]`, user, capability))
		client := s.MachineWith(machine.Spec{Hostname: fmt.Sprint(s.Name("eve"), i), User: user}).HTTPClient()
		var answer string
		s.Eventually("the proxy answers "+user, func() error {
			response, err := client.Get(url + "/api/v1/namespaces/" + cluster.Namespace + "/secrets/operator")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			answer = fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
			return err
		})
		s.Must(scenario.Equal(fmt.Sprintf("%.40s", answer), fmt.Sprint(http.StatusInternalServerError, " failed to authenticate caller")))
	}
}
