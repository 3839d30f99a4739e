package memapi

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
)

var (
	scheme = newScheme()
	// kinds has the kind of each resource that is served.
	kinds         = kindsOf(scheme)
	protobufCodec = protobuf.NewSerializer(scheme, scheme)
)

func newScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientscheme.AddToScheme, apiextensionsv1.AddToScheme, api.AddToScheme, gatewayv1.Install)
	must(s, builder.AddToScheme(s))
	return s
}

func kindsOf(s *runtime.Scheme) map[schema.GroupVersionResource]schema.GroupVersionKind {
	kinds := map[schema.GroupVersionResource]schema.GroupVersionKind{}
	for kind := range s.AllKnownTypes() {
		if _, ok := must(s.New(kind)).(Object); ok {
			kinds[resourceFor(kind)] = kind
		}
	}
	return kinds
}

// must panics on an error. It is for creating and encoding the scheme's own types, which cannot fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Path returns the URL path of an object's collection, such as /api/v1/namespaces/shop/services.
func Path(object Object) string {
	resource := ResourceOf(object)
	path := "/apis/" + resource.GroupVersion().String()
	if resource.Group == "" {
		path = "/api/" + resource.Version
	}
	if namespace := object.GetNamespace(); namespace != "" {
		path += "/namespaces/" + namespace
	}
	return path + "/" + resource.Resource
}

// ResourceOf returns the resource of an object, whose type must be one that is served.
func ResourceOf(object Object) schema.GroupVersionResource {
	found, _, err := scheme.ObjectKinds(object)
	return resourceFor(must(found, err)[0])
}

func resourceFor(kind schema.GroupVersionKind) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if stem, found := strings.CutSuffix(resource.Resource, "aies"); found {
		resource.Resource = stem + "ays"
	}
	return resource
}

func (c *collection) empty() Object {
	object := must(scheme.New(c.kind)).(Object)
	object.GetObjectKind().SetGroupVersionKind(c.kind)
	return object
}

// format is a media type.
type format string

const (
	asJSON     = format(runtime.ContentTypeJSON)
	asProtobuf = format(runtime.ContentTypeProtobuf)
)

// formatOf reads an Accept or Content-Type header.
func formatOf(header http.Header, name string) format {
	if strings.HasPrefix(header.Get(name), string(asProtobuf)) {
		return asProtobuf
	}
	return asJSON
}

// format returns the format in which a real API server would store the collection.
func (c *collection) format() format {
	if c.kind.Group == api.GroupVersion.Group || c.kind.Group == gatewayv1.GroupName {
		return asJSON
	}
	return asProtobuf
}

func (f format) encode(object runtime.Object) []byte {
	if f == asJSON {
		return must(json.Marshal(object))
	}
	var buffer bytes.Buffer
	return must(&buffer, protobufCodec.Encode(object, &buffer)).Bytes()
}

func (f format) decode(body []byte, into runtime.Object) error {
	if f == asJSON {
		return json.Unmarshal(body, into)
	}
	var envelope runtime.Unknown
	if _, _, err := protobufCodec.Decode(body, nil, &envelope); err != nil {
		return err
	}
	return into.(interface{ Unmarshal([]byte) error }).Unmarshal(envelope.Raw)
}

// frame encodes one event of a watch.
func (f format) frame(kind watch.EventType, object *revision) []byte {
	if f == asJSON {
		return bytes.Join([][]byte{[]byte(`{"type":"` + kind + `","object":`), object.encoded(f), []byte("}\n")}, nil)
	}
	event := must((&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: object.encoded(f)}}).Marshal())
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
}

// revision is one version of an object. The server's lock guards its encodings, each of which is made once.
type revision struct {
	object         Object
	json, protobuf []byte
}

func (r *revision) encoded(f format) []byte {
	encoding := &r.json
	if f == asProtobuf {
		encoding = &r.protobuf
	}
	if *encoding == nil {
		*encoding = f.encode(r.object)
	}
	return *encoding
}
