package shield

import (
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"sync"
)

// A rule looks this far from its keyword: as far as its longest match, within these bounds.
const (
	minReach = 256
	maxReach = 8 << 10
)

// rule is a pattern that is compiled and tried only near one of its keywords.
type rule struct {
	id       string
	keywords []string // in lower case, of at least three bytes
	pattern  string

	// What tells a secret from a placeholder. The secret is the first group that matched, or else the match.
	group   int      // the secret's group, where it is another
	entropy float64  // bits a byte, which it must exceed
	needs   []string // patterns that it must match
	unless  string   // a pattern that it must not
}

// matcher is a rule that can be run once prepare has returned.
type matcher struct {
	*rule
	kind     Kind
	once     sync.Once
	reach    int
	find     *regexp.Regexp
	required []*regexp.Regexp
	excluded *regexp.Regexp
}

// prepare cannot fail, since a test prepares every rule.
func (m *matcher) prepare() {
	m.once.Do(func() {
		m.find = regexp.MustCompile(m.pattern)
		tree, _ := syntax.Parse(m.pattern, syntax.Perl)
		m.reach = min(max(longest(tree)+1, minReach), maxReach)
		for _, pattern := range m.needs {
			m.required = append(m.required, regexp.MustCompile(pattern))
		}
		if m.unless != "" {
			m.excluded = regexp.MustCompile(m.unless)
		}
	})
}

// longest counts the characters of a pattern's longest match, up to maxReach.
func longest(re *syntax.Regexp) (n int) {
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return 1
	case syntax.OpStar, syntax.OpPlus:
		return maxReach
	case syntax.OpRepeat:
		if re.Max < 0 {
			return maxReach
		}
		return min(re.Max*longest(re.Sub[0]), maxReach)
	}
	for _, sub := range re.Sub {
		if re.Op == syntax.OpAlternate {
			n = max(n, longest(sub))
		} else {
			n += longest(sub)
		}
	}
	return min(n, maxReach)
}

// matches returns the offsets in text at which the rule matches within w.
func (m *matcher) matches(text string, w window) (offsets []int) {
	part := text[w.from:w.to]
	for _, at := range m.find.FindAllStringSubmatchIndex(part, -1) {
		// The edge of a window is not the edge of a word.
		if cut := at[0] == 0 && w.from > 0 || at[1] == len(part) && w.to < len(text); cut && m.reach < maxReach {
			continue
		}
		from, to := at[0], at[1]
		for group := max(m.group, 1); 2*group < len(at); group++ {
			if at[2*group] < at[2*group+1] {
				from, to = at[2*group], at[2*group+1]
				break
			}
		}
		if m.accepts(part[from:to]) {
			offsets = append(offsets, w.from+from)
		}
	}
	return offsets
}

// placeholder matches what people write in a sample, and chance all but never does.
var placeholder = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i:xxxxxxxx|abcdefgh|example|placeholder|redacted)|12345678|[yY]our|YOUR`)
})

func (m *matcher) accepts(secret string) bool {
	return (m.kind != Credential || !placeholder().MatchString(secret)) && (m.entropy == 0 || entropy(secret) > m.entropy) &&
		(m.excluded == nil || !m.excluded.MatchString(secret)) &&
		!slices.ContainsFunc(m.required, func(re *regexp.Regexp) bool { return !re.MatchString(secret) })
}

func entropy(s string) (bits float64) {
	var counts [256]int
	for i := range len(s) {
		counts[s[i]]++
	}
	for _, n := range counts {
		if p := float64(n) / float64(len(s)); n > 0 {
			bits -= p * math.Log2(p)
		}
	}
	return bits
}
