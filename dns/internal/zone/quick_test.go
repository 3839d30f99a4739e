package zone

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/miekg/dns"
)

// commonQueries are what stub resolvers, CoreDNS and dig send.
func commonQueries(t testing.TB) [][]byte {
	var queries [][]byte
	for _, name := range []string{"ledger.amber-fox.ts.net.", "SIX.Amber-Fox.ts.NET.", "amber-fox.ts.net.", "absent.mesh.example."} {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeHTTPS} {
			dig := ask(name, qtype).SetEdns0(1232, false)
			dig.AuthenticatedData = true
			dig.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: "0123456789abcdef"}}
			queries = append(queries, pack(t, ask(name, qtype)), pack(t, ask(name, qtype).SetEdns0(2048, true)), pack(t, dig))
		}
	}
	return queries
}

func seedQueries(t testing.TB) [][]byte {
	seeds := commonQueries(t)
	for _, tc := range answerCases {
		seeds = append(seeds, pack(t, ask(tc.name, tc.qtype)))
	}
	for _, name := range []string{"some.amber-fox.ts.net.", "many.amber-fox.ts.net."} {
		seeds = append(seeds, pack(t, ask(name, dns.TypeA)), pack(t, ask(name, dns.TypeA).SetEdns0(514, false)))
	}
	for _, seed := range seeds {
		be.PutUint16(seed, 0x1234) // in place of a random ID
	}
	slices.SortFunc(seeds, bytes.Compare)
	return seeds
}

// comparePaths checks that the reference gives a sound reply to any input, and
// that the quick path either gives the same bytes or declines.
func comparePaths(t *testing.T, z *Zone, query []byte, over Transport) (quick bool) {
	z.Prefetch([][]byte{query}, new(Scratch))
	var want []byte
	e, answered := z.Reply(query)
	if answered {
		var err error
		if want, err = e.Pack(over); err != nil {
			t.Fatalf("query %x: cannot pack the reply: %v", query, err)
		}
		if err := new(dns.Msg).Unpack(want); err != nil || len(want) > over.limit(dns.MaxMsgSize) {
			t.Fatalf("query %x: reply of %d bytes: %v", query, len(want), err)
		}
	}
	got, outcome, quick := z.QuickReply(nil, query, over, new(Scratch))
	if quick && (!bytes.Equal(got, want) || outcome != Outcome{Type: e.Query.Question[0].Qtype, Rcode: e.Reply.Rcode}) {
		t.Fatalf("query %x over %s:\n    quick %x %+v\nreference %x", query, over, got, outcome, want)
	}
	return quick
}

func FuzzQuickReplyMatchesReply(f *testing.F) {
	for _, seed := range seedQueries(f) {
		f.Add(seed)
	}
	z := example()
	f.Fuzz(func(t *testing.T, query []byte) {
		comparePaths(t, z, query, UDP)
		comparePaths(t, z, query, TCP)
	})
}

// The fuzzer explores only when asked to, so every run also tries seeded damage.
func TestQuickReplyMatchesReplyOnDamagedQueries(t *testing.T) {
	const rounds = 50000
	z, seeds, random := example(), seedQueries(t), rand.New(rand.NewPCG(1, 2))
	quick := 0
	for range rounds {
		query := slices.Clone(seeds[random.IntN(len(seeds))])
		for edits := 1 + random.IntN(2); edits > 0 && len(query) > 0; edits-- {
			switch at := random.IntN(len(query)); random.IntN(6) {
			case 0:
				query = query[:at]
			case 1:
				query = slices.Insert(query, at+1, byte(random.Uint32()))
			case 2:
				query[at] = byte(random.Uint32())
			default:
				query[at] ^= 1 << random.IntN(8)
			}
		}
		if comparePaths(t, z, query, Transport(random.IntN(2))) {
			quick++
		}
	}
	if quick < rounds/10 {
		t.Errorf("only %d of %d queries took the quick path, which leaves little compared", quick, rounds)
	}
}

func TestCommonQueriesAreQuickAndAllocateNothing(t *testing.T) {
	z, out, scratch := example(), make([]byte, 0, MaxUDPSize), new(Scratch)
	for _, query := range commonQueries(t) {
		var quick bool
		allocations := testing.AllocsPerRun(10, func() { _, _, quick = z.QuickReply(out, query, UDP, scratch) })
		if !quick || allocations > 0 {
			t.Errorf("query %x: quick %t, %v allocations", query, quick, allocations)
		}
	}
}
