package monitoring

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailbridge/tailbridge/lab/manifest"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

const alertCases = "testdata/alerts_test.yaml"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	if out, err := exec.Command(tools.Must(t, "promtool"), "test", "rules", alertCases).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestEveryAlertHasACaseAndARunbookEntry(t *testing.T) {
	cases := string(must(os.ReadFile(alertCases)))
	var names, entries []string
	for _, alert := range must(Alerts()) {
		names = append(names, alert.Name)
		if !strings.Contains(cases, "- alertname: "+alert.Name+"\n") {
			t.Errorf("%s never fires in %s", alert.Name, alertCases)
		}
		if got, want := alert.Annotations["runbook"], "docs/runbook.md#"+strings.ToLower(alert.Name); got != want {
			t.Errorf("%s points to %q, want %q", alert.Name, got, want)
		}
	}
	for _, heading := range regexp.MustCompile(`(?m)^## (Tailbridge\w+)$`).FindAllSubmatch(must(os.ReadFile("../../docs/runbook.md")), -1) {
		entries = append(entries, string(heading[1]))
	}
	if len(names) == 0 || !slices.Equal(names, entries) {
		t.Errorf("the alerts are %q\nthe runbook has %q", names, entries)
	}
}

func TestChartShipsMonitoringOnRequest(t *testing.T) {
	render := func(values string) map[string]*unstructured.Unstructured {
		text := must(process.Output(exec.Command(tools.Must(t, "helm"), "template", "../../deploy/chart", "--set", "installCRDs=false,"+values)))
		byKind := map[string]*unstructured.Unstructured{}
		for _, object := range must(manifest.Parse([]byte(text))) {
			if object.GetLabels()["release"] == "watcher" {
				byKind[object.GetKind()] = object
			}
		}
		return byKind
	}
	if objects := render("monitoring.labels.release=watcher"); len(objects) > 0 {
		t.Errorf("by default, got %v", objects)
	}
	objects := render("monitoring.labels.release=watcher,monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboard=true")
	if len(objects) != 3 || objects["PodMonitor"] == nil {
		t.Fatalf("want a PodMonitor, a PrometheusRule and a ConfigMap, got %v", objects)
	}
	if groups, _, _ := unstructured.NestedSlice(objects["PrometheusRule"].Object, "spec", "groups"); len(groups) != 2 {
		t.Errorf("the PrometheusRule has the groups %v", groups)
	}
	dashboard, _, _ := unstructured.NestedString(objects["ConfigMap"].Object, "data", "tailbridge.json")
	if dashboard != string(must(chartFile("dashboard.json"))) || objects["ConfigMap"].GetLabels()["grafana_dashboard"] != "1" {
		t.Errorf("the ConfigMap is not the dashboard: %v", objects["ConfigMap"])
	}
}
