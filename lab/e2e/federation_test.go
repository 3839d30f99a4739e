//go:build e2e

package e2e

import (
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

func TestWorkloadIdentityNeedsNoSecret(t *testing.T) {
	s := scenario.Exclusive(t)
	s.Must(s.Admin.PutClient(s.Ctx, tailnet.Client{ID: s.ID, Federated: true}))
	s.Upgrade("--set", "oauth.clientId="+s.ID+",oauth.clientSecret=,oauth.audience=api.tailscale.com/"+s.ID)
	s.Object("v1", "Secret", cluster.Namespace, "operator-oauth").AwaitGone()

	s.Apply(`
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {tailscale.com/expose: "true"}}
spec: {ports: [{port: 80}]}`).AwaitTrue(api.ConditionProxyReady)
	s.Must(scenario.Equal(s.Tailnet().Count(tailnet.Call{Op: tailnet.OpCreateKey, Client: s.ID, Status: 200}), 1))
}
