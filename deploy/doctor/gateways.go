package doctor

import (
	"fmt"
	"strings"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

// maxNamed keeps a finding short for a Gateway with thousands of routes, or a name with thousands of claims.
const maxNamed = 10

// listSome joins the first maxNamed items, and counts the rest.
func listSome(items []string, separator string) string {
	if len(items) > maxNamed {
		return fmt.Sprintf("%s%sand %d more", strings.Join(items[:maxNamed], separator), separator, len(items)-maxNamed)
	}
	return strings.Join(items, separator)
}

// checkRoutes reports a fault only if no route works, because a broken route does not affect the others.
func (s *snapshot) checkRoutes(p *inventory.Parent) finding {
	const check = "routes"
	if p.Ref.Kind != api.KindGateway || p.AsksFor == "" {
		return finding{}
	}
	faults, working := p.RouteFaults()
	faults = append(faults, s.StrayRoutes(p.Ref.Namespace)...)
	seesAll := s.Sees("", append(inventory.RouteResources(), "listenersets")...)
	switch fix := "Correct these:\n" + listSome(faults, "\n"); {
	case len(p.Routes) == 0 && faults == nil && !seesAll:
		return warning(check, "none of the routes that you may read is attached to "+p.Ref.Describe(), "")
	case len(p.Routes) == 0 && faults == nil:
		return warning(check, "no route is attached to "+p.Ref.Describe(), "Name the Gateway in the spec.parentRefs of a route.")
	case working == 0 && seesAll:
		return fault(check, "no route is served", fix)
	case faults != nil:
		return warning(check, fmt.Sprintf("%d of %s are attached and have their backends, but there are problems", working, count(len(p.Routes), "route")), fix)
	}
	return ok(check, fmt.Sprintf("%d attached", working))
}
