package scenario

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/process"
)

// settingKinds have no children, but their status can say why a parent is not served.
var settingKinds = []string{"ProxyClass", "Tailnet", "TenantPolicy", "ProxyGroupPolicy"}

// explain logs, once, the state that helps to debug a failure. It skips anything that it cannot read, because
// the failure may have made it unreadable.
func (s *Scenario) explain() {
	s.explained.Do(func() {
		var text strings.Builder
		for _, object := range s.made {
			if _, isParent := parentKinds[object.Kind]; isParent || slices.Contains(settingKinds, object.Kind) {
				text.WriteString(object.describe())
			}
		}
		if state, err := s.Admin.State(s.Ctx); err == nil {
			for _, device := range state.Devices {
				if strings.Contains(device.Name, s.ID) || slices.Contains(device.Tags, s.Tag) {
					fmt.Fprintf(&text, "--- device %s: online %t, %v, %v, routes %v\n", device.Name, device.Online, device.Addresses, device.Tags, device.Routes)
				}
			}
		}
		fmt.Fprintf(&text, "--- the operators' log lines about %s\n%s\n", s.ID, s.operatorLog())
		s.Logf("the state at the failure (the lab's own logs are in %s):\n%s", s.Lab.Dir, text.String())
	})
}

func (o *Object) describe() string {
	var text strings.Builder
	if stored, err := o.resource.Get(o.s.Ctx, o.Name, metav1.GetOptions{}); err == nil {
		status, _ := yaml.Marshal(stored.Object["status"])
		fmt.Fprintf(&text, "--- %s, annotations %v, status:\n%s", o, stored.GetAnnotations(), status)
	}
	if events, err := o.s.Lab.Client.CoreV1().Events(o.Namespace).List(o.s.Ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + o.Name}); err == nil {
		for _, event := range events.Items {
			fmt.Fprintf(&text, "event: %s: %s\n", event.Reason, event.Message)
		}
	}
	return text.String() + o.s.Lab.DescribePods(o.s.Ctx, cluster.Namespace, o.childSelector())
}

func (s *Scenario) operatorLog() string {
	pods := s.Lab.Client.CoreV1().Pods(cluster.Namespace)
	operators, err := pods.List(s.Ctx, metav1.ListOptions{LabelSelector: Operators})
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, pod := range operators.Items {
		log, _ := pods.GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(5000))}).DoRaw(s.Ctx)
		for line := range strings.Lines(string(log)) {
			if strings.Contains(line, s.ID) {
				lines = append(lines, line)
			}
		}
	}
	slices.Sort(lines) // they begin with the time
	return process.Tail([]byte(strings.Join(lines, "")), 30)
}
