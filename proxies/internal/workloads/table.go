package workloads

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
)

// Table returns the Secret of a parent's route table, or nil.
func (c *Client) Table(parent api.Ref) *corev1.Secret {
	for _, secret := range c.op.Secrets.OwnedBy(parent) {
		if secret.Name == table.SecretName(parent) {
			return secret
		}
	}
	return nil
}

// ApplyTable writes a route table's Secret and Services. p may be nil. live is the Secret that p was made from, or nil.
func (c *Client) ApplyTable(ctx context.Context, live *corev1.Secret, p *table.Plan) (errs error) {
	switch {
	case p == nil:
		return nil
	case p.Secret != nil:
		errs = Write(ctx, c.op.Secrets, live, p.Secret, func(next *corev1.Secret) { next.Data = p.Secret.Data })
	case live != nil:
		errs = c.op.Secrets.Delete(ctx, live)
	}
	// Write the Services only once the Secret records their target ports. Until then, another route table could be
	// given the same ports.
	if errs == nil {
		for _, service := range p.Services {
			errs = errors.Join(errs, c.ApplyService(ctx, service))
		}
	}
	for _, service := range p.RemoveServices {
		errs = errors.Join(errs, c.RemoveService(ctx, service))
	}
	return errs
}
