// Package metrics owns the logger, the Prometheus registry, the tracer and the
// health endpoints, for every mode.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"k8s.io/klog/v2"
)

// Options are the flags that all modes share.
type Options struct {
	Listen    string `name:"metrics-listen" default:":8080" help:"Address for /metrics, /healthz and /readyz. An empty address turns them off."`
	LogLevel  string `name:"log-level" env:"OPERATOR_LOGGING" default:"info" help:"Lowest level to log: debug, info, warn or error."`
	LogFormat string `name:"log-format" default:"text" help:"Format of log lines: text or json."`
	Pprof     bool   `name:"pprof" help:"Serve Go's profiler at /debug/pprof/ on the metrics address."`
}

// Telemetry is one process's logger, registry, tracer and health endpoints.
type Telemetry struct {
	// Log adds the trace ID to lines made with its Context methods.
	Log      *slog.Logger
	Registry *prometheus.Registry
	Tracer   trace.Tracer

	mux          *http.ServeMux
	server       *http.Server
	ready, alive checks
	calls        callMetrics
	flushSpans   func()
}

// Start sets up telemetry and serves it until Close. It also becomes the
// process's default for slog, klog and OpenTelemetry, so call it once, before
// making any Kubernetes client.
func Start(ctx context.Context, options Options, mode, version string) (*Telemetry, error) {
	log, err := newLogger(os.Stderr, options.LogLevel, options.LogFormat)
	if err != nil {
		return nil, err
	}
	slog.SetDefault(log)
	klog.SetSlogLogger(log)

	t := newTelemetry(log)
	t.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(t.Registry).NewGauge(prometheus.GaugeOpts{
		Name:        "tailbridge_build_info",
		Help:        "Always 1. The labels say what is running.",
		ConstLabels: prometheus.Labels{"mode": mode, "version": version, "go_version": runtime.Version()},
	}).Set(1)
	if options.Pprof {
		t.mux.HandleFunc("/debug/pprof/", pprof.Index)
		t.mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		t.mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		t.mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	if err := t.startTracing(ctx, mode, version); err != nil {
		return nil, err
	}
	if err := t.serve(options.Listen); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Discard returns telemetry for tests: it has a registry of its own, and
// logs, exports and serves nothing.
func Discard() *Telemetry {
	return newTelemetry(slog.New(slog.DiscardHandler))
}

func newTelemetry(log *slog.Logger) *Telemetry {
	registry := prometheus.NewRegistry()
	t := &Telemetry{
		Log:        log,
		Registry:   registry,
		Tracer:     noop.NewTracerProvider().Tracer(""),
		mux:        http.NewServeMux(),
		ready:      checks{whileEmpty: errors.New("starting")},
		calls:      newCallMetrics(registry),
		flushSpans: func() {},
	}
	t.mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	t.mux.Handle("/readyz", &t.ready)
	t.mux.Handle("/healthz", &t.alive)
	return t
}

func (t *Telemetry) serve(address string) error {
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	t.server = &http.Server{Handler: t.mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	t.Log.Info("Serving metrics and health", "address", listener.Addr().String())
	go func() {
		if err := t.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			t.Log.Error("The metrics server stopped", "error", err)
		}
	}()
	return nil
}

// Ready adds a check to /readyz, which fails until there is at least one.
func (t *Telemetry) Ready(name string, check func() error) { t.ready.add(name, check) }

// Alive adds a check to /healthz. A failure gets the process restarted, so a
// check must not depend on anything outside the process.
func (t *Telemetry) Alive(name string, check func() error) { t.alive.add(name, check) }

// Handle serves another path on the metrics address.
func (t *Telemetry) Handle(path string, handler http.Handler) { t.mux.Handle(path, handler) }

// Close sends the spans still waiting and stops serving.
func (t *Telemetry) Close() {
	t.flushSpans()
	if t.server != nil {
		t.server.Close()
	}
}
