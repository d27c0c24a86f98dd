package confedit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const (
	space      = " \t\r\n"
	maxNesting = 5000
)

// JSON is a Document that may have comments and trailing commas.
type JSON struct {
	bom, text string
	root      hujson.Value
}

// ParseJSON takes an empty file for an empty object. With strict, it refuses comments and trailing commas.
func ParseJSON(text string, strict bool) (*JSON, error) {
	if err := checkEncoding(text); err != nil {
		return nil, err
	}
	body := strings.TrimPrefix(text, "\ufeff")
	d := &JSON{bom: text[:len(text)-len(body)], text: body}
	if strings.Trim(body, space) == "" {
		d.text = "{}\n"
	}
	depth := 0
	for i := range len(body) { // the parser recurses without a limit
		if c := body[i]; c == ']' || c == '}' {
			depth = max(depth-1, 0)
		} else if c == '[' || c == '{' {
			if depth++; depth > maxNesting {
				return nil, fmt.Errorf("brackets nest deeper than the limit of %d; look for missing ones", maxNesting)
			}
		}
	}
	if err := d.splice(0, 0, ""); err != nil {
		return nil, err
	}
	if d.root.Value.Kind() != '{' {
		return nil, errors.New("the file is not a JSON object; correct it")
	}
	if err := json.Unmarshal([]byte(d.text), new(json.RawMessage)); strict && err != nil {
		line := 1
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line += strings.Count(d.text[:syntax.Offset], "\n")
		}
		return nil, fmt.Errorf("line %d: a comment or a trailing comma, for which the client ignores the whole file; remove it", line)
	}
	return d, nil
}

// Text implements Document.
func (d *JSON) Text() string { return d.bom + d.text }

func (d *JSON) splice(from, to int, with string) (err error) {
	d.text = d.text[:from] + with + d.text[to:]
	if d.root, err = hujson.Parse([]byte(d.text + "\n")); err != nil { // it wants a last comment ended
		return fmt.Errorf("invalid JSON: %.200s; correct it", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	return nil
}

// entry is a member of an object or an item of a list.
type entry struct {
	start int
	name  string
	value *hujson.Value
}

func entries(v *hujson.Value) (all []entry) {
	switch c := v.Value.(type) {
	case *hujson.Object:
		for i, m := range c.Members {
			all = append(all, entry{m.Name.StartOffset, m.Name.Value.(hujson.Literal).String(), &c.Members[i].Value})
		}
	case *hujson.Array:
		for i, item := range c.Elements {
			all = append(all, entry{item.StartOffset, "", &c.Elements[i]})
		}
	}
	return all
}

// walk follows as much of a path as exists, and returns the rest.
func (d *JSON) walk(path []string) (v *hujson.Value, rest []string, err error) {
	v = &d.root
	for i, key := range path {
		if v.Value.Kind() != '{' {
			return nil, nil, fmt.Errorf("%s is not an object; correct it", strings.Join(path[:i], "."))
		}
		named := slices.DeleteFunc(entries(v), func(e entry) bool { return e.name != key })
		if len(named) == 0 {
			return v, path[i:], nil
		} else if len(named) > 1 {
			return nil, nil, fmt.Errorf("%s is there twice; keep one", strings.Join(path[:i+1], "."))
		}
		v = named[0].value
	}
	return v, nil, nil
}

// Get implements Document.
func (d *JSON) Get(path []string) (value any, err error) {
	v, rest, err := d.walk(path)
	if err != nil || len(rest) > 0 {
		return nil, err
	}
	plain := v.Clone()
	plain.Standardize()
	err = json.Unmarshal(plain.Pack(), &value)
	return value, err
}

// Set implements Document.
func (d *JSON) Set(path []string, value any) error {
	v, rest, err := d.walk(path)
	if err != nil {
		return err
	} else if len(rest) == 0 {
		return d.splice(v.StartOffset, v.EndOffset, d.encode(value, indentAt(d.text, v.StartOffset), true))
	}
	for _, key := range slices.Backward(rest[1:]) {
		value = map[string]any{key: value}
	}
	return d.insert(v, d.encode(rest[0], "", false)+": ", value)
}

// Delete implements Document.
func (d *JSON) Delete(path []string) error {
	if _, rest, err := d.walk(path); err != nil || len(rest) > 0 {
		return err
	}
	parent, _, _ := d.walk(path[:len(path)-1])
	return d.remove(parent, func(e entry) bool { return e.name == path[len(path)-1] })
}

// AddItem appends to the list at path, which it makes if need be.
func (d *JSON) AddItem(path []string, item string) error {
	v, rest, err := d.walk(path)
	if err != nil {
		return err
	} else if len(rest) > 0 {
		return d.Set(path, []string{item})
	} else if v.Value.Kind() != '[' {
		return fmt.Errorf("%s is not a list; correct it", strings.Join(path, "."))
	}
	return d.insert(v, "", item)
}

// RemoveItem takes an item out of the list at path, if it is there.
func (d *JSON) RemoveItem(path []string, item string) error {
	v, rest, err := d.walk(path)
	if err != nil || len(rest) > 0 || v.Value.Kind() != '[' {
		return err
	}
	return d.remove(v, func(e entry) bool {
		literal, ok := e.value.Value.(hujson.Literal)
		return ok && literal.String() == item
	})
}

// step is the file's own unit of indentation.
func (d *JSON) step() string {
	if top := entries(&d.root); len(top) > 0 {
		return cmp.Or(indentAt(d.text, top[0].start), "  ")
	}
	return "  "
}

func (d *JSON) encode(value any, indent string, lines bool) string {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	if encoder.SetEscapeHTML(false); lines {
		encoder.SetIndent(indent, d.step())
	}
	_ = encoder.Encode(value) // it is one of encoding/json's own
	return strings.ReplaceAll(strings.TrimSuffix(b.String(), "\n"), "\n", lineEnd(d.text))
}

// insert adds a last entry, laid out like the first.
func (d *JSON) insert(into *hujson.Value, label string, value any) error {
	all, eol, outer := entries(into), lineEnd(d.text), indentAt(d.text, into.StartOffset)
	closing := into.EndOffset - 1
	at := len(strings.TrimRight(d.text[:closing], space)) // past any comment on the last entry
	if len(all) == 0 {
		indent := outer + d.step()
		return d.splice(at, closing, eol+indent+label+d.encode(value, indent, true)+eol+outer)
	}
	last := all[len(all)-1].value
	if !strings.Contains(d.text[into.StartOffset:all[0].start], "\n") {
		return d.splice(last.EndOffset, last.EndOffset, ", "+label+d.encode(value, "", false))
	}
	indent := indentAt(d.text, all[0].start)
	added := eol + indent + label + d.encode(value, indent, true)
	if _, trailing := d.comma(last); trailing {
		return d.splice(at, at, added+",")
	}
	return d.splice(last.EndOffset, at, ","+d.text[last.EndOffset:at]+added)
}

func (d *JSON) comma(after *hujson.Value) (at int, there bool) {
	at = after.EndOffset + len(after.AfterExtra)
	return at, d.text[at] == ','
}

// remove takes out the first entry that fits, with one comma. Comments around it stay.
func (d *JSON) remove(from *hujson.Value, fits func(entry) bool) error {
	all := entries(from)
	i := slices.IndexFunc(all, fits)
	if i < 0 {
		return nil
	}
	opening, closing := from.StartOffset+1, from.EndOffset-1
	before, after := d.text[opening:all[i].start], d.text[all[i].value.EndOffset:closing]
	if at, there := d.comma(all[i].value); there {
		after = d.text[all[i].value.EndOffset:at] + d.text[at+1:closing]
	} else if i > 0 {
		at, _ = d.comma(all[i-1].value)
		before = d.text[opening:at] + d.text[at+1:all[i].start]
	}
	// A line break stays where it may be all that ends a comment.
	trimmed := strings.TrimRight(before, space)
	if !strings.Contains(before[len(trimmed):], "\n") || strings.HasPrefix(strings.TrimLeft(after, " \t\r"), "\n") {
		before = trimmed
	}
	if strings.Trim(before+after, space) == "" {
		before, after = "", ""
	}
	return d.splice(opening, closing, before+after)
}
