package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
	"github.com/tailbridge/tailbridge/deploy/internal/table"
)

// A subject is what the user asks about.
type subject struct {
	name string // a canonical name, or NAMESPACE/NAME, or KIND/NAME
	port int32  // 0 if none was given
}

// namespace is "" unless the name may be NAMESPACE/NAME.
func (s subject) namespace() string {
	if first, _, isPath := strings.Cut(s.name, "/"); isPath && len(validation.IsDNS1123Label(first)) == 0 {
		return first
	}
	return ""
}

// parseSubject reads what a person pastes.
func parseSubject(typed string) (subject, error) {
	text := strings.TrimSpace(typed)
	// A namespace has no dot, so what has one before its slash is a URL.
	if first, _, _ := strings.Cut(text, "/"); strings.ContainsAny(first, ".:") {
		if _, rest, hasScheme := strings.Cut(text, "://"); hasScheme {
			text = rest
		}
		text = text[:strings.IndexAny(text+"/", "/?#")]
		text = text[strings.LastIndex(text, "@")+1:]
	}
	name, digits, err := net.SplitHostPort(text)
	if err != nil {
		return subject{name: api.CanonicalName(text)}, nil
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if name = api.CanonicalName(name); err != nil || port == 0 || name == "" {
		return subject{}, fmt.Errorf("%q is not a name followed by a port from 1 to 65535", text)
	}
	return subject{name, int32(port)}, nil
}

// find returns the parent that a name stands for, or else why there is none.
func (s *snapshot) find(subject string) (*inventory.Parent, finding) {
	all, isPath := s.Parents(), strings.Contains(subject, "/")
	known, fix := s.byName(all), "Create a Service of type ExternalName with the annotation "+api.AnnotationTailnetFQDN+": "+subject
	message := fmt.Sprintf("no Service leads to %s, and no proxy has that name", subject)
	const listAll = "List what is on the tailnet with: tailbridge status"
	_, addressErr := netip.ParseAddr(subject)
	switch {
	case isPath:
		known, fix = byPath(all), listAll
		message = "there is no Service, Ingress or Gateway " + subject
	case addressErr == nil:
		known, fix = s.byAddress(all), listAll
		message = "no object has the tailnet address " + subject
	case !strings.Contains(subject, "."):
		fix = "Give the whole name, such as " + subject + ".example.ts.net, or NAMESPACE/" + subject
	}
	if p := known[subject]; p != nil {
		if !isPath && addressErr != nil {
			s.asked = subject
		}
		return p, finding{}
	}
	switch matches := named(all, subject); {
	case len(matches) == 1:
		return matches[0], finding{}
	case len(matches) > 1 && isPath:
		return nil, fault("annotation", "several namespaces have a "+subject, "Give the namespace, as in: tailbridge doctor "+matches[0].Ref.Namespace+"/"+matches[0].Ref.Name)
	case len(matches) > 1:
		return nil, fault("annotation", "objects of several kinds are named "+subject, "Add the kind, as in: tailbridge doctor "+string(matches[0].Ref.Kind)+"/"+subject)
	}
	if name := fullName(known, subject); name != "" {
		s.asked = name
		return known[name], finding{}
	}
	var names []string
	for name, p := range known {
		if p.AsksFor != "" && addressErr != nil {
			names = append(names, name)
		}
	}
	for _, p := range all {
		if p.Ref.Namespace == "" && isPath {
			names = append(names, string(p.Ref.Kind)+"/"+p.Ref.Name)
		} else if p.Ref.Namespace == "" {
			names = append(names, p.Ref.Name)
		}
	}
	if !s.couldHaveSeen(subject) {
		fix = "If it is yours, name it as NAMESPACE/NAME. Otherwise ask the cluster's administrator to run this command."
		if isPath {
			fix = "Ask the cluster's administrator to run this command."
		}
		return nil, fault(checkOfAccess, subject+" is not among the objects that you may read"+suggestion(subject, names)+"\n"+inventory.DescribeHidden(s.Hidden), fix)
	}
	first, name, _ := strings.Cut(subject, "/")
	if kind, isKind := inventory.KindNamed(first); isPath && isKind {
		message = "there is no " + kind.Name + " " + name
	}
	return nil, fault("annotation", message+suggestion(subject, names), fix)
}

// couldHaveSeen reports whether the user may list everything that a subject could stand for.
func (s *snapshot) couldHaveSeen(subject string) bool {
	first, _, isPath := strings.Cut(subject, "/")
	if kind, isKind := inventory.KindNamed(first); isPath && isKind && !kind.Namespaced {
		return s.Sees("", kind.Resource.Resource)
	}
	return isPath && s.Sees(first, "services", "ingresses", "gateways") || s.seesAllParents()
}

// named returns the parents that KIND/NAME stands for, in order of their namespaces. A NAME alone stands only for
// cluster-scoped parents.
func named(all []*inventory.Parent, subject string) []*inventory.Parent {
	word, name, hasKind := strings.Cut(subject, "/")
	kind, _ := inventory.KindNamed(word)
	matches := slices.DeleteFunc(slices.Clone(all), func(p *inventory.Parent) bool {
		if hasKind {
			return p.Ref.Kind != kind.Kind || p.Ref.Name != name
		}
		return p.Ref.Namespace != "" || p.Ref.Name != subject
	})
	slices.SortStableFunc(matches, func(a, b *inventory.Parent) int { return strings.Compare(a.Ref.Namespace, b.Ref.Namespace) })
	return matches
}

// fullName returns the only tailnet name of a proxy that has this first label, as MagicDNS completes it for a tailnet
// machine. It leaves out the targets of egress Services, because Pods must use their full names.
func fullName(known map[string]*inventory.Parent, label string) (full string) {
	for name, p := range known {
		if first, _, _ := strings.Cut(name, "."); first == label && p.Egress == nil && !slices.Contains(p.Domains, name) {
			if full != "" {
				return ""
			}
			full = name
		}
	}
	return full
}

// byAddress has the tailnet addresses that tailbridge status shows.
func (s *snapshot) byAddress(all []*inventory.Parent) map[string]*inventory.Parent {
	known := map[string]*inventory.Parent{}
	for _, row := range table.Rows(s.Snapshot) {
		kind, _ := inventory.KindNamed(strings.ToLower(row.Kind))
		ref := api.Ref{Kind: kind.Kind, Namespace: row.Namespace, Name: row.Name}
		if i := slices.IndexFunc(all, func(p *inventory.Parent) bool { return p.Ref == ref }); i >= 0 {
			for _, address := range row.Addresses {
				known[address] = all[i]
			}
		}
	}
	return known
}

// byPath prefers an Ingress to a Service of the same name that is only its backend.
func byPath(all []*inventory.Parent) map[string]*inventory.Parent {
	known := map[string]*inventory.Parent{}
	for _, p := range all {
		path := p.Ref.Namespace + "/" + p.Ref.Name
		if other := known[path]; p.Ref.Namespace != "" && (other == nil || other.AsksFor == "" && other.Invalid == nil) {
			known[path] = p
		}
	}
	return known
}

// byName lets the later source win: an own domain, a device, a status, a target, and last the record that Pods get.
func (s *snapshot) byName(all []*inventory.Parent) map[string]*inventory.Parent {
	known, byRef := map[string]*inventory.Parent{}, map[api.Ref]*inventory.Parent{}
	for _, p := range all {
		byRef[p.Ref] = p
		for _, name := range p.Domains {
			known[name] = p
		}
	}
	for _, secret := range s.Secrets {
		if ref, _ := api.ParentOf(secret); byRef[ref] != nil {
			known[inventory.DeviceName(secret)] = byRef[ref]
		}
	}
	for _, p := range all {
		for _, name := range append(p.Hostnames, p.NameInMessage()) {
			known[name] = p
		}
	}
	for _, p := range all {
		known[p.Target] = p
	}
	delete(known, "")
	for name := range known {
		if claims := s.claims(name); len(claims) > 0 {
			if ref, _ := api.ParentOf(claims[0]); byRef[ref] != nil {
				known[name] = byRef[ref]
			}
		}
	}
	return known
}

// suggestion offers the nearest of names, if it differs by a typo or has the same first label.
func suggestion(typed string, names []string) string {
	const maxTypos = 2
	label, _, _ := strings.Cut(typed, ".")
	best, least := "", maxTypos+2
	for _, name := range slices.Sorted(slices.Values(names)) {
		d := levenshtein.ComputeDistance(typed, name)
		if strings.HasPrefix(name, label+".") {
			d = min(d, maxTypos+1)
		} else if d > maxTypos {
			continue
		}
		if d < least {
			best, least = name, d
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}
