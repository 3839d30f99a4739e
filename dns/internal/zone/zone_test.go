package zone

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
	"pgregory.net/rapid"
)

func TestParseName(t *testing.T) {
	for text, want := range map[string]Name{
		"ledger.amber-fox.ts.net":           "ledger.amber-fox.ts.net",
		" Ledger.Amber-Fox.TS.net.\r\n":     "ledger.amber-fox.ts.net",
		"_sql.ts.net":                       "_sql.ts.net",
		strings.Repeat("a.", 126) + "a":     Name(strings.Repeat("a.", 126) + "a"),
		strings.Repeat("a.", 126) + "aa":    "",
		strings.Repeat("a", 64) + ".ts.net": "",
		"":                                  "",
		".":                                 "",
		"a..ts.net":                         "",
		"a.ts.net..":                        "",
		"*.ts.net":                          "",
		"a b.ts.net":                        "",
		"bücher.ts.net":                     "",
		"https://a.ts.net":                  "",
	} {
		if got, err := ParseName(text); got != want || (err == nil) != (want != "") {
			t.Errorf("ParseName(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestParseApexes(t *testing.T) {
	got, err := ParseApexes([]string{"TS.net.", " .mesh.example", "", "ts.net"})
	if want := []Name{"ts.net", "mesh.example"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, bad := range [][]string{nil, {" "}, {"."}, {"ts.net", "a b"}} {
		if got, err := ParseApexes(bad); err == nil {
			t.Errorf("ParseApexes(%q) = %q, want an error", bad, got)
		}
	}
}

// After any changes, exactly the records, the apexes and their ancestors exist.
func TestChangesMatchAModel(t *testing.T) {
	apexes := []Name{"net", "a.a.a.net"}
	names := []Name{"net"}
	for i := 0; len(names) < 121; i++ { // every name of a, b and c to four levels
		names = append(names, "a."+names[i], "b."+names[i], "c."+names[i])
	}
	rapid.Check(t, func(t *rapid.T) {
		z, model := New(apexes, DefaultTTL), map[Name][]netip.Addr{}
		for range rapid.IntRange(0, 300).Draw(t, "steps") {
			name := rapid.SampledFrom(names).Draw(t, "name")
			before, had := model[name]
			if size := rapid.IntRange(-2, 2).Draw(t, "addresses"); size < 0 {
				delete(model, name)
				if changed := z.Remove(name); changed != had {
					t.Fatalf("Remove(%s) = %t", name, changed)
				}
			} else {
				model[name] = addresses(size)
				if changed := z.Set(name, model[name]); changed == (had && len(before) == size) {
					t.Fatalf("Set(%s) = %t", name, changed)
				}
			}
		}
		if got := maps.Collect(z.Records()); !maps.EqualFunc(got, model, slices.Equal) || z.Len() != len(model) {
			t.Fatalf("the zone holds %d names %v, want %v", z.Len(), got, model)
		}
		held := slices.AppendSeq(slices.Clone(apexes), maps.Keys(model))
		for _, name := range names {
			want := slices.ContainsFunc(held, func(h Name) bool { return dns.IsSubDomain(string(name), string(h)) })
			if exists := z.names.get(name.key()) != nil; exists != want {
				t.Fatalf("%s exists: %t, want %t", name, exists, want)
			}
		}
	})
}

func TestANameIsNeverMissingWhileTheZoneChanges(t *testing.T) {
	z := New([]Name{"ts.net"}, DefaultTTL)
	z.Set("steady.lab.ts.net", addresses(1))
	z.MarkSynced()
	var writer sync.WaitGroup
	defer writer.Wait()
	done := make(chan struct{})
	writer.Go(func() {
		defer close(done)
		for i := range 20000 {
			z.Set(Name(fmt.Sprintf("n%d.lab.ts.net", i)), addresses(1))
			z.Set("steady.lab.ts.net", addresses(1+i%2))
			z.Remove(Name(fmt.Sprintf("n%d.lab.ts.net", i/2)))
		}
	})
	query, scratch := pack(t, ask("steady.lab.ts.net.", dns.TypeA)), new(Scratch)
	for {
		if reply, outcome, _ := z.QuickReply(nil, query, UDP, scratch); outcome.Rcode != dns.RcodeSuccess || reply[7] == 0 {
			t.Fatalf("got %+v with %d answers", outcome, reply[7])
		}
		select {
		case <-done:
			return
		default:
		}
	}
}

func TestAnUpdateCostsTheSameInALargeZone(t *testing.T) {
	z := New([]Name{"ts.net"}, DefaultTTL)
	for i := range 20000 {
		z.Set(Name(fmt.Sprintf("n%d.lab.ts.net", i)), addresses(1))
	}
	before := map[*node]bool{}
	for n := range z.names.all() {
		before[n] = true
	}
	z.Set("n7.lab.ts.net", addresses(2))
	rebuilt := 0
	for n := range z.names.all() {
		if !before[n] {
			rebuilt++
		}
	}
	if rebuilt < 1 || rebuilt > 20 {
		t.Errorf("one change rebuilt %d nodes", rebuilt)
	}
}

// addresses returns n IPv4 addresses in order.
func addresses(n int) []netip.Addr {
	var addrs []netip.Addr
	for i := range n {
		addrs = append(addrs, netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}))
	}
	return addrs
}
