package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"cordon/internal/reason"
	"cordon/internal/tomltext"
)

const maxProblems = 100

// Problem is one thing that is wrong.
type Problem struct {
	Path    string      `json:"path"` // as in $.changes[0].id
	Reason  reason.Code `json:"reason"`
	Message string      `json:"message"`
}

// Problems are the first that were found, and a count of the rest.
type Problems struct {
	Listed []Problem `json:"problems"`
	More   int       `json:"more_problems,omitempty"`
}

func (p *Problems) add(path string, code reason.Code, format string, args ...any) {
	if len(p.Listed) == maxProblems {
		p.More++
	} else {
		p.Listed = append(p.Listed, Problem{path, code, fmt.Sprintf(format, args...)})
	}
}

// object hands out the fields of a JSON object. It notes each fault and goes on, so that one pass finds them all.
type object struct {
	*Problems
	path   string
	fields map[string]any
	known  []string
}

func (p *Problems) object(path string, value any) (*object, bool) {
	fields, ok := as[map[string]any](p, path, value, "an object")
	return &object{Problems: p, path: path, fields: fields}, ok
}

func as[T any](p *Problems, path string, value any, want string) (T, bool) {
	typed, ok := value.(T)
	if !ok {
		p.add(path, ErrInvalid, "must be %s", want)
	}
	return typed, ok
}

func (o *object) at(name string) string { return o.path + "." + name }

func (o *object) has(name string) bool {
	o.known = append(o.known, name)
	_, has := o.fields[name]
	return has
}

func required[T any](o *object, name, want string) (value T, ok bool) {
	if !o.has(name) {
		o.add(o.at(name), ErrMissing, "is missing; add it, as %s", want)
		return value, false
	}
	return as[T](o.Problems, o.at(name), o.fields[name], want)
}

func (o *object) text(name string) string {
	text, ok := required[string](o, name, "a string")
	if ok {
		o.filled(o.at(name), text)
	}
	return text
}

func (p *Problems) filled(path, text string) {
	if strings.TrimSpace(text) == "" {
		p.add(path, ErrInvalid, "must be a string that is not blank")
	} else if strings.HasPrefix(text, todo) {
		p.add(path, ErrInvalid, "still starts with TODO; fill it in")
	}
}

func (o *object) choice(name string, choices ...string) string {
	want := "one of " + strings.Join(choices, ", ")
	text, ok := required[string](o, name, want)
	if ok && !slices.Contains(choices, text) {
		o.add(o.at(name), ErrInvalid, "is %s, and must be %s", tomltext.Quote(text), want)
	}
	return text
}

// texts returns nil if there is no list. An item that is no string is left empty.
func (o *object) texts(name string) []string {
	items, ok := required[[]any](o, name, "a list of strings")
	if !ok {
		return nil
	}
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i], _ = item.(string)
		o.filled(fmt.Sprintf("%s[%d]", o.at(name), i), texts[i])
	}
	return texts
}

func (o *object) optionalNumber(name string) *float64 {
	if !o.has(name) {
		return nil
	}
	number, _ := as[float64](o.Problems, o.at(name), o.fields[name], "a number")
	return &number
}

// end refuses the fields that nothing asked for.
func (o *object) end() {
	for _, name := range slices.Sorted(maps.Keys(o.fields)) {
		if slices.Contains(o.known, name) {
			continue
		}
		name, advice := tomltext.Shorten(name), "remove it"
		if i := slices.IndexFunc(o.known, func(known string) bool { return levenshtein.ComputeDistance(name, known) <= len(known)/3+1 }); i >= 0 {
			advice = "did you mean " + o.known[i] + "?"
		}
		o.add(o.at(name), ErrUnknown, "is no field; %s", advice)
	}
}
