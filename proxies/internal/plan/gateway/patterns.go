package gateway

import (
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// instructionSize is how many bytes each instruction of a compiled regular expression counts towards the size limits. A short
// pattern can compile to millions of instructions.
const instructionSize = 16

// anyValue replaces the value of a match that cannot be used, so that its entry keeps its precedence.
const anyValue = ".*"

// checkPattern rejects what proxyconfig.CompilePattern would, without the cost of compiling. It adds the pattern's size to
// patternsSize.
func (r *routeCompiler) checkPattern(pattern string) error {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err == nil {
		parsed, err = syntax.Parse(proxyconfig.AnchorPattern(pattern), syntax.Perl)
	}
	if err == nil {
		r.patternsSize += instructions(parsed) * instructionSize
	}
	return err
}

// instructions estimates the size of a compiled expression.
func instructions(expression *syntax.Regexp) int {
	count := 1 + len(expression.Rune)
	for _, part := range expression.Sub {
		count += instructions(part)
	}
	return count * max(expression.Min, expression.Max, 1)
}

// widenPath returns a pattern for all paths that begin with the given pattern's literal prefix, or "" if that would be every path.
func widenPath(pattern string) string {
	pattern = strings.TrimPrefix(pattern, "^")
	if end := strings.IndexAny(pattern, `\.+*?()|[]{}^$`); end >= 0 {
		if alternative := strings.Index(pattern, "|"); alternative >= 0 && strings.Count(pattern[:alternative], "(") <= strings.Count(pattern[:alternative], ")") {
			return ""
		}
		if end > 0 && strings.ContainsAny(pattern[end:end+1], "?*{") {
			_, optional := utf8.DecodeLastRuneInString(pattern[:end])
			end -= optional
		}
		pattern = pattern[:end]
	}
	if strings.Trim(pattern, "/") == "" {
		return ""
	}
	return pattern + ".*"
}
