package gateways

import (
	"context"
	"fmt"
	"time"

	"github.com/tailbridge/tailbridge/proxies/internal/plan/gateway"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

const deletionTTL = 10 * time.Minute

// addSource registers a resource that tables are compiled from. If reading an object from the API server fails, a cached version or
// a deletion seen by the watch is trusted instead, so that a removal still takes effect. A mere cache miss is not trusted, and the
// table then stays as it is.
func addSource[T subsys.Object](c *Client, resource string, store *subsys.Store[T]) {
	store.OnChange(func(before, after T) {
		var none T
		if after == none {
			c.deleted.Set(table.Object{Resource: resource, Namespace: before.GetNamespace(), Name: before.GetName()}, true, deletionTTL)
		}
	})
	c.refresh[resource] = func(ctx context.Context, object table.Object) error {
		err := store.Refresh(ctx, object.Namespace, object.Name)
		_, cached := store.Get(object.Namespace, object.Name)
		if _, deleted := c.deleted.Get(object); cached || deleted {
			return nil
		}
		return err
	}
}

// AddEvidence makes the refresher read these objects from the API server, because their caches may be stale.
func (c *Client) AddEvidence(refresher *workloads.Refresher, objects []table.Object) {
	for _, object := range objects {
		if read := c.refresh[object.Resource]; read != nil && c.mayRead(object) {
			refresher.Add(fmt.Sprint(object), func(ctx context.Context) error { return read(ctx, object) })
		}
	}
}

// mayRead reports whether the operator's RBAC allows it to read an object. The Role for ConfigMaps is deleted with their namespace.
func (c *Client) mayRead(object table.Object) bool {
	if object.Resource != gateway.ResourceConfigMaps {
		return object.Namespace == "" || c.op.Serves(object.Namespace)
	}
	namespace, exists := c.op.Namespaces.Get("", object.Namespace)
	return exists && namespace.DeletionTimestamp == nil && c.op.ReadsCertificatesIn(object.Namespace)
}
