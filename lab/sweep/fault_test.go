package sweep

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

const (
	// faultLasts is longer than the operator's longest backoff, and than the time for which it trusts a write that
	// no watch has confirmed.
	faultLasts = 150 * time.Second
	// downtime is how long the proxies are on their own after the operator has died.
	downtime = 20 * time.Second
)

// A fault strikes at one call. Its functions run with the lab's lock held.
type fault struct {
	name string
	// writesOnly skips reads, because a fault after a read meets the same state as a fault after the preceding write.
	writesOnly bool
	before     func(*lab, call)
	// after runs once the call has taken effect. The operator then gets no answer.
	after func(*lab, call)
}

var faults = []fault{
	{name: "refused", before: func(l *lab, c call) { l.refuse(func(other call) bool { return other == c }) }},
	{name: "answer lost", after: func(l *lab, c call) {
		if c.tailscale && c.method == http.MethodPost && c.resource == "keys" {
			keys := slices.DeleteFunc(l.tailnetState().Keys, func(key tailnet.Key) bool { return strings.TrimPrefix(key.Description, "tailbridge ") != c.name })
			l.excusedKeys = append(l.excusedKeys, keys[len(keys)-1].ID)
		}
	}},
	{name: "operator dies", after: func(l *lab, _ call) { l.replaceOperator() }},
	{name: "watch lags", before: func(l *lab, c call) {
		l.later(faultLasts, l.operator.client.Lag(watchedFor(c), l.server.Version()))
	}},
	{name: "successor has a stale cache", writesOnly: true, after: func(l *lab, c call) { l.replaceOperator(watchedFor(c)) }},
	{name: "successor has stale parents", writesOnly: true, after: func(l *lab, _ call) {
		resources := []string{"tailnets", "tenantpolicies", "proxygrouppolicies"}
		for _, kind := range api.Kinds() {
			resources = append(resources, kind.Resource.Resource)
		}
		l.replaceOperator(resources...)
	}},
}

// watchedFor returns the resource whose watch shows the operator the result of a call.
func watchedFor(c call) string {
	switch {
	case !c.tailscale:
		return c.resource
	case c.resource == "vip-services":
		return "configmaps"
	}
	return "secrets"
}

// refuse makes calls fail for a while. A restriction that needs none of them must take effect meanwhile.
func (l *lab) refuse(which func(call) bool) {
	needed := false
	restriction := l.step.restriction
	l.refuses = func(c call) bool {
		needed = needed || which(c) && restriction != nil && restriction.needs(c)
		return which(c)
	}
	l.later(faultLasts, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.refuses = nil
		l.timeline.note("calls are no longer refused")
		if restriction != nil && !needed && !restriction.holds(l) {
			l.t.Errorf("restriction: while only unrelated calls failed, it did not become true that %s", restriction.what)
		}
	})
}

// replaceOperator kills the operator, and starts another after a while. That one's caches of the
// stale resources are at first as they were before the user's change, as a standby's could be.
func (l *lab) replaceOperator(stale ...string) {
	l.kill()
	for _, key := range l.tailnetState().Keys {
		if key.Usable() && !l.isStored(key) {
			l.excusedKeys = append(l.excusedKeys, key.ID)
		}
	}
	client := l.server.Connect()
	for _, resource := range stale {
		l.later(downtime+faultLasts, client.Lag(resource, l.versionBefore))
	}
	l.later(downtime, func() {
		l.timeline.note("another operator starts")
		l.startOperator(client)
	})
}

func (l *lab) kill() {
	l.operator.dead = true
	l.operator.stop()
}

// isStored reports whether some Secret has an auth key.
func (l *lab) isStored(key tailnet.Key) bool {
	return slices.ContainsFunc(l.server.Objects(), mentions(key.Secret))
}
