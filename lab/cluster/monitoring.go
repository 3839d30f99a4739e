package cluster

import (
	"context"
	"net"
	"os"

	"github.com/tailbridge/tailbridge/lab/monitoring"
)

const collectorAddress = NodeIPv4 + ":4318"

// tracingValues send spans to the lab's Jaeger, without the usual five seconds of batching.
const tracingValues = `
operatorConfig:
  extraEnv:
    - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://` + collectorAddress + `"}
    - {name: OTEL_BSP_SCHEDULE_DELAY, value: "1000"}
`

// startMonitoring runs Prometheus and Jaeger, and writes the values that make every later Install turn tracing on.
func (l *Lab) startMonitoring(ctx context.Context) error {
	stop, err := monitoring.Start(ctx, monitoring.Config{
		Dir: l.Dir, Network: l.Network(), Client: l.Client, Collector: collectorAddress, Dial: l.DialContext,
	})
	if err != nil {
		return err
	}
	l.cleanup = append(l.cleanup, stop)
	return os.WriteFile(l.Path("values.yaml"), []byte(tracingValues), 0o600)
}

// Offer makes a web server inside the lab reachable on the host's loopback
// until the lab stops, and returns its URL.
func (l *Lab) Offer(address string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	l.cleanup = append(l.cleanup, func() { listener.Close() })
	go l.Forward(listener, address)
	return "http://" + listener.Addr().String(), nil
}
