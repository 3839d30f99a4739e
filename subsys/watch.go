package subsys

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const redialAfter = time.Second

// retryingWatch retries an unreachable API server every second or two. An informer's own backoff
// grows to a minute, during which a replica would hold shards again but see no changes. If the server
// answers with an error, even 429, the informer's backoff still applies.
func retryingWatch(source *cache.ListWatch) *cache.ListWatch {
	open := func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
		for attempt := 0; ; attempt++ {
			opened, err := source.WatchWithContext(ctx, options)
			if _, answered := errors.AsType[*apierrors.StatusError](err); err == nil || answered || ctx.Err() != nil {
				return opened, err
			}
			if attempt == 0 {
				klog.FromContext(ctx).Error(err, "cannot reach the API server, trying until it answers")
			}
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(wait.Jitter(redialAfter, 1)):
			}
		}
	}
	return &cache.ListWatch{ListWithContextFunc: source.ListWithContext, WatchFuncWithContext: open}
}

// lookAgainAfter is how soon a resource is noticed whose CRD is installed while the operator runs.
const lookAgainAfter = 5 * time.Second

// awaitingResource lists a resource that the API server does not have as empty, and watches it as soon as it exists.
// Once it has been listed, a 404 is an error as for any other resource, so that it never empties a cache.
func awaitingResource(source *cache.ListWatch, isAbsent func(error) bool) *cache.ListWatch {
	var existed atomic.Bool
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		listed, err := source.ListWithContext(ctx, options)
		if isAbsent(err) && !existed.Load() {
			return &metav1.List{}, nil
		}
		existed.CompareAndSwap(false, err == nil)
		return listed, err
	}
	open := func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
		for {
			opened, err := source.WatchWithContext(ctx, options)
			// A streaming list must fail here, so that the informer falls back to a plain list.
			if existed.CompareAndSwap(false, err == nil); !isAbsent(err) || options.SendInitialEvents != nil {
				return opened, err
			}
			select {
			case <-ctx.Done():
				return apiwatch.NewEmptyWatch(), nil // the informer would log an error
			case <-time.After(lookAgainAfter):
			}
		}
	}
	return &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: open}
}
