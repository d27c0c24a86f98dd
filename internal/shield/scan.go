package shield

import (
	"cmp"
	"slices"
	"strings"
	"sync"
)

const (
	// maxWindow keeps a search for all matches, which is quadratic at worst, to a constant size.
	maxWindow = 8 * maxReach
	// maxFindings bounds the list of each kind.
	maxFindings = 100
	buckets     = 1 << 12
)

// scanner runs the rules of one kind.
type scanner struct {
	kind     Kind
	matchers []matcher
	keywords [buckets][]keyword // by their first three bytes
}

type keyword struct {
	text    string
	matcher int
}

type window struct{ from, to int }

var (
	credentials = sync.OnceValue(func() *scanner { return newScanner(Credential, slices.Concat(serviceRules, credentialRules)) })
	injections  = sync.OnceValue(func() *scanner { return newScanner(Injection, injectionRules) })
	riskyCode   = sync.OnceValue(func() *scanner { return newScanner(RiskyCode, riskyCodeRules) })
)

func newScanner(kind Kind, rules []rule) *scanner {
	s := &scanner{kind: kind, matchers: make([]matcher, len(rules))}
	for i := range rules {
		s.matchers[i].rule, s.matchers[i].kind = &rules[i], kind
		for _, text := range rules[i].keywords {
			s.keywords[bucket(text)] = append(s.keywords[bucket(text)], keyword{text, i})
		}
	}
	return s
}

func bucket(s string) int { return (int(s[0])*1031 + int(s[1])*37 + int(s[2])) % buckets }

// scan lists the findings in a text that plain has returned, by line.
func (s *scanner) scan(text string) (found []Finding) {
	var breaks []int
	for i, windows := range s.windows(text) {
		for _, w := range windows {
			for _, offset := range s.matchers[i].matches(text, w) {
				if found == nil {
					breaks = lineBreaks(text)
				}
				before, _ := slices.BinarySearch(breaks, offset)
				found = append(found, Finding{s.kind, s.matchers[i].id, before + 1})
			}
		}
	}
	slices.SortFunc(found, func(a, b Finding) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Rule, b.Rule)) })
	found = slices.Compact(found)
	return found[:min(len(found), maxFindings)]
}

// windows returns, for each matcher, the parts of text that lie within reach of its keywords.
func (s *scanner) windows(text string) map[int][]window {
	all, lower := map[int][]window{}, lowerASCII(text)
	for at := 0; at+3 <= len(lower); at++ {
		for _, k := range s.keywords[bucket(lower[at:])] {
			if !strings.HasPrefix(lower[at:], k.text) {
				continue
			}
			m, list := &s.matchers[k.matcher], all[k.matcher]
			m.prepare()
			w := window{max(at-m.reach, 0), min(at+m.reach, len(text))}
			if last := len(list) - 1; last >= 0 && w.from <= list[last].to && w.to-list[last].from <= maxWindow {
				list[last].to = w.to
			} else {
				all[k.matcher] = append(list, w)
			}
		}
	}
	return all
}

// lowerASCII keeps every offset, which strings.ToLower does not.
func lowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c + 'a' - 'A'
		}
	}
	return string(b)
}

func lineBreaks(text string) (offsets []int) {
	for i := range len(text) {
		if text[i] == '\n' {
			offsets = append(offsets, i)
		}
	}
	return offsets
}

// Rules names the rules of each kind.
func Rules() map[Kind][]string {
	names := map[Kind][]string{}
	for _, s := range []*scanner{credentials(), injections(), riskyCode()} {
		for i := range s.matchers {
			names[s.kind] = append(names[s.kind], s.matchers[i].id)
		}
	}
	return names
}
