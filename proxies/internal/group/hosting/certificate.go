package hosting

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/subsys"
)

func certificates(r *round.Round) []*corev1.Secret {
	return slices.DeleteFunc(r.Secrets.OwnedBy(r.Ref), func(secret *corev1.Secret) bool {
		return secret.Labels[api.LabelSecretType] != kubetypes.LabelSecretTypeCerts
	})
}

// ensureCertificates makes the Secrets that replica 0 fills and the others read.
func ensureCertificates(ctx context.Context, r *round.Round, claims []*Claim) (errs error) {
	for _, claim := range claims {
		if _, left := r.Secrets.Get(r.Namespace, claim.FQDN); left && claim.Held && !claim.Certificate && !claim.Frozen {
			errs = errors.Join(errs, removeCertificate(ctx, r, claim.Hostname)) // the name has passed from an Ingress to a Service
		}
		if !claim.Held || !claim.Certificate || claim.FQDN == "" {
			continue
		}
		want := &corev1.Secret{
			ObjectMeta: claim.Member.Child(r.Namespace, claim.FQDN),
			Type:       corev1.SecretTypeTLS, Data: map[string][]byte{corev1.TLSCertKey: {}, corev1.TLSPrivateKeyKey: {}},
		}
		want.Labels[api.LabelProxyGroup], want.Labels[api.LabelDomain] = r.Ref.Name, api.LabelValue(claim.FQDN)
		want.Labels[api.LabelSecretType] = kubetypes.LabelSecretTypeCerts
		secret, err := r.Secrets.Ensure(ctx, want, noteRenewal)
		if fault := subsys.Fault(err); fault != nil {
			claim.fail(fault)
			r.Recheck.In(failedRetry)
		} else {
			errs = errors.Join(errs, err)
		}
		claim.Certified = secret != nil && len(secret.Data[corev1.TLSCertKey]) > 0 && len(secret.Data[corev1.TLSPrivateKeyKey]) > 0
	}
	return errs
}

// Certificates names the group's shared certificates.
func Certificates(r *round.Round) (names []string) {
	for _, secret := range certificates(r) {
		names = append(names, secret.Name)
	}
	return names
}

func removeCertificate(ctx context.Context, r *round.Round, hostname string) error {
	var errs []error
	for _, secret := range certificates(r) {
		if hostnameOf(secret.Name) == hostname {
			// Tailscale's operator makes a Role for each certificate.
			errs = append(errs,
				r.RoleBindings.Prune(ctx, r.Ref, func(binding *rbacv1.RoleBinding) bool { return binding.Name != secret.Name }),
				r.Roles.Prune(ctx, r.Ref, func(role *rbacv1.Role) bool { return role.Name != secret.Name }),
				r.Secrets.Delete(ctx, secret))
		}
	}
	return errors.Join(errs...)
}

func leafOf(secret *corev1.Secret) *x509.Certificate {
	block, _ := pem.Decode(secret.Data[corev1.TLSCertKey])
	if block == nil {
		return nil
	}
	leaf, _ := x509.ParseCertificate(block.Bytes) // the issuing replica replaces a damaged one
	return leaf
}

// noteRenewal records when a certificate has replaced another.
func noteRenewal(secret *corev1.Secret) {
	if len(secret.Data[corev1.TLSCertKey]) == 0 {
		return
	}
	digest, recorded := api.Digest(secret.Data[corev1.TLSCertKey])[:16], secret.Annotations[api.AnnotationCertificate]
	if digest == recorded {
		return
	}
	renewed := recorded != ""
	if leaf := leafOf(secret); !renewed && leaf != nil {
		// Under Tailscale's operator, replicas take up a renewal within a day. This one may be too recent.
		const day = 24 * time.Hour
		renewed = leaf.NotBefore.After(secret.CreationTimestamp.Add(day)) && time.Since(leaf.NotBefore) < 2*day
	}
	subsys.Annotate(secret, api.AnnotationCertificate, digest)
	if renewed {
		subsys.Annotate(secret, api.AnnotationRenewedAt, time.Now().UTC().Format(time.RFC3339))
	}
}

// SpreadRenewals restarts, one at a time, the replicas that may hold a replaced certificate.
//
// All but replica 0 keep the first that they read. They would find a new one only by listing
// Secrets, and that right cannot be narrowed: it would show them the OAuth client's and every
// device's keys. Waiting a twelfth of the certificate's life lets one restart cover many renewals,
// while the old certificate has a third of its own left.
func SpreadRenewals(ctx context.Context, r *round.Round) error {
	var renewed time.Time
	for _, secret := range certificates(r) {
		at, err := time.Parse(time.RFC3339, secret.Annotations[api.AnnotationRenewedAt])
		if err != nil || !slices.ContainsFunc(r.Replicas, startedBefore(at)) {
			continue
		}
		if leaf := leafOf(secret); leaf != nil && r.Recheck.Reached(leaf.NotBefore.Add(leaf.NotAfter.Sub(leaf.NotBefore)/12)) && at.After(renewed) {
			renewed = at
		}
	}
	stale := slices.IndexFunc(r.Replicas, startedBefore(renewed))
	if stale < 0 || slices.ContainsFunc(r.Replicas, func(replica device.Replica) bool { return !replica.Ready() }) {
		return nil
	}
	r.Telemetry.Log.InfoContext(ctx, "restarting a replica to load a renewed certificate", "pod", r.Replicas[stale].Name)
	return r.Pods.Delete(ctx, r.Replicas[stale].Pod)
}

func startedBefore(moment time.Time) func(device.Replica) bool {
	return func(replica device.Replica) bool {
		if replica.Ordinal == 0 || !replica.Running() {
			return false
		}
		started, running := pod.Started(replica.Pod)
		return running && started.Before(moment)
	}
}
