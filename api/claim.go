package api

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OlderClaim reports whether a's claim to a name beats b's. Every replica of either mode
// gets the same answer, so nobody has to arbitrate.
func OlderClaim(a, b metav1.Object) bool { return CompareClaims(a, b) < 0 }

// CompareClaims orders objects by the age of their claims, oldest first.
func CompareClaims[T metav1.Object](a, b T) int {
	return cmp.Or(
		claimedAt(a).Compare(claimedAt(b)),
		cmp.Compare(a.GetNamespace(), b.GetNamespace()),
		cmp.Compare(a.GetName(), b.GetName()),
	)
}

// claimedAt counts from when a record got its present name, so an old Service cannot win
// a name by being pointed at it.
func claimedAt(object metav1.Object) time.Time {
	if at, err := time.Parse(time.RFC3339Nano, object.GetAnnotations()[AnnotationClaimedAt]); err == nil {
		return at
	}
	return object.GetCreationTimestamp().Time
}
