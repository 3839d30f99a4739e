package node

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
)

// reportTables adds a built-in proxy's status to edit. The status lists the route tables that the proxy's config
// names and whose Secrets exist. The proxy is dedicated or in an ingress group.
func (n *Node) reportTables(pod *corev1.Pod, edit stateEdit) {
	if pod.Annotations[api.AnnotationRuntime] != api.RuntimeBuiltin {
		return
	}
	const configKey = "tailbridge.json"
	type site struct{ Table struct{ Secret string } }
	var config struct {
		Device   site
		Services map[string]site
	}
	// A missing config names no route tables.
	if configMap, err := n.configMaps.Get(pod.Labels[api.LabelParentName] + "-ingress-config"); err == nil {
		_ = json.Unmarshal(configMap.BinaryData[configKey], &config)
	} else if secret, err := n.secrets.Get(pod.Name); err == nil {
		_ = json.Unmarshal(secret.Data[configKey], &config)
	}
	report := struct {
		PodUID string   `json:"podUID"`
		Tables []string `json:"tables,omitempty"`
	}{PodUID: string(pod.UID)}
	for _, one := range append(slices.Collect(maps.Values(config.Services)), config.Device) {
		if _, err := n.secrets.Get(one.Table.Secret); err == nil {
			report.Tables = append(report.Tables, one.Table.Secret)
		}
	}
	slices.Sort(report.Tables)
	edit["tailbridge-report.json"], _ = json.Marshal(report)
}
