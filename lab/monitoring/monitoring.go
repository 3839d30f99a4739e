// Package monitoring runs a real Prometheus and a real Jaeger inside a lab's network, and queries them.
package monitoring

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// Addresses inside the lab's network.
const (
	PrometheusAddress = "127.0.0.1:9090"
	JaegerAddress     = "127.0.0.1:16686"
	zipkinAddress     = "127.0.0.1:9411"
)

// Config says which lab to monitor.
type Config struct {
	Dir       string // for logs and data
	Network   string // the path of the lab's network namespace
	Client    kubernetes.Interface
	Collector string // the address, reachable from Pods, that takes OTLP over HTTP
	// Dial connects to an address inside the lab.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

const scrapeConfig = `
global: {scrape_interval: 3s, evaluation_interval: 3s}
rule_files: [alerts.yaml]
scrape_configs: [{job_name: pods, http_sd_configs: [{url: "http://%s/targets", refresh_interval: 3s}]}]
`

// Start runs both programs until stop is called or this process ends.
func Start(ctx context.Context, config Config) (stop func(), err error) {
	if err := config.writePrometheusFiles(); err != nil {
		return nil, err
	}
	pages, err := prometheusPages(ctx)
	if err != nil {
		return nil, err
	}
	var stops []func()
	stop = func() {
		for _, stop := range stops {
			stop()
		}
	}
	client := &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DialContext: config.Dial}}
	for _, program := range []struct {
		name, address string
		args          []string
	}{
		{"prometheus", PrometheusAddress, []string{
			"--config.file=" + filepath.Join(config.Dir, "prometheus.yaml"), "--storage.tsdb.path=" + filepath.Join(config.Dir, "prometheus"),
			"--storage.tsdb.retention.time=6h", "--web.listen-address=" + PrometheusAddress, "--web.local-assets=" + pages,
		}},
		{"jaeger", JaegerAddress, []string{
			"--collector.zipkin.host-port=" + zipkinAddress, "--query.http-server.host-port=" + JaegerAddress, "--memory.max-traces=50000",
		}},
	} {
		p, err := config.run(ctx, program.name, program.args)
		if err == nil {
			stops = append(stops, p.Kill)
			err = p.Await(ctx, func(ctx context.Context) error { return answers(ctx, client, program.address) })
		}
		if err != nil {
			stop()
			return nil, err
		}
	}

	collector, err := config.collect(client)
	if err != nil {
		stop()
		return nil, err
	}
	stops = append(stops, func() { collector.Close() })
	return stop, nil
}

func (c Config) collect(client *http.Client) (*http.Server, error) {
	var listener net.Listener
	if err := process.InNetwork(c.Network, func() (err error) {
		listener, err = net.Listen("tcp", c.Collector)
		return err
	}); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/v1/traces", translator{client, "http://" + zipkinAddress + "/api/v2/spans"})
	mux.Handle("/targets", targets{c.Client})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	return server, nil
}

// writePrometheusFiles gives Prometheus the chart's alerts, with one change:
// they fire after seconds. Their real delays are for promtool's tests.
func (c Config) writePrometheusFiles() error {
	alerts, err := chartFile("alerts.yaml")
	if err != nil {
		return err
	}
	alerts = regexp.MustCompile(`(?m)^( +for:) .*$`).ReplaceAll(alerts, []byte("$1 3s"))
	return errors.Join(
		os.WriteFile(filepath.Join(c.Dir, "alerts.yaml"), alerts, 0o600),
		os.WriteFile(filepath.Join(c.Dir, "prometheus.yaml"), fmt.Appendf(nil, scrapeConfig, c.Collector), 0o600),
	)
}

// prometheusPages returns the directory of the web interface in Debian's package. It has symbolic links to
// JavaScript packages, and those that the host already has were not unpacked, so their links are pointed at the
// host's copies.
func prometheusPages(ctx context.Context) (string, error) {
	pages, err := tools.File(ctx, "prometheus-pages")
	if err != nil {
		return "", err
	}
	links, err := filepath.Glob(filepath.Join(pages, "static", "*"))
	for _, link := range links {
		if _, missing := os.Stat(link); missing != nil {
			err = errors.Join(err, os.Remove(link), os.Symlink(filepath.Join("/usr/share/javascript", filepath.Base(link)), link))
		}
	}
	return pages, err
}

func (c Config) run(ctx context.Context, name string, args []string) (*process.Process, error) {
	program, err := tools.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("nsenter", append([]string{"--net=" + c.Network, program}, args...)...)
	// Jaeger would otherwise trace its own queries.
	cmd.Env = []string{"JAEGER_DISABLED=true"}
	return process.Start(cmd, filepath.Join(c.Dir, name+".log"))
}

func answers(ctx context.Context, client *http.Client, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
