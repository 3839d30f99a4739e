//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/monitoring"
	"github.com/tailbridge/tailbridge/lab/scenario"
)

// hasSeries is a check that Prometheus has a result for an expression.
func hasSeries(expression string) func() error {
	return func() error {
		series, err := monitoring.Query(expression)
		if err == nil && len(series) == 0 {
			return fmt.Errorf("no result for %s", expression)
		}
		return err
	}
}

// applyObservedEgress creates a proxy, so that the metrics have something to count.
func applyObservedEgress(s *scenario.Scenario) *scenario.Object {
	service := s.Apply(`
apiVersion: v1
kind: Service
metadata: {name: books, annotations: {tailscale.com/tailnet-fqdn: books-$ID.$DOMAIN}}
spec: {type: ExternalName, externalName: pending.invalid, ports: [{port: 443}]}`)
	service.AwaitTrue(api.ConditionProxyReady)
	return service
}

func TestPrometheusAndJaegerTellAServicesStory(t *testing.T) {
	s := scenario.Shared(t)
	s.Machine("books")
	service := applyObservedEgress(s)
	s.Eventually("a Pod reaches the machine", s.Client().Fetches("https://"+s.FQDN("books")))

	s.Eventually("one trace runs from the queue to the zone", func() error {
		traces, err := monitoring.Traces("tailbridge-operator", "tailbridge.key", service.Ref().String())
		errs := []error{err, fmt.Errorf("%d traces", len(traces))}
		for _, trace := range traces {
			err := scenario.Contains(strings.Join(trace.Steps(), "\n"),
				"tailbridge-operator: queue", "tailbridge-operator: reconcile proxies", "tailbridge-operator: tailscale POST keys",
				"tailbridge-operator: kubernetes POST statefulsets", "tailbridge-nameserver: zone update")
			if err == nil {
				return nil
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})

	for _, page := range []string{monitoring.PrometheusAddress + "/classic/graph", monitoring.JaegerAddress + "/search"} {
		body, err := scenario.Get(s.Ctx, &http.Client{Transport: &http.Transport{}}, "http://"+page)
		s.Must(errors.Join(err, scenario.Contains(body, "<script")))
	}
	for _, mode := range []string{"operator", "nameserver"} {
		s.Eventually("both replicas are scraped", hasSeries(fmt.Sprintf(`count(tailbridge_build_info{mode=%q}) == 2`, mode)))
	}
	queries, err := monitoring.DashboardQueries()
	s.Must(err)
	alerts, err := monitoring.Alerts()
	s.Must(err)
	if len(queries) == 0 || len(alerts) == 0 {
		t.Fatalf("read %d queries and %d alerts", len(queries), len(alerts))
	}
	for _, query := range queries {
		s.Eventually("the dashboard's query has an answer", hasSeries(query))
	}
	for _, alert := range alerts {
		queries = append(queries, alert.Expr)
	}
	// A status code gets its series with the first call that ends in it.
	failureCodes := regexp.MustCompile(`code=~"error[^"]*"`)
	for _, query := range queries {
		for _, selector := range monitoring.Selectors(query) {
			s.Eventually("the series exists", hasSeries(failureCodes.ReplaceAllString(selector, `code="200"`)))
		}
	}
}

func TestStoppingTheOperatorsFiresTheAlert(t *testing.T) {
	s := scenario.Exclusive(t)
	const firing = `ALERTS{alertname="TailbridgeOperatorDown", alertstate="firing"}`
	s.Eventually("no critical alert fires", hasSeries(`absent(ALERTS{severity="critical"}) and on () tailbridge_shards_owned`))
	s.ScaleOperators(0)
	s.Eventually("the alert fires", hasSeries(firing))
	s.ScaleOperators(2)
	s.Eventually("the alert ends", hasSeries("absent("+firing+")"))
}
