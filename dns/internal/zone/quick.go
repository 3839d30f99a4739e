package zone

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"github.com/miekg/dns"
)

// Bits of the header's second word (RFC 1035, section 4.1.1; RFC 4035, section 3).
const (
	flagResponse      = 1 << 15
	maskOpcode        = 0xF << 11
	flagAuthoritative = 1 << 10
	flagRecursion     = 1 << 8
	flagNoChecking    = 1 << 4
)

const (
	pointer      = 0xC000 // marks the offset of a name used earlier
	flagDNSSECOK = 0x80   // in the upper byte of an OPT record's flags

	aSize, aaaaSize, optSize = 16, 28, 11
)

var be = binary.BigEndian

// Outcome summarises an exchange for metrics.
type Outcome struct {
	Type  uint16
	Rcode int
}

// Scratch is working space for QuickReply, for one goroutine at a time.
type Scratch struct {
	name [maxWireName]byte
	// touched keeps the compiler from dropping Prefetch's reads.
	touched byte
}

// quickQuery is a query of the usual shape, as parsed in place.
type quickQuery struct {
	key      key // points into a Scratch
	qtype    uint16
	end      int // of the question
	edns     bool
	offered  uint16
	dnssecOK byte
}

// QuickReply appends the reply to a common query to out. For anything else it
// returns false, and Reply must be used: an odd message, a rare type, a name
// outside the zone, an answer too long to send, or a zone that is not synced.
func (z *Zone) QuickReply(out, wire []byte, over Transport, scratch *Scratch) ([]byte, Outcome, bool) {
	var q quickQuery
	if !q.parse(wire, scratch) || !z.Synced() {
		return out, Outcome{}, false
	}
	var answers []byte
	var count, rcode int
	switch n := z.names.get(q.key); {
	case n == nil:
		rcode = dns.RcodeNameError
	case q.qtype == dns.TypeA:
		answers, count = n.a, len(n.a)/aSize
	case q.qtype == dns.TypeAAAA:
		answers, count = n.aaaa, len(n.aaaa)/aaaaSize
	}
	var apex key
	var authorities, additionals byte
	if count == 0 {
		if apex, authorities = z.apexOf(q.key), 1; apex == "" {
			return out, Outcome{}, false
		}
	}
	if q.edns {
		additionals = 1
	}
	// A negative reply is shorter than 512 bytes for any name.
	if q.end+len(answers)+int(additionals)*optSize > over.limit(q.offered) {
		return out, Outcome{}, false
	}

	flags := flagResponse | flagAuthoritative | be.Uint16(wire[2:])&(flagRecursion|flagNoChecking) | uint16(rcode)
	out = append(out, wire[0], wire[1], byte(flags>>8), byte(flags), 0, 1, byte(count>>8), byte(count), 0, authorities, 0, additionals)
	out = append(append(out, wire[headerSize:q.end]...), answers...)
	if count == 0 {
		out = z.appendSOA(out, pointer|uint16(headerSize+len(q.key)-len(apex)))
	}
	if q.edns {
		out = append(out, 0, 0, byte(dns.TypeOPT), MaxUDPSize>>8, MaxUDPSize&0xFF, 0, 0, q.dnssecOK, 0, 0, 0)
	}
	return out, Outcome{Type: q.qtype, Rcode: rcode}, true
}

func (q *quickQuery) parse(wire []byte, scratch *Scratch) bool {
	const oneQuestion = 1 << 48 // the four section counts, as one number
	if len(wire) < headerSize || be.Uint16(wire[2:])&(flagResponse|maskOpcode) != 0 || be.Uint64(wire[4:])&^1 != oneQuestion {
		return false
	}
	size := foldName(&scratch.name, wire[headerSize:])
	q.end = headerSize + size + 4
	if size == 0 || q.end > len(wire) || be.Uint16(wire[q.end-2:]) != dns.ClassINET {
		return false
	}
	// The key is only compared, and is gone before scratch is used again.
	q.key = key(unsafe.String(&scratch.name[0], size))
	switch q.qtype = be.Uint16(wire[q.end-4:]); q.qtype {
	case dns.TypeSOA, dns.TypeNS, dns.TypeANY, dns.TypeAXFR, dns.TypeIXFR:
		return false
	}
	if q.edns = wire[headerSize-1] == 1; q.edns {
		return q.parseOPT(wire[q.end:])
	}
	return q.end == len(wire)
}

// foldName copies the name at the start of wire in lower case. It returns the
// length, or 0 if the name is compressed, cut short or too long.
func foldName(name *[maxWireName]byte, wire []byte) int {
	wire = wire[:min(len(wire), maxWireName)]
	size := 0
	for size < len(wire) && wire[size] != 0 {
		if wire[size] > maxLabel {
			return 0
		}
		size += 1 + int(wire[size])
	}
	if size >= len(wire) {
		return 0
	}
	for i, c := range wire[:size+1] { // no length byte is as large as 'A'
		if c-'A' <= 'Z'-'A' {
			c += 'a' - 'A'
		}
		name[i] = c
	}
	return size + 1
}

// parseOPT accepts EDNS version 0 with options whose content cannot be invalid.
func (q *quickQuery) parseOPT(rr []byte) bool {
	if len(rr) < optSize || rr[0] != 0 || be.Uint16(rr[1:]) != dns.TypeOPT || rr[6] != 0 || int(be.Uint16(rr[9:])) != len(rr)-optSize {
		return false
	}
	q.offered, q.dnssecOK = be.Uint16(rr[3:]), rr[7]&flagDNSSECOK
	for options := rr[optSize:]; len(options) > 0; {
		if len(options) < 4 {
			return false
		}
		code, size := be.Uint16(options), 4+int(be.Uint16(options[2:]))
		if code != dns.EDNS0COOKIE && code != dns.EDNS0PADDING || size > len(options) {
			return false
		}
		options = options[size:]
	}
	return true
}

func (z *Zone) appendSOA(out []byte, apex uint16) []byte {
	out = appendRecordHeader(out, apex, dns.TypeSOA, z.ttl, 2+len(z.soaTail))
	return append(be.AppendUint16(out, apex), z.soaTail...)
}

// packSOATail returns the SOA's data after the server name, which is all that
// does not depend on the question.
func packSOATail(ttl uint32) []byte {
	tail := []byte(keyOf(Mailbox))
	for _, field := range []uint32{soaSerial, soaRefresh, soaRetry, soaExpire, ttl} {
		tail = be.AppendUint32(tail, field)
	}
	return tail
}

func packAddresses(addrs []netip.Addr, ttl uint32) (a, aaaa []byte) {
	for _, addr := range addrs {
		section, rrtype := &a, dns.TypeA
		if addr.Is6() {
			section, rrtype = &aaaa, dns.TypeAAAA
		}
		data := addr.AsSlice()
		*section = append(appendRecordHeader(*section, pointer|headerSize, rrtype, ttl, len(data)), data...)
	}
	return a, aaaa
}

func appendRecordHeader(out []byte, owner, rrtype uint16, ttl uint32, dataSize int) []byte {
	out = be.AppendUint16(be.AppendUint16(be.AppendUint16(out, owner), rrtype), dns.ClassINET)
	return be.AppendUint16(be.AppendUint32(out, ttl), uint16(dataSize))
}
