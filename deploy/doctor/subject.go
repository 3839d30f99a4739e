package doctor

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailbridge/tailbridge/api"
)

// A subject is what the user asks about.
type subject struct {
	name string // a canonical name or an address, or NAMESPACE/NAME, or KIND/NAME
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
