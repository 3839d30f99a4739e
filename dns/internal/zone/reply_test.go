package zone

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"
)

func example() *Zone {
	z := New([]Name{"ts.net", "mesh.example", "inner.deep.ts.net"}, 7*time.Second)
	four, six := netip.MustParseAddr("10.1.0.4"), netip.MustParseAddr("fd00::6")
	z.Set("ledger.amber-fox.ts.net", []netip.Addr{six, netip.MustParseAddr("10.1.0.5"), four, four})
	z.Set("four.amber-fox.ts.net", []netip.Addr{four})
	z.Set("six.amber-fox.ts.net", []netip.Addr{six})
	z.Set("restarting.amber-fox.ts.net", nil)
	z.Set("many.amber-fox.ts.net", addresses(200))
	z.Set("some.amber-fox.ts.net", addresses(29))
	z.Set("ledger.mesh.example", []netip.Addr{four})
	z.Set("db.corp.example", []netip.Addr{four})
	z.MarkSynced()
	return z
}

func ask(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }

func pack(t testing.TB, message *dns.Msg) []byte {
	t.Helper()
	wire, err := message.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return wire
}

// exchange returns the reference's reply as a client would read it, and its size.
func exchange(t *testing.T, z *Zone, query []byte, over Transport) (*dns.Msg, int) {
	t.Helper()
	e, ok := z.Reply(query)
	if !ok {
		t.Fatal("the query was dropped")
	}
	wire, err := e.Pack(over)
	if err != nil {
		t.Fatal(err)
	}
	reply := new(dns.Msg)
	if err := reply.Unpack(wire); err != nil {
		t.Fatal(err)
	}
	return reply, len(wire)
}

func soaOf(apex string) string {
	return apex + " 7 IN SOA " + apex + " tailbridge.invalid. 1 3600 1200 604800 7"
}

func zoneText(records []dns.RR) string {
	var lines []string
	for _, rr := range records {
		lines = append(lines, strings.Join(strings.Fields(rr.String()), " "))
	}
	return strings.Join(lines, "; ")
}

type answer struct{ Rcode, Answer, Authority string }

var noData = answer{"NOERROR", "", soaOf("ts.net.")}

var answerCases = map[string]struct {
	name  string
	qtype uint16
	want  answer
}{
	"each address once, in order": {"ledger.amber-fox.ts.net.", dns.TypeA, answer{"NOERROR", "ledger.amber-fox.ts.net. 7 IN A 10.1.0.4; ledger.amber-fox.ts.net. 7 IN A 10.1.0.5", ""}},
	"IPv6":                        {"ledger.amber-fox.ts.net.", dns.TypeAAAA, answer{"NOERROR", "ledger.amber-fox.ts.net. 7 IN AAAA fd00::6", ""}},
	"any letter case, echoed":     {"fOUr.amber-FOX.TS.net.", dns.TypeA, answer{"NOERROR", "fOUr.amber-FOX.TS.net. 7 IN A 10.1.0.4", ""}},
	"AAAA of an IPv4 name":        {"four.amber-fox.ts.net.", dns.TypeAAAA, noData},
	"A of an IPv6 name":           {"six.amber-fox.ts.net.", dns.TypeA, noData},
	"HTTPS":                       {"ledger.amber-fox.ts.net.", dns.TypeHTTPS, noData},
	"TXT":                         {"ledger.amber-fox.ts.net.", dns.TypeTXT, noData},
	"SRV":                         {"ledger.amber-fox.ts.net.", dns.TypeSRV, noData},
	"SOA below the apex":          {"ledger.amber-fox.ts.net.", dns.TypeSOA, noData},
	"NS below the apex":           {"amber-fox.ts.net.", dns.TypeNS, noData},
	"empty non-terminal":          {"amber-fox.ts.net.", dns.TypeA, noData},
	"name between two zones":      {"deep.ts.net.", dns.TypeA, noData},
	"name with no ready endpoint": {"restarting.amber-fox.ts.net.", dns.TypeA, noData},
	"A at the apex":               {"ts.net.", dns.TypeA, noData},
	"absent name":                 {"absent.amber-fox.ts.net.", dns.TypeA, answer{"NXDOMAIN", "", soaOf("ts.net.")}},
	"name below a record":         {"www.ledger.amber-fox.Ts.Net.", dns.TypeA, answer{"NXDOMAIN", "", soaOf("Ts.Net.")}},
	"dot inside a label":          {`ledger\.amber-fox.ts.net.`, dns.TypeA, answer{"NXDOMAIN", "", soaOf("ts.net.")}},
	"closest zone's SOA":          {"absent.inner.deep.ts.net.", dns.TypeA, answer{"NXDOMAIN", "", soaOf("inner.deep.ts.net.")}},
	"SOA at the apex":             {"ts.net.", dns.TypeSOA, answer{"NOERROR", soaOf("ts.net."), ""}},
	"NS at the apex":              {"ts.net.", dns.TypeNS, answer{"NOERROR", "ts.net. 7 IN NS ts.net.", ""}},
	"ANY gives one record set":    {"six.amber-fox.ts.net.", dns.TypeANY, answer{"NOERROR", "six.amber-fox.ts.net. 7 IN AAAA fd00::6", ""}},
	"second zone":                 {"ledger.mesh.example.", dns.TypeA, answer{"NOERROR", "ledger.mesh.example. 7 IN A 10.1.0.4", ""}},
	"record outside the zones":    {"db.corp.example.", dns.TypeA, answer{Rcode: "REFUSED"}},
	"suffix within a label":       {"cats.net.", dns.TypeA, answer{Rcode: "REFUSED"}},
	"parent of a zone":            {"net.", dns.TypeA, answer{Rcode: "REFUSED"}},
	"the root":                    {".", dns.TypeNS, answer{Rcode: "REFUSED"}},
	"zone transfer":               {"ts.net.", dns.TypeAXFR, answer{Rcode: "REFUSED"}},
}

func TestAnswers(t *testing.T) {
	z := example()
	for name, tc := range answerCases {
		t.Run(name, func(t *testing.T) {
			query := ask(tc.name, tc.qtype)
			reply, _ := exchange(t, z, pack(t, query), UDP)
			if diff := cmp.Diff(tc.want, answer{dns.RcodeToString[reply.Rcode], zoneText(reply.Answer), zoneText(reply.Ns)}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			want := dns.MsgHdr{Id: query.Id, Response: true, RecursionDesired: true, Authoritative: tc.want.Rcode != "REFUSED", Rcode: reply.Rcode}
			if reply.MsgHdr != want || !cmp.Equal(reply.Question, query.Question) || len(reply.Extra) > 0 {
				t.Errorf("wrong header, question or additional section:\n%s", reply)
			}
		})
	}
}

func TestNothingIsDeniedBeforeSync(t *testing.T) {
	z := New([]Name{"ts.net"}, DefaultTTL)
	query := pack(t, ask("ledger.amber-fox.ts.net.", dns.TypeA))
	if _, outcome, ok := z.QuickReply(nil, query, UDP, new(Scratch)); ok {
		t.Errorf("the quick path answered %+v", outcome)
	}
	if reply, _ := exchange(t, z, query, UDP); reply.Rcode != dns.RcodeServerFailure || reply.Authoritative {
		t.Errorf("want SERVFAIL, got\n%s", reply)
	}
}

func TestSizeLimits(t *testing.T) {
	z := example()
	z.Set("most.amber-fox.ts.net", addresses(MaxAddresses+1))
	for name, tc := range map[string]struct {
		host          string
		over          Transport
		offered       uint16
		size, answers int
		truncated     bool
	}{
		"just fits plain UDP":     {host: "some", size: 512, answers: 29},
		"OPT record tips it over": {host: "some", offered: 512, size: 512, answers: 28, truncated: true},
		"plain UDP":               {host: "many", size: 512, answers: 29, truncated: true},
		"offer below 512":         {host: "many", offered: 100, size: 512, answers: 28, truncated: true},
		"the client's offer":      {host: "many", offered: 700, size: 700, answers: 40, truncated: true},
		"our own limit":           {host: "many", offered: 4096, size: MaxUDPSize, answers: 73, truncated: true},
		"TCP ignores the offer":   {host: "many", over: TCP, offered: 512, size: 3300, answers: 200},
		"the most addresses":      {host: "most", over: TCP, size: dns.MaxMsgSize, answers: MaxAddresses},
	} {
		query := ask(tc.host+".amber-fox.ts.net.", dns.TypeA)
		if tc.offered > 0 {
			query.SetEdns0(tc.offered, false)
		}
		reply, size := exchange(t, z, pack(t, query), tc.over)
		if size > tc.size || len(reply.Answer) != tc.answers || reply.Truncated != tc.truncated || (reply.IsEdns0() != nil) != (tc.offered > 0) {
			t.Errorf("%s: %d bytes, %d answers, truncated %t, additional %v", name, size, len(reply.Answer), reply.Truncated, reply.Extra)
		}
	}
}

func TestOddMessages(t *testing.T) {
	z := example()
	edited := func(edit func(*dns.Msg)) []byte {
		query := ask("four.amber-fox.ts.net.", dns.TypeA)
		edit(query)
		return pack(t, query)
	}
	plain := edited(func(*dns.Msg) {})
	for name, tc := range map[string]struct {
		query []byte
		rcode int
		opt   bool
	}{
		"EDNS": {edited(func(m *dns.Msg) { m.SetEdns0(4096, true) }), dns.RcodeSuccess, true},
		"unknown EDNS option": {edited(func(m *dns.Msg) {
			m.SetEdns0(4096, true).IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: 65001, Data: []byte{1}}}
		}), dns.RcodeSuccess, true},
		"EDNS version 1":      {edited(func(m *dns.Msg) { m.SetEdns0(4096, true).IsEdns0().SetVersion(1) }), dns.RcodeBadVers, true},
		"two OPT records":     {edited(func(m *dns.Msg) { m.SetEdns0(512, true).SetEdns0(512, true) }), dns.RcodeFormatError, true},
		"OPT with an owner":   {edited(func(m *dns.Msg) { m.SetEdns0(512, true).IsEdns0().Hdr.Name = "a." }), dns.RcodeFormatError, true},
		"no question":         {edited(func(m *dns.Msg) { m.Question = nil }), dns.RcodeFormatError, false},
		"two questions":       {edited(func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) }), dns.RcodeFormatError, false},
		"name cut short":      {plain[:20], dns.RcodeFormatError, false},
		"class cut off":       {plain[:len(plain)-2], dns.RcodeFormatError, false},
		"pointer to itself":   {append(plain[:headerSize:headerSize], 0xC0, headerSize, 0, 1, 0, 1), dns.RcodeFormatError, false},
		"class CHAOS":         {edited(func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }), dns.RcodeRefused, false},
		"update":              {edited(func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate }), dns.RcodeNotImplemented, false},
		"notify, with an OPT": {edited(func(m *dns.Msg) { m.SetEdns0(512, true).Opcode = dns.OpcodeNotify }), dns.RcodeNotImplemented, true},
	} {
		reply, _ := exchange(t, z, tc.query, UDP)
		opt := reply.IsEdns0()
		if reply.Rcode != tc.rcode || reply.Id != be.Uint16(tc.query) || (opt != nil) != tc.opt {
			t.Errorf("%s: got\n%s", name, reply)
		} else if tc.opt && (opt.Version() != 0 || !opt.Do() || opt.UDPSize() != MaxUDPSize || len(opt.Option) > 0) {
			t.Errorf("%s: got %s", name, opt)
		}
	}
	for name, wire := range map[string][]byte{"empty": nil, "part of a header": plain[:11], "a response": edited(func(m *dns.Msg) { m.Response = true })} {
		if e, ok := z.Reply(wire); ok {
			t.Errorf("%s: want it dropped, got\n%s", name, e.Reply)
		}
	}
}
