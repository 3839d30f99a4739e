package fleet

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/lab/internal/gatewayapi"
	"github.com/tailbridge/tailbridge/lab/rig"
)

// sharedRoute names both Gateways, so two shards write its status.
const sharedRoute = `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web},
  spec: {parentRefs: [{name: door0}, {name: door1}], rules: [{matches: [{path: {value: /shared}}], backendRefs: [{name: web, port: 80}]}]}}`

// beginGateways installs their CRDs under the running operators.
func (w *workload) beginGateways() {
	crds, err := gatewayapi.CRDs(w.ctx)
	w.rig.Must(err)
	_, err = w.rig.Server.Manifests.Apply(w.ctx, "", crds)
	w.rig.Must(err)
	for _, manifest := range []string{gatewayapi.Class, sharedRoute} {
		w.rig.Eventually("the CRDs are served", func() error {
			_, err := w.rig.Server.Manifests.Apply(w.ctx, w.rig.Namespace, []byte(manifest))
			return err
		})
	}
	w.route = w.rig.Apply(sharedRoute)
	w.rig.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: builtin}, spec: {runtime: builtin}}`)
	for i := range 2 {
		p := &wanted{name: fmt.Sprint("door", i), role: gateway}
		w.parents = append(w.parents, p)
		w.apply(p, w.placed(p, i))
	}
}

// exactRoutes checks that the route is in the table of each Gateway that exists, and that its status lists exactly
// those Gateways.
func (w *workload) exactRoutes() error {
	route, err := rig.Read[gatewayv1.HTTPRoute](w.route)
	if err != nil {
		return err
	}
	var got, want []string
	for _, parent := range route.Status.Parents {
		got = append(got, string(parent.ParentRef.Name))
	}
	for _, p := range where(w.live(), func(p *wanted) bool { return p.role == gateway }) {
		want = append(want, p.name)
		secret, err := rig.Read[corev1.Secret](w.rig.Object("v1", "Secret", p.object.Ref().ChildName()+"-routes"))
		if err != nil {
			return err
		}
		reader, err := gzip.NewReader(bytes.NewReader(secret.Data["routes.json.gz"]))
		if err != nil {
			return err
		}
		if table, err := io.ReadAll(reader); !bytes.Contains(table, []byte("/shared")) {
			return errors.Join(err, fmt.Errorf("the table of %s is %s", p.name, table))
		}
	}
	return same("the parents in the route's status", got, want)
}
