package confedit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"cordon/internal/tomltext"
)

// TOML is a Document that sets no table as a whole, and edits nothing within an inline one.
type TOML struct {
	text  string
	top   map[string]any
	marks []tomltext.Mark
}

// ParseTOML reads a file's text.
func ParseTOML(text string) (*TOML, error) {
	if err := checkEncoding(text); err != nil {
		return nil, err
	}
	d := new(TOML)
	return d, d.splice(0, 0, text)
}

// Text implements Document.
func (d *TOML) Text() string { return d.text }

func (d *TOML) splice(from, to int, with string) (err error) {
	var line int
	d.text = d.text[:from] + with + d.text[to:]
	if d.top, d.marks, line, err = tomltext.DecodeForeign(d.text); err != nil {
		return fmt.Errorf("line %d: %w", line, err)
	}
	return nil
}

// Get implements Document.
func (d *TOML) Get(path []string) (any, error) {
	var value any = d.top
	for i, key := range path {
		table, ok := value.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("%s is not a table; correct it", toml.Key(path[:i]))
		}
		if value = table[key]; value == nil {
			break
		}
	}
	return value, nil
}

func under(key, table []string) bool {
	return len(key) >= len(table) && slices.Equal(key[:len(table)], table)
}

func (d *TOML) editable(path []string) error {
	if _, err := d.Get(path); err != nil {
		return err
	}
	for _, m := range d.marks {
		if !m.Header && len(m.Key) < len(path) && under(path, m.Key) {
			return fmt.Errorf("line %d: %s is an inline table, which cannot be edited for you; write it under a [%[2]s] header", m.Line, m.Key)
		}
	}
	return nil
}

// past is the offset of the line after the one on which m ends.
func (d *TOML) past(m tomltext.Mark) int {
	if i := strings.IndexByte(d.text[m.End:], '\n'); i >= 0 {
		return m.End + i + 1
	}
	return len(d.text)
}

// Set implements Document.
func (d *TOML) Set(path []string, value any) error {
	line, err := toml.Marshal(map[string]any{"v": value})
	if err == nil {
		err = d.editable(path)
	}
	if err != nil {
		return err
	}
	encoded, eol := strings.TrimPrefix(strings.TrimSpace(string(line)), "v = "), lineEnd(d.text)
	// The new key goes after the last line that defines its table: the header, a key under that, or a dotted key.
	table, at, depth := path[:len(path)-1], -1, 0
	if len(table) == 0 {
		at = len(d.text) - len(strings.TrimPrefix(d.text, "\ufeff"))
		if strings.HasPrefix(d.text[at:], "#:schema") { // which editors read only on the first line
			at = d.past(tomltext.Mark{})
		}
	}
	var header []string
	for _, m := range d.marks {
		if m.Header {
			header = m.Key
		}
		switch {
		case m.End == 0:
		case !m.Header && slices.Equal(m.Key, path):
			return d.splice(m.Value, m.End, encoded)
		case under(table, header) && under(m.Key, table):
			at, depth = d.past(m), len(header)
		}
	}
	var added string
	if at < 0 {
		at, depth, added = len(d.text), len(table), "["+toml.Key(table).String()+"]"+eol
		if at > 0 {
			added = eol + added
		}
	}
	if before := strings.TrimPrefix(d.text[:at], "\ufeff"); before != "" && !strings.HasSuffix(before, "\n") {
		added = eol + added
	}
	return d.splice(at, at, added+toml.Key(path[depth:]).String()+" = "+encoded+eol)
}

// Delete implements Document. Comments on lines of their own stay.
func (d *TOML) Delete(path []string) error {
	if value, err := d.Get(path); value == nil {
		return err
	} else if err := d.editable(path); err != nil {
		return err
	}
	text, eol := d.text, lineEnd(d.text)
	for _, m := range slices.Backward(d.marks) {
		if m.End == 0 || !under(m.Key, path) {
			continue
		}
		before, after := text[:m.Start], text[d.past(m):]
		if m.Header && strings.HasSuffix(before, "\n"+eol) && (after == "" || strings.HasPrefix(after, eol)) {
			before = strings.TrimSuffix(before, eol)
		}
		text = before + after
	}
	return d.splice(0, len(d.text), text)
}
