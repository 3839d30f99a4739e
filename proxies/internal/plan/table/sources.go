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
// The key of an object that requires a grant ends in a hash of that, because an annotation changes no generation.
type Sources map[string]int64

// An Object is one that a table was compiled from.
type Object struct{ Resource, Namespace, Name string }

// Add notes an object.
func (s Sources) Add(resource string, object metav1.Object) {
	key := resource + "/" + object.GetNamespace() + "/" + object.GetName()
	if limit := LimitOf(object); limit.IsSet() {
		key += "/" + api.Digest(fmt.Append(nil, limit.Grants, limit.Err))[:8]
	}
	s[key] = object.GetGeneration()
}

// behind returns the objects of an earlier table that are now missing or older.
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
