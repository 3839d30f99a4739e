package table

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// Forbidden is the Status of a route that refuses everyone.
const Forbidden = 403

// A Limit restricts a route to the callers who have the grants named by api.AnnotationRequiredGrant. The zero value allows everyone.
type Limit struct {
	Grants []string
	// Err says why the annotation is invalid. The Limit then allows nobody.
	Err error
}

// LimitOf reads an object's required grant. A misspelt annotation, or a label with its name, refuses every caller, so that a typo
// cannot leave a route open.
func LimitOf(object metav1.Object) Limit {
	const key, refusing = api.AnnotationRequiredGrant, "every caller is refused, because "
	if _, isLabel := object.GetLabels()[key]; isLabel {
		return Limit{Err: fmt.Errorf(refusing+"%s is a label; make it an annotation", key)}
	}
	for _, name := range slices.Sorted(maps.Keys(object.GetAnnotations())) {
		if name != key && resemblesGrant(strings.ToLower(name)) {
			return Limit{Err: fmt.Errorf(refusing+"the annotation %s seems to ask for a grant; write %s", name, key)}
		}
	}
	value, set := object.GetAnnotations()[key]
	if !set {
		return Limit{}
	}
	grant := strings.TrimSpace(value)
	if domain, name, _ := strings.Cut(grant, "/"); !strings.Contains(domain, ".") || name == "" || len(grant) > 253 || strings.ContainsAny(grant, ", \t\r\n") {
		return Limit{Err: fmt.Errorf(refusing+"%.100q in %s is not one application capability, such as example.com/cap/admin", value, key)}
	}
	return Limit{Grants: []string{grant}}
}

func resemblesGrant(key string) bool {
	domain, name := path.Split(key)
	if domain == "tailbridge/" && (strings.Contains(name, "grant") || strings.Contains(name, "capab")) {
		return true
	}
	return (domain == "" || strings.HasPrefix(domain, "tail")) && levenshtein.ComputeDistance(name, path.Base(api.AnnotationRequiredGrant)) <= 3
}

// And returns a limit that allows only the callers whom both allow.
func (l Limit) And(other Limit) Limit {
	return Limit{Grants: slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Grants, other.Grants)))), Err: cmp.Or(l.Err, other.Err)}
}

// IsSet reports whether the limit restricts access at all.
func (l Limit) IsSet() bool { return l.Err != nil || l.Grants != nil }

// Apply adds the limit to a route.
func (l Limit) Apply(route *proxyconfig.Route) {
	if l.Err != nil {
		route.Status, route.Filters = Forbidden, proxyconfig.Filters{}
	}
	for _, grant := range l.Grants {
		if !slices.Contains(route.Grants, grant) {
			route.Grants = append(slices.Clip(route.Grants), grant)
		}
	}
}

// Notes returns the message for an invalid annotation, if there is one.
func (l Limit) Notes() []string {
	if l.Err == nil {
		return nil
	}
	return []string{l.Err.Error()}
}
