package workload

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
	"github.com/tailbridge/tailbridge/subsys"
)

// Verdict is what a parent's status should say. Each kind of parent has its own words for it.
type Verdict struct {
	// State is empty when the status should stay as it is, because another reconcile is imminent.
	State   site.State
	Message string
	// Side holds conditions of the types in api.SideConditions.
	Side []metav1.Condition
}

// Invalid is the verdict on a parent that asks for something impossible.
func Invalid(cause error) Verdict { return Verdict{State: site.Invalid, Message: cause.Error()} }

// WithoutClass is the verdict for an error from Site.Class.
func WithoutClass(cause error) Verdict {
	if _, unjudged := errors.AsType[*site.UnjudgedError](cause); unjudged {
		return Verdict{}
	}
	if errors.Is(cause, site.ErrNoClass) {
		return Verdict{State: site.Failed, Message: cause.Error()}
	}
	return Verdict{State: site.Pending, Message: cause.Error()}
}

// Verdict judges a workload, given the error of the reconcile that left it so.
func (s State) Verdict(err error) Verdict {
	fault := subsys.Fault(err)
	_, atTailscale := errors.AsType[*tailnet.Error](fault)
	verdict := Verdict{State: site.Ready}
	switch {
	case err != nil && fault == nil:
		return Verdict{}
	case atTailscale && s.Exists && s.Waiting == "":
		s.Unapplied = append(s.Unapplied, fault.Error()) // traffic still flows
	case fault != nil:
		verdict = Verdict{State: site.Failed, Message: fault.Error()}
	case s.Waiting != "":
		verdict = Verdict{State: site.Pending, Message: s.Waiting}
	}
	verdict.Side = append(UnappliedCondition(s.Unapplied), s.Conditions...)
	return verdict
}

// Reasons are one kind of parent's words for each state.
type Reasons map[site.State]string

// Conditions returns the main condition, of the given type, and then the side conditions.
func (v Verdict) Conditions(kind string, reasons Reasons) []metav1.Condition {
	return append([]metav1.Condition{subsys.Condition(kind, v.State == site.Ready, reasons[v.State], v.Message)}, v.Side...)
}
