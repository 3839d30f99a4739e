package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/tailbridge/tailbridge/dns/internal/zone"
)

const recordsVersion = "v1alpha1"

// records is the content of a records file.
type records struct {
	names map[zone.Name][]netip.Addr
	// skipped has one error for each entry that was left out.
	skipped []error
}

// member is one key of a JSON object and its value.
type member struct {
	key   string
	value json.RawMessage
}

// object keeps the order of a JSON object and its repeated keys, of which a
// map would silently lose all but the last.
type object []member

func (o *object) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if open, err := decoder.Token(); err != nil || open == nil {
		return err
	} else if open != json.Delim('{') {
		return errors.New("want an object in braces")
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		m := member{key: key.(string)} // the caller has checked the syntax
		if err := decoder.Decode(&m.value); err != nil {
			return err
		}
		*o = append(*o, m)
	}
	return nil
}

// parseRecords reads the records.json of Tailscale's nameserver:
//
//	{"version": "v1alpha1", "ip4": {"name": ["address"]}, "ip6": {"name": ["address"]}}
//
// An error means that nothing in the text can be trusted.
func parseRecords(text []byte, covers func(zone.Name) bool) (records, error) {
	var top object
	if err := json.Unmarshal(text, &top); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
		}
		return records{}, fmt.Errorf("not a JSON records file: %w", err)
	}
	r := records{names: map[zone.Name][]netip.Addr{}}
	version := "missing"
	for _, field := range top {
		switch section := strings.ToLower(strings.TrimSpace(field.key)); section {
		case "version":
			version = string(field.value)
			var value string
			if json.Unmarshal(field.value, &value) == nil && strings.EqualFold(strings.TrimSpace(value), recordsVersion) {
				version = recordsVersion
			}
		case "ip4", "ip6":
			var entries object
			if err := entries.UnmarshalJSON(field.value); err != nil {
				return records{}, fmt.Errorf(`%s: %w, such as {"name.example.ts.net": ["address"]}`, section, err)
			}
			for _, entry := range entries {
				r.add(section, entry, covers)
			}
		default:
			r.skipped = append(r.skipped, fmt.Errorf("field %.64q: want version, ip4 or ip6", field.key))
		}
	}
	if version != recordsVersion {
		return records{}, fmt.Errorf(`the version is %.64s: want "version": %q`, version, recordsVersion)
	}
	return r, nil
}

func (r *records) add(section string, entry member, covers func(zone.Name) bool) {
	skip := func(err error) { r.skipped = append(r.skipped, fmt.Errorf("%s %.300q: %w", section, entry.key, err)) }
	name, err := zone.ParseName(entry.key)
	if err != nil {
		skip(err)
		return
	}
	if !covers(name) {
		skip(errors.New("the name is in no zone that is served: see --zones"))
		return
	}
	var values []json.RawMessage
	if json.Unmarshal(entry.value, &values) != nil {
		skip(fmt.Errorf("want a list of addresses in square brackets, not %.64s", entry.value))
		return
	}
	if _, known := r.names[name]; !known && len(values) == 0 {
		r.names[name] = nil // the name exists, as in a dump while its proxy restarts
	}
	for _, value := range values {
		if len(r.names[name]) == zone.MaxAddresses {
			skip(fmt.Errorf("only the first %d addresses of a name are served", zone.MaxAddresses))
			return
		}
		if addr, err := parseAddress(section, value); err != nil {
			skip(err)
		} else {
			r.names[name] = append(r.names[name], addr)
		}
	}
}

func parseAddress(section string, value json.RawMessage) (netip.Addr, error) {
	var text string
	_ = json.Unmarshal(value, &text) // anything but a string leaves it empty
	addr, err := netip.ParseAddr(strings.TrimSpace(text))
	addr = addr.Unmap()
	switch {
	case err != nil || addr.Zone() != "":
		return addr, fmt.Errorf("%.64s is not an IP address", value)
	case addr.Is4() && section != "ip4":
		return addr, fmt.Errorf("%s is an IPv4 address: move it to ip4", value)
	case addr.Is6() && section != "ip6":
		return addr, fmt.Errorf("%s is an IPv6 address: move it to ip6", value)
	}
	return addr, nil
}

// WriteRecords writes z as a records file, sorted by name. A name that has no
// address at present appears with an empty list.
func WriteRecords(w io.Writer, z *zone.Zone) error {
	type section map[zone.Name][]netip.Addr
	file := struct {
		Version string  `json:"version"`
		IP4     section `json:"ip4"`
		IP6     section `json:"ip6"`
	}{recordsVersion, section{}, section{}}
	for name, addrs := range z.Records() {
		if len(addrs) == 0 {
			file.IP4[name] = []netip.Addr{}
		}
		for _, addr := range addrs {
			family := file.IP4
			if addr.Is6() {
				family = file.IP6
			}
			family[name] = append(family[name], addr)
		}
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(file)
}
