package node

import (
	"bytes"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// reportRules reports the rules in a group's ConfigMap as applied. Every egress target resolves, except those
// whose name begins with "gone".
func (n *Node) reportRules(pod *corev1.Pod, edit stateEdit) {
	addresses := fmt.Sprintf(`"podIPv4":%q,"podIPv6":%q`, pod.Status.PodIPs[0].IP, pod.Status.PodIPs[1].IP)
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		configMap, err := n.configMaps.Get(volume.ConfigMap.Name)
		if err != nil {
			continue
		}
		if rules := configMap.BinaryData["ingress-config.json"]; len(rules) > 0 {
			edit["ingress-config.json"] = fmt.Appendf(nil, `{"configs":%s,%s}`, rules, addresses)
		}
		var services map[string]*struct {
			Ports            json.RawMessage `json:"ports"`
			TailnetTarget    json.RawMessage `json:"tailnetTarget"`
			TailnetTargetIPs []string        `json:"tailnetTargetIPs"`
		}
		if json.Unmarshal(configMap.BinaryData["egress-services"], &services) != nil {
			continue
		}
		for _, service := range services {
			if !bytes.Contains(service.TailnetTarget, []byte(`"gone`)) {
				service.TailnetTargetIPs = []string{"192.0.2.99", "2001:db8::99"} // as if behind a subnet router, since the tailnet lacks the target
			}
		}
		applied, _ := json.Marshal(services)
		edit["egress-services"] = fmt.Appendf(nil, `{%s,"services":%s}`, addresses, applied)
	}
}
