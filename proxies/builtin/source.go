package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"tailscale.com/ipn"
	"tailscale.com/kube/egressservices"
	"tailscale.com/kube/ingressservices"
	"tailscale.com/kube/k8s-proxy/conf"
	"tailscale.com/kube/kubetypes"
	"tailscale.com/types/opt"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// A source watches a proxy's config Secret and ConfigMap. It keeps the last data that it saw while the API server is down, and after
// an object is deleted.
type source struct {
	client    kubernetes.Interface
	namespace string
	job       proxyconfig.Job
	changed   chan struct{}

	mu sync.Mutex
	// files has the data of each watched object. An entry is nil until the object has been seen.
	files map[string]map[string][]byte
}

func watch(ctx context.Context, client kubernetes.Interface, namespace string, options Options) *source {
	s := &source{client: client, namespace: namespace, job: options.Job, changed: make(chan struct{}, 1), files: map[string]map[string][]byte{}}
	add := func(resource, name string, kind runtime.Object) {
		objectKey := resource + "/" + name
		s.mu.Lock()
		s.files[objectKey] = nil
		s.mu.Unlock()
		s.watchObject(ctx, resource, name, kind, func(object runtime.Object) { s.set(objectKey, object) })
	}
	if options.Job == proxyconfig.Dedicated || options.Job == proxyconfig.APIServer {
		add("secrets", options.StateSecret, &corev1.Secret{})
	} else {
		add("secrets", options.StateSecret+"-config", &corev1.Secret{})
	}
	if options.ConfigMap != "" {
		add("configmaps", options.ConfigMap, &corev1.ConfigMap{})
	}
	return s
}

// watchObject calls handle with each version of one object, until ctx ends.
func (s *source) watchObject(ctx context.Context, resource, name string, kind runtime.Object, handle func(runtime.Object)) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(s.client.CoreV1().RESTClient(), resource, s.namespace, fields.OneTermEqualSelector("metadata.name", name)),
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { handle(object.(runtime.Object)) },
			UpdateFunc: func(_, object any) { handle(object.(runtime.Object)) },
		},
	})
	go informer.RunWithContext(ctx)
}

func (s *source) set(objectKey string, object runtime.Object) {
	files := map[string][]byte{}
	switch object := object.(type) {
	case *corev1.Secret:
		maps.Copy(files, object.Data)
	case *corev1.ConfigMap:
		maps.Copy(files, object.BinaryData)
		for key, text := range object.Data {
			files[key] = []byte(text)
		}
	}
	s.mu.Lock()
	s.files[objectKey] = files
	s.mu.Unlock()
	notify(s.changed)
}

func notify(changed chan<- struct{}) {
	select {
	case changed <- struct{}{}:
	default:
	}
}

// settings are a proxy's whole parsed config.
type settings struct {
	tailscaled ipn.ConfigVAlpha
	proxyconfig.Config
	// digest is the hash of Config's text.
	digest             string
	egress, moreEgress egressservices.Configs
	forwarded          ingressservices.Configs
	apiServer          conf.APIServerProxyConfig
}

func (s *source) read() (out settings, err error) {
	s.mu.Lock()
	files := map[string][]byte{}
	for objectKey, found := range s.files {
		if maps.Copy(files, found); found == nil {
			err = fmt.Errorf("%s has not been read yet", objectKey)
		}
	}
	s.mu.Unlock()
	if err != nil {
		return out, err
	}
	switch s.job {
	case proxyconfig.Dedicated, proxyconfig.PeerRelay:
		err = decode(files, proxyconfig.DedicatedKey, &out.tailscaled)
	case proxyconfig.EgressGroup:
		err = errors.Join(decode(files, api.GroupConfigKey, &out.tailscaled), decode(files, egressservices.KeyEgressServices, &out.egress))
		if packed := files[proxyconfig.MoreEgressKey]; packed != nil {
			files[proxyconfig.MoreEgressKey] = proxyconfig.Decompress(packed)
			err = errors.Join(err, decode(files, proxyconfig.MoreEgressKey, &out.moreEgress))
		}
		return out, err
	case proxyconfig.IngressGroup:
		err = errors.Join(decode(files, api.GroupConfigKey, &out.tailscaled), decode(files, ingressservices.IngressConfigKey, &out.forwarded))
	case proxyconfig.APIServerGroup, proxyconfig.APIServer:
		return readAPIServer(files)
	}
	config, configErr := proxyconfig.Parse(files[proxyconfig.Key])
	out.Config, out.digest = config, proxyconfig.Digest(files[proxyconfig.Key])
	return out, errors.Join(err, configErr)
}

// decode never quotes the file, which may hold an auth key.
func decode[T ipn.ConfigVAlpha | conf.ConfigV1Alpha1 | egressservices.Configs | ingressservices.Configs](files map[string][]byte, key string, value *T) error {
	if json.Unmarshal(files[key], value) != nil {
		return fmt.Errorf("the key %s is missing or damaged", key)
	}
	return nil
}

func readAPIServer(files map[string][]byte) (out settings, err error) {
	var config conf.ConfigV1Alpha1
	if err := decode(files, kubetypes.KubeAPIServerConfigFile, &config); err != nil {
		return out, err
	}
	if config.APIServerProxy == nil || config.APIServerProxy.Mode == nil {
		return out, fmt.Errorf("the key %s names no mode", kubetypes.KubeAPIServerConfigFile)
	}
	if key, given := files[proxyconfig.AuthKeyKey]; given {
		config.AuthKey = new(string(key))
	}
	out.apiServer, out.tailscaled = *config.APIServerProxy, ipn.ConfigVAlpha{
		ServerURL: config.ServerURL, AuthKey: config.AuthKey, Hostname: config.Hostname, AcceptDNS: opt.False, AcceptRoutes: opt.NewBool(config.AcceptRoutes.EqualBool(true)),
		AdvertiseServices: config.AdvertiseServices, StaticEndpoints: config.StaticEndpoints,
	}
	return out, nil
}

// await returns the first settings that can be read and that accept approves. It calls waiting with each read error.
func (s *source) await(ctx context.Context, accept func(settings) bool, waiting func(error)) (settings, error) {
	for {
		found, err := s.read()
		if err == nil && accept(found) {
			return found, nil
		}
		if err != nil {
			waiting(err)
		}
		select {
		case <-ctx.Done():
			return found, ctx.Err()
		case <-s.changed:
		}
	}
}
