package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// awaitExactState waits until the cluster and the tailnet hold exactly what was asked for, and checks that they
// still do once the operators are idle.
func (w *workload) awaitExactState() {
	w.restoreGroups()
	exact := func() error {
		if err := w.allReady(); err != nil {
			return err
		}
		return errors.Join(w.deletedAreGone(), w.exactChildren(), w.exactRecords(), w.exactGroupConfigs(), w.exactAdvertisements(), w.exactTailnet(), w.exactAdmission(), w.exactRoutes())
	}
	w.rig.Eventually("exactly the wanted objects", exact)
	w.rig.Settle()
	w.rig.Eventually("exactly the wanted objects, at rest", exact)
}

func same(what string, got, want []string) error {
	if got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		return fmt.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
	return nil
}

func (w *workload) deletedAreGone() error {
	var errs []error
	for _, p := range w.parents {
		if p.deleted {
			errs = append(errs, gone(p.object))
		}
	}
	for _, s := range w.settings {
		if s.deleted {
			errs = append(errs, gone(s.object))
		}
	}
	return errors.Join(errs...)
}

func (w *workload) exactChildren() error {
	children := w.rig.Children()
	var errs []error
	for _, p := range w.live() {
		ref, sort := p.object.Ref(), p.sort()
		errs = append(errs, same(fmt.Sprintf("%s (%s) has %q", ref, sort, children[ref]), shapeOf(children[ref]), w.shapes[sort]))
		delete(children, ref)
	}
	if len(children) > 0 {
		errs = append(errs, fmt.Errorf("orphans: %q", children))
	}
	return errors.Join(errs...)
}

// pointsAtItsProxy checks an egress Service's externalName.
func pointsAtItsProxy(r *rig.Rig, service *corev1.Service) error {
	name := api.RefTo(api.KindService, service).ChildName()
	return same("the externalName of "+service.Name, []string{service.Spec.ExternalName}, []string{name + "." + r.OperatorNamespace + ".svc.cluster.local"})
}

func (w *workload) exactRecords() error {
	children, err := w.rig.Client.CoreV1().Services(w.rig.OperatorNamespace).List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	var got, want []string
	for _, child := range children.Items {
		if child.Labels[api.LabelMachine] != "" {
			child.Name = "a machine"
		}
		if name := child.Annotations[api.AnnotationDNSName]; name != "" {
			got = append(got, fmt.Sprint(child.Name, " is ", api.CanonicalName(name), ", on group ", child.Labels[api.LabelProxyGroup]))
		}
	}
	for _, group := range w.live() {
		for _, machine := range group.machines {
			want = append(want, fmt.Sprint("a machine is ", machine.Name, ", on group ", group.name))
		}
	}
	var errs []error
	for _, s := range where(w.live(), func(s *wanted) bool { return s.role == egressService }) {
		record := fmt.Sprint(s.object.Ref().ChildName(), " is ", api.CanonicalName(s.host+"."+tailnet.Domain), ", on group ")
		if s.group != nil {
			record += s.group.name
		}
		want = append(want, record)
		service, err := rig.Read[corev1.Service](s.object)
		if err != nil {
			return err
		}
		errs = append(errs, pointsAtItsProxy(w.rig, service))
	}
	return errors.Join(append(errs, same("DNS records", got, want))...)
}

func (w *workload) exactGroupConfigs() error {
	var errs []error
	for _, g := range where(w.live(), func(g *wanted) bool { return g.role == egressGroup || g.role == ingressGroup }) {
		config, err := rig.Read[corev1.ConfigMap](w.rig.Object("v1", "ConfigMap", g.name+"-"+string(g.role)+"-config"))
		if err != nil {
			return err
		}
		entries, err := entriesOf(config)
		errs = append(errs, err)
		var want []string
		for _, s := range where(w.live(), func(s *wanted) bool { return s.group == g }) {
			key := "svc:" + s.host
			if g.role == egressGroup {
				key = w.rig.Namespace + "-" + s.name
			}
			if want = append(want, key); g.role == egressGroup && !strings.Contains(string(entries[key]), s.host+".") {
				errs = append(errs, fmt.Errorf("%s should lead to %s: %s", key, s.host, entries[key]))
			}
		}
		for _, machine := range g.machines {
			key := "an entry for " + machine.Name
			for found, entry := range entries {
				if strings.Contains(string(entry), `"`+machine.Name+`"`) {
					key = found
				}
			}
			want = append(want, key)
		}
		errs = append(errs, same("the members of "+g.name, slices.Collect(maps.Keys(entries)), want))
	}
	return errors.Join(errs...)
}

// entriesOf returns the members' entries in all the files of a group's ConfigMap.
func entriesOf(config *corev1.ConfigMap) (map[string]json.RawMessage, error) {
	entries := map[string]json.RawMessage{}
	var serve struct{ Services map[string]json.RawMessage }
	var errs []error
	for file, text := range config.BinaryData {
		switch {
		case len(text) == 0:
		case file == "serve-config.json":
			errs = append(errs, json.Unmarshal(text, &serve))
		case file == "egress-services" || file == "ingress-config.json":
			var own map[string]json.RawMessage
			errs = append(errs, json.Unmarshal(text, &own))
			maps.Copy(entries, own)
		}
	}
	maps.Copy(entries, serve.Services)
	return entries, errors.Join(errs...)
}

// exactAdvertisements checks that every replica of a group advertises all of its Tailscale Services.
func (w *workload) exactAdvertisements() error {
	var errs []error
	for _, g := range where(w.live(), (*wanted).isGroup) {
		var want []string
		for _, p := range w.live() {
			if (p == g || p.group == g) && p.hasTailscaleService() {
				want = append(want, "svc:"+p.host)
			}
		}
		for i := range g.replicas {
			secret, err := rig.Read[corev1.Secret](w.rig.Object("v1", "Secret", fmt.Sprintf("%s-%d-config", g.name, i)))
			if err != nil {
				return err
			}
			for file, text := range secret.Data {
				var config struct{ AdvertiseServices []string }
				errs = append(errs, json.Unmarshal(text, &config), same("the advertisements in "+secret.Name+"/"+file, config.AdvertiseServices, want))
			}
		}
	}
	return errors.Join(errs...)
}

func (w *workload) exactTailnet() error {
	secrets, err := w.rig.Client.CoreV1().Secrets(w.rig.OperatorNamespace).List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	state := w.rig.TailnetState()
	other, err := w.rig.Tailnet.Other().State(w.ctx)
	if err != nil {
		return err
	}
	other.Devices = withoutMachines(other.Devices)
	state.Devices = append(withoutMachines(state.Devices), other.Devices...)
	var recorded, unclaimed, services, wantServices []string
	for _, secret := range secrets.Items {
		if id := deviceIn(&secret); id != "" {
			recorded = append(recorded, id)
		}
	}
	for _, device := range state.Devices {
		if !slices.Contains(recorded, device.ID) {
			unclaimed = append(unclaimed, fmt.Sprint(device.ID, " ", device.Name, " ", device.Created.Format("15:04:05.000")))
		}
	}
	for _, service := range state.Services {
		services = append(services, service.Name)
	}
	proxies, abroad := 0, 0
	for _, p := range w.live() {
		if proxies += p.replicas; p.tailnet != "" {
			abroad += p.replicas
		}
		if p.hasTailscaleService() {
			wantServices = append(wantServices, "svc:"+p.host)
		}
	}
	if len(unclaimed) > 0 || len(state.Devices) != proxies || len(recorded) != proxies {
		return fmt.Errorf("%d proxies record %d devices, and the tailnet has %d; orphans: %q", proxies, len(recorded), len(state.Devices), unclaimed)
	}
	if len(other.Devices) != abroad {
		return fmt.Errorf("the other tailnet has %d devices, want %d", len(other.Devices), abroad)
	}
	return same("Tailscale Services", services, wantServices)
}

// deviceIn returns the ID of the device that a Secret is the state of, if it is. A Recorder stores only tailscaled's profile.
func deviceIn(secret *corev1.Secret) string {
	if parent, _ := api.ParentOf(secret); parent.Kind != api.KindRecorder {
		return string(secret.Data["device_id"])
	}
	var profile struct{ Config struct{ NodeID string } }
	_ = json.Unmarshal(secret.Data[string(secret.Data["_current-profile"])], &profile) // without one, there is no device
	return profile.Config.NodeID
}
