package sweep

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"tailscale.com/kube/k8s-proxy/conf"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/lab/internal/memapi"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// A restriction is the part of a change that takes access away.
type restriction struct {
	what  string
	holds func(*lab) bool
	// calls are the calls that the restriction needs, besides reads from Kubernetes.
	calls func(call) bool
}

func (r *restriction) needs(c call) bool {
	return !c.tailscale && c.method == http.MethodGet || r.calls(c)
}

// find returns an object in the operator's namespace or in none, or nil.
func (l *lab) find(resource, name string) object {
	for _, o := range l.server.Objects() {
		if o.GetName() == name && o.GetNamespace() != userNamespace && memapi.ResourceOf(o).Resource == resource {
			return o
		}
	}
	return nil
}

// dataOf returns the files in a Secret or a ConfigMap.
func dataOf(o object) map[string][]byte {
	files := map[string][]byte{}
	switch o := o.(type) {
	case *corev1.Secret:
		maps.Copy(files, o.Data)
	case *corev1.ConfigMap:
		maps.Copy(files, o.BinaryData)
		for key, text := range o.Data {
			files[key] = []byte(text)
		}
	}
	for key, content := range files {
		if reader, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
			files[key], _ = io.ReadAll(reader) // a short text does not match
		}
	}
	return files
}

func mentions(text string) func(object) bool {
	return func(o object) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(dataOf(o))), func(file []byte) bool { return bytes.Contains(file, []byte(text)) })
	}
}

// dropped is the removal of something from the config that proxies read.
func dropped(resource, name, text string) *restriction {
	return &restriction{
		what:  fmt.Sprintf("%s %s does not have %q", resource, name, text),
		holds: func(l *lab) bool { return !mentions(text)(l.find(resource, name)) },
		calls: func(c call) bool { return c.resource == resource && c.name == name },
	}
}

func stopped(name string) *restriction {
	return &restriction{
		what: "the StatefulSet " + name + " runs no proxy",
		holds: func(l *lab) bool {
			set, exists := l.find("statefulsets", name).(*appsv1.StatefulSet)
			return !exists || *set.Spec.Replicas == 0
		},
		calls: func(c call) bool { return c.resource == "statefulsets" && c.name == name },
	}
}

// refusedAtAdmission is the loss of an ingress group that the users' namespace could name.
func refusedAtAdmission(group string) *restriction {
	const name = "ts-ingress-" + userNamespace
	return &restriction{
		what: "the admission policy " + name + " is bound, and does not allow " + group,
		holds: func(l *lab) bool {
			policy, exists := l.find("validatingadmissionpolicies", name).(*admissionv1.ValidatingAdmissionPolicy)
			return exists && l.find("validatingadmissionpolicybindings", name) != nil && !strings.Contains(policy.Spec.Validations[0].Expression, `"`+group+`"`)
		},
		calls: func(c call) bool { return c.name == name },
	}
}

func isolated(name string) *restriction {
	return &restriction{
		what:  "the NetworkPolicy " + name + " exists",
		holds: func(l *lab) bool { return l.find("networkpolicies", name) != nil },
		calls: func(c call) bool { return c.resource == "networkpolicies" && c.name == name },
	}
}

func devicesRetagged() *restriction {
	return &restriction{
		what: "the subject's devices have " + newTag,
		holds: func(l *lab) bool {
			return !slices.ContainsFunc(l.tailnetState().Devices, func(d tailnet.Device) bool {
				return strings.HasPrefix(d.Hostname, "subject") && !slices.Equal(d.Tags, []string{newTag})
			})
		},
		calls: func(c call) bool {
			return c.resource == "oauth" || c.resource == "device" && strings.HasPrefix(c.name, "subject")
		},
	}
}

func serviceRetagged() *restriction {
	return &restriction{
		what: "svc:subject has " + newTag,
		holds: func(l *lab) bool {
			state, _ := l.registry.Topology()
			service, _ := state.Service("svc:subject")
			return slices.Equal(service.Tags, []string{newTag})
		},
		calls: func(c call) bool { return c.resource == "oauth" || c.name == "svc:subject" },
	}
}

// servesAPIAs checks that the subject, a kube-apiserver group, serves under at least one of the names.
func servesAPIAs(hostnames ...string) func(*lab) error {
	return func(l *lab) error {
		state, _ := l.registry.Topology()
		for _, hostname := range hostnames {
			_, exists := state.Service("svc:" + hostname)
			certified := len(dataOf(l.find("secrets", hostname+"."+tailnet.Domain))[corev1.TLSCertKey]) > 0
			if exists && certified && (l.servesAPI("subject-0", "svc:"+hostname) || l.servesAPI("subject-1", "svc:"+hostname)) {
				return nil
			}
		}
		return fmt.Errorf("none of %v has a Tailscale Service, a certificate and a replica that serves and advertises it", hostnames)
	}
}

func (l *lab) servesAPI(replica, service string) bool {
	config, err := conf.Load(dataOf(l.find("secrets", replica+"-config"))[kubetypes.KubeAPIServerConfigFile])
	if err != nil {
		return false
	}
	proxy := config.Parsed.APIServerProxy
	return proxy != nil && proxy.ServiceName != nil && string(*proxy.ServiceName) == service && slices.Contains(config.Parsed.AdvertiseServices, service)
}
