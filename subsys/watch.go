package subsys

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const redialAfter = time.Second

// redialling keeps trying an unreachable API server at one pace. An informer's own backoff
// grows to a minute, for which a replica would hold shards again and see no change. Any answer,
// 429 included, is still left to that backoff.
func redialling(source *cache.ListWatch) *cache.ListWatch {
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
