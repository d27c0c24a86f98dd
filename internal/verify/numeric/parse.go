// Package numeric reads JSON objects of numbers and lists of numbers, and compares two of them.
package numeric

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"cordon/internal/tomltext"
)

// Limits on one object.
const (
	MaxSize   = 32 << 20
	maxKeys   = 100_000
	maxNumber = 1100 // bytes, which hold any float64 written out in full
)

// The flaws of what is a number, but no finite one.
const (
	flawNaN      = "NaN"
	flawInfinite = "infinite"
	flawOverflow = "too large for a 64-bit float"
)

// Set is a parsed object. A value that is no finite number is kept as a flaw, so that every key can be reported.
type Set struct {
	keys   []string // in the order of the text
	values map[string]*value
}

type value struct {
	list    bool
	numbers []float64
	large   map[int]string // as written, where a float64 no longer holds every integer
	flaw    string         // about the first element that is no finite number
	flawAt  int
}

// Parse reads one object. encoding/json would stop at NaN without naming its key, and let a second key replace the first.
// An error quotes nothing of the text but a key.
func Parse(data []byte) (*Set, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)
	} else if tomltext.IsWide(string(data[:min(len(data), 4)])) {
		return nil, errors.New("it is UTF-16 or binary, not UTF-8")
	}
	p := &parser{data: bytes.TrimPrefix(data, []byte("\ufeff"))}
	if p.space(); p.at == len(p.data) {
		return nil, errors.New("it is empty")
	}
	set, err := p.object()
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(p.data[:p.at], []byte("\n")), err)
	}
	return set, nil
}

// ParseReference is Parse for a set that others are compared with: it has a key, and only numbers.
// NaN and the infinities count as numbers here, and fail their key in Compare.
func ParseReference(data []byte) (*Set, error) {
	set, err := Parse(data)
	if err != nil {
		return nil, err
	} else if len(set.keys) == 0 {
		return nil, errors.New("it has no key, so it would check nothing")
	}
	for _, key := range set.keys {
		if v := set.values[key]; !slices.Contains([]string{"", flawNaN, flawInfinite, flawOverflow}, v.flaw) {
			return nil, fmt.Errorf("%s is %s", v.name(key, v.flawAt), v.flaw)
		}
	}
	return set, nil
}

func (v *value) name(key string, index int) string {
	if v.list {
		return fmt.Sprintf("%s[%d]", tomltext.Quote(key), index)
	}
	return tomltext.Quote(key)
}

type parser struct {
	data []byte
	at   int
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

func (p *parser) space() {
	for p.at < len(p.data) && isSpace(p.data[p.at]) {
		p.at++
	}
}

func (p *parser) next(c byte) bool {
	p.space()
	return p.at < len(p.data) && p.data[p.at] == c
}

func (p *parser) take(c byte) bool {
	found := p.next(c)
	if found {
		p.at++
	}
	return found
}

func (p *parser) object() (*Set, error) {
	if !p.take('{') {
		return nil, errors.New("it does not start with {")
	}
	set := &Set{values: map[string]*value{}}
	for more := !p.take('}'); more; {
		key, ok := p.text()
		switch {
		case !ok:
			return nil, errors.New("expected a key, as UTF-8 in double quotes")
		case set.values[key] != nil:
			return nil, fmt.Errorf("the key %s is there twice", tomltext.Quote(key))
		case len(set.keys) == maxKeys:
			return nil, fmt.Errorf("it has more than the limit of %d keys", maxKeys)
		}
		v, err := p.value()
		if err == nil {
			if more = p.take(','); !more && !p.take('}') {
				err = errors.New("expected , or } after its value")
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", tomltext.Quote(key), err)
		}
		set.keys, set.values[key] = append(set.keys, key), v
	}
	if p.space(); p.at < len(p.data) {
		return nil, errors.New("more text follows the object")
	}
	return set, nil
}

func (p *parser) text() (s string, ok bool) {
	if !p.next('"') {
		return "", false
	}
	for end := p.at + 1; end < len(p.data); end++ {
		if p.data[end] == '\\' {
			end++
		} else if p.data[end] == '"' {
			quoted := p.data[p.at : end+1]
			if ok = utf8.Valid(quoted) && json.Unmarshal(quoted, &s) == nil; ok {
				p.at = end + 1
			}
			break
		}
	}
	return s, ok
}

func (p *parser) value() (*value, error) {
	if !p.take(':') {
		return nil, errors.New("expected : after the key")
	}
	v := &value{list: p.take('[')}
	if !v.list {
		return v, p.element(v)
	}
	for more := !p.take(']'); more; {
		if err := p.element(v); err != nil {
			return nil, err
		}
		if more = p.take(','); !more && !p.take(']') {
			return nil, errors.New("expected , or ] in its list")
		}
	}
	return v, nil
}

func (p *parser) element(v *value) error {
	if p.next('{') || p.next('[') {
		return errors.New("it nests, and only a number or a flat list of numbers can be compared")
	}
	n, flaw := 0.0, "a string, not a number"
	if _, isText := p.text(); !isText {
		start := p.at
		for p.at < len(p.data) && !isSpace(p.data[p.at]) && p.data[p.at] != ',' && p.data[p.at] != ']' && p.data[p.at] != '}' {
			p.at++
		}
		word := p.data[start:p.at]
		var err error
		if n, flaw, err = number(word); err != nil {
			return err
		} else if flaw == "" && math.Abs(n) >= 1<<53 {
			if v.large == nil {
				v.large = map[int]string{}
			}
			v.large[len(v.numbers)] = string(word)
		}
	}
	if flaw != "" && v.flaw == "" {
		v.flaw, v.flawAt = flaw, len(v.numbers)
	}
	v.numbers = append(v.numbers, n)
	return nil
}

func number(word []byte) (n float64, flaw string, err error) {
	if len(word) > maxNumber {
		return 0, "", fmt.Errorf("a value is longer than the limit of %d bytes", maxNumber)
	}
	if json.Valid(word) {
		switch n, err = strconv.ParseFloat(string(word), 64); {
		case errors.Is(err, strconv.ErrRange):
			return 0, flawOverflow, nil
		case err != nil:
			return 0, string(word) + ", not a number", nil //nolint:nilerr // null, true or false
		}
		return n, "", nil
	}
	// As Python, C, Go and Rust print them.
	switch string(bytes.ToLower(bytes.TrimLeft(word, "+-"))) {
	case "nan":
		return 0, flawNaN, nil
	case "inf", "infinity":
		return 0, flawInfinite, nil
	}
	return 0, "", errors.New("expected a number as JSON writes it, such as 0.5 or 1e-3")
}

// Len counts the keys.
func (s *Set) Len() int { return len(s.keys) }

// Has reports whether the key is there, with any value.
func (s *Set) Has(key string) bool { return s.values[key] != nil }

// Flaw names the first value that is no finite number, or is nil.
func (s *Set) Flaw() error {
	for _, key := range s.keys {
		if v := s.values[key]; v.flaw != "" {
			return fmt.Errorf("%s is %s", v.name(key, v.flawAt), v.flaw)
		}
	}
	return nil
}

// Number returns the single finite number at key, or 0.
func (s *Set) Number(key string) float64 {
	if v := s.values[key]; v != nil && !v.list {
		return v.numbers[0]
	}
	return 0
}
