package files

import (
	"bytes"
	"context"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// pattern is a regular expression that is only run on the lines that may match, since it is far slower than looking for a word.
type pattern struct {
	expression *regexp.Regexp
	words      [][]byte // in lower case; every match holds one of them, unless there are none
	lowered    []byte
}

func compile(text string) (*pattern, error) {
	expression, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	return &pattern{expression: expression, words: wordsOf(tree)}, nil
}

func wordsOf(re *syntax.Regexp) (words [][]byte) {
	switch re.Op {
	case syntax.OpLiteral:
		return [][]byte{bytes.ToLower([]byte(string(re.Rune)))}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpConcat:
		for _, sub := range re.Sub {
			if other := wordsOf(sub); shortest(other) > shortest(words) {
				words = other
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			more := wordsOf(sub)
			if more == nil {
				return nil
			}
			words = append(words, more...)
		}
	}
	return words
}

func shortest(words [][]byte) int {
	if len(words) == 0 {
		return 0
	}
	return len(slices.MinFunc(words, func(a, b []byte) int { return len(a) - len(b) }))
}

func (p *pattern) mayMatch(text []byte) bool {
	if p.words == nil {
		return true
	}
	p.lowered = append(p.lowered[:0], text...)
	for i, char := range p.lowered {
		if char >= utf8.RuneSelf { // some of those letters fold to ASCII
			return true
		} else if char-'A' <= 'Z'-'A' {
			p.lowered[i] += 'a' - 'A'
		}
	}
	return slices.ContainsFunc(p.words, func(word []byte) bool { return bytes.Contains(p.lowered, word) })
}

// find can be cancelled within a long line.
func (p *pattern) find(ctx context.Context, text []byte) []int {
	if !p.mayMatch(text) {
		return nil
	} else if len(text) <= 16<<10 {
		return p.expression.FindIndex(text)
	}
	return p.expression.FindReaderIndex(runes{ctx, bytes.NewReader(text)})
}

type runes struct {
	ctx  context.Context
	text *bytes.Reader
}

func (r runes) ReadRune() (rune, int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, 0, err
	}
	return r.text.ReadRune()
}
