package metrics

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

func get(t *Telemetry, path string) (int, string) {
	answer := httptest.NewRecorder()
	t.mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Code, answer.Body.String()
}

func TestHealth(t *testing.T) {
	telemetry := Discard()
	expect := func(path string, wantCode int, wantText string) {
		t.Helper()
		if code, text := get(telemetry, path); code != wantCode || !strings.Contains(text, wantText) {
			t.Errorf("%s: got %d %q, want %d %q", path, code, text, wantCode, wantText)
		}
	}
	expect("/healthz", 200, "ok")
	expect("/readyz", 503, "starting")
	telemetry.Ready("caches", func() error { return nil })
	telemetry.Alive("workers", func() error { return errors.New("stalled") })
	expect("/readyz", 200, "ok")
	expect("/healthz", 503, "workers: stalled")
}

func TestProfilerIsOptIn(t *testing.T) {
	for pprof, want := range map[bool]int{false: 404, true: 200} {
		telemetry, err := Start(t.Context(), Options{Pprof: pprof}, "operator", "v1")
		if err != nil {
			t.Fatal(err)
		}
		if code, _ := get(telemetry, "/debug/pprof/heap"); code != want {
			t.Errorf("--pprof=%t: got %d, want %d", pprof, code, want)
		}
		telemetry.Close()
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, options := range map[string]Options{
		`--log-level is "loud"`: {LogLevel: "loud"},
		`--log-format is "xml"`: {LogFormat: "xml"},
		"--metrics-listen":      {Listen: "8080"},
	} {
		if _, err := Start(t.Context(), options, "operator", "v1"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

func TestLogLinesCarryTheTraceID(t *testing.T) {
	ctx, span := sdktrace.NewTracerProvider().Tracer("").Start(t.Context(), "reconcile")
	for _, format := range []string{"text", " JSON\n"} {
		out, err := os.Create(filepath.Join(t.TempDir(), "log"))
		if err != nil {
			t.Fatal(err)
		}
		defer out.Close()
		log, err := newLogger(out, "Dev", format)
		if err != nil {
			t.Fatal(err)
		}
		log.With("key", "ledger").DebugContext(ctx, "hello")
		if line, _ := os.ReadFile(out.Name()); !strings.Contains(string(line), span.SpanContext().TraceID().String()) {
			t.Errorf("%q: no trace ID in %q", format, line)
		}
	}
}

func TestTraceparentCrossesProcesses(t *testing.T) {
	ctx, span := sdktrace.NewTracerProvider().Tracer("").Start(t.Context(), "reconcile")
	if link := Link(Traceparent(ctx)); !link.Equal(span.SpanContext().WithRemote(true)) {
		t.Errorf("got %v, want %v", link, span.SpanContext())
	}
	unsampled, _ := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample())).Tracer("").Start(t.Context(), "reconcile")
	if Traceparent(unsampled) != "" || Link("junk").IsValid() {
		t.Error("a span that nobody will see was linked")
	}
}

func TestSpansReachTheCollector(t *testing.T) {
	var mu sync.Mutex
	var received []byte
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		received, _ = io.ReadAll(r.Body)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
	telemetry, err := Start(t.Context(), Options{}, "nameserver", "v1")
	if err != nil {
		t.Fatal(err)
	}
	defer telemetry.Close()
	_, span := telemetry.Tracer.Start(t.Context(), "zone update")
	span.End()
	if err := span.TracerProvider().(*sdktrace.TracerProvider).ForceFlush(t.Context()); err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	if text := string(received); !strings.Contains(text, "zone update") || !strings.Contains(text, "tailbridge-nameserver") {
		t.Errorf("the collector got %q", text)
	}
}

// If ending a span or closing waited for the collector, this test would never finish.
func TestSilentCollectorBlocksNothing(t *testing.T) {
	release := make(chan struct{})
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer collector.Close()
	defer close(release)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "86400000")
	t.Setenv("OTEL_BSP_EXPORT_TIMEOUT", "86400000")
	telemetry, err := Start(t.Context(), Options{LogLevel: "error"}, "operator", "v1")
	if err != nil {
		t.Fatal(err)
	}
	defer telemetry.Close()
	for range 3 * sdktrace.DefaultMaxQueueSize {
		_, span := telemetry.Tracer.Start(t.Context(), "reconcile")
		if !span.IsRecording() {
			t.Fatal("tracing is off")
		}
		span.End()
	}
}

func TestVariablesChooseTheExporter(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 "
	for variables, want := range map[string]string{
		"":       "off",
		endpoint: "on",
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=GRPC":      "on",
		endpoint + "OTEL_SDK_DISABLED=True":                "off",
		endpoint + "OTEL_TRACES_EXPORTER=none":             "off",
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=http/json": "use http/protobuf or grpc",
		"OTEL_TRACES_EXPORTER=zipkin":                      "use otlp or none",
	} {
		t.Run(variables, func(t *testing.T) {
			for setting := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			got := "off"
			if exporter, err := newExporter(t.Context()); err != nil {
				got = err.Error()
			} else if exporter != nil {
				got = "on"
			}
			if !strings.HasSuffix(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestTransportCountsEveryCallAndTracesThoseUnderASpan(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	telemetry, spans := Discard(), tracetest.NewSpanRecorder()
	telemetry.Tracer = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("")
	traced, _ := telemetry.Tracer.Start(t.Context(), "reconcile")
	plain := httptest.NewRequest(http.MethodDelete, server.URL+"/api/v2/device/n123", nil)
	for _, request := range []*http.Request{plain, plain.WithContext(traced)} {
		response, err := telemetry.Transport("tailscale", http.DefaultTransport).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
	}
	if n := testutil.ToFloat64(telemetry.calls.total.WithLabelValues("tailscale", "DELETE", "device", "404")); n != 2 {
		t.Errorf("counted %v calls, want 2", n)
	}
	if ended := spans.Ended(); len(ended) != 1 || ended[0].Name() != "tailscale DELETE device" {
		t.Errorf("got the spans %v", ended)
	}
}

func TestResourceLabelHoldsNoName(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1/namespaces/shop/services/api/status":     "services",
		"/api/v1/namespaces/api/secrets":                  "secrets",
		"/api/v1/namespaces/kube-system":                  "namespaces",
		"/k8s/clusters/c-1/apis/apps/v1/statefulsets":     "statefulsets",
		"/apis/tailscale.com/v1alpha1/proxygroups/egress": "proxygroups",
		"/api/v2/tailnet/-/keys/k123":                     "keys",
		"/api/v2/oauth/token":                             "oauth",
		"/version":                                        "other",
	} {
		if got := resourceOf(path); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
