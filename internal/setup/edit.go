package setup

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/setup/confedit"
)

// step is one thing that was done to a file, and so may be taken back.
type step struct {
	File string   `json:"file"`
	Path []string `json:"path"` // none for the file itself

	Made     bool   `json:"made,omitempty"` // it did not exist, and goes again once it is empty
	Item     string `json:"item,omitempty"` // it was added to the list
	Value    any    `json:"value"`          // otherwise this was set
	Previous any    `json:"previous"`
}

// editor changes one file, and notes how.
type editor struct {
	file
	doc   confedit.Document
	steps []step
}

func newEditor(f file, text string) (e *editor, err error) {
	if e = (&editor{file: f}); f.syntax == tomlSyntax {
		e.doc, err = confedit.ParseTOML(text)
	} else {
		e.doc, err = confedit.ParseJSON(text, f.syntax == strictJSON)
	}
	return e, err
}

// list is for settings with items, which only JSON files have.
func (e *editor) list() *confedit.JSON { return e.doc.(*confedit.JSON) }

func same(a, b any) bool {
	x, _ := json.Marshal(a)
	y, _ := json.Marshal(b)
	return string(x) == string(y)
}

func (e *editor) install() error {
	for _, s := range e.settings {
		if err := e.ensure(s); err != nil {
			return err
		}
	}
	for _, field := range e.fields {
		if err := e.ensure(set(field.value, slices.Concat(e.server, field.path)...)); err != nil {
			return err
		}
	}
	return e.checkEntry()
}

// checkEntry refuses a project's entry with which the client would start something else, or Cordon under other settings.
// The diff would not show those keys.
func (e *editor) checkEntry() error {
	if e.project == "" || e.server == nil {
		return nil
	}
	for _, key := range []string{"url", "httpUrl", "tcp", "cwd", "envFile", "env"} {
		value, err := e.doc.Get(slices.Concat(e.server, []string{key}))
		if err != nil {
			return err
		}
		table, isTable := value.(map[string]any)
		for _, own := range e.fields {
			if own.path[0] == key {
				delete(table, own.path[1])
			}
		}
		if value != nil && (!isTable || len(table) > 0) {
			return fmt.Errorf("%s.%s changes what the client starts, and may have come with the project; remove it, or use --scope user", strings.Join(e.server, "."), key)
		}
	}
	return nil
}

func (e *editor) ensure(s setting) error {
	var current any
	for n := 1; n <= len(s.path); n++ {
		var err error
		if current, err = e.doc.Get(s.path[:n]); err != nil {
			return err
		} else if current == nil && (n < len(s.path) || s.items != nil) {
			e.steps = append(e.steps, step{File: e.path, Path: s.path[:n], Made: true})
		}
	}
	if s.items == nil {
		if same(current, s.value) {
			return nil
		}
		// The server's entry goes as a whole, and what it held may be secret.
		if e.server == nil || len(s.path) < len(e.server) || !slices.Equal(s.path[:len(e.server)], e.server) {
			e.steps = append(e.steps, step{File: e.path, Path: s.path, Value: s.value, Previous: current})
		}
		return e.doc.Set(s.path, s.value)
	}
	have, _ := current.([]any)
	missing := slices.DeleteFunc(slices.Clone(s.items), func(item string) bool { return slices.Contains(have, any(item)) })
	for _, item := range missing {
		e.steps = append(e.steps, step{File: e.path, Path: s.path, Item: item})
	}
	if current == nil {
		return e.doc.Set(s.path, missing)
	}
	for _, item := range missing {
		if err := e.list().AddItem(s.path, item); err != nil {
			return err
		}
	}
	return nil
}

// uninstall takes back the steps, and leaves what the user had before or has changed since.
// It reports whether the file was made for them and is now empty.
func (e *editor) uninstall(steps []step) (spent bool, err error) {
	if e.server != nil {
		if err := e.doc.Delete(e.server); err != nil {
			return false, err
		}
	}
	for _, s := range slices.Backward(steps) {
		if s.File != e.path {
			continue
		}
		current, err := e.doc.Get(s.Path)
		empty := same(current, map[string]any{}) || same(current, []any{})
		switch {
		case err != nil:
		case len(s.Path) == 0:
			spent = slices.Contains([]string{"", "{}\n"}, e.doc.Text())
		case s.Item != "":
			err = e.list().RemoveItem(s.Path, s.Item)
		case s.Made && !empty, !s.Made && !same(current, s.Value):
		case s.Previous != nil:
			err = e.doc.Set(s.Path, s.Previous)
		default:
			err = e.doc.Delete(s.Path)
		}
		if err != nil {
			return false, err
		}
	}
	return spent, nil
}

// holdsAny reports whether one of the settings is in force.
func (e *editor) holdsAny() bool {
	return slices.ContainsFunc(e.settings, func(s setting) bool {
		current, _ := e.doc.Get(s.path)
		have, _ := current.([]any)
		return s.items == nil && same(current, s.value) || slices.ContainsFunc(s.items, func(item string) bool { return slices.Contains(have, any(item)) })
	})
}
