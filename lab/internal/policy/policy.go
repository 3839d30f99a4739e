// Package policy reads and evaluates the parts of a tailnet policy file that bear on an operator:
// groups, tagOwners, acls, grants, autoApprovers and nodeAttrs.
package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"
)

// A File denies whatever it does not allow. A nil File is a tailnet that enforces nothing.
type File struct {
	Groups        map[string][]string
	TagOwners     map[string][]string
	Grants        []Grant
	AutoApprovers struct {
		Routes   map[netip.Prefix][]string
		ExitNode []string
		Services map[string][]string
	}
	NodeAttrs []struct{ Target, Attr []string }
}

// A Grant gives its sources ports and capabilities at its destinations.
type Grant struct {
	Src, Dst []string
	IP       []tailcfg.ProtoPortRange
	App      tailcfg.PeerCapMap
}

// An acl is the older form of a grant. Each destination ends in a colon and its ports.
type acl struct {
	Action, Proto string
	Src, Dst      []string
}

// Parse reads the members of a policy file's top-level object without the enclosing braces, which is how the docs quote them.
func Parse(text string) (*File, error) {
	standard, err := hujson.Standardize([]byte("{" + text + "\n}"))
	if err != nil {
		return nil, err
	}
	var read struct {
		File
		ACLs []acl
	}
	decoder := json.NewDecoder(bytes.NewReader(standard))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&read); err != nil {
		return nil, err
	}
	for _, rule := range read.ACLs {
		grants, err := rule.grants()
		if err != nil {
			return nil, err
		}
		read.Grants = append(read.Grants, grants...)
	}
	return &read.File, nil
}

func (a acl) grants() (grants []Grant, err error) {
	for _, destination := range a.Dst {
		cut := strings.LastIndexByte(destination, ':')
		if a.Action != "accept" || cut < 0 {
			return nil, fmt.Errorf(`the ACL for %q needs the action "accept", and ports after a colon`, destination)
		}
		var ports []string
		for port := range strings.SplitSeq(destination[cut+1:], ",") {
			ports = append(ports, strings.TrimPrefix(a.Proto+":"+port, ":"))
		}
		grant := Grant{Src: a.Src, Dst: []string{strings.Trim(destination[:cut], "[]")}}
		if grant.IP, err = tailcfg.ParseProtoPortRanges(ports); err != nil {
			return nil, err
		}
		grants = append(grants, grant)
	}
	return grants, nil
}

// Merge returns a File that allows what any of these does, or nil if there are none.
func Merge(files ...*File) *File {
	if len(files) == 0 {
		return nil
	}
	all := &File{}
	for _, f := range files {
		all.Groups, all.TagOwners = joined(all.Groups, f.Groups), joined(all.TagOwners, f.TagOwners)
		all.Grants, all.NodeAttrs = append(all.Grants, f.Grants...), append(all.NodeAttrs, f.NodeAttrs...)
		to, from := &all.AutoApprovers, f.AutoApprovers
		to.Routes, to.Services, to.ExitNode = joined(to.Routes, from.Routes), joined(to.Services, from.Services), append(to.ExitNode, from.ExitNode...)
	}
	return all
}

func joined[K comparable](to, from map[K][]string) map[K][]string {
	if to == nil {
		to = map[K][]string{}
	}
	for key, values := range from {
		to[key] = append(to[key], values...)
	}
	return to
}

var plainSelector = regexp.MustCompile(`^(\*|autogroup:(member|tagged|admin|internet)|svc:.+|[^:]+@.+)$`)

// Check refuses a selector that the lab does not know. Like Tailscale, it also refuses a tag or group that is
// not defined in whole, which is the complete policy file.
func (f *File) Check(whole *File) error {
	approvers := f.AutoApprovers
	lists := slices.Concat(slices.Collect(maps.Values(f.TagOwners)), slices.Collect(maps.Values(approvers.Routes)), slices.Collect(maps.Values(approvers.Services)))
	lists = append(lists, approvers.ExitNode, slices.Collect(maps.Keys(approvers.Services)))
	for _, grant := range f.Grants {
		lists = append(lists, grant.Src, grant.Dst)
	}
	for _, attribute := range f.NodeAttrs {
		lists = append(lists, attribute.Target)
	}
	for _, selector := range slices.Concat(lists...) {
		_, isTag := whole.TagOwners[selector]
		_, isGroup := whole.Groups[selector]
		if !isTag && !isGroup && !plainSelector.MatchString(selector) && !prefixOf(selector).IsValid() {
			return fmt.Errorf("%q is not a defined tag or group, or any other selector that the lab knows", selector)
		}
	}
	return nil
}

// prefixOf parses a selector that is an address or a CIDR range. For any other selector, the result is invalid.
func prefixOf(selector string) netip.Prefix {
	if address, err := netip.ParseAddr(selector); err == nil {
		return netip.PrefixFrom(address, address.BitLen())
	}
	prefix, _ := netip.ParsePrefix(selector)
	return prefix
}

// A Subject is a device, or a Tailscale Service if the field Service is set.
type Subject struct {
	Tags          []string
	User, Service string
	Addresses     []netip.Addr
}

// Selects reports whether any of the selectors stands for the subject.
func (f *File) Selects(selectors []string, s Subject) bool {
	return slices.ContainsFunc(selectors, func(selector string) bool {
		switch {
		case selector == "*", selector == s.User, selector == s.Service, slices.Contains(s.Tags, selector):
			return true
		case selector == "autogroup:member":
			return s.User != ""
		case selector == "autogroup:tagged":
			return len(s.Tags) > 0 && s.Service == ""
		case strings.HasPrefix(selector, "tag:"), strings.Contains(selector, "@"):
			return false
		}
		return slices.Contains(f.Groups[selector], s.User) || slices.ContainsFunc(s.Addresses, prefixOf(selector).Contains)
	})
}

// MayAssign reports whether a credential with the tag owner may give out a tag.
func (f *File) MayAssign(owner, tag string) bool {
	return f == nil || tag == owner || slices.Contains(f.TagOwners[tag], owner)
}

// ApprovesRoute reports whether a route needs no administrator. An approved range covers those within it.
func (f *File) ApprovesRoute(router Subject, route netip.Prefix) bool {
	if f == nil || tsaddr.IsExitRoute(route) {
		return f == nil || f.Selects(f.AutoApprovers.ExitNode, router)
	}
	for approved, approvers := range f.AutoApprovers.Routes {
		if approved.Bits() <= route.Bits() && approved.Contains(route.Addr()) && f.Selects(approvers, router) {
			return true
		}
	}
	return false
}

// ApprovesHost reports whether a device may host a Tailscale Service.
func (f *File) ApprovesHost(host, service Subject) bool {
	return f == nil || slices.ContainsFunc(append([]string{service.Service}, service.Tags...), func(key string) bool {
		return f.Selects(f.AutoApprovers.Services[key], host)
	})
}

// HasAttribute reports whether a device has a node attribute, such as "funnel".
func (f *File) HasAttribute(device Subject, attribute string) bool {
	return f == nil || slices.ContainsFunc(f.NodeAttrs, func(given struct{ Target, Attr []string }) bool {
		return slices.Contains(given.Attr, attribute) && f.Selects(given.Target, device)
	})
}
