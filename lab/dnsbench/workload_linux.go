package dnsbench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/miekg/dns"
)

func hostName(i int) string { return fmt.Sprintf("host-%d.bench.ts.net.", i) }

func hostAddress(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(1 + i>>16), byte(i >> 8), byte(i)})
}

// A workload is an A query for every name of a zone, in a fixed random order.
type workload []query

type query struct {
	wire    []byte
	address [4]byte
}

func newWorkload(names int) (workload, error) {
	var w workload
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(names) {
		wire, err := new(dns.Msg).SetQuestion(hostName(i), dns.TypeA).Pack()
		if err != nil {
			return nil, err
		}
		w = append(w, query{wire, hostAddress(i).As4()})
	}
	return w, nil
}

// answeredBy reports whether reply is a NOERROR response with one answer, and ends with the expected address.
func (q query) answeredBy(reply []byte) bool {
	return len(reply) > len(q.wire) && reply[2]&0x80 != 0 && reply[3]&0xF == 0 && reply[7] == 1 && bytes.HasSuffix(reply, q.address[:])
}

// writeZone saves the zone in dir, as the zone file "zone" and as "config/records.json".
func writeZone(dir string, names int) error {
	zone := []byte("$TTL 5\nts.net. IN SOA ns.invalid. root.invalid. 1 3600 1200 604800 5\nts.net. IN NS ns.invalid.\n")
	addresses := map[string][]netip.Addr{}
	for i := range names {
		zone = fmt.Appendf(zone, "%s IN A %s\n", hostName(i), hostAddress(i))
		addresses[hostName(i)] = []netip.Addr{hostAddress(i)}
	}
	records, err := json.Marshal(struct {
		Version string                  `json:"version"`
		IP4     map[string][]netip.Addr `json:"ip4"`
	}{"v1alpha1", addresses})
	return errors.Join(err,
		os.MkdirAll(filepath.Join(dir, "config"), 0o755),
		os.WriteFile(filepath.Join(dir, "zone"), zone, 0o644),
		os.WriteFile(filepath.Join(dir, "config", "records.json"), records, 0o644))
}
