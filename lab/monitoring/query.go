package monitoring

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// insideClient works in a process that runs inside the lab's network, as scenarios do.
var insideClient = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{}}

// get returns the field "data" of a response, where both Prometheus and Jaeger put the result.
func get[T any](address, path string, query url.Values) (T, error) {
	var answer struct{ Data T }
	response, err := insideClient.Get("http://" + address + path + "?" + query.Encode())
	if err != nil {
		return answer.Data, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer.Data, err
	}
	if response.StatusCode != http.StatusOK {
		return answer.Data, fmt.Errorf("%s %v: %s: %s", path, query, response.Status, body)
	}
	err = json.Unmarshal(body, &answer)
	return answer.Data, err
}

// Series is the labels of one result of a query.
type Series struct{ Metric map[string]string }

// Query evaluates a PromQL expression now.
func Query(expression string) ([]Series, error) {
	data, err := get[struct{ Result []Series }](PrometheusAddress, "/api/v1/query", url.Values{"query": {expression}})
	return data.Result, err
}

// Trace is a trace as Jaeger's API gives it.
type Trace struct {
	TraceID string
	Spans   []struct{ OperationName, ProcessID string }
	// Processes are keyed by the spans' ProcessID.
	Processes map[string]struct{ ServiceName string }
}

// Steps returns "service: operation" for each span.
func (t Trace) Steps() []string {
	steps := make([]string, len(t.Spans))
	for i, span := range t.Spans {
		steps[i] = t.Processes[span.ProcessID].ServiceName + ": " + span.OperationName
	}
	return steps
}

// Traces returns the traces in which a span of a service has an attribute with this value.
func Traces(service, attribute, value string) ([]Trace, error) {
	return get[[]Trace](JaegerAddress, "/api/traces", url.Values{"service": {service}, "tag": {attribute + ":" + value}, "limit": {"200"}})
}
