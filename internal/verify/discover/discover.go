// Package discover proposes checks from a project's build files. It reads them, and runs nothing.
package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"cordon/internal/rootfile"
	"cordon/internal/tomltext"
	"cordon/internal/verify/catalog"
	"cordon/internal/verify/tree"
)

const (
	maxFile    = 4 << 20
	maxSubdirs = 64
)

// Proposal is a check that a project seems to have.
type Proposal struct {
	ID          string   `json:"id"`
	Description string   `json:"description"`
	Command     []string `json:"command"`
	Dir         string   `json:"cwd"`
	Tags        []string `json:"tags"`
	Source      string   `json:"source"` // the file that shows it
}

// Fields is the proposal as a catalog's entry.
func (p Proposal) Fields() catalog.Fields {
	fields := catalog.Fields{"id": p.ID, "description": p.Description, "command": p.Command, "tags": p.Tags}
	if p.Dir != "." {
		fields["cwd"] = p.Dir
	}
	return fields
}

// Findings are the same for the same files and the same catalog.
type Findings struct {
	Proposals []Proposal
	Known     int      // how many more the catalog has already
	Skipped   []string // the files that could not be used, each with its reason
}

// site is one directory that is being looked at.
type site struct {
	tree.Tree
	dir     string
	found   []Proposal
	skipped *[]string
}

// Find looks at the top of the workspace and at its first level. Ids avoid those of the existing checks.
func Find(t tree.Tree, existing []catalog.Check) (Findings, error) {
	entries, err := t.List(".")
	if err != nil {
		return Findings{}, fmt.Errorf("list the workspace: %w", err)
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !e.IsDir() || !mayBeProject(e.Name()) || t.CheckDir(e.Name()) != nil })
	var f Findings
	if len(entries) > maxSubdirs {
		f.Skipped, entries = []string{fmt.Sprintf("the directories from %s on: only %d are searched", entries[maxSubdirs].Name(), maxSubdirs)}, entries[:maxSubdirs]
	}
	var taken []string
	for _, c := range existing {
		taken = append(taken, c.ID)
	}
	// Each reports whether the project that it found takes in the directories below it.
	for _, look := range []func(*site) bool{goModule, cargo, packageScripts, pytest, cmake, makeTargets} {
		s := &site{Tree: t, dir: ".", skipped: &f.Skipped}
		if !look(s) {
			for _, e := range entries {
				s.dir = e.Name()
				look(s)
			}
		}
		for _, p := range s.found {
			if slices.ContainsFunc(existing, func(c catalog.Check) bool { return c.Dir == p.Dir && slices.Equal(c.Command, p.Command) }) {
				f.Known++
				continue
			}
			p.ID = freeID(p.ID, taken)
			f.Proposals, taken = append(f.Proposals, p), append(taken, p.ID)
		}
	}
	return f, nil
}

func mayBeProject(name string) bool {
	return !strings.HasPrefix(name, ".") && !strings.HasPrefix(name, "example") && !slices.Contains(strings.Fields(
		"node_modules vendor third_party external testdata fixtures venv doc docs build dist target out"), name)
}

func freeID(wanted string, taken []string) string {
	base := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, strings.ToLower(wanted))
	base = base[:min(len(base), catalog.MaxID-len("-9999"))]
	id := base
	for n := 2; slices.Contains(taken, id); n++ {
		id = fmt.Sprintf("%s-%d", base, n)
	}
	return id
}

// propose adds a check, unless a name from the project's files would make it an invalid one.
func (s *site) propose(id, source, description, tags string, command ...string) {
	p := Proposal{ID: id, Description: description, Command: command, Dir: s.dir, Tags: strings.Fields(tags), Source: path.Join(s.dir, source)}
	if s.dir != "." {
		p.ID, p.Description = id+"-"+s.dir, description+" in "+s.dir
	}
	if len(s.found) > catalog.MaxChecks { // one too many is enough for the catalog to refuse them
		return
	}
	p.ID = freeID(p.ID, nil)
	text, err := catalog.Add(catalog.Empty, p.Fields())
	if err == nil {
		_, err = catalog.Parse([]byte(text))
	}
	if fault, ok := errors.AsType[*catalog.Error](err); ok {
		s.skip(source, fmt.Errorf("%s would have an invalid %s", p.ID, fault.Field))
		return
	}
	s.found = append(s.found, p)
}

func (s *site) skip(name string, err error) {
	if text := path.Join(s.dir, name) + ": " + tomltext.Shorten(err.Error()); len(*s.skipped) < catalog.MaxChecks && !slices.Contains(*s.skipped, text) {
		*s.skipped = append(*s.skipped, text)
	}
}

func (s *site) has(name string) bool { return s.Has(path.Join(s.dir, name)) }

func (s *site) read(name string) (text string, ok bool) {
	data, err := s.Read(path.Join(s.dir, name), maxFile)
	if err == nil && tomltext.IsWide(string(data)) {
		err = errors.New("it is UTF-16 or binary, not UTF-8")
	}
	if err != nil {
		if !rootfile.Absent(err) {
			s.skip(name, err)
		}
		return "", false
	}
	return strings.TrimPrefix(string(data), "\ufeff"), true
}

// purpose is the tag for a script's or a target's name, or "" if the name is not that of a check.
func purpose(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune(":-_.", r) })
	// These wait for a person, change the sources, or prepare for a check.
	unfit := strings.Fields("watch fix write update u dev debug ui open serve clean install setup deps publish deploy release")
	if len(words) == 0 || slices.ContainsFunc(words, func(word string) bool { return slices.Contains(unfit, word) }) {
		return ""
	}
	switch words[0] {
	case "test", "tests":
		return "test"
	case "lint", "vet":
		return "lint"
	case "check", "verify", "typecheck":
		return "check"
	}
	if len(words) == 2 && words[1] == "check" {
		return "check"
	}
	return ""
}
