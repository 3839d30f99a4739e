package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
	"github.com/tailbridge/tailbridge/deploy/internal/table"
)

// A report is what the command prints. Scripts rely on its JSON form.
type report struct {
	// Ready is what --wait waits for.
	Ready bool        `json:"ready"`
	Items []table.Row `json:"items"`
	// Hidden is what the user may not list, of the things that the items come from.
	Hidden []inventory.Hidden `json:"hidden,omitempty"`
	Notes  []string           `json:"notes,omitempty"`

	// obstacle says why it is not Ready.
	obstacle string
	// missing are the named objects that are not on the tailnet, and blind the lists that may hide a selected object.
	missing []string
	blind   []inventory.Hidden
}

func (r report) missingErr() error {
	if len(r.missing) == 0 {
		return nil
	} else if r.blind != nil {
		return errors.New(strings.Join(r.missing, ", ") + " is not among the objects that you may read")
	}
	return errors.New(r.obstacle + "\nTo find out why, run: tailbridge doctor NAMESPACE/NAME")
}

// A selection is the objects that the user asks about.
type selection struct {
	namespace string // empty for the whole cluster
	objects   []wanted
}

type wanted struct {
	typed, name string
	kind        api.KindInfo // the zero value for any kind
}

func (c Command) selection() (selection, error) {
	chosen := selection{namespace: api.CanonicalName(c.Namespace)}
	switch {
	case c.Namespace != "" && c.AllNamespaces:
		return chosen, errors.New("--namespace and --all-namespaces cannot be used together")
	case c.Namespace != "" && len(validation.IsDNS1123Label(chosen.namespace)) > 0:
		return chosen, fmt.Errorf("--namespace: %q is not the name of a namespace", c.Namespace)
	case c.Timeout != nil && *c.Timeout < 0:
		return chosen, fmt.Errorf("--timeout: %s is negative", c.Timeout)
	}
	for _, typed := range c.Objects {
		one := wanted{typed: api.CanonicalName(typed), name: api.CanonicalName(typed)}
		if word, name, hasKind := strings.Cut(one.typed, "/"); hasKind {
			kind, known := inventory.KindNamed(word)
			if word == strings.ToLower(table.KindAPIServerProxy) {
				kind, known = api.KindInfo{Name: table.KindAPIServerProxy}, true
			}
			if !known {
				return chosen, fmt.Errorf("%q is not a kind that status shows; write an object as in svc/wiki, and give its namespace with -n", word)
			}
			one.kind, one.name = kind, name
		}
		chosen.objects = append(chosen.objects, one)
	}
	return chosen, nil
}

// matches lets a namespace restrict a named object only if that has one, as kubectl does.
func (w wanted) matches(row table.Row, namespace string) bool {
	return row.Name == w.name && (w.kind.Name == "" || w.kind.Name == row.Kind) && (namespace == "" || row.Namespace == namespace || row.Namespace == "" && w.kind.Name != "")
}

func (c selection) selects(row table.Row) bool {
	if len(c.objects) == 0 {
		return c.namespace == "" || row.Namespace == c.namespace
	}
	return slices.ContainsFunc(c.objects, func(w wanted) bool { return w.matches(row, c.namespace) })
}

// mayHide reports whether a forbidden list could hold an object that w asks for.
func (c selection) mayHide(w wanted, hidden inventory.Hidden) bool {
	return slices.ContainsFunc(api.Kinds(), func(kind api.KindInfo) bool {
		inScope := w.kind.Name == kind.Name || w.kind.Name == "" && (kind.Namespaced || c.namespace == "")
		return inScope && kind.Resource.Resource == hidden.Resource && hidden.Covers(c.namespace)
	}) || hidden.Resource == "pods" && (w.kind.Name == table.KindAPIServerProxy || w.kind.Name == "" && c.namespace == "")
}

func (c selection) report(s *inventory.Snapshot) report {
	r := report{Items: slices.DeleteFunc(table.Rows(s), func(row table.Row) bool { return !c.selects(row) })}
	var unfound []wanted
	for _, w := range c.objects {
		if !slices.ContainsFunc(r.Items, func(row table.Row) bool { return w.matches(row, c.namespace) }) {
			unfound, r.missing = append(unfound, w), append(r.missing, w.typed)
		}
	}
	if len(c.objects) == 0 {
		unfound = []wanted{{}}
	}
	for _, hidden := range s.Hidden {
		blind := slices.ContainsFunc(unfound, func(w wanted) bool { return c.mayHide(w, hidden) })
		if blind {
			r.blind = append(r.blind, hidden)
		}
		if blind || hidden.Resource == "pods" || c.hidesDetails(hidden, r.Items) {
			r.Hidden = append(r.Hidden, hidden)
		}
	}
	r.obstacle = c.obstacle(s, r)
	r.Ready, r.Notes = r.obstacle == "" && r.blind == nil, c.notes(s, r)
	return r
}

// hidesDetails reports whether a forbidden list leaves a gap in one of the rows.
func (selection) hidesDetails(hidden inventory.Hidden, rows []table.Row) bool {
	return slices.ContainsFunc(rows, func(row table.Row) bool {
		return row.Group != "" && hidden.Resource == "proxygroups" || row.Kind == "Gateway" && slices.Contains(inventory.RouteResources(), hidden.Resource)
	})
}

func operatorIsDown(s *inventory.Snapshot) bool {
	return s.SeesOwn("leases", "deployments") && s.HasOperator() && len(s.Members()) == 0 && s.Upstream() == nil
}

func (c selection) obstacle(s *inventory.Snapshot, r report) string {
	unready := slices.DeleteFunc(slices.Clone(r.Items), func(row table.Row) bool { return row.Ready == metav1.ConditionTrue })
	switch {
	case len(r.missing) > 0:
		return strings.Join(r.missing, ", ") + " does not exist" + c.where() + ", or does not ask to be on the tailnet"
	case len(r.Items) == 0:
		return "nothing" + c.where() + " asks to be on the tailnet"
	case len(unready) > 0:
		return fmt.Sprintf("%d of %d objects are ready; %s is not: %s", len(r.Items)-len(unready), len(r.Items), unready[0].Object(), table.Printable(unready[0].Reason))
	case operatorIsDown(s):
		return "no operator is running"
	}
	return ""
}

func (c selection) where() string {
	if c.namespace == "" {
		return ""
	}
	return " in the namespace " + c.namespace
}

func (c selection) notes(s *inventory.Snapshot, r report) (notes []string) {
	if len(r.Items) == 0 && len(c.objects) == 0 {
		switch {
		case r.blind != nil:
			notes = append(notes, "nothing that you may read"+c.where()+" asks to be on the tailnet")
		case c.namespace == s.Namespace:
			notes = append(notes, r.obstacle+". For status, -n selects the objects to show, and --operator-namespace names the operator's namespace")
		default:
			notes = append(notes, r.obstacle)
		}
	}
	if len(r.Hidden) > 0 {
		notes = append(notes, "this is incomplete, because "+inventory.DescribeHidden(r.Hidden))
	}
	switch {
	case operatorIsDown(s):
		notes = append(notes, "no operator is running, so what it last reported may be out of date. Run: tailbridge doctor")
	case s.Upstream() != nil:
		notes = append(notes, "Tailscale's operator is running, and does not report on every kind of object")
	case !s.HasOperator() && s.Sees(s.Namespace, "pods", "deployments"):
		notes = append(notes, "the namespace "+s.Namespace+" has no operator, so replicas are not counted. Name the right one with --operator-namespace")
	case (s.SecretsErr != nil || s.ConfigMapsErr != nil) && slices.ContainsFunc(r.Items, lacksAddresses):
		notes = append(notes, "some addresses are not shown, because they are only in the Secrets and ConfigMaps of the namespace "+s.Namespace+", which could not be listed")
	}
	return notes
}

func lacksAddresses(row table.Row) bool {
	return row.Direction != "egress" && row.Ready == metav1.ConditionTrue && len(row.Addresses) == 0
}
