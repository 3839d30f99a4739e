package builtin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tailbridge/tailbridge/proxies/builtin/internal/web"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// tables watches the Secrets that the config names for its route tables. It keeps the last table that it could read of each.
type tables struct {
	source *source

	mu      sync.Mutex
	watched map[string]*watchedTable
}

type watchedTable struct {
	stop  context.CancelFunc
	table *web.Table
	err   error
}

// sync watches the named Secrets and no others. names must be sorted. It returns the tables that have been read, and the error of
// one that could not be.
func (t *tables) sync(ctx context.Context, names []string) (read map[string]*web.Table, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.watched, func(name string, watched *watchedTable) bool {
		if _, named := slices.BinarySearch(names, name); named {
			return false
		}
		watched.stop()
		return true
	})
	read = map[string]*web.Table{}
	for _, name := range names {
		watched := t.watched[name]
		if watched == nil {
			watching, stop := context.WithCancel(ctx)
			watched = &watchedTable{stop: stop}
			t.watched[name] = watched
			t.source.watchObject(watching, "secrets", name, &corev1.Secret{}, func(secret runtime.Object) { t.load(watched, secret.(*corev1.Secret)) })
		}
		if watched.table != nil {
			read[name] = watched.table
		}
		if watched.err != nil {
			err = fmt.Errorf("the Secret %s cannot be read: %w", name, watched.err)
		}
	}
	return read, err
}

func (t *tables) load(watched *watchedTable, secret *corev1.Secret) {
	var table *web.Table
	config, pairs, err := proxyconfig.ParseTable(secret.Data)
	if err == nil {
		table, err = web.NewTable(config, pairs)
	}
	t.mu.Lock()
	if watched.err = err; err == nil {
		watched.table = table
	}
	t.mu.Unlock()
	notify(t.source.changed)
}

// tableNames returns the sorted names of the route table Secrets that a config refers to.
func (s settings) tableNames() (names []string) {
	for _, site := range append(slices.Collect(maps.Values(s.Services)), s.Device) {
		if site.Table != nil {
			names = append(names, site.Table.Secret)
		}
	}
	slices.Sort(names)
	return names
}

// webSite returns nil if a site has no route table yet.
func webSite(site proxyconfig.Site, read map[string]*web.Table) *web.Site {
	var out web.Site
	if config := site.Web; config != nil {
		out = web.Site{Name: config.Name, Funnel: config.Funnel, OnPod: config.OnPod}
		out.HasTailnetCertificate = slices.ContainsFunc(config.Listeners, func(listener proxyconfig.Listener) bool { return listener.TLS })
		out.Table, _ = web.NewTable(config, nil) // this cannot fail without patterns or certificates
	}
	if ref := site.Table; ref != nil && read[ref.Secret] != nil {
		out.Table, out.Name, out.HasTailnetCertificate = read[ref.Secret], ref.Name, ref.Certify
	}
	if out.Table == nil {
		return nil
	}
	return &out
}
