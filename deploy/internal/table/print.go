package table

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	none    = "-"
	unknown = "?"
	gap     = 2 // between columns
)

// A Printer writes rows as a table. Its header is printed once, and later rows keep to the earlier columns.
type Printer struct {
	// Wide adds columns, and shows every name, address and warning.
	Wide   bool
	widths []int
}

// Print writes nothing if there is no row.
func (p *Printer) Print(out io.Writer, rows []Row) error {
	var lines [][]string
	if p.widths == nil && len(rows) > 0 {
		header := []string{"NAMESPACE", "OBJECT", "DIRECTION", "TAILNET NAME", "ADDRESSES", "PROXY", "REPLICAS", "READY"}
		if p.Wide {
			header = append(header, "PORTS", "DOMAINS", "CLASS", "TAILNET")
		}
		lines, p.widths = append(lines, append(header, "MESSAGE")), make([]int, len(header)+1)
	}
	for _, row := range rows {
		lines = append(lines, p.cells(row))
	}
	for _, cells := range lines {
		for i, cell := range cells {
			p.widths[i] = max(p.widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, cells := range lines {
		line, last := "", len(cells)-1
		for i, cell := range cells[:last] {
			line += fmt.Sprintf("%-*s", p.widths[i]+gap, cell)
		}
		text.WriteString(strings.TrimRight(Printable(line+cells[last]), " ") + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (p *Printer) cells(row Row) []string {
	proxy, replicas := cmp.Or(row.Proxy, none), unknown
	if row.Replicas != nil {
		replicas = fmt.Sprintf("%d/%d", row.Replicas.Ready, row.Replicas.Wanted)
	} else if row.Namespace != "" {
		proxy = "dedicated"
	}
	if row.Group != "" {
		proxy = "proxygroup/" + row.Group
	}
	cells := []string{cmp.Or(row.Namespace, none), row.Object(), row.Direction, p.list(row.Names), p.list(row.Addresses), proxy, replicas, string(row.Ready)}
	if p.Wide {
		ports := strings.Fields(strings.Trim(fmt.Sprint(row.Ports), "[]"))
		cells = append(cells, p.list(ports), p.list(row.Domains), cmp.Or(row.Class, none), cmp.Or(row.Tailnet, none))
	}
	return append(cells, p.message(row))
}

func (p *Printer) list(items []string) string {
	if len(items) > 1 && !p.Wide {
		return fmt.Sprintf("%s,+%d", items[0], len(items)-1)
	}
	return cmp.Or(strings.Join(items, ","), none)
}

func (p *Printer) message(row Row) string {
	parts := nonEmpty(row.Reason)
	if m := row.Machines; m != nil {
		parts = append(parts, fmt.Sprintf("machines: %d selected, %d ready, %d refused", m.Selected, m.Ready, m.Refused))
	}
	for i, warning := range row.Warnings {
		if !p.Wide && (i > 0 || row.Ready != metav1.ConditionTrue) {
			parts = append(parts, fmt.Sprintf("more warnings: %d, see -o wide", len(row.Warnings)-i))
			break
		}
		parts = append(parts, "warning: "+warning)
	}
	return strings.Join(parts, "; ")
}

// Printable replaces whatever a terminal would obey. Messages quote other people's objects.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsPrint(r):
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
