package fleet

import (
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

const otherTailnet = "abroad"

// A setting is a Tailnet or a policy. Every version of it allows all wanted parents, so editing it must not
// disturb any of them.
type setting struct {
	// manifest has a placeholder for one of versionWords.
	manifest, ready string
	// admission holds the name prefixes of the admission policies that the operator creates for the setting. The first
	// policy's rules contain the version's word.
	admission []string
	// stays says that it is deleted only at the end.
	stays bool

	object  *rig.Object
	word    string
	deleted bool
}

// versionWords each name a Secret with a client of the other tailnet, and serve as one more entry in a policy's list.
var versionWords = []string{"first", "second", "third"}

// beginSettings also adds a Service that a policy refuses throughout. Any child of that one counts as an orphan.
func (w *workload) beginSettings() {
	const resource = `{apiVersion: tailscale.com/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}`
	r := w.rig
	// The operator cannot tell that a new client is for the same tailnet if that tailnet is empty, and then waits, as
	// docs/devices.md says. A real tailnet has at least its administrator's machine.
	_, err := r.Tailnet.Other().AddFleet(w.ctx, tailnet.Fleet{Prefix: "laptop", Count: 1})
	r.Must(err)
	for _, word := range versionWords {
		r.Must(r.Tailnet.Other().PutClient(w.ctx, tailnet.Client{ID: word, Secret: "tskey-client-" + word}))
		r.Applyf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {client_id: %[1]s, client_secret: tskey-client-%[1]s}}`, word, r.OperatorNamespace)
	}
	selecting := func(namespace string) string {
		return "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + namespace + "}}, "
	}
	w.settings = []*setting{
		{
			manifest: fmt.Sprintf(resource, "Tailnet", otherTailnet, `loginUrl: "`+r.LoginServer()+`", credentials: {secretName: %s}`),
			ready:    api.ConditionTailnetReady, stays: true,
		}, {
			manifest: fmt.Sprintf(resource, "ProxyGroupPolicy", "groups", `ingress: [in, in2, in-gateways, %s], egress: [out, out2]`),
			ready:    api.ConditionProxyGroupPolicyReady, admission: []string{"ts-ingress-", "ts-egress-"},
		}, {
			manifest: fmt.Sprintf(resource, "TenantPolicy", "shop", selecting(r.Namespace)+`maxDevices: 18, proxyGroups: ["in*", "out*", %s]`),
			ready:    api.ConditionTenantPolicyReady, admission: []string{"tailbridge-tenant-shop-"},
		}, {
			manifest: fmt.Sprintf(resource, "TenantPolicy", "depot", selecting(r.OtherNamespace)+`maxDevices: 0, proxyGroups: [%s]`),
			ready:    api.ConditionTenantPolicyReady, admission: []string{"tailbridge-tenant-depot-"}, stays: true,
		},
	}
	for _, s := range w.settings {
		w.applySetting(s, versionWords[0])
	}
	r.Eventually("the Tailnet and the policies", w.settingsReady)
	r.Settle()
	w.refused = r.Apply(strings.Replace(rig.Egress("refused"), "metadata: {", "metadata: {namespace: "+r.OtherNamespace+", ", 1))
	w.refused.Await(api.ConditionPolicyAllowed, "False", api.ReasonRefused)
}

func (w *workload) settingsReady() error {
	for _, s := range where(w.settings, func(s *setting) bool { return !s.deleted }) {
		if err := isTrue(s.object, s.ready); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) adminOf(name string) *tailnet.Admin {
	if name == otherTailnet {
		return w.rig.Tailnet.Other()
	}
	return w.rig.Tailnet
}

func (w *workload) changeSetting(choice int) {
	s, choice := w.settings[choice%len(w.settings)], choice/len(w.settings)
	if choice%4 == 0 && !s.stays {
		w.deleteSetting(s)
	} else {
		w.applySetting(s, versionWords[choice%len(versionWords)])
	}
}

func (w *workload) applySetting(s *setting, word string) {
	s.object, s.word, s.deleted = w.rig.Applyf(s.manifest, word), word, false
	w.changes++
}

func (w *workload) deleteSetting(s *setting) {
	if !s.deleted {
		s.object.Delete()
		s.deleted = true
		w.changes++
	}
}

// exactAdmission checks that admission has the last version of each policy, and nothing else.
func (w *workload) exactAdmission() error {
	client := w.rig.Client.AdmissionregistrationV1()
	policies, policiesErr := client.ValidatingAdmissionPolicies().List(w.ctx, metav1.ListOptions{})
	bindings, bindingsErr := client.ValidatingAdmissionPolicyBindings().List(w.ctx, metav1.ListOptions{})
	if err := errors.Join(policiesErr, bindingsErr); err != nil {
		return err
	}
	var stored, bound, want []string
	for _, policy := range policies.Items {
		stored = append(stored, policy.Name)
	}
	for _, binding := range bindings.Items {
		bound = append(bound, binding.Spec.PolicyName)
	}
	for _, s := range where(w.settings, func(s *setting) bool { return !s.deleted }) {
		for i, prefix := range s.admission {
			name := prefix + "<with " + s.word + ">"
			for _, policy := range policies.Items {
				if strings.HasPrefix(policy.Name, prefix) && (i > 0 || strings.Contains(fmt.Sprint(policy.Spec.Validations), s.word)) {
					name = policy.Name
				}
			}
			want = append(want, name)
		}
	}
	return errors.Join(same("admission policies", stored, want), same("bound admission policies", bound, want))
}
