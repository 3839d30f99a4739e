package subsys

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/metrics"
)

// MergeMetadata puts want's labels, annotations and owners on live. It keeps the keys that others added,
// and removes those that only an earlier want had. Keys under our own prefixes are not tracked, so the
// caller removes those itself.
func MergeMetadata(live, want metav1.Object) {
	labels, annotations := cloned(live.GetLabels()), cloned(live.GetAnnotations())
	for entry := range strings.SplitSeq(annotations[api.AnnotationApplied], ",") {
		if key, isLabel := strings.CutPrefix(entry, "label:"); isLabel {
			delete(labels, key)
		} else {
			delete(annotations, entry)
		}
	}
	maps.Copy(labels, want.GetLabels())
	maps.Copy(annotations, want.GetAnnotations())

	applied := slices.Concat(foreignKeys("label:", want.GetLabels()), foreignKeys("", want.GetAnnotations()))
	delete(annotations, api.AnnotationApplied)
	if len(applied) > 0 {
		annotations[api.AnnotationApplied] = strings.Join(applied, ",")
	}
	live.SetLabels(labels)
	live.SetAnnotations(annotations)
	if owners := want.GetOwnerReferences(); len(owners) > 0 {
		live.SetOwnerReferences(owners)
	}
}

func cloned(values map[string]string) map[string]string {
	clone := make(map[string]string, len(values))
	maps.Copy(clone, values)
	return clone
}

func foreignKeys(prefix string, values map[string]string) []string {
	var keys []string
	for key := range values {
		if !isOurKey(key) {
			keys = append(keys, prefix+key)
		}
	}
	slices.Sort(keys)
	return keys
}

func isOurKey(key string) bool {
	return strings.HasPrefix(key, "tailscale.com/") || strings.HasPrefix(key, "tailbridge/")
}

// Annotate sets an annotation, or removes it if the value is empty.
func Annotate(object metav1.Object, key, value string) {
	annotations := cloned(object.GetAnnotations())
	if annotations[key] = value; value == "" {
		delete(annotations, key)
	}
	object.SetAnnotations(annotations)
}

// PublishName makes a Service the record of a DNS name, or of none. A new name starts a new claim.
func PublishName(service metav1.Object, name string) {
	if api.CanonicalName(service.GetAnnotations()[api.AnnotationDNSName]) == name {
		return
	}
	Annotate(service, api.AnnotationDNSName, name)
	Annotate(service, api.AnnotationClaimedAt, "")
	if name != "" {
		Annotate(service, api.AnnotationClaimedAt, time.Now().UTC().Format(time.RFC3339Nano))
	}
}

// SetFinalizers leaves exactly these of our finalizers on an object, and all of anyone else's.
// None is added to an object that is being deleted, which the API server would refuse.
func SetFinalizers(object metav1.Object, ours ...string) {
	finalizers := slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(name string) bool {
		return slices.Contains(api.Finalizers(), name) && !slices.Contains(ours, name)
	})
	for _, name := range ours {
		if !slices.Contains(finalizers, name) && object.GetDeletionTimestamp() == nil {
			finalizers = append(finalizers, name)
		}
	}
	object.SetFinalizers(finalizers)
}

// addTraceparent lets the nameserver continue the trace of the reconcile that wrote a record. It only
// adds to a write that is being made anyway.
func addTraceparent(ctx context.Context, object metav1.Object) {
	if api.IsManaged(object) && object.GetAnnotations()[api.AnnotationDNSName] != "" {
		Annotate(object, api.AnnotationTraceparent, metrics.Traceparent(ctx))
	}
}
