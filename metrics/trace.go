package metrics

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

// flushTimeout is the longest that an unreachable collector can delay an exit.
const flushTimeout = time.Second

// startTracing exports spans if the OTEL_* variables ask for it. Spans are
// sent in batches from a bounded queue and dropped when it is full, so no
// caller ever waits for the collector.
func (t *Telemetry) startTracing(ctx context.Context, mode, version string) error {
	exporter, err := newExporter(ctx)
	if exporter == nil || err != nil {
		return err
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "tailbridge-"+mode), attribute.String("service.version", version)),
		resource.WithHost(),
		resource.WithFromEnv(),
	)
	if err != nil {
		return fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	warnings := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		warnings.Do(func() { t.Log.Warn("Traces are not reaching the collector", "error", err) })
	}))
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	otel.SetTracerProvider(provider)
	t.Tracer = provider.Tracer("github.com/tailbridge/tailbridge")
	t.flushSpans = func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}
	return nil
}

// newExporter returns nil when tracing is off. It reads the variables that
// choose an exporter, which the Go SDK leaves to its caller; the exporter
// reads the rest.
func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	kind := keyword(os.Getenv("OTEL_TRACES_EXPORTER"))
	switch {
	case kind == "none", keyword(os.Getenv("OTEL_SDK_DISABLED")) == "true":
		return nil, nil
	case kind == "" && otlpSetting("ENDPOINT") == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q: use otlp or none", kind)
	}
	switch protocol := keyword(otlpSetting("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q: use http/protobuf or grpc", protocol)
	}
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// HasChildren reports whether any span has been started under one that is being recorded.
func HasChildren(span trace.Span) bool {
	recorded, ok := span.(sdktrace.ReadOnlySpan)
	return ok && recorded.ChildSpanCount() > 0
}

// Traceparent returns the context's span in W3C Trace Context form, for
// another process to continue. It is empty unless the span is being exported.
func Traceparent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// Link is the inverse of Traceparent. Empty or malformed text gives a span
// context that is not valid.
func Link(traceparent string) trace.SpanContext {
	carrier := propagation.MapCarrier{"traceparent": traceparent}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}
