package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
	"github.com/tailbridge/tailbridge/deploy/internal/stored"
)

// tailnetOf returns the Tailnet that a parent's traffic passes through, or "" for the operator's own tailnet.
// Devices stay where they joined, so the tailnet recorded in their state takes precedence over spec.tailnet.
func (s *snapshot) tailnetOf(p *inventory.Parent) string {
	if name, marked := api.StoredTailnet(inventory.ChildrenOf(s.Snapshot, s.ConfigMaps, p.Workload())...); marked {
		return name
	}
	if name, marked := api.StoredTailnet(inventory.ChildrenOf(s.Snapshot, s.Secrets, p.Workload())...); marked {
		return name
	}
	if owner := s.workloadParent(p); owner != nil {
		return owner.Tailnet
	}
	return ""
}

// readTailnetNamed asks with a Tailnet's own credentials, or the operator's if name is empty. It makes no token for workload identity, since that is a write.
func (c Command) readTailnetNamed(ctx context.Context, s *snapshot, name string) tailnetView {
	if name == "" {
		return c.readTailnet(ctx, s)
	}
	object := inventory.Named(s.Tailnets, "", name)
	if object == nil && !s.Sees("", "tailnets") {
		return tailnetView{skipped: "you may not read its Tailnet"}
	} else if object == nil {
		return tailnetView{skipped: "it does not exist"}
	}
	credentials, err := stored.CredentialsOf(object, s.Secrets)
	switch {
	case c.NoTailnet:
		return tailnetView{skipped: skippedByFlag}
	case s.SecretsErr != nil:
		return tailnetView{err: s.SecretsErr}
	case err != nil:
		return tailnetView{err: err}
	case credentials.Audience != "":
		return tailnetView{skipped: "it uses workload identity federation"}
	}
	return c.ask(ctx, stored.LoginServerOf(object), credentials.ID, credentials.Secret)
}

// checkTailnets reports what the operator has found of each Tailnet.
func (s *snapshot) checkTailnets() (findings []finding) {
	for _, object := range s.Tailnets {
		findings = append(findings, s.judgeTailnet(object))
	}
	return findings
}

func (s *snapshot) judgeTailnet(object *api.Tailnet) finding {
	const check = "tailnet"
	subject, conditions := "Tailnet "+object.Name, object.Status.Conditions
	cause := inventory.Complaint(conditions, object.Generation, api.ConditionTailnetReady)
	switch notes := inventory.SideNotes(conditions); {
	case object.DeletionTimestamp != nil:
		return warning(check, strings.TrimSuffix(subject+" is being deleted: "+cause, ": "), "")
	case inventory.IsUnreported(cause):
		return fault(check, subject+": "+cause, s.advice(cause, s.seeOperatorLog()))
	case cause != "":
		return fault(check, subject+": "+cause, s.tailnetFix(object))
	case len(notes) > 0:
		return warning(check, subject+": "+strings.Join(notes, "; "), "")
	}
	return ok(check, subject+" is ready")
}

func (s *snapshot) tailnetFix(object *api.Tailnet) string {
	switch meta.FindStatusCondition(object.Status.Conditions, api.ConditionTailnetReady).Reason {
	case api.ReasonInvalidLoginURL:
		return "Correct its spec.loginUrl:\nkubectl edit tailnet " + object.Name
	case api.ReasonTailnetUnreachable:
		return "The operator keeps trying. If this lasts, check that it can reach the Tailnet's spec.loginUrl, and that the server is up."
	}
	return s.tailnetCredentialsFix(object)
}

func (s *snapshot) tailnetCredentialsFix(object *api.Tailnet) string {
	return fmt.Sprintf("Put that tailnet's client_id, and its client_secret or audience, in Secret %s/%.253s. No restart is needed.", s.Namespace, object.Spec.Credentials.SecretName)
}

// adviceFor is advice that names a Tailnet's Secret, and not the operator's, if the parent's credentials are there.
func (s *snapshot) adviceFor(p *inventory.Parent, cause, otherwise string) string {
	fix := s.advice(cause, otherwise)
	if !slices.Contains([]string{credentialsFix, otherTailnetFix}, fix) {
		return fix
	}
	if object := inventory.Named(s.Tailnets, "", s.tailnetOf(p)); object != nil {
		return s.tailnetCredentialsFix(object)
	}
	return fix
}

// checkTailnet checks the Tailnet that a parent is in. It also reports if the later steps cannot ask that tailnet's API.
func (s *snapshot) checkTailnet(p *inventory.Parent) finding {
	const check = "tailnet"
	name := s.tailnetOf(p)
	if name == "" {
		return finding{}
	}
	var names []string
	for _, other := range s.Tailnets {
		names = append(names, other.Name)
	}
	f := fault(check, "Tailnet "+name+" does not exist"+suggestion(name, names), "Create it, or correct spec.tailnet of "+p.Workload().Describe()+".")
	if object := inventory.Named(s.Tailnets, "", name); object != nil {
		f = s.judgeTailnet(object)
	}
	// A proxy that has joined needs no credentials.
	if f.Status == statusFault && (!s.SeesOwn("pods") || len(inventory.ReadyOf(inventory.ChildrenOf(s.Snapshot, s.Pods, p.Workload()))) > 0) {
		f.Status = statusWarning
	}
	switch {
	case f.Status == statusFault:
	case s.tailnet.err != nil:
		f.Status, f.Message = statusWarning, fmt.Sprintf("%s; its devices were not checked: from this machine, %v", f.Message, s.tailnet.err)
	case s.tailnet.skipped != "":
		f.Message += "; its devices were not checked, since " + s.tailnet.skipped
	}
	return f
}
