package tailnet

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/tailbridge/tailbridge/lab/internal/policy"
)

// AddPolicy adds sections to the tailnet's policy file, in the form that docs/install.md shows, until remove is
// called. While the file is empty, every tag is owned, and all traffic, routes and hosts are allowed.
func (a *Admin) AddPolicy(ctx context.Context, text string) (remove func(), err error) {
	id, err := addPolicy.call(ctx, a, text)
	return func() { _ = removePolicy.do(context.WithoutCancel(ctx), a, id) }, err
}

// RequireApproval turns device approval on: a device then waits for [Admin.SetApproved], unless its auth key is pre-approved.
func (a *Admin) RequireApproval(ctx context.Context) error { return requireApproval.do(ctx, a, none{}) }

// PolicyFile returns what [Admin.AddPolicy] has added.
func (r *Registry) PolicyFile() *policy.File {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.file
}

func (r *Registry) mergePolicy() {
	var parts []*policy.File
	for _, id := range slices.Sorted(maps.Keys(r.fileParts)) {
		parts = append(parts, r.fileParts[id])
	}
	r.file = policy.Merge(parts...)
	r.publish()
}

func (d *device) subject() policy.Subject {
	return policy.Subject{Tags: d.Tags, User: d.User, Addresses: d.Addresses}
}

var (
	addPolicy = command[string, string]{"add-policy", func(r *Registry, text string) (string, error) {
		part, err := policy.Parse(text)
		if err == nil {
			err = part.Check(policy.Merge(append(slices.Collect(maps.Values(r.fileParts)), part)...))
		}
		if err != nil {
			return "", err
		}
		id := rand.Text()
		r.fileParts[id] = part
		r.mergePolicy()
		return id, nil
	}}
	removePolicy = command[string, none]{"remove-policy", func(r *Registry, id string) (none, error) {
		delete(r.fileParts, id)
		r.mergePolicy()
		return none{}, nil
	}}
	requireApproval = command[none, none]{"require-approval", func(r *Registry, _ none) (none, error) {
		r.needsApproval = true
		return none{}, nil
	}}
)
