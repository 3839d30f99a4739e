package continuity

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

var (
	group  = api.GroupRef("edge")
	wiki   = api.Ref{Kind: api.KindIngress, Namespace: "shop", Name: "wiki"}
	ledger = api.Ref{Kind: api.KindService, Namespace: "shop", Name: "ledger"}
)

// scene is a model of a group with two replicas, which serves wiki to the tailnet and ledger to the cluster.
type scene struct {
	*model
	now time.Time
}

func newScene(t *testing.T) *scene {
	s := &scene{model: newModel(), now: time.Now()}
	for i := range 2 {
		s.put(node(i, true), pod(i, "first", true), state(i, fmt.Sprint("n", i)), config(i, "svc:wiki"))
	}
	s.put(groupConfig("/", 10000), certificate("issued"), record("ledger.lab.ts.net"), endpoints(0, 1))
	for parent, hostname := range map[api.Ref]string{group: "", wiki: "wiki", ledger: ""} {
		if err := s.protect(parent, hostname); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func (s *scene) put(objects ...metav1.Object) {
	for _, object := range objects {
		s.step++
		s.observe(s.now, object, false)
	}
}

func (s *scene) remove(objects ...metav1.Object) {
	for _, object := range objects {
		s.step++
		s.observe(s.now, object, true)
	}
}

func (s *scene) call(op tailnet.Op, target string, status int) {
	s.observeChange(tailnet.Change{Op: op, Target: target, Status: status})
}

// failLogins has the test delete a Pod, and the operator delete the next ones after these pauses.
func (s *scene) failLogins(pauses ...time.Duration) {
	s.excused[pod(0, "first", true).UID] = true
	for i, pause := range pauses {
		s.put(pod(0, fmt.Sprint(i), false))
		s.now = s.now.Add(pause)
		s.remove(pod(0, fmt.Sprint(i), false))
	}
}

func memberChild(member api.Ref, name string) metav1.ObjectMeta {
	meta := member.Child("tailscale", name)
	meta.Labels[api.LabelProxyGroup] = group.Name
	return meta
}

func statusOf(is bool) corev1.ConditionStatus {
	if is {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func node(i int, ready bool) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node", i)}, Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: statusOf(ready)}},
	}}
}

func pod(i int, generation string, ready bool) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: group.Child("tailscale", fmt.Sprint("edge-", i)), Spec: corev1.PodSpec{NodeName: fmt.Sprint("node", i)}}
	p.UID, p.Status.PodIPs = types.UID(p.Name+generation), []corev1.PodIP{{IP: fmt.Sprint("10.0.0.", i)}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: statusOf(ready)}, {Type: corev1.PodReady, Status: statusOf(ready)}}
	return p
}

func state(i int, device string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: group.Child("tailscale", fmt.Sprint("edge-", i)), Data: map[string][]byte{"device_id": []byte(device)}}
}

func withMachineKey(state *corev1.Secret, key string) *corev1.Secret {
	state.Data["_machinekey"] = []byte(key)
	return state
}

func config(i int, advertised string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: group.Child("tailscale", fmt.Sprintf("edge-%d-config", i)), Data: map[string][]byte{
		api.GroupConfigKey: fmt.Appendf(nil, `{"AdvertiseServices":[%q],"AdvertiseRoutes":["10.8.0.0/16"]}`, advertised),
	}}
}

func groupConfig(path string, port int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: group.Child("tailscale", "edge-config"), BinaryData: map[string][]byte{
		"serve-config.json": fmt.Appendf(nil, `{"Services":{"svc:wiki":{"path":%q}}}`, path),
		"egress-services":   fmt.Appendf(nil, `{"shop-ledger":{"port":%d}}`, port),
	}}
}

func certificate(content string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: memberChild(wiki, "wiki.lab.ts.net"), Data: map[string][]byte{corev1.TLSCertKey: []byte(content)}}
	secret.Labels[api.LabelSecretType] = "certs"
	return secret
}

func record(name string) *corev1.Service {
	service := &corev1.Service{ObjectMeta: memberChild(ledger, "ts-ledger")}
	service.Annotations[api.AnnotationDNSName] = name
	return service
}

func endpoints(replicas ...int) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: memberChild(ledger, "ts-ledger-ipv4")}
	for _, i := range replicas {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("10.0.0.", i)}})
	}
	return slice
}

var histories = map[string]struct {
	happen func(*scene)
	want   []Check
}{
	"the same objects are written again": {func(s *scene) { s.put(state(0, "n0"), config(0, "svc:wiki"), groupConfig("/", 10000), endpoints(1, 0)) }, nil},

	"a device is deleted":          {func(s *scene) { s.call(tailnet.OpDeleteDevice, "n1", http.StatusOK) }, []Check{Device}},
	"its deletion fails":           {func(s *scene) { s.call(tailnet.OpDeleteDevice, "n1", http.StatusBadGateway) }, nil},
	"another's device is deleted":  {func(s *scene) { s.call(tailnet.OpDeleteDevice, "n7", http.StatusOK) }, nil},
	"a device is replaced":         {func(s *scene) { s.put(state(0, "n7")) }, []Check{Device}},
	"a state Secret is deleted":    {func(s *scene) { s.remove(state(0, "n0")) }, []Check{Device}},
	"a Service is deleted":         {func(s *scene) { s.call(tailnet.OpDeleteService, "svc:wiki", http.StatusOK) }, []Check{Service}},
	"a certificate is deleted":     {func(s *scene) { s.remove(certificate("issued")) }, []Check{Certificate}},
	"a certificate is emptied":     {func(s *scene) { s.put(certificate("")) }, []Check{Certificate}},
	"a record gets another name":   {func(s *scene) { s.put(record("books.lab.ts.net")) }, []Check{Record}},
	"a member's entry changes":     {func(s *scene) { s.put(groupConfig("/", 10001)) }, []Check{Config}},
	"a group's config is deleted":  {func(s *scene) { s.remove(groupConfig("/", 10000)) }, []Check{Config, Config}},
	"an advertisement comes back":  {func(s *scene) { s.put(config(1, "svc:new"), config(1, "svc:wiki")) }, []Check{Advertisement}},
	"a healthy endpoint is gone":   {func(s *scene) { s.put(endpoints(0)) }, []Check{Endpoint}},
	"an unready replica is spared": {func(s *scene) { s.put(pod(1, "first", false), endpoints(0), config(1, "")) }, nil},

	"a failure is acted on after it has ended":  {func(s *scene) { s.put(pod(1, "first", false), pod(1, "first", true), endpoints(0)) }, nil},
	"a replica on a NotReady Node is withdrawn": {func(s *scene) { s.put(node(1, false), endpoints(0), config(1, "")) }, nil},
	"the other replica is withdrawn instead":    {func(s *scene) { s.put(node(1, false), endpoints(1)) }, []Check{Endpoint}},
	"the last replica is withdrawn for its Node": {func(s *scene) {
		s.put(node(0, false), node(1, false), endpoints(0), config(1, ""), endpoints(), config(0, ""))
	}, []Check{Endpoint, Advertisement}},
	"a Pod's events were missed": {func(s *scene) {
		s.markUncertain(pod(1, "first", true))
		s.put(endpoints(0))
	}, nil},

	"a running Pod is deleted":        {func(s *scene) { s.remove(pod(0, "first", true)) }, []Check{Restart}},
	"a running Pod is found replaced": {func(s *scene) { s.put(pod(0, "second", true)) }, []Check{Restart}},
	"a renewal restarts each Pod in turn": {func(s *scene) {
		s.put(certificate("renewed"), pod(0, "second", true), pod(1, "second", true))
	}, nil},
	"a renewal restarts two Pods at once": {func(s *scene) {
		s.put(certificate("renewed"), pod(0, "second", false), pod(1, "second", false))
	}, []Check{Restart}},
	"a renewal restarts a Pod twice": {func(s *scene) {
		s.put(certificate("renewed"), pod(1, "second", true), pod(1, "third", true))
	}, []Check{Restart}},
	"failed logins are retried with backoff": {func(s *scene) { s.failLogins(0, 10*time.Second, 20*time.Second, 40*time.Second, time.Minute) }, nil},
	"failed logins are retried without":      {func(s *scene) { s.failLogins(0, time.Second, time.Second) }, []Check{Backoff}},

	"a released member is removed, and its neighbour's record too": {func(s *scene) {
		s.release([]api.Ref{wiki})
		s.put(config(0, ""), config(1, ""), groupConfig("/new", 10000), record(""))
		s.call(tailnet.OpDeleteService, "svc:wiki", http.StatusOK)
	}, []Check{Record}},
	"a released group takes its members along": {func(s *scene) {
		s.release([]api.Ref{group})
		s.remove(pod(0, "first", true), state(0, "n0"), certificate("issued"), record(""), endpoints())
	}, nil},
	"a device's machine key is replaced": {func(s *scene) {
		s.put(withMachineKey(state(0, "n0"), "first"), withMachineKey(state(0, "n0"), "second"))
	}, []Check{Device}},
	"an added replica replaces a machine key with which it never joined": {func(s *scene) {
		s.scale(group, 3)
		s.put(withMachineKey(state(2, ""), "first"), withMachineKey(state(2, ""), "second"))
	}, nil},
	"scaling down removes the last replica": {func(s *scene) {
		s.scale(group, 1)
		s.put(endpoints(0))
		s.remove(config(1, ""), pod(1, "first", true), state(1, "n1"))
		s.call(tailnet.OpDeleteDevice, "n1", http.StatusOK)
	}, nil},
	"scaling down disturbs the first replica": {func(s *scene) {
		s.scale(group, 1)
		s.put(config(0, ""))
		s.call(tailnet.OpDeleteDevice, "n0", http.StatusOK)
	}, []Check{Advertisement, Device}},
}

func TestEachCheckFiresOnlyWhenItShould(t *testing.T) {
	for name, history := range histories {
		s := newScene(t)
		history.happen(s)
		var got []Check
		for _, violation := range s.violations {
			got = append(got, violation.Check)
		}
		if !slices.Equal(got, history.want) {
			t.Errorf("%s: got %q, want %q", name, s.violations, history.want)
		}
	}
}

func TestAParentWithNothingCannotBeProtected(t *testing.T) {
	if err := newScene(t).protect(api.GroupRef("absent"), ""); err == nil {
		t.Error("a check that could never fail was accepted")
	}
}

func TestARemovalIsCompleteOnlyWhenNothingLeadsToTheParent(t *testing.T) {
	s := newScene(t)
	for _, step := range []struct {
		change metav1.Object
		parent api.Ref
		words  []string
		want   string
	}{
		{config(0, ""), wiki, nil, "svc:wiki in Secret edge-1-config"},
		{config(1, ""), wiki, []string{"advertisement"}, ""},
		{config(1, ""), wiki, nil, "serve-config.json"},
		{groupConfig("/other", 10001), wiki, nil, ""},
		{record(""), ledger, nil, "the endpoint 10.0.0.0"},
		{endpoints(), ledger, nil, ""},
		{endpoints(), ledger, []string{"mistyped"}, "had nothing"},
		{pod(0, "first", false), group, []string{"route"}, "10.8.0.0/16 in Secret edge-1-config"},
		{pod(0, "first", false), group, nil, "the Pod edge-1"},
		{pod(1, "first", false), group, nil, ""},
	} {
		s.put(step.change)
		if err := s.withdrawn(step.parent, step.words); (err == nil) != (step.want == "") || err != nil && !strings.Contains(err.Error(), step.want) {
			t.Errorf("after %s, for %s %q: got %v, want %q", describe(step.change), step.parent, step.words, err, step.want)
		}
	}
}
