package plan

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"cordon/internal/tomltext"
)

// MaxSize is that of the largest plan, in bytes.
const MaxSize = 1 << 20

func checkSize(data []byte) error {
	if len(data) > MaxSize {
		return TooLarge.Errorf("the plan is larger than the limit of %d MiB; put the material in files, and name those", MaxSize>>20)
	}
	return nil
}

// ParseTOML reads a plan's file. It checks the keys and their types, and Resolve the rest.
func ParseTOML(file string, data []byte) (Plan, error) {
	if err := checkSize(data); err != nil {
		return Plan{}, at(file, err)
	}
	top, marks, line, err := tomltext.Decode(strings.ReplaceAll(string(data), "\r\n", "\n"))
	if err == nil {
		var p Plan
		var place []string
		if p, place, err = decode(top); err == nil {
			return p, nil
		}
		line = lineOf(place, marks)
	}
	return Plan{}, at(fmt.Sprintf("%s:%d", file, line), err)
}

// ParseJSON is ParseTOML for a tool's arguments.
func ParseJSON(data []byte) (Plan, error) {
	var top map[string]any
	if err := checkSize(data); err != nil {
		return Plan{}, err
	} else if err := json.Unmarshal(data, &top); err != nil {
		return Plan{}, Malformed.Errorf("the plan is not one JSON object: %.300w", err)
	}
	p, _, err := decode(top)
	return p, err
}

// decode also returns the keys and indexes that lead to a fault.
func decode(top map[string]any) (p Plan, place []string, _ error) {
	if found := top["version"]; found != nil && fmt.Sprint(found) != strconv.Itoa(version) {
		return p, []string{"version"}, unsupported(found) // before its keys, which may be new
	}
	spellOut(top)
	data, err := json.Marshal(top, json.Deterministic(true))
	if err == nil {
		err = json.Unmarshal(data, &p, json.RejectUnknownMembers(true))
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	if err == nil {
		return p, nil, nil
	} else if !ok {
		return Plan{}, nil, Malformed.Errorf("%.300w", err)
	}
	place = slices.Collect(wrong.JSONPointer.Tokens())
	key := tomltext.Quote(strings.Join(place, "."))
	if errors.Is(err, json.ErrUnknownName) {
		return Plan{}, place, Malformed.Errorf("there is no key %s; the keys there are %s", key, keysOf(wrong.GoType))
	}
	return Plan{}, place, Malformed.Errorf("%s must be %s", key, describe(wrong.GoType))
}

// spellOut replaces the short forms: a text for a task or a check, one of those for a list, and true for a review.
func spellOut(top map[string]any) {
	if wanted, is := top["review"].(bool); is && wanted {
		top["review"] = map[string]any{}
	} else if is {
		delete(top, "review")
	}
	var encoded []any // as some models send a list
	if text, is := top["tasks"].(string); is && json.Unmarshal([]byte(text), &encoded) == nil {
		top["tasks"] = encoded
	}
	for _, holder := range append(tables(top, "tasks", "task"), top) {
		if intent, is := holder["intent"].(map[string]any); is {
			tables(intent, "verification", "check")
		}
	}
}

// tables makes a list of tables of holder[key], where a text stands for a table with only that field. It returns them.
func tables(holder map[string]any, key, field string) (found []map[string]any) {
	var list []any
	switch value := holder[key].(type) {
	case []map[string]any:
		return value
	case []any:
		list = value
	case string, map[string]any:
		list = []any{value}
		holder[key] = list
	}
	for i, item := range list {
		if text, is := item.(string); is {
			list[i] = map[string]any{field: text}
		} else if table, is := item.(map[string]any); is {
			found = append(found, table)
		}
	}
	return found
}

func keysOf(t reflect.Type) string {
	var keys []string
	for field := range t.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return strings.Join(keys, ", ")
}

func describe(t reflect.Type) string {
	switch {
	case t == nil:
	case t.Kind() == reflect.String:
		return "a text in quotes"
	case t.Kind() == reflect.Int:
		return "a whole number"
	case t.Kind() == reflect.Slice:
		return "a list, in [ and ]"
	case t.Kind() == reflect.Struct:
		return "a table with some of " + keysOf(t)
	}
	return "of another type"
}

// lineOf finds the mark that shares the most with a place.
func lineOf(place []string, marks []tomltext.Mark) int {
	keys, index := []string{}, -1
	for i, token := range place {
		if n, err := strconv.Atoi(token); err != nil {
			keys = append(keys, token)
		} else if i == 1 {
			index = n
		}
	}
	line, best, headers := 1, 0, 0
	for _, m := range marks {
		if len(m.Key) > len(keys) || !slices.Equal(m.Key, keys[:len(m.Key)]) {
			continue
		} else if m.Header && len(m.Key) == 1 {
			headers++
		}
		if elsewhere := index >= 0 && (headers > 0 && headers != index+1 || headers == 0 && m.Element > 0 && m.Element != index+1); !elsewhere && len(m.Key) > best {
			line, best = m.Line, len(m.Key)
		}
	}
	return line
}
