package policy

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// word is an argument, as far as it is known before the command runs.
type word struct {
	text           string // without quotes; expansions stay as written
	prefix, suffix string // what it certainly starts and ends with; all of text unless dynamic
	dynamic        bool   // part of it is only known at run time
	many           bool   // it may become any number of words
}

func literal(s string) word { return word{text: s, prefix: s, suffix: s} }

func (w word) is(s string) bool { return !w.dynamic && w.text == s }

func (w word) mayBe(s string) bool {
	return w.is(s) || w.dynamic && strings.HasPrefix(s, w.prefix) && strings.HasSuffix(s, w.suffix)
}

func (w word) mayStart(s string) bool {
	return strings.HasPrefix(w.prefix, s) || w.dynamic && strings.HasPrefix(s, w.prefix)
}

// program returns the base name, which is known even for "$HOME/bin/tool".
func (w word) program() (name string, known bool) {
	if w.dynamic && (w.many || !strings.Contains(w.suffix, "/")) {
		return "", false
	}
	return baseName(w.suffix), true
}

func texts(words []word) []string {
	list := make([]string, len(words))
	for i, w := range words {
		list[i] = w.text
	}
	return list
}

func show(words []word) string { return quote(strings.Join(texts(words), " ")) }

// wordBuilder removes a shell word's quotes and notes its expansions.
type wordBuilder struct {
	script     string
	text       []byte
	start, end int // the span of text that covers every expansion
	dynamic    bool
	many       bool
	split      bool // an expansion is split into words, of which nothing is known
}

func shellWord(script string, w *syntax.Word) word {
	b := wordBuilder{script: script}
	braces := *w
	if syntax.SplitBraces(&braces) {
		for _, part := range braces.Parts {
			if _, ok := part.(*syntax.BraceExp); ok {
				b.split = true
			}
		}
	}
	b.parts(w.Parts, false)
	text := string(b.text)
	switch {
	case b.split:
		return word{text: text, dynamic: true, many: true}
	case b.dynamic:
		return word{text: text, prefix: text[:b.start], suffix: text[b.end:], dynamic: true, many: b.many}
	}
	return literal(text)
}

// unknown marks the text from start to the current end as an expansion.
func (b *wordBuilder) unknown(start int) {
	if !b.dynamic || start < b.start {
		b.start = start
	}
	b.end, b.dynamic = len(b.text), true
}

func (b *wordBuilder) parts(parts []syntax.WordPart, quoted bool) {
	bracket := -1 // where a glob's [ opened
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			b.literal(part.Value, quoted, &bracket)
		case *syntax.DblQuoted:
			b.parts(part.Parts, true)
		case *syntax.SglQuoted:
			start := len(b.text)
			b.text = append(b.text, part.Value...)
			if part.Dollar && strings.Contains(part.Value, `\`) {
				b.unknown(start)
			}
		default:
			start, source := len(b.text), b.source(part)
			b.text = append(b.text, source...)
			b.unknown(start)
			_, isParameter := part.(*syntax.ParamExp)
			_, isFile := part.(*syntax.ProcSubst)
			// "$@" and "${list[@]}" split in spite of their quotes.
			if !quoted && !isFile || isParameter && (source == elided || strings.Contains(source, "@")) {
				b.split = true
			}
		}
	}
}

func (b *wordBuilder) literal(s string, quoted bool, bracket *int) {
	for i := 0; i < len(s); i++ {
		c, start := s[i], len(b.text)
		if c == '\\' && i+1 < len(s) && (!quoted || strings.ContainsRune("$`\"\\", rune(s[i+1]))) {
			i++
			b.text = append(b.text, s[i])
			continue
		}
		b.text = append(b.text, c)
		switch {
		case quoted:
		case c == '[' && *bracket < 0:
			*bracket = start
		case c == ']' && *bracket >= 0:
			b.unknown(*bracket)
			b.many = true
		case c == '*' || c == '?':
			b.unknown(start)
			b.many = true
		}
	}
}

// elided stands for a long expansion, whose text would otherwise be copied once
// for each level that encloses it.
const elided = "${_}"

func (b *wordBuilder) source(part syntax.WordPart) string {
	const longest = 80
	from, to := part.Pos().Offset(), part.End().Offset()
	if from >= to || to > uint(len(b.script)) || to-from > longest {
		return elided
	}
	return b.script[from:to]
}
