package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"cordon/internal/tomltext"
)

// Empty is the text of a catalog with no checks.
const Empty = "version = 1\n"

// Fields holds values by key: a string, a []string, or for a tolerance a map[string]any. Nil removes a key.
type Fields map[string]any

// Add appends a check. Like Set and Remove, it changes no other byte, and leaves judging the result to Parse.
func Add(text string, fields Fields) (string, error) {
	if _, err := editable(text); err != nil {
		return "", err
	}
	eol := lineEnd(text)
	if !strings.HasSuffix(text, "\n") {
		text += eol
	}
	if !strings.HasSuffix(text, "\n"+eol) {
		text += eol
	}
	text += "[[checks]]" + eol
	for _, key := range Keys {
		if fields[key] != nil {
			value, err := encode(fields[key])
			if err != nil {
				return "", &Error{Line: 1, Field: key, Err: err}
			}
			text += key + " = " + value + eol
		}
	}
	return text, nil
}

// Set changes a check's keys. Those that its new kind does not take go, and so does a budget for a baseline, or the reverse.
func Set(text, id string, fields Fields) (string, error) {
	_, e, err := find(text, id)
	if err != nil {
		return "", err
	}
	kind, _ := fields["kind"].(string)
	_, setsKind := fields["kind"]
	if setsKind && kind == "" {
		kind = Command
	}
	rivals := map[string]string{"budget": "baseline", "baseline": "budget"}
	for _, key := range slices.Backward(Keys) { // the id last, since it finds the check
		// A bound on numbers means nothing for a time.
		outdated := setsKind && (!Takes(kind, key) || key == "tolerance" && kind != e.values["kind"]) || fields[rivals[key]] != nil
		if value, named := fields[key]; named || outdated {
			if text, err = setKey(text, id, key, value); err != nil {
				return "", err
			}
		}
	}
	return text, nil
}

func setKey(text, id, key string, value any) (string, error) {
	d, e, err := find(text, id)
	if err != nil {
		return "", err
	}
	var encoded string
	if value != nil {
		if encoded, err = encode(value); err != nil {
			return "", &Error{e.line, key, err}
		}
	}
	// A key may be spread over dotted keys or a table of its own. A new one goes after those that come before it in Keys.
	var own []tomltext.Mark
	after, direct := e.marks[0], true
	for _, m := range e.marks[1:] {
		switch direct = direct && !m.Header; {
		case m.End == 0:
		case m.Key[1] == key:
			own = append(own, m)
		case direct && slices.Index(Keys, m.Key[1]) < slices.Index(Keys, key):
			after = m
		}
	}
	switch {
	case len(own) == 1 && len(own[0].Key) == 2 && !own[0].Header && value != nil:
		return text[:own[0].Value] + encoded + text[own[0].End:], nil
	case len(own) > 0:
		for _, m := range slices.Backward(own) {
			text = text[:m.Start] + text[d.past(m):]
		}
		return setKey(text, id, key, value)
	case value == nil:
		return text, nil
	}
	at, line := d.past(after), text[after.Start:]
	added := line[:len(line)-len(strings.TrimLeft(line, " \t"))] + key + " = " + encoded + lineEnd(text)
	if text[at-1] != '\n' {
		added = lineEnd(text) + added
	}
	return text[:at] + added + text[at:], nil
}

// Remove takes out a check, from its header to its last key. Comments around it stay, since they may be about others too.
func Remove(text, id string) (string, error) {
	d, e, err := find(text, id)
	if err != nil {
		return "", err
	}
	last := slices.MaxFunc(e.marks, func(a, b tomltext.Mark) int { return a.End - b.End })
	before, after, eol := text[:e.marks[0].Start], text[d.past(last):], lineEnd(text)
	if strings.HasSuffix(before, "\n"+eol) && (after == "" || strings.HasPrefix(after, eol)) {
		before = strings.TrimSuffix(before, eol)
	}
	return before + after, nil
}

// editable needs no valid checks, so that an edit can repair one.
func editable(text string) (*document, error) {
	d, err := decode(text)
	if err != nil {
		return nil, err
	}
	if _, inline := d.top["checks"].([]any); inline {
		return nil, &Error{d.lines["checks"], "checks", errors.New("only checks under [[checks]] headers can be edited for you; write them so, or edit the file yourself")}
	}
	return d, nil
}

func find(text, id string) (*document, entry, error) {
	d, err := editable(text)
	if err != nil {
		return nil, entry{}, err
	}
	var ids []string
	for _, e := range d.entries {
		if name, ok := e.values["id"].(string); ok && name == id {
			return d, e, nil
		} else if ok {
			ids = append(ids, tomltext.Shorten(name))
		}
	}
	return nil, entry{}, &UnknownError{"check", id, ids}
}

// past is the offset of the line after the one on which m ends.
func (d *document) past(m tomltext.Mark) int {
	if i := strings.IndexByte(d.text[m.End:], '\n'); i >= 0 {
		return m.End + i + 1
	}
	return len(d.text)
}

func lineEnd(text string) string {
	if first, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}

// encode writes a value on one line. The library would give a table a header.
func encode(value any) (string, error) {
	table, ok := value.(map[string]any)
	if !ok {
		line, err := toml.Marshal(map[string]any{"v": value})
		encoded, isValue := strings.CutPrefix(strings.TrimSpace(string(line)), "v = ")
		if err != nil || !isValue {
			return "", fmt.Errorf("%v cannot be written there; give a string or a number", value)
		}
		return encoded, nil
	}
	var pairs []string
	for _, name := range byLine(table, map[string]int{"relative": -1}) {
		encoded, err := encode(table[name])
		if err != nil {
			return "", err
		}
		pairs = append(pairs, toml.Key{name}.String()+" = "+encoded)
	}
	return "{ " + strings.Join(pairs, ", ") + " }", nil
}
