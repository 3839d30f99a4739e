package clusterdns

import (
	"errors"
	"slices"
	"strings"

	"github.com/tailbridge/tailbridge/dns/internal/zone"
)

const (
	beginMarker = "# BEGIN tailbridge (the operator rewrites this block)"
	endMarker   = "# END tailbridge"
)

// listener is where a Corefile's catch-all server listens. A block that
// listens elsewhere would get no queries, or fail to bind.
type listener struct {
	port string
	bind string // a whole directive, or empty
}

var usualListener = listener{port: "53"}

// Block returns what to add to a Corefile. It has no cache, so that Pods see a
// change at once.
func (r Route) Block() string { return r.block(usualListener) }

func (r Route) block(on listener) string {
	var text strings.Builder
	for _, apex := range r.Zones {
		text.WriteString(string(apex) + ":" + on.port + " ")
	}
	text.WriteString("{\n")
	if on.bind != "" {
		text.WriteString("    " + on.bind + "\n")
	}
	text.WriteString("    errors\n    forward . " + r.Nameserver + "\n}\n")
	return text.String()
}

// editCorefile leaves every byte outside our markers as it is.
func editCorefile(corefile string, route Route) (edited string, taken []zone.Name, err error) {
	before, after, err := cutOwnBlock(corefile)
	if err != nil {
		return "", nil, err
	}
	served, on := survey(before + after)
	// CoreDNS does not start if a zone is defined twice.
	route, taken = route.without(served)
	if len(route.Zones) == 0 {
		return before + after, taken, nil
	}
	if before != "" && !strings.HasSuffix(before, "\n") {
		before += "\n"
	}
	return before + beginMarker + "\n" + route.block(on) + endMarker + "\n" + after, taken, nil
}

func cutOwnBlock(corefile string) (before, after string, err error) {
	begins, ends := strings.Count(corefile, beginMarker), strings.Count(corefile, endMarker)
	if begins == 0 && ends == 0 {
		return corefile, "", nil
	}
	before, rest, _ := strings.Cut(corefile, beginMarker)
	_, rest, closed := strings.Cut(rest, endMarker)
	if begins != 1 || ends != 1 || !closed {
		return "", "", errors.New(`the lines "# BEGIN tailbridge" and "# END tailbridge" do not pair up; remove what is left of that block`)
	}
	_, after, _ = strings.Cut(rest, "\n")
	return before, after, nil
}

// survey lists the zones that have a server block, and finds where the root
// zone is served.
func survey(corefile string) (served []zone.Name, on listener) {
	on = usualListener
	depth, inRoot := 0, false
	for line := range strings.Lines(corefile) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(strings.ReplaceAll(line, ",", " "))
		if inRoot && depth == 1 && len(words) > 1 && words[0] == "bind" && !slices.Contains(words, "{") {
			on.bind = strings.Join(words, " ")
		}
		for _, word := range words {
			switch {
			case word == "{":
				depth++
			case word == "}":
				depth--
				inRoot = inRoot && depth > 0
			case depth == 0:
				host, port, hasPort := strings.Cut(strings.TrimPrefix(strings.Trim(word, `"`), "dns://"), ":")
				if apex, err := zone.ParseName(host); err == nil {
					served = append(served, apex)
				} else if host == "." {
					if inRoot = true; hasPort {
						on.port = port
					}
				}
			}
		}
	}
	return served, on
}
