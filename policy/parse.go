package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"cordon/internal/tomltext"
)

// Limits on one policy file.
const (
	maxFileSize = 256 << 10
	maxListSize = 1024 // lists are intersected item by item
)

// layer is what one file, or the command line, sets.
type layer struct {
	kind   string
	file   string
	values map[string]any // checked and in normal form, by key
	rules  []Rule
}

// get returns a layer's value for a key. A nil layer sets nothing.
func get[T any](l *layer, key string) (value T, ok bool) {
	if l != nil {
		value, ok = l.values[key].(T)
	}
	return value, ok
}

// place names a key in a file. The keys of command rules repeat, so rule counts
// them from 1; it is 0 elsewhere.
type place struct {
	key  string
	rule int
}

type parser struct {
	*layer
	marks map[place]tomltext.Mark
}

// parseLayer checks a whole file. It decodes into a map, because decoding into a
// struct would match keys in any case.
func parseLayer(kind, file string, data []byte) (*layer, error) {
	p := parser{layer: &layer{kind: kind, file: file, values: map[string]any{}}, marks: map[place]tomltext.Mark{}}
	top, marks, line, err := tomltext.Decode(string(data))
	if err != nil {
		return nil, p.errorAt(line, err)
	}
	if err := p.locate(marks); err != nil {
		return nil, err
	}
	// A newer file is likely to have unknown keys too, but its version is the cause.
	for _, key := range []string{keyMinVersion, keyVersion} {
		if raw, ok := top[key]; ok && (key == keyVersion || kind == LayerManaged) {
			if _, err := p.value(place{key: key}, raw); err != nil {
				return nil, err
			}
		}
	}
	if err := p.table(place{}, top, p.values); err != nil {
		return nil, err
	}
	if err := cmp.Or(p.checkImages(), p.checkEndpoint()); err != nil {
		return nil, err
	}
	return p.layer, nil
}

func (p *parser) errorAt(line int, err error) error {
	return fmt.Errorf("%s:%d: %w", p.file, max(line, 1), err)
}

func (p *parser) keyError(at place, err error) error {
	return p.errorAt(p.marks[at].Line, fmt.Errorf("%s: %w", at.key, err))
}

// locate finds the line of each place.
func (p *parser) locate(marks []tomltext.Mark) error {
	headers := 0
	seen := map[place]bool{}
	for _, m := range marks {
		path, rule := m.Key, 0
		if path[0] == keyCommands {
			if m.Header && len(path) == 1 {
				headers++
			}
			rule = cmp.Or(headers, m.Element)
		}
		for n := 1; n <= min(len(path), 3); n++ {
			at := place{path[:n].String(), rule}
			if n == len(path) && keyIndex(at.key) >= 0 {
				// The decoder lets a second list of inline tables replace the first.
				if seen[at] {
					return p.errorAt(m.Line, fmt.Errorf("%s is already set on line %d; merge the two", at.key, p.marks[at].Line))
				}
				seen[at] = true
			}
			for _, at := range []place{at, {key: at.key}} {
				if _, ok := p.marks[at]; !ok {
					p.marks[at] = m
				}
			}
		}
	}
	return nil
}

// table checks a table's keys in the order of the file, and stores their values.
func (p *parser) table(table place, entries, into map[string]any) error {
	places := make(map[string]place, len(entries))
	for name := range entries {
		path := append(toml.Key(strings.Split(table.key, ".")), name)
		if table.key == "" {
			path = path[1:]
		}
		places[name] = place{path.String(), table.rule}
	}
	byLine := func(a, b string) int {
		return cmp.Or(cmp.Compare(p.marks[places[a]].Line, p.marks[places[b]].Line), cmp.Compare(a, b))
	}
	for _, name := range slices.SortedFunc(maps.Keys(entries), byLine) {
		at, raw := places[name], entries[name]
		i := keyIndex(at.key)
		var err error
		switch {
		case i < 0:
			err = p.errorAt(p.marks[at].Line, unknownKey(table.key, name))
		case p.kind != LayerManaged && keys[i].managed:
			err = p.keyError(at, errors.New("only managed policy may set this; remove it, or ask your administrator"))
		case p.kind == LayerProject && !keys[i].project:
			err = p.keyError(at, errors.New("a project may only add path restrictions and command rules, and choose models and docs.dirs; move this to your own config.toml"))
		case at.key == keyCommands:
			err = p.commands(raw)
		case keys[i].isTable():
			if inner, ok := raw.(map[string]any); ok {
				err = p.table(at, inner, into)
			} else {
				err = p.keyError(at, wrongType(raw, "its keys under the header "+header(at.key)))
			}
		default:
			into[at.key], err = p.value(at, raw)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) value(at place, raw any) (any, error) {
	value, index, err := keys[keyIndex(at.key)].read(raw)
	if items := p.marks[at].Items; err != nil && index >= 0 && index < len(items) {
		return nil, p.errorAt(items[index], fmt.Errorf("%s: %w", at.key, err))
	}
	if err != nil {
		return nil, p.keyError(at, err)
	}
	return value, nil
}

func (p *parser) commands(raw any) error {
	malformed := func(raw any) error {
		return p.keyError(place{key: keyCommands}, wrongType(raw, "each rule under its own [[commands]] header, with double brackets"))
	}
	tables, ok := raw.([]map[string]any)
	if !ok {
		inline, ok := raw.([]any)
		if !ok {
			return malformed(raw)
		}
		for _, item := range inline {
			table, ok := item.(map[string]any)
			if !ok {
				return malformed(item)
			}
			tables = append(tables, table)
		}
	}
	for i, table := range tables {
		at, values := place{keyCommands, i + 1}, map[string]any{}
		if err := p.table(at, table, values); err != nil {
			return err
		}
		line := cmp.Or(p.marks[at].Line, p.marks[place{key: keyCommands}].Line)
		match, hasMatch := values[keyMatch].([]string)
		decision, hasDecision := values[keyDecision].(string)
		switch {
		case !hasMatch:
			return p.errorAt(line, errors.New(`the rule has no match; add one, such as match = ["git", "push"]`))
		case !hasDecision:
			return p.errorAt(line, errors.New(`the rule has no decision; add decision = "allow", "ask" or "deny"`))
		}
		if err := checkMatch(match); err != nil {
			return p.keyError(place{keyMatch, at.rule}, err)
		}
		p.rules = append(p.rules, Rule{Match: match, Decision: Verdict(decision), Layer: p.kind, Source: p.file, Line: line})
	}
	return nil
}

func (p *parser) checkImages() error {
	allowed, ok := get[[]string](p.layer, keyImages)
	if !ok {
		return nil
	}
	if len(allowed) == 0 {
		return p.keyError(place{key: keyImages}, errors.New("an empty list would let nothing run; list a digest, or remove the key to allow any image"))
	}
	if image, ok := get[string](p.layer, keyImage); ok && !slices.Contains(allowed, image) {
		return p.keyError(place{key: keyImage}, fmt.Errorf("%s is not among this file's allowed_images; add it there, or choose one of them", image))
	}
	return nil
}
