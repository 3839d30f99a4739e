package gateways

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
)

var (
	firstExpiry = prometheus.NewDesc("tailbridge_certificate_expiry_timestamp_seconds",
		"When the first of the certificates from users' Secrets that are being served expires, or 0 without any. Each replica reports the same.", nil, nil)
	overdue = prometheus.NewDesc("tailbridge_certificates_expiring",
		"Certificates from users' Secrets that are being served and should have been renewed by now. Each replica reports the same.", nil, nil)
)

func (c *Client) registerCertificateMetrics() {
	tables := c.op.Secrets.Index("table", func(secret *corev1.Secret) []string {
		if table.IsSecret(secret) {
			return []string{""}
		}
		return nil
	})
	c.op.Telemetry.Registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		var first, count int64
		for _, secret := range tables("") {
			for _, validity := range table.SummaryOf(secret).Certificates {
				if expires := validity.Expires.Unix(); first == 0 || expires < first {
					first = expires
				}
				if time.Now().After(validity.Overdue) {
					count++
				}
			}
		}
		out <- prometheus.MustNewConstMetric(firstExpiry, prometheus.GaugeValue, float64(first))
		out <- prometheus.MustNewConstMetric(overdue, prometheus.GaugeValue, float64(count))
	}))
}
