package relay

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// Call is one request to the API server.
type Call struct {
	At     time.Time // when it reached the relay
	Method string
	Group  string
	// Resource is a name such as "services", and Subresource a name such as "status".
	Resource, Subresource string
	Namespace, Name       string
	Body                  []byte
	// Status is the answer's HTTP status, once there is one.
	Status int
	// Refusal is the body of an answer that is not a success.
	Refusal string
}

func (c Call) String() string {
	resource := strings.TrimSuffix(c.Resource+"/"+c.Subresource, "/")
	text := fmt.Sprintf("%s %s %s %s/%s: %d", c.At.Format("15:04:05.000"), c.Method, resource, c.Namespace, c.Name, c.Status)
	if c.Method == http.MethodPatch && c.Resource != "secrets" {
		text += fmt.Sprintf(" %.400s", c.Body)
	}
	return text
}

// IsWork reports whether the call writes anything but a Lease.
func (c Call) IsWork() bool { return c.Method != http.MethodGet && c.Resource != "leases" }

func callOf(request *http.Request, body []byte) Call {
	call := Call{At: time.Now(), Method: request.Method, Body: body}
	parts := strings.Split(strings.Trim(request.URL.Path, "/"), "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		parts = parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		call.Group, parts = parts[1], parts[3:]
	default:
		return call
	}
	if len(parts) > 2 && parts[0] == "namespaces" {
		call.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	call.Resource, call.Name, call.Subresource = parts[0], parts[1], parts[2]
	if call.Name == "" && len(body) > 0 {
		call.Name = nameIn(body)
	}
	return call
}

// nameIn reads the name of an object that is being created. Built-in kinds may
// come as protobuf, and the rest come as JSON.
func nameIn(body []byte) string {
	if decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil); err == nil {
		if object, ok := decoded.(metav1.Object); ok {
			return object.GetName()
		}
	}
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(body, &object) // the API server will refuse what is neither
	return object.Name
}
