package table

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
)

// Sources has the generation of each object that a table was compiled from, by "<resource>/<namespace>/<name>".
// If an object requires a grant, its key ends in a hash of the grant, because editing an annotation does not change the generation.
type Sources map[string]int64

// An Object identifies one of a table's Sources.
type Object struct{ Resource, Namespace, Name string }

// Add records an object's generation.
func (s Sources) Add(resource string, object metav1.Object) {
	key := resource + "/" + object.GetNamespace() + "/" + object.GetName()
	if limit := LimitOf(object); limit.IsSet() {
		key += "/" + api.Digest(fmt.Append(nil, limit.Grants, limit.Err))[:8]
	}
	s[key] = object.GetGeneration()
}

// missingOrOlder returns the objects in before that s lacks, or has an older generation of.
func (s Sources) missingOrOlder(before Sources) (objects []Object) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if generation, has := s[key]; has && generation >= before[key] {
			continue
		}
		if parts := strings.Split(key, "/"); len(parts) >= 3 {
			objects = append(objects, Object{parts[0], parts[1], parts[2]})
		}
	}
	return objects
}
