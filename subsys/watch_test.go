package subsys

import (
	"context"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// The clock here is simulated.
func TestWatchReopensSoonAfterALongOutageAndYieldsToAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(10 * time.Minute)
		source := &cache.ListWatch{WatchFuncWithContext: func(context.Context, metav1.ListOptions) (apiwatch.Interface, error) {
			if time.Now().Before(back) {
				return nil, syscall.ECONNREFUSED
			}
			return nil, apierrors.NewTooManyRequests("busy", 1)
		}}
		_, err := retryingWatch(source).WatchWithContext(t.Context(), metav1.ListOptions{})
		if late := time.Since(back); !apierrors.IsTooManyRequests(err) || late > 2*redialAfter {
			t.Errorf("got %v, %s after the outage", err, late)
		}
	})
}
