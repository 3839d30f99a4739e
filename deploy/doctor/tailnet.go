package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
	"github.com/tailbridge/tailbridge/deploy/internal/stored"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

// The reasons for not asking the Tailscale API that a flag decides.
const (
	skippedByFlag  = "--no-tailnet is set"
	skippedForHTTP = "the login server is plain HTTP (see --allow-http)"
)

// tailnetView is what the Tailscale API says to the operator's OAuth client, or to a Tailnet's.
type tailnetView struct {
	skipped string // why it was not asked
	err     error
	// The rest is known if it was asked without an error.
	devices []tailnet.Device
	// listedServices is false if the client may not list them, which only groups need.
	listedServices bool
	services       []string
	serviceTags    map[string][]string
}

func (t tailnetView) known() bool { return t.skipped == "" && t.err == nil }

// credentialsSecret returns the name of the Secret that the operator reads its OAuth client from, if any.
func (s *snapshot) credentialsSecret() string {
	for _, volume := range s.OperatorPod().Volumes {
		if (volume.Name == "credentials" || volume.Name == "oauth") && volume.Secret != nil && len(volume.Secret.Items) == 0 {
			return volume.Secret.SecretName
		}
	}
	return ""
}

func oauthClient(secret *corev1.Secret) (id, key string, complete bool) {
	if secret != nil {
		id, key = strings.TrimSpace(string(secret.Data["client_id"])), strings.TrimSpace(string(secret.Data["client_secret"]))
	}
	return id, key, id != "" && key != ""
}

// readTailnet sends the credentials only where the operator sends them. Outside
// the cluster, only a certificate proves that an address leads to that server.
func (c Command) readTailnet(ctx context.Context, s *snapshot) tailnetView {
	id, key, complete := oauthClient(inventory.Named(s.Secrets, s.Namespace, s.credentialsSecret()))
	server := tailnet.Options{LoginServer: inventory.Setting(s.OperatorPod(), "login-server", loginServerVariable)}.URL()
	switch {
	case c.NoTailnet:
		return tailnetView{skipped: skippedByFlag}
	case s.SecretsErr != nil || !s.SeesOwn("deployments"):
		return tailnetView{skipped: "the operator's Secret could not be read"}
	case !complete:
		return tailnetView{skipped: "the operator has no OAuth client in a Secret"}
	case s.hidesLoginServer():
		return tailnetView{skipped: "the operator's login server is not in its Deployment"}
	}
	return c.ask(ctx, server, id, key)
}

func (c Command) ask(ctx context.Context, server, id, key string) tailnetView {
	if !c.AllowHTTP && !stored.IsHTTPS(server) {
		return tailnetView{skipped: skippedForHTTP}
	}
	var view tailnetView
	client, err := tailnet.NewWithSecret(server, id, key)
	if view.err = err; err != nil {
		return view
	}
	if view.devices, view.err = client.Devices(ctx); view.err != nil {
		return view
	}
	if services, err := client.Services(ctx); err == nil {
		view.listedServices, view.serviceTags = true, map[string][]string{}
		for _, service := range services {
			name := strings.TrimPrefix(service.Name, "svc:")
			view.services, view.serviceTags[name] = append(view.services, name), service.Tags
		}
	}
	return view
}

const loginServerVariable = "OPERATOR_LOGIN_SERVER"

// hidesLoginServer reports whether the operator may take its server from a source that we do not read.
func (s *snapshot) hidesLoginServer() bool {
	return slices.ContainsFunc(s.OperatorPod().Containers, func(c corev1.Container) bool {
		return len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == loginServerVariable && e.ValueFrom != nil })
	})
}

const credentialsFix = "Put a valid OAuth client's client_id and client_secret in the operator's Secret (chart values oauth.clientId and oauth.clientSecret). No restart is needed."

func (s *snapshot) checkCredentials() finding {
	const check = "credentials"
	name := s.credentialsSecret()
	_, _, complete := oauthClient(inventory.Named(s.Secrets, s.Namespace, name))
	refusal, _ := errors.AsType[*tailnet.Error](s.tailnet.err)
	switch {
	case s.tailnet.known() && len(s.tailnet.devices) == 0 && slices.ContainsFunc(s.Secrets, func(secret *corev1.Secret) bool { return stored.DeviceIn(secret).ID != "" }):
		return warning(check, fmt.Sprintf("the OAuth client in Secret %s/%s lists no device, although proxies have joined a tailnet", s.Namespace, name),
			"Check that the client is of the tailnet that the proxies joined.")
	case s.tailnet.known():
		return ok(check, fmt.Sprintf("the Tailscale API accepts the OAuth client in Secret %s/%s, and lists %s", s.Namespace, name, count(len(s.tailnet.devices), "device")))
	case refusal != nil && refusal.Status == http.StatusForbidden:
		return fault(check, refusal.Error(), "Give the OAuth client the write scopes for devices and auth keys.")
	case refusal != nil && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusBadRequest):
		return fault(check, fmt.Sprintf("%v in Secret %s/%s", refusal, s.Namespace, name), credentialsFix)
	case name != "" && s.SecretsErr == nil && !complete:
		return fault(check, fmt.Sprintf("Secret %s/%s is missing, or lacks client_id or client_secret", s.Namespace, name), credentialsFix)
	case s.tailnet.err != nil:
		return warning(check, fmt.Sprintf("not known, because the call failed from this machine: %v", s.tailnet.err), "")
	case s.tailnet.skipped == skippedForHTTP:
		return warning(check, "not tried, since "+skippedForHTTP, "")
	case name != "" && s.SecretsErr != nil:
		return warning(check, fmt.Sprintf("not tried: %v", s.SecretsErr), "")
	}
	return ok(check, "not tried, since "+s.tailnet.skipped+". If the Tailscale API refuses the credentials, the conditions of the proxies say so")
}

func (t tailnetView) device(id string) *tailnet.Device {
	if i := slices.IndexFunc(t.devices, func(d tailnet.Device) bool { return d.ID == id }); i >= 0 {
		return &t.devices[i]
	}
	return nil
}

// names returns the MagicDNS names of devices, and of Tailscale Services under each of the devices' suffixes.
func (t tailnetView) names() []string {
	var names []string
	suffixes := map[string]bool{}
	for _, device := range t.devices {
		_, suffix, _ := strings.Cut(device.Name, ".")
		names, suffixes[suffix] = append(names, device.Name), true
	}
	for suffix := range suffixes {
		for _, service := range t.services {
			names = append(names, service+"."+suffix)
		}
	}
	return names
}
