package sweep

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/internal/memapi"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// state is every field of the cluster and the tailnet, a line for each, in terms that depend
// neither on the time nor on the order in which things were made.
type state map[string]bool

var (
	// varying are the fields that record a history, and not a state.
	varying = []string{
		".resourceVersion", ".generation", ".observedGeneration", ".uid", ".pod_uid", ".firstPod", "._machinekey", "." + corev1.TLSPrivateKeyKey,
		api.AnnotationConfigHash, api.AnnotationConfigChangedAt, api.AnnotationTemplateHash, api.AnnotationCertificate,
	}
	// existence matches a line that says that something exists.
	existence = regexp.MustCompile(`^\w+ ([^ ]+\.metadata\.name|subject\.metadata\.finalizers) = |^(device |svc:)[^ ]+\.tags = |^usable auth key`)
	timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)`)
	// allocated matches what may be an address, a device's ID or machine key, or a UID.
	allocated = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+|fd[0-9a-f:]+|n\d+CNTRL|mkey:[0-9a-f]+|[0-9a-f]{8}-[0-9a-f-]{27}`)
	// groupPort matches a port from the range that an egress group gives its members.
	groupPort = regexp.MustCompile(`\b1[01]\d\d\d\b`)
)

// identities names each device, Tailscale Service, certificate and load balancer, by something that a replacement would not share.
func (l *lab) identities() map[string]string {
	identities := map[string]string{}
	topology := l.tailnetState()
	for _, device := range topology.Devices {
		identities[device.ID] = "the device " + device.Name
	}
	for _, service := range topology.Services {
		identities[service.Addrs[0].String()] = service.Name
	}
	for _, o := range l.server.Objects() {
		if secret, ok := o.(*corev1.Secret); ok && secret.Type == corev1.SecretTypeTLS {
			identities[string(secret.Data[corev1.TLSCertKey])] = "the certificate of " + secret.Name
		}
		if o.GetLabels()[api.LabelPeerRelayReplica] != "" && memapi.ResourceOf(o).Resource == "services" {
			identities[string(o.GetUID())] = "the load balancer " + o.GetName()
		}
	}
	return identities
}

// state describes the lab. It says of each device, Tailscale Service and certificate whether it is one of the earlier identities.
func (l *lab) state() state {
	objects, network := l.server.Objects(), l.tailnetState()
	d := describer{lines: state{}, names: namesOf(objects, network), earlier: l.earlier, changedAt: l.changedAt}
	for _, o := range objects {
		if resource := memapi.ResourceOf(o).Resource; resource != "leases" && resource != "events" {
			l.must(d.addObject(resource+" "+o.GetName(), o))
		}
	}
	for _, device := range network.Devices {
		d.add("device "+device.Name+".tags", fmt.Sprint(device.Tags))
		d.add("device "+device.Name+".age", d.age(device.ID))
	}
	for _, service := range network.Services {
		d.add(service.Name+".tags", fmt.Sprint(service.Tags))
		d.add(service.Name+".settings", fmt.Sprint(service.Ports, service.Annotations))
		d.add(service.Name+".age", d.age(service.Addrs[0].String()))
	}
	for _, key := range network.Keys {
		if key.Usable() && !slices.Contains(l.excusedKeys, key.ID) {
			d.add("usable auth key", key.Description)
		}
	}
	return d.lines
}

// namesOf returns the owner's name for each address, device ID, machine key and UID.
func namesOf(objects []object, network tailnet.State) map[string]string {
	names := map[string]string{}
	addresses := func(owner string, addresses []netip.Addr) {
		for i, address := range addresses {
			names[address.String()] = fmt.Sprintf("<address %d of %s>", i, owner)
		}
	}
	for _, device := range network.Devices {
		names[device.ID] = "<ID of " + device.Name + ">"
		names[device.MachineKey] = "<machine key of " + device.Name + ">"
		addresses(device.Name, device.Addresses)
	}
	for _, service := range network.Services {
		addresses(service.Name, service.Addrs)
	}
	for _, o := range objects {
		names[string(o.GetUID())] = "<UID of " + o.GetName() + ">"
		switch o := o.(type) {
		case *corev1.Service:
			names[o.Spec.ClusterIP] = "<cluster IP of " + o.Name + ">"
		case *corev1.Pod:
			for i, address := range o.Status.PodIPs {
				names[address.IP] = fmt.Sprintf("<address %d of Pod %s>", i, o.Name)
			}
		}
	}
	return names
}

type describer struct {
	lines          state
	names, earlier map[string]string
	changedAt      time.Time
}

func (d describer) age(identity string) string {
	if d.earlier[identity] != "" {
		return "older than the change"
	}
	return "new"
}

func (d describer) add(path, value string) {
	d.lines[path+" = "+d.stable(value)] = true
}

// stable replaces what differs from run to run in a text.
func (d describer) stable(text string) string {
	if !strings.ContainsAny(text, "123456789") {
		return text
	}
	text = allocated.ReplaceAllStringFunc(text, func(text string) string {
		if name, known := d.names[text]; known {
			return name
		}
		return text
	})
	return groupPort.ReplaceAllString(timestamp.ReplaceAllString(text, "<time>"), "<port>")
}

func (d describer) addObject(path string, o object) error {
	files := dataOf(o)
	o = o.DeepCopyObject().(object)
	switch o := o.(type) {
	case *corev1.Secret:
		if o.Data = nil; o.Type == corev1.SecretTypeTLS {
			certificate := files[corev1.TLSCertKey]
			files[corev1.TLSCertKey] = fmt.Append(nil, "present ", len(certificate) > 0, ", ", d.age(string(certificate)))
		}
		if key, isRecorders := files["authkey"]; isRecorders {
			files["authkey"] = fmt.Append(nil, "present ", len(key) > 0) // the file keeps a spent key
		}
	case *corev1.ConfigMap:
		o.Data, o.BinaryData = nil, nil
	case *corev1.Service:
		if o.Labels[api.LabelPeerRelayReplica] != "" {
			d.add(path+".age", d.age(string(o.UID)))
		}
	case *corev1.Pod:
		o.Spec = corev1.PodSpec{} // its revision label stands for it
		d.add(path+".age", fmt.Sprint("older than the change: ", o.CreationTimestamp.Time.Before(d.changedAt)))
	case *appsv1.StatefulSet:
		o.Spec.Template.Spec = corev1.PodSpec{} // its revision in the status stands for it
	}
	for name, content := range files {
		d.addText(path+"."+d.stable(name), string(content))
	}
	encoded, err := json.Marshal(o)
	d.addText(path, string(encoded))
	return err
}

// addText adds a value, field by field if it is JSON. The order of a list does not count.
func (d describer) addText(path, text string) {
	var decoded any
	if slices.ContainsFunc(varying, func(field string) bool { return strings.HasSuffix(path, field) }) {
		return
	}
	if strings.ContainsAny(text[:min(1, len(text))], "{[") && json.Unmarshal([]byte(text), &decoded) == nil {
		d.addValue(path, decoded)
	} else {
		d.add(path, text)
	}
}

func (d describer) addValue(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		if kind, ok := value["type"].(string); ok && value["status"] != nil {
			path += "." + kind // a condition
		}
		for key, field := range value {
			d.addValue(path+"."+d.stable(key), field)
		}
	case []any:
		for _, item := range value {
			d.addValue(path, item)
		}
	case nil:
	default:
		d.addText(path, fmt.Sprint(value))
	}
}

// inventory returns the lines that say what exists.
func (s state) inventory() state {
	lines := maps.Clone(s)
	maps.DeleteFunc(lines, func(line string, _ bool) bool { return !existence.MatchString(line) })
	return lines
}

// differences lists the lines that only one of two states has.
func (s state) differences(want state) []string {
	var lines []string
	for _, line := range slices.Sorted(maps.Keys(want)) {
		if !s[line] {
			lines = append(lines, "missing: "+line)
		}
	}
	for _, line := range slices.Sorted(maps.Keys(s)) {
		if !want[line] {
			lines = append(lines, "surplus: "+line)
		}
	}
	return lines
}
