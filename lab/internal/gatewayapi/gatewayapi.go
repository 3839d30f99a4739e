// Package gatewayapi gives a cluster the Gateway API's CRDs, at the version that the operator is built with.
package gatewayapi

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// Class is the manifest of the GatewayClass that the examples name.
const Class = `{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: tailscale}, spec: {controllerName: ` + api.GatewayController + `}}`

// CRDs returns the CRDs of the standard channel.
func CRDs(ctx context.Context) (manifests []byte, err error) {
	module, err := process.Output(tools.Go(ctx, "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api"))
	if err != nil {
		return nil, err
	}
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(module), "config", "crd", "standard", "*.yaml"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if !strings.Contains(file, "_vap_") {
			manifests = append(append(manifests, "\n---\n"...), text...)
		}
	}
	return manifests, err
}
