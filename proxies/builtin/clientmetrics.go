package builtin

import (
	"bytes"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"tailscale.com/client/local"
)

// clientMetrics adds the tailscaled_ series that Tailscale's image serves, which users' dashboards rely on.
type clientMetrics struct{ client *local.Client }

// Describe sends nothing, because the set of series changes over time.
func (clientMetrics) Describe(chan<- *prometheus.Desc) {}

func (c clientMetrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	// On an error, the proxy's own series are still served.
	text, _ := c.client.UserMetrics(ctx)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, _ := parser.TextToMetricFamilies(bytes.NewReader(text))
	for name, family := range families {
		for _, series := range family.GetMetric() {
			labels := prometheus.Labels{}
			for _, label := range series.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			kind, value := prometheus.GaugeValue, series.GetGauge().GetValue()+series.GetUntyped().GetValue()
			if family.GetType() == dto.MetricType_COUNTER {
				kind, value = prometheus.CounterValue, series.GetCounter().GetValue()
			}
			if metric, err := prometheus.NewConstMetric(prometheus.NewDesc(name, family.GetHelp(), nil, labels), kind, value); err == nil {
				out <- metric
			}
		}
	}
}
