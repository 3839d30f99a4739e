package doctor

import (
	"slices"
	"strings"

	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

const checkOfAccess = "access"

// checkAccess says what the user may not read, and which checks were left out for that reason.
func (s *snapshot) checkAccess(skipped []string) []finding {
	if len(s.Hidden) == 0 {
		return nil
	}
	message, fix := inventory.DescribeHidden(s.Hidden), ""
	if s.Sees(s.Namespace, "deployments", "pods") && !s.SeesOwn() {
		message += ".\nThe namespace " + s.Namespace + " has no operator"
		fix = "--namespace is the operator's namespace, not yours. To examine one of your objects, run: tailbridge doctor NAMESPACE/NAME"
	}
	if len(skipped) > 0 {
		message += ".\nThese checks were left out: " + strings.Join(slices.Compact(skipped), ", ")
	}
	return []finding{warning(checkOfAccess, message, fix)}
}

func (s *snapshot) seesOperators() bool { return s.SeesOwn("deployments", "leases") }

func (s *snapshot) seesNameserver() bool { return s.Sees("", "dnsconfigs") && s.SeesOwn("pods") }

func (s *snapshot) seesWorkloadParent(p *inventory.Parent) bool {
	return p.Group == "" || s.Sees("", "proxygroups")
}

func (s *snapshot) seesTailnetOf(p *inventory.Parent) bool {
	return s.seesWorkloadParent(p) && (s.tailnetOf(p) == "" || s.Sees("", "tailnets"))
}

// seeOperatorLog is the fix of last resort.
func (s *snapshot) seeOperatorLog() string {
	if !s.SeesOwn("pods") {
		return "Ask the cluster's administrator to run tailbridge doctor, which shows them more."
	}
	return "See the operator's log:\n" + s.operatorLog()
}

func (s *snapshot) seesAllParents() bool { return s.Sees("", inventory.ParentResources()...) }
