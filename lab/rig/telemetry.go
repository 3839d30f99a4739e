package rig

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailbridge/tailbridge/lab/process"
)

var probeClient = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{}}

// Get fetches a path such as /healthz from the replica. Any status but 200 is an error.
func (o *Operator) Get(path string) (string, error) {
	return process.Get(context.Background(), probeClient, "http://"+o.address+path)
}

// Metrics is a scrape, in Prometheus' text format.
type Metrics string

// Metrics scrapes the replica.
func (o *Operator) Metrics() (Metrics, error) {
	text, err := o.Get("/metrics")
	return Metrics(text), err
}

// Sum adds up the series of a metric that have all the labels, each written as `key="value"`.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for line := range strings.SplitSeq(string(m), "\n") {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		if !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			value, _ := strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)
			sum += value
		}
	}
	return sum
}

// Metric is Metrics.Sum over all running replicas.
func (r *Rig) Metric(name string, labels ...string) (sum float64) {
	r.t.Helper()
	for _, o := range r.running() {
		m, err := o.Metrics()
		r.Must(err)
		sum += m.Sum(name, labels...)
	}
	return sum
}

// LogLine is one line of an operator's log.
type LogLine struct {
	Time  time.Time
	Level string
	Msg   string
	// Text is the whole line, in JSON.
	Text string `json:"-"`
}

func (o *Operator) logPath() string { return o.rig.path(o.Name + ".log") }

// LogText returns all that the replica's processes have logged, at the debug level.
func (o *Operator) LogText() string {
	text, err := os.ReadFile(o.logPath())
	o.rig.Must(err)
	return string(text)
}

// Log is LogText by lines.
func (o *Operator) Log() []LogLine {
	var lines []LogLine
	for text := range strings.Lines(o.LogText()) {
		line := LogLine{Text: text}
		if json.Unmarshal([]byte(text), &line) == nil {
			lines = append(lines, line)
		}
	}
	return lines
}

// Complaints returns every warning and error that any operator has logged.
func (r *Rig) Complaints() []string {
	var complaints []string
	for _, o := range r.Operators {
		for _, line := range o.Log() {
			if line.Level == "WARN" || line.Level == "ERROR" {
				complaints = append(complaints, line.Text)
			}
		}
	}
	return complaints
}
