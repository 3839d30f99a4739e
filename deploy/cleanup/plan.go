package cleanup

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

// findings is all that a plan is made from.
type findings struct {
	namespace, tag, operatorID string
	finalizersOnly             bool

	operators []operator
	children  []object // in the operator's namespace
	parents   []object // users' objects of the kinds that are served, whether or not these are

	devices        []tailnet.Device
	keys           []tailnet.Key
	services       []tailnet.Service
	servicesHidden error
}

type action string

const (
	keep    action = "keep"
	remove  action = "remove"
	release action = "release" // take away our finalizers, or our entry among a Tailscale Service's owners
)

const (
	kindDevice  = "device"
	kindKey     = "auth key"
	kindService = "Tailscale Service"
)

// A step is one line of the listing.
type step struct {
	action          action
	kind, name, why string

	id     string // of a device or a key, or the installation's in a Tailscale Service
	object object // if it is in the cluster
}

type steps []step

func (p steps) changes() (count int) {
	for _, s := range p {
		if s.action != keep {
			count++
		}
	}
	return count
}

func objectStep(action action, o object, why string) step {
	return step{action: action, kind: o.GetKind(), name: strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/"), why: why, object: o}
}

// plan lists the tailnet's leftovers before the Secrets that prove whose they are, and the finalizers last.
func (f findings) plan() (steps, error) {
	var planned steps
	installed := false
	for _, o := range f.operators {
		why := "an operator in another namespace may need the finalizers, so they stay"
		if o.namespace == f.namespace {
			installed, why = true, "the operator is installed, so all that it looks after stays; uninstall it first"
			if o.kind == "Lease" { // uninstalling takes away the right to give it up
				why = "an operator ran moments ago, so all that it looks after stays; if it has been uninstalled, try again in a minute"
			}
		}
		planned = append(planned, step{action: keep, kind: o.kind, name: o.namespace + "/" + o.name, why: why})
	}
	if !f.finalizersOnly {
		if err := f.checkTailnet(); err != nil {
			return nil, err
		}
		planned = append(planned, f.planDevices(installed)...)
		if !installed {
			planned = slices.Concat(planned, f.planKeys(), f.planServices(), f.planChildren())
		}
	}
	if len(f.operators) == 0 {
		planned = append(planned, f.planFinalizers()...)
	}
	return planned, nil
}

// checkTailnet catches the credentials of another tailnet. With those every device would look
// gone already, and the Secrets would be removed while the devices stayed.
func (f findings) checkTailnet() error {
	domainOf := func(name string) string { _, domain, _ := strings.Cut(name, "."); return domain }
	var joined string
	for _, child := range f.children {
		id, name := deviceOf(child)
		if name == "" || f.notServed(child) != "" {
			continue
		}
		joined = domainOf(name)
		if slices.ContainsFunc(f.devices, func(device tailnet.Device) bool { return device.ID == id || domainOf(device.Name) == joined }) {
			return nil
		}
	}
	if joined == "" || len(f.devices) == 0 {
		return nil
	}
	return fmt.Errorf("the proxies joined %s, but the credentials are for %s", joined, domainOf(f.devices[0].Name))
}

func (f findings) planDevices(installed bool) (planned steps) {
	secrets := map[string]object{} // by the ID of the device
	for _, child := range f.children {
		if id, _ := deviceOf(child); id != "" {
			secrets[id] = child
		}
	}
	for _, device := range f.devices {
		s := step{action: remove, kind: kindDevice, name: device.Name, id: device.ID}
		switch secret, named := secrets[device.ID]; {
		case named && (installed || f.notServed(secret) != ""):
			continue
		case named:
			s.why = "its ID is in the Secret " + secret.GetName()
		case !slices.Contains(device.Tags, f.tag):
			continue
		case device.Online:
			s.action, s.why = keep, "it has "+f.tag+", but is online: something still runs it"
		default:
			s.why = "it has " + f.tag + ", and no proxy here is that device"
		}
		planned = append(planned, s)
	}
	return planned
}

func (f findings) planKeys() (planned steps) {
	for _, key := range f.keys {
		s := step{action: remove, kind: kindKey, name: key.ID, id: key.ID}
		if i := slices.IndexFunc(f.children, func(child object) bool { return child.GetAnnotations()[api.AnnotationKeyID] == key.ID }); i >= 0 {
			s.why = "its ID is on the Secret " + f.children[i].GetName()
		} else if slices.Contains(key.Tags, f.tag) {
			s.why = "it gives " + f.tag
		} else {
			continue
		}
		planned = append(planned, s)
	}
	return planned
}

func (f findings) planServices() (planned steps) {
	if f.servicesHidden != nil {
		return steps{{action: keep, kind: kindService, name: "(all)", why: f.servicesHidden.Error()}}
	}
	for _, service := range f.services {
		s := step{kind: kindService, name: service.Name, id: f.operatorID}
		switch owners := api.ServiceOwnersOf(service.Annotations); {
		case owners.Has(f.operatorID) && len(owners.Without(f.operatorID)) == 0:
			s.action, s.why = remove, "its only owner is "+f.operatorID
		case owners.Has(f.operatorID):
			s.action, s.why = release, "another cluster shares it with "+f.operatorID
		case f.operatorID == "" && len(owners) > 0:
			s.action, s.why = keep, fmt.Sprintf("if its owner %.64q is this installation, pass that as --operator-id", owners[0].OperatorID)
		default:
			continue
		}
		planned = append(planned, s)
	}
	return planned
}

func (f findings) planChildren() (planned steps) {
	for _, child := range f.children {
		switch parent, hasParent := api.ParentOf(child); {
		case f.notServed(child) != "":
			planned = append(planned, objectStep(keep, child, f.notServed(child)))
		case isIdentity(child) && f.servicesHidden != nil:
			planned = append(planned, objectStep(keep, child, "it proves which Tailscale Services are ours"))
		case hasParent:
			planned = append(planned, objectStep(remove, child, "made for "+strings.ReplaceAll(parent.String(), "//", "/")))
		default:
			planned = append(planned, objectStep(remove, child, "made by the operator"))
		}
	}
	return planned
}

func (f findings) planFinalizers() (planned steps) {
	held := f.parents
	if f.finalizersOnly {
		held = slices.Concat(f.children, held) // otherwise the children's go as they are removed
	}
	for _, o := range held {
		if ours := ourFinalizers(o); len(ours) > 0 {
			planned = append(planned, objectStep(release, o, "held by "+strings.Join(ours, ", ")))
		}
	}
	return planned
}

func ourFinalizers(o object) []string {
	return slices.DeleteFunc(o.GetFinalizers(), func(name string) bool { return !slices.Contains(api.Finalizers(), name) })
}

// notServed says why a child is for Tailscale's operator to remove, if it is.
func (f findings) notServed(child object) string {
	owner, ok := api.OwnerOf(child)
	if !ok {
		return ""
	}
	if !slices.Contains([]api.Kind{api.KindService, api.KindIngress, api.KindConnector, api.KindProxyGroup, api.KindNameserver}, owner.Kind) {
		return "made for a " + string(owner.Kind) + ", which tailbridge does not serve"
	}
	for _, parent := range f.parents {
		if parent.resource.Group == api.GroupVersion.Group && parent.GetName() == owner.Name && strings.EqualFold(parent.GetKind(), string(owner.Kind)) {
			if other, _, _ := unstructured.NestedString(parent.Object, "spec", "tailnet"); other != "" {
				return "its device is in the Tailnet " + other
			}
		}
	}
	return ""
}
