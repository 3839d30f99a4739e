package server

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tailbridge/tailbridge/dns/internal/zone"
	"github.com/tailbridge/tailbridge/metrics"
)

// The values that get a label of their own, commonest first. The rest are "other".
var (
	countedTypes  = [...]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeHTTPS, dns.TypeSRV, dns.TypeTXT, dns.TypeSOA, dns.TypeNS}
	countedRcodes = [...]int{dns.RcodeSuccess, dns.RcodeNameError, dns.RcodeServerFailure, dns.RcodeRefused, dns.RcodeFormatError}
)

// Why a message or a connection got no reply.
const (
	dropNotQuery   = "not_a_query"
	dropSendFailed = "send_failed"
	dropTooLong    = "too_long"
	dropTCPLimit   = "tcp_limit"
)

// observer records queries in metrics and spans, never in logs, which a flood
// would fill. Series are resolved beforehand so that counting allocates nothing.
type observer struct {
	queries     [2][len(countedTypes) + 1][len(countedRcodes) + 1]prometheus.Counter
	durations   [2]prometheus.Observer
	forwards    [len(countedRcodes) + 1]prometheus.Counter
	drops       map[string]prometheus.Counter
	connections prometheus.Gauge

	tracer     trace.Tracer
	traceRatio float64
}

func newObserver(telemetry *metrics.Telemetry, traceRatio float64) *observer {
	factory := promauto.With(telemetry.Registry)
	queries := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "tailbridge_dns_queries_total", Help: "DNS queries answered, by transport, type and response code.",
	}, []string{"transport", "type", "rcode"})
	durations := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "tailbridge_dns_query_duration_seconds", Help: "Time from reading a DNS query to sending its reply.",
		Buckets: prometheus.ExponentialBuckets(25e-6, 4, 10),
	}, []string{"transport"})
	forwards := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "tailbridge_dns_forwarded_queries_total", Help: "DNS queries passed to a forwarder, by the response code that the client got.",
	}, []string{"rcode"})
	drops := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "tailbridge_dns_dropped_total", Help: "DNS messages and connections that got no reply, by reason.",
	}, []string{"reason"})
	o := &observer{tracer: telemetry.Tracer, traceRatio: traceRatio, drops: map[string]prometheus.Counter{}}
	o.connections = factory.NewGauge(prometheus.GaugeOpts{Name: "tailbridge_dns_tcp_connections", Help: "Open DNS connections over TCP."})

	for _, reason := range []string{dropNotQuery, dropSendFailed, dropTooLong, dropTCPLimit} {
		o.drops[reason] = drops.WithLabelValues(reason)
	}
	for r, rcode := range labels(countedRcodes[:], dns.RcodeToString) {
		o.forwards[r] = forwards.WithLabelValues(rcode)
		for _, over := range []zone.Transport{zone.UDP, zone.TCP} {
			o.durations[over] = durations.WithLabelValues(over.String())
			for t, qtype := range labels(countedTypes[:], dns.TypeToString) {
				o.queries[over][t][r] = queries.WithLabelValues(over.String(), qtype, rcode)
			}
		}
	}
	return o
}

// labels returns the label values in the order of slot.
func labels[T comparable](counted []T, names map[T]string) []string {
	var values []string
	for _, code := range counted {
		values = append(values, names[code])
	}
	return append(values, "other")
}

func slot[T comparable](counted []T, code T) int {
	if i := slices.Index(counted, code); i >= 0 {
		return i
	}
	return len(counted)
}

func (o *observer) dropped(reason string) { o.drops[reason].Inc() }

func (o *observer) forwarded(outcome zone.Outcome) {
	o.forwards[slot(countedRcodes[:], outcome.Rcode)].Inc()
}

func (o *observer) answered(reply []byte, outcome zone.Outcome, over zone.Transport, start time.Time, took time.Duration) {
	o.queries[over][slot(countedTypes[:], outcome.Type)][slot(countedRcodes[:], outcome.Rcode)].Inc()
	o.durations[over].Observe(took.Seconds())
	if rand.Float64() < o.traceRatio {
		o.span(reply, outcome, over, start, took)
	}
}

// span is made after the fact, so queries that are not sampled pay nothing for it.
func (o *observer) span(reply []byte, outcome zone.Outcome, over zone.Transport, start time.Time, took time.Duration) {
	_, span := o.tracer.Start(context.Background(), "dns query", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(start))
	defer span.End(trace.WithTimestamp(start.Add(took)))
	var message dns.Msg
	if !span.IsRecording() || message.Unpack(reply) != nil {
		return
	}
	span.SetAttributes(
		attribute.String("network.transport", over.String()),
		attribute.String("dns.question.type", dns.Type(outcome.Type).String()),
		attribute.String("dns.response.code", dns.RcodeToString[outcome.Rcode]),
		attribute.Int("dns.response.answers", len(message.Answer)),
	)
	for _, question := range message.Question {
		span.SetAttributes(attribute.String("dns.question.name", question.Name))
	}
}
