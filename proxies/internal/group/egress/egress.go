// Package egress serves the members of an egress group. Each gets a ClusterIP Service, whose
// ports lead to ports of their own on the replicas, which forward them to its tailnet target.
package egress

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"tailscale.com/kube/egressservices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/subsys"
)

const (
	parallelWrites = 8
	// retryKey changes to make the replicas look for unresolved targets again, which they do
	// only when a file changes.
	retryKey = "retry"
	// failedRetry paces the attempts to make objects that the API server refused.
	failedRetry = 15 * time.Second
)

// Groups serves every egress group.
type Groups struct {
	// Members finds the Services that name a group.
	Members func(group string) []*corev1.Service

	// split holds, by group, since when only some of its replicas have had its new members' rules.
	split sync.Map
}

// Converge does for a group's members what they ask. A member's own failure is told to it, and is
// not among the errors.
func (g *Groups) Converge(ctx context.Context, r *round.Round) error {
	mounted := r.Mounted()
	var live egressservices.Configs
	_ = json.Unmarshal(mounted[egressservices.KeyEgressServices], &live) // a damaged one is rebuilt
	routes := plan(r, g.Members(r.Ref.Name), live)

	routes, frontsErr := each(r, routes, func(one *route) error { return one.ensureFront(ctx, r) })
	replicas := readReplicas(r)
	configs := map[string]config{}
	var unresolved []*route
	for _, one := range routes {
		configs[one.key] = one.config()
		if one.judge(r, replicas) {
			unresolved = append(unresolved, one)
		}
	}
	files := map[string][]byte{
		egressservices.KeyEgressServices: device.Encode(configs),
		egressservices.KeyHEPPings:       []byte(strconv.Itoa(3 * len(r.Replicas))),
	}
	if stamp := retryStamp(string(mounted[retryKey]), unresolved, &r.Recheck); stamp != "" {
		files[retryKey] = []byte(stamp)
	}
	mountErr := r.Mount(ctx, files)

	patient := g.awaitStragglers(r, routes, replicas)
	_, slicesErr := each(r, routes, func(one *route) error {
		if patient && one.isSplit(replicas) {
			return nil
		}
		return one.ensureSlices(ctx, r, replicas)
	})
	for _, replica := range replicas {
		r.Judge(replica.Replica, slicesErr == nil && replica.hasAll(routes))
	}
	return errors.Join(frontsErr, mountErr, slicesErr, prune(ctx, r, routes))
}

// each writes for many routes at a time. It returns the routes that have a front, and the races that were lost.
func each(r *round.Round, routes []*route, write func(*route) error) (fronted []*route, races error) {
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	errs := make([]error, len(routes))
	for i, one := range routes {
		writes.Go(func() error {
			errs[i] = write(one)
			return nil
		})
	}
	_ = writes.Wait()
	for i, one := range routes {
		fault := subsys.Fault(errs[i])
		if taken, ok := errors.AsType[*subsys.TakenError](fault); ok && taken.Owner.Kind != "" {
			r.Tell(one.member, report.Member{State: site.Pending, Message: "waiting for its former proxy to let go: " + taken.Error()})
		} else if fault != nil {
			r.Tell(one.member, report.Member{State: site.Failed, Message: fault.Error()})
			r.Recheck.In(failedRetry)
		} else {
			races = errors.Join(races, errs[i])
		}
		if one.front != nil {
			fronted = append(fronted, one)
		}
	}
	return fronted, races
}

// retryStamp returns the content of retryKey. It changes at a quarter of the age of the newest
// unresolved target, within bounds.
func retryStamp(stamp string, unresolved []*route, recheck *site.Recheck) string {
	if len(unresolved) == 0 {
		return stamp
	}
	interval := time.Minute
	last, _ := time.Parse(time.RFC3339Nano, stamp) // never, at first
	for _, one := range unresolved {
		claimed, err := time.Parse(time.RFC3339Nano, one.front.Annotations[api.AnnotationClaimedAt])
		if err == nil {
			interval = min(interval, max(time.Since(claimed)/4, 3*time.Second))
		}
	}
	if !recheck.Reached(last.Add(interval)) {
		return stamp
	}
	return time.Now().UTC().Format(time.RFC3339Nano)
}

// awaitStragglers reports whether to hold back new members that only some replicas forward yet.
// The others are moments behind, and publishing twice would double the writes.
func (g *Groups) awaitStragglers(r *round.Round, routes []*route, replicas []replica) bool {
	split := 0
	for _, one := range routes {
		if one.isSplit(replicas) {
			split++
		}
	}
	if split > 0 {
		since, _ := g.split.LoadOrStore(r.Ref.Name, time.Now())
		if !r.Recheck.Reached(since.(time.Time).Add(500*time.Millisecond + time.Duration(split)*20*time.Millisecond)) {
			return true
		}
	}
	g.split.Delete(r.Ref.Name)
	return false
}

// Release removes the objects of all of a group's members.
func Release(ctx context.Context, r *round.Round) error { return prune(ctx, r, nil) }

func prune(ctx context.Context, r *round.Round, routes []*route) error {
	kept := sets.New[string]()
	for _, one := range routes {
		kept.Insert(one.front.Name)
	}
	errs := []error{r.EndpointSlices.Prune(ctx, r.Ref, func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[api.LabelProxyGroup] == "" || kept.Has(slice.Labels[discoveryv1.LabelServiceName])
	})}
	for _, front := range r.Services.OwnedBy(r.Ref) {
		if front.Labels[api.LabelProxyGroup] != "" && !kept.Has(front.Name) {
			errs = append(errs, r.DeleteService(ctx, front))
		}
	}
	return errors.Join(errs...)
}
