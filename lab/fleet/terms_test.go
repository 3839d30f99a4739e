package fleet

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/lab/rig"
)

// A term is a time during which a replica was allowed to write for a shard, by its own log.
type term struct {
	Replica, Subsystem string
	Shard, Shards      int
	Since, Until       time.Time
}

func (a term) sharesKeysWith(b term) bool {
	return a.Subsystem == b.Subsystem && (a.Shards != b.Shards || a.Shard == b.Shard)
}

// termsOf reads a replica's log. A term with no logged end lasts until the
// next of kills, or until now.
func termsOf(r *rig.Rig, o *rig.Operator, kills []time.Time) []term {
	var terms []term
	ends := append(slices.Clone(kills), time.Now().Add(time.Hour))
	for line := range strings.Lines(o.LogText()) {
		begins := strings.Contains(line, `"msg":"Term began"`)
		if !begins && !strings.Contains(line, `"msg":"Term ended"`) || !strings.HasSuffix(line, "\n") {
			continue
		}
		logged := term{Replica: o.Name}
		r.Must(json.Unmarshal([]byte(line), &logged))
		if begins {
			logged.Until = ends[slices.IndexFunc(ends, logged.Since.Before)]
			terms = append(terms, logged)
			continue
		}
		began := slices.IndexFunc(terms, func(t term) bool { return t.Since.Equal(logged.Since) && t.sharesKeysWith(logged) })
		terms[began] = logged
	}
	return terms
}

// wantNoOverlap fails the test if two replicas ever owned the same object at once, and returns all terms.
func wantNoOverlap(t *testing.T, r *rig.Rig, kills map[*rig.Operator][]time.Time) []term {
	t.Helper()
	var terms []term
	for _, o := range r.Operators {
		terms = append(terms, termsOf(r, o, kills[o])...)
	}
	if len(terms) == 0 {
		t.Error("the logs show no term")
	}
	slices.SortFunc(terms, func(a, b term) int { return a.Since.Compare(b.Since) })
	for i, a := range terms {
		for _, b := range terms[i+1:] {
			if !b.Since.Before(a.Until) {
				break
			}
			if a.sharesKeysWith(b) {
				t.Errorf("two owners at once:\n%+v\n%+v", a, b)
			}
		}
	}
	return terms
}
