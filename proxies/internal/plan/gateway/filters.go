package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// filters compiles a list of filters. An unsupported filter makes the list unusable, and is never skipped, because it may have been
// meant to keep callers out.
func (r *routeCompiler) filters(filters []gatewayv1.HTTPRouteFilter) (out proxyconfig.Filters, usable bool, errs error) {
	usable = true
	for _, f := range filters {
		var err error
		switch {
		case f.RequestHeaderModifier != nil:
			out.Request, err = headerEdit(f.RequestHeaderModifier, true)
		case f.ResponseHeaderModifier != nil:
			out.Response, err = headerEdit(f.ResponseHeaderModifier, false)
		case f.URLRewrite != nil:
			out.Host = string(ptr.Deref(f.URLRewrite.Hostname, ""))
			out.Path, err = pathEdit(f.URLRewrite.Path)
		case f.RequestRedirect != nil:
			to := f.RequestRedirect
			out.Host, out.Redirect = string(ptr.Deref(to.Hostname, "")), &proxyconfig.Redirect{Status: ptr.Deref(to.StatusCode, 302), Scheme: ptr.Deref(to.Scheme, ""), Port: uint16(ptr.Deref(to.Port, 0))}
			out.Path, err = pathEdit(to.Path)
		case f.RequestMirror != nil:
			if backend := r.backend(f.RequestMirror.BackendRef); backend.URL != "" {
				out.Mirrors = append(out.Mirrors, proxyconfig.Mirror{Backend: backend, Share: shareOf(f.RequestMirror)})
			}
		case f.CORS != nil:
			out.CORS = &proxyconfig.CORS{
				Origins: toStrings(f.CORS.AllowOrigins), Methods: toStrings(f.CORS.AllowMethods), Headers: toStrings(f.CORS.AllowHeaders), Expose: toStrings(f.CORS.ExposeHeaders),
				Credentials: ptr.Deref(f.CORS.AllowCredentials, false), MaxAge: f.CORS.MaxAge,
			}
		default:
			usable, r.unresolved = false, cmp.Or(r.unresolved, problemf(gatewayv1.RouteReasonInvalidKind, "a filter of the type %s is not supported, so the requests of its rule fail", f.Type))
		}
		errs = errors.Join(errs, err)
	}
	return out, usable, errs
}

func headerEdit(filter *gatewayv1.HTTPHeaderFilter, ofRequest bool) (edit proxyconfig.HeaderEdit, err error) {
	values := func(headers []gatewayv1.HTTPHeader) map[string]string {
		byName := map[string]string{}
		for _, header := range headers {
			name := textproto.CanonicalMIMEHeaderKey(string(header.Name))
			switch {
			case ofRequest && proxyconfig.IsIdentityHeader(name):
				err = fmt.Errorf("the header %s tells backends who the caller is, and only the proxy may set it", name)
			case strings.ContainsFunc(header.Value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }):
				err = fmt.Errorf("the value of the header %s has a line break or another control character", name)
			}
			byName[name] = cmp.Or(byName[name], header.Value)
		}
		return byName
	}
	edit = proxyconfig.HeaderEdit{Set: values(filter.Set), Add: values(filter.Add), Remove: filter.Remove}
	return edit, err
}

// pathEdit percent-encodes the path, and keeps the escapes that the user wrote.
func pathEdit(modifier *gatewayv1.HTTPPathModifier) (*proxyconfig.PathEdit, error) {
	if modifier == nil {
		return nil, nil
	}
	written := ptr.Deref(cmp.Or(modifier.ReplacePrefixMatch, modifier.ReplaceFullPath), "")
	plain, err := url.PathUnescape(written)
	return &proxyconfig.PathEdit{With: (&url.URL{Path: plain, RawPath: written}).EscapedPath(), Prefix: modifier.ReplacePrefixMatch != nil}, err
}

func shareOf(mirror *gatewayv1.HTTPRequestMirrorFilter) float64 {
	if fraction := mirror.Fraction; fraction != nil {
		return float64(fraction.Numerator) / float64(max(ptr.Deref(fraction.Denominator, 100), 1))
	}
	return float64(ptr.Deref(mirror.Percent, 100)) / 100
}

func toStrings[T ~string](values []T) (converted []string) {
	for _, value := range values {
		converted = append(converted, string(value))
	}
	return converted
}
