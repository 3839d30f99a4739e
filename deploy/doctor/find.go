package doctor

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
	"github.com/tailbridge/tailbridge/deploy/internal/table"
)

const listAll = "List what is on the tailnet with: tailbridge status"

// find returns the parent that a name stands for, or else why there is none.
func (s *snapshot) find(subject string) (*inventory.Parent, finding) {
	all := s.Parents()
	switch {
	case isAddress(subject):
		return s.findAddress(all, subject)
	case strings.Contains(subject, "/"):
		return s.findPath(all, subject)
	}
	return s.findName(all, subject)
}

func isAddress(subject string) bool {
	_, err := netip.ParseAddr(subject)
	return err == nil
}

// findName takes a DNS name, or the name of a cluster-scoped parent.
func (s *snapshot) findName(all []*inventory.Parent, name string) (*inventory.Parent, finding) {
	known := s.byName(all)
	if p := known[name]; p != nil {
		s.asked = name
		return p, finding{}
	}
	if matches := matching(all, func(p *inventory.Parent) bool { return p.Ref.Namespace == "" && p.Ref.Name == name }); len(matches) > 0 {
		return only(matches, "objects of several kinds are named "+name)
	}
	// MagicDNS completes a first label for a tailnet machine. Pods must use full names, so egress Services do not count.
	var labelled []*inventory.Parent
	for full, p := range s.byOwnName(all) {
		if strings.HasPrefix(full, name+".") && !strings.Contains(name, ".") && p.Egress == nil && !slices.Contains(p.Domains, full) {
			s.asked, labelled = full, append(labelled, p)
		}
	}
	if len(labelled) > 0 {
		return only(labelled, "several tailnet names begin with "+name)
	}
	fix := "Create a Service of type ExternalName with the annotation " + api.AnnotationTailnetFQDN + ": " + name
	if !strings.Contains(name, ".") {
		fix = "Give the whole name, such as " + name + ".example.ts.net, or NAMESPACE/" + name
	}
	hint := suggestion(name, candidates(known, all, func(ref api.Ref) string { return ref.Name }))
	if !s.seesAllParents() {
		return nil, s.notReadable(name, hint, true)
	}
	return nil, fault("annotation", "no Service leads to "+name+", and no proxy has that name"+hint, fix)
}

// findPath takes NAMESPACE/NAME or KIND/NAME. If a namespace has the name of a namespaced kind, the namespace is meant.
func (s *snapshot) findPath(all []*inventory.Parent, path string) (*inventory.Parent, finding) {
	known := byPath(all)
	if p := known[path]; p != nil {
		return p, finding{}
	}
	first, name, _ := strings.Cut(path, "/")
	kind, isKind := inventory.KindNamed(first)
	matches := matching(all, func(p *inventory.Parent) bool { return isKind && p.Ref.Kind == kind.Kind && p.Ref.Name == name })
	if listed := matching(matches, (*inventory.Parent).Listed); len(listed) > 0 {
		matches = listed
	}
	isKind = isKind && (!kind.Namespaced || !slices.ContainsFunc(all, func(p *inventory.Parent) bool { return p.Ref.Namespace == first }))
	missing, hint := "there is no Service, Ingress or Gateway "+path, suggestion(path, candidates(known, all, pathOf))
	switch {
	case isKind && len(matches) > 0:
		return only(matches, "several namespaces have a "+kind.Name+" "+name)
	case isKind:
		missing = "there is no " + kind.Name + " " + name
	case len(matches) > 0:
		hint = "; did you mean " + pathOf(matches[0].Ref) + "?"
	}
	if isKind && !s.Sees("", kind.Resource.Resource) || !isKind && !s.Sees(first, "services", "ingresses", "gateways") {
		return nil, s.notReadable(path, hint, isKind && kind.Namespaced)
	}
	return nil, fault("annotation", missing+hint, listAll)
}

// findAddress takes a tailnet address that tailbridge status shows.
func (s *snapshot) findAddress(all []*inventory.Parent, address string) (*inventory.Parent, finding) {
	var matches []*inventory.Parent
	for _, row := range table.Rows(s.Snapshot) {
		if kind, _ := inventory.KindNamed(strings.ToLower(row.Kind)); slices.Contains(row.Addresses, address) {
			ref := api.Ref{Kind: kind.Kind, Namespace: row.Namespace, Name: row.Name}
			matches = append(matches, matching(all, func(p *inventory.Parent) bool { return p.Ref == ref })...)
		}
	}
	switch {
	case len(matches) > 0:
		return only(matches, "several objects have, or lead to, the address "+address)
	case !s.seesAllParents() || s.SecretsErr != nil || s.ConfigMapsErr != nil:
		return nil, fault(checkOfAccess, address+" is not among the addresses that you may read", "Name the object as NAMESPACE/NAME.")
	}
	return nil, fault("annotation", "no object has the tailnet address "+address, listAll)
}

// namesAPIServerProxy reports whether a subject is the chart's API server proxy, which has no parent.
func (s *snapshot) namesAPIServerProxy(subject string) bool {
	return subject == inventory.DeviceName(s.APIServerProxySecret()) || slices.ContainsFunc(table.Rows(s.Snapshot), func(row table.Row) bool {
		return row.Kind == table.KindAPIServerProxy && (subject == row.Object() || slices.Contains(row.Addresses, subject))
	})
}

func matching(parents []*inventory.Parent, matches func(*inventory.Parent) bool) []*inventory.Parent {
	return slices.DeleteFunc(slices.Clone(parents), func(p *inventory.Parent) bool { return !matches(p) })
}

// only returns the one match, or a fault that lists the matches.
func only(matches []*inventory.Parent, ambiguity string) (*inventory.Parent, finding) {
	if len(matches) == 1 {
		return matches[0], finding{}
	}
	var paths []string
	for _, p := range matches {
		paths = append(paths, pathOf(p.Ref))
	}
	slices.Sort(paths)
	return nil, fault("annotation", ambiguity+": "+listSome(paths, ", "), "Name one, as in: tailbridge doctor "+paths[0])
}

// pathOf returns NAMESPACE/NAME, or KIND/NAME for a cluster-scoped parent.
func pathOf(ref api.Ref) string { return cmp.Or(ref.Namespace, string(ref.Kind)) + "/" + ref.Name }

// candidates lists what a mistyped subject could have meant: the known names that ask for a proxy, and the
// cluster-scoped parents as format writes them.
func candidates(known map[string]*inventory.Parent, all []*inventory.Parent, format func(api.Ref) string) (names []string) {
	for name, p := range known {
		if p.AsksFor != "" {
			names = append(names, name)
		}
	}
	for _, p := range all {
		if p.Ref.Namespace == "" {
			names = append(names, format(p.Ref))
		}
	}
	return names
}

func (s *snapshot) notReadable(subject, hint string, namespaceMayHelp bool) finding {
	fix := "Ask the cluster's administrator to run this command."
	if namespaceMayHelp {
		fix = "If it is yours, name it as NAMESPACE/NAME. Otherwise ask the cluster's administrator to run this command."
	}
	return fault(checkOfAccess, subject+" is not among the objects that you may read"+hint+"\n"+inventory.DescribeHidden(s.Hidden), fix)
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

func indexByRef(all []*inventory.Parent) map[api.Ref]*inventory.Parent {
	byRef := map[api.Ref]*inventory.Parent{}
	for _, p := range all {
		byRef[p.Ref] = p
	}
	return byRef
}

// byOwnName has the names that the parents' devices and statuses give.
func (s *snapshot) byOwnName(all []*inventory.Parent) map[string]*inventory.Parent {
	known, byRef := map[string]*inventory.Parent{}, indexByRef(all)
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
	return known
}

// byName lets the later source win: an own domain, a device, a status, a target, and last the record that Pods get.
func (s *snapshot) byName(all []*inventory.Parent) map[string]*inventory.Parent {
	known, byRef := map[string]*inventory.Parent{}, indexByRef(all)
	for _, p := range all {
		for _, name := range p.Domains {
			known[name] = p
		}
	}
	maps.Copy(known, s.byOwnName(all))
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
