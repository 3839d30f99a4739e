package monitoring

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"

	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// translator takes OTLP and hands Jaeger the same spans in Zipkin's format.
// The Jaeger that comes ready-built, with its web pages, predates OTLP.
type translator struct {
	client *http.Client
	url    string
}

// zipkinSpan is a span of Zipkin's API, version 2. Times are in microseconds.
type zipkinSpan struct {
	TraceID       string            `json:"traceId"`
	ID            string            `json:"id"`
	ParentID      string            `json:"parentId,omitempty"`
	Name          string            `json:"name"`
	Timestamp     uint64            `json:"timestamp"`
	Duration      uint64            `json:"duration"`
	LocalEndpoint map[string]string `json:"localEndpoint"`
	Tags          map[string]string `json:"tags"`
}

func (t translator) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if err := t.pass(request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func (t translator) pass(request *http.Request) error {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return err
	}
	var traces tracev1.TracesData // on the wire, the same as an export request
	if err := proto.Unmarshal(body, &traces); err != nil {
		return err
	}
	var spans []zipkinSpan
	for _, source := range traces.GetResourceSpans() {
		for _, scope := range source.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				spans = append(spans, translate(span, source.GetResource().GetAttributes()))
			}
		}
	}
	if body, err = json.Marshal(spans); err != nil {
		return err
	}
	response, err := t.client.Post(t.url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		return fmt.Errorf("jaeger answered %s", response.Status)
	}
	return nil
}

func translate(span *tracev1.Span, resource []*commonv1.KeyValue) zipkinSpan {
	tags := map[string]string{}
	for _, attributes := range [][]*commonv1.KeyValue{resource, span.GetAttributes()} {
		for _, attribute := range attributes {
			tags[attribute.GetKey()] = attribute.GetValue().GetStringValue()
			if number, ok := attribute.GetValue().GetValue().(*commonv1.AnyValue_IntValue); ok {
				tags[attribute.GetKey()] = strconv.FormatInt(number.IntValue, 10)
			}
		}
	}
	if status := span.GetStatus(); status.GetCode() == tracev1.Status_STATUS_CODE_ERROR {
		tags["error"] = status.GetMessage()
	}
	for _, link := range span.GetLinks() { // Zipkin has no links
		tags["link.trace_id"] = hex.EncodeToString(link.GetTraceId())
	}
	return zipkinSpan{
		TraceID:       hex.EncodeToString(span.GetTraceId()),
		ID:            hex.EncodeToString(span.GetSpanId()),
		ParentID:      hex.EncodeToString(span.GetParentSpanId()),
		Name:          span.GetName(),
		Timestamp:     span.GetStartTimeUnixNano() / 1000,
		Duration:      max(1, (span.GetEndTimeUnixNano()-span.GetStartTimeUnixNano())/1000),
		LocalEndpoint: map[string]string{"serviceName": tags["service.name"]},
		Tags:          tags,
	}
}
