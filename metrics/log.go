package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/lmittmann/tint"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/term"
)

// Nothing is more verbose than debug: below it, client-go logs request bodies.
var levels = map[string]slog.Level{
	"dev":   slog.LevelDebug, // a value of OPERATOR_LOGGING in Tailscale's operator
	"debug": slog.LevelDebug,
	"":      slog.LevelInfo,
	"info":  slog.LevelInfo,
	"warn":  slog.LevelWarn,
	"error": slog.LevelError,
}

func newLogger(out *os.File, levelName, format string) (*slog.Logger, error) {
	level, ok := levels[keyword(levelName)]
	if !ok {
		return nil, fmt.Errorf("--log-level is %q: use debug, info, warn or error", levelName)
	}
	switch keyword(format) {
	case "json":
		return slog.New(withTrace{slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level})}), nil
	case "text", "":
		return slog.New(withTrace{tint.NewTextHandler(out, &tint.Options{
			Level:      level,
			TimeFormat: "2006-01-02 15:04:05.000",
			NoColor:    !term.IsTerminal(int(out.Fd())),
		})}), nil
	}
	return nil, fmt.Errorf("--log-format is %q: use text or json", format)
}

// keyword normalises a setting whose value is one of a few words.
func keyword(value string) string { return strings.ToLower(strings.TrimSpace(value)) }

// withTrace adds the ID of the context's trace to each line.
type withTrace struct{ slog.Handler }

func (h withTrace) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		record = record.Clone()
		record.AddAttrs(slog.String("trace_id", span.TraceID().String()))
	}
	return h.Handler.Handle(ctx, record)
}

func (h withTrace) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withTrace{h.Handler.WithAttrs(attrs)}
}

func (h withTrace) WithGroup(name string) slog.Handler {
	return withTrace{h.Handler.WithGroup(name)}
}
