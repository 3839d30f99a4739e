package rig

import (
	"context"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/internal/continuity"
)

// AssertUndisturbed calls during, and lets the operators settle before and after. It fails the test if at any
// moment one of these ready parents lost a device, a Tailscale Service, a certificate, an advertisement, a DNS
// record, a healthy endpoint or a running Pod. during must not change the parents or delete their Pods.
func (r *Rig) AssertUndisturbed(during func(), parents ...*Object) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var refs []api.Ref
	for _, parent := range parents {
		refs = append(refs, parent.Ref())
	}
	r.Settle()
	checker, err := continuity.Start(ctx, r.Client, r.OperatorNamespace, r.Tailnet)
	r.Must(err)
	r.Must(checker.Protect(ctx, refs...))
	during()
	r.Settle()
	violations, err := checker.Violations(ctx)
	r.Must(err)
	for _, violation := range violations {
		r.t.Error(violation)
	}
}
