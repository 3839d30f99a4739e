package monitoring

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/lab/tools"
)

// Alert is one of the chart's alerting rules.
type Alert struct {
	Name        string `json:"alert"`
	Expr        string
	Annotations map[string]string
}

func chartFile(name string) ([]byte, error) {
	root, err := tools.Root()
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(root, "deploy", "chart", "files", name))
}

// Alerts returns the chart's alerts.
func Alerts() (alerts []Alert, err error) {
	text, err := chartFile("alerts.yaml")
	if err != nil {
		return nil, err
	}
	var file struct{ Groups []struct{ Rules []Alert } }
	err = yaml.Unmarshal(text, &file)
	for _, group := range file.Groups {
		alerts = append(alerts, group.Rules...)
	}
	return alerts, err
}

// DashboardQueries returns the dashboard's expressions as Grafana would send them.
func DashboardQueries() (queries []string, err error) {
	text, err := chartFile("dashboard.json")
	if err != nil {
		return nil, err
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	err = yaml.Unmarshal(text, &dashboard)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	return queries, err
}

var selector = regexp.MustCompile(`\b(tailbridge|process)_\w+(\{[^}]*\})?`)

// Selectors returns the series selectors in an expression.
func Selectors(expression string) []string { return selector.FindAllString(expression, -1) }
