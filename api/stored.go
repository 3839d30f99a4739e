package api

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The keys of stored state that format 2 added. docs/stored-state.md describes each format.
const (
	// AnnotationFormat is the format version of a device record or of a group's report. Format 1 has none.
	AnnotationFormat = "tailbridge/format"
	// LabelDeviceRecord marks the ConfigMap that lists a parent's devices. Each of its keys is the ID
	// of a device whose machine key the operator has found in one of the parent's Secrets.
	LabelDeviceRecord = "tailbridge/device-record"
	// AnnotationServedAs on a parent holds its name and UID. A copy that is restored from a backup
	// has another UID, which tells the operator to wait for the rest of the backup.
	AnnotationServedAs = "tailbridge/served-as"
	// AnnotationUnclaimed on a device record or a group's report lists, as JSON, the state in it that no parent claims.
	AnnotationUnclaimed = "tailbridge/unclaimed"
	// AnnotationRemoveUnclaimed, set to the same value as AnnotationUnclaimed, asks the operator to
	// remove that state now. Whatever has been claimed meanwhile stays.
	AnnotationRemoveUnclaimed = "tailbridge/remove-unclaimed"
)

// Unclaimed is a proxy or a Tailscale Service whose parent does not exist, although the operator never saw it being deleted.
// +kubebuilder:object:generate=false
type Unclaimed struct {
	// What describes it for a person, such as "the Tailscale Service svc:wiki".
	What string `json:"what"`
	// Since is when the operator noticed, and Until when it will remove the state.
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

// UnclaimedIn reads AnnotationUnclaimed. A damaged value counts as none, and is then rewritten.
func UnclaimedIn(object metav1.Object) []Unclaimed {
	var unclaimed []Unclaimed
	if json.Unmarshal([]byte(object.GetAnnotations()[AnnotationUnclaimed]), &unclaimed) != nil {
		return nil
	}
	return unclaimed
}
