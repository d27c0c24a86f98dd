// Package stagediff shows what a stage or a run has changed: as a report, and as a patch for `git apply`. Only cordon-extra links it.
package stagediff

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"cordon/internal/filetree"
	"cordon/internal/gitstep"
	"cordon/internal/protect"
	"cordon/internal/stage"
)

// Kind is what happened to a path.
type Kind string

// The kinds.
const (
	Added    Kind = "added"
	Deleted  Kind = "deleted"
	Modified Kind = "modified" // its content, its target or its mode
	Renamed  Kind = "renamed"
	Replaced Kind = "replaced" // by another type of entry
)

// Version is one side of a change.
type Version struct {
	Type   string `json:"type"` // file, link or directory
	Mode   string `json:"mode,omitempty"`
	Size   *int64 `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	Target string `json:"target,omitempty"`
}

// Item is one change.
type Item struct {
	Path   string   `json:"path"`
	Exact  []byte   `json:"path_base64,omitempty"` // if it is not UTF-8
	Kind   Kind     `json:"change"`
	From   string   `json:"from,omitempty"` // the path before a rename
	Before *Version `json:"before,omitempty"`
	After  *Version `json:"after,omitempty"`
	Binary bool     `json:"binary,omitempty"`

	change filetree.Change
}

// Group counts the changes at and below one path that are not listed singly.
type Group struct {
	Path     string `json:"path"`
	Added    int    `json:"added"`
	Modified int    `json:"modified"`
	Deleted  int    `json:"deleted"`
	Bytes    int64  `json:"bytes"` // of what is added or modified
}

// Report is all that a stage has changed.
type Report struct {
	stage.Info
	Changes     []Item              `json:"changes"`
	Ignored     []Group             `json:"ignored"`
	Nested      []Group             `json:"nested_repositories,omitempty"` // their data; hooks and settings are listed singly
	Git         []gitstep.Move      `json:"git"`
	Repository  bool                `json:"new_repository,omitempty"`
	Dropped     []string            `json:"git_dropped,omitempty"`
	Special     []string            `json:"not_applied,omitempty"`
	Objections  []protect.Objection `json:"objections"`
	Conflicts   []string            `json:"conflicts"`
	GitConflict string              `json:"git_conflict,omitempty"`

	versions Versions
	hashSize int
}

// Versions gives the content of a change's two entries.
type Versions interface {
	Before(*filetree.Entry) ([]byte, error)
	After(*filetree.Entry) ([]byte, error)
}

// Of reports changes that are not a stage's. hashSize is that of the repository's object names, or 0.
func Of(changes []filetree.Change, versions Versions, hashSize int) *Report {
	r := &Report{Changes: []Item{}, versions: versions, hashSize: hashSize}
	for i := range changes {
		r.add(changes, i)
	}
	r.complete()
	return r
}

func (r *Report) add(changes []filetree.Change, i int) {
	if c := changes[i]; !impliedDir(changes, i) {
		r.Changes = append(r.Changes, Item{Path: c.Path, Kind: kindOf(c), Before: versionOf(c.Before), After: versionOf(c.After), change: c})
	}
}

// complete adds what takes all the items, or their content, to know.
func (r *Report) complete() {
	r.findRenames()
	for i := range r.Changes {
		item := &r.Changes[i]
		if item.Binary = r.isBinary(item.change); !utf8.ValidString(item.Path) {
			item.Exact = []byte(item.Path)
		}
	}
}

// New reads the changes of a scanned stage. With all, it lists ignored files singly. Without rules it judges nothing.
func New(ctx context.Context, s *stage.Stage, rules *protect.Rules, all bool) (r *Report, err error) {
	sel := s.Select(nil, false)
	r = &Report{
		Info: s.Info, Changes: []Item{}, Ignored: []Group{}, Git: []gitstep.Move{}, Objections: []protect.Objection{}, Conflicts: []string{},
		Repository: sel.NewRepository(), Special: s.Special, versions: s,
	}
	judged := rules != nil && s.State != stage.Applied
	for i, c := range sel.Changes {
		if judged {
			if o := sel.Judge(rules, c); o != nil {
				r.Objections = protect.Gather(r.Objections, *o)
			}
		}
		switch {
		case r.Repository && filetree.Within(".git", c.Path):
		case !all && s.Ignored(c):
			top := c.Path
			for s.IgnoresDir(path.Dir(top)) {
				top = path.Dir(top)
			}
			r.Ignored = count(r.Ignored, top, c)
		case !all && isGitData(c):
			r.Nested = count(r.Nested, protect.NestedGit(c.Path), c)
		default:
			r.add(sel.Changes, i)
		}
	}
	if r.complete(); s.Git != nil {
		r.hashSize = s.Git.HashSize()
		moves, dropped, err := s.Git.Moves()
		if err != nil {
			return nil, err
		}
		if r.Git, r.Dropped = append(r.Git, moves...), dropped; judged {
			if r.GitConflict, err = s.Git.Conflict(); err != nil {
				return nil, err
			}
		}
	}
	if judged {
		conflicts, err := sel.Conflicts(ctx, rules)
		r.Conflicts = append(r.Conflicts, conflicts...)
		return r, err
	}
	return r, nil
}

// impliedDir reports a directory that comes or goes with the files that follow it, and has nothing else to show.
func impliedDir(changes []filetree.Change, i int) bool {
	c := changes[i]
	usual := c.Before.IsDir() && c.After == nil || c.Before == nil && c.After.IsDir() && c.After.Perm()|0o020 == 0o775
	return usual && i+1 < len(changes) && filetree.Within(c.Path, changes[i+1].Path)
}

func kindOf(c filetree.Change) Kind {
	switch {
	case c.Before == nil:
		return Added
	case c.After == nil:
		return Deleted
	case !filetree.SameKind(c.Before, c.After):
		return Replaced
	}
	return Modified
}

func versionOf(e *filetree.Entry) *Version {
	switch {
	case e == nil:
		return nil
	case e.IsLink():
		return &Version{Type: "link", Target: e.Sum}
	case e.IsDir():
		return &Version{Type: "directory", Mode: fmt.Sprintf("%03o", e.Perm())}
	}
	return &Version{Type: "file", Mode: fmt.Sprintf("%03o", e.Perm()), Size: &e.Size, SHA256: fmt.Sprintf("%x", e.Sum)}
}

// isGitData reports a change in a nested repository that nobody would want to read.
func isGitData(c filetree.Change) bool {
	git := protect.NestedGit(c.Path)
	if git == "" || c.After.IsLink() {
		return false
	}
	name := strings.TrimPrefix(c.Path, git+"/")
	top, _, _ := strings.Cut(name, "/")
	return c.After == nil || c.After.IsDir() || strings.HasSuffix(name, ".sample") && top == "hooks" || name == "info/exclude" ||
		slices.Contains([]string{"objects", "refs", "logs", "index", "HEAD", "description", "packed-refs", "COMMIT_EDITMSG"}, top) && path.Base(name) != "alternates"
}

// count adds a change to the group at top, which is the last one or a new one.
func count(groups []Group, top string, c filetree.Change) []Group {
	if len(groups) == 0 || groups[len(groups)-1].Path != top {
		groups = append(groups, Group{Path: top})
	}
	g := &groups[len(groups)-1]
	switch {
	case c.After == nil:
		g.Deleted++
	case c.Before == nil:
		g.Added, g.Bytes = g.Added+1, g.Bytes+c.After.Size
	default:
		g.Modified, g.Bytes = g.Modified+1, g.Bytes+c.After.Size
	}
	return groups
}

// findRenames joins each deleted file to an added one with the same content, and if it can the same name.
func (r *Report) findRenames() {
	type key struct{ sum, name string }
	for _, byName := range []bool{true, false} {
		keyOf := func(e *filetree.Entry) key {
			if byName {
				return key{e.Sum, path.Base(e.Path)}
			}
			return key{sum: e.Sum}
		}
		deleted := map[key][]int{}
		for i, item := range r.Changes {
			if e := item.change.Before; item.Kind == Deleted && e.IsFile() && e.Size > 0 {
				deleted[keyOf(e)] = append(deleted[keyOf(e)], i)
			}
		}
		for i := range r.Changes {
			if item := &r.Changes[i]; item.Kind == Added && item.change.After.IsFile() {
				if k := keyOf(item.change.After); len(deleted[k]) > 0 {
					old := &r.Changes[deleted[k][0]]
					item.Kind, item.From, item.Before, item.change.Before = Renamed, old.Path, old.Before, old.change.Before
					old.Kind, deleted[k] = "", deleted[k][1:]
				}
			}
		}
	}
	r.Changes = slices.DeleteFunc(r.Changes, func(item Item) bool { return item.Kind == "" })
}

const maxText = 8 << 20 // a larger file counts as binary

func (r *Report) isBinary(c filetree.Change) bool {
	if !rewritten(c) {
		return false
	}
	for _, e := range []*filetree.Entry{c.Before, c.After} {
		if e.IsFile() && e.Size > maxText {
			return true
		}
	}
	before, after, _ := r.contents(c) // whoever shows them reports that
	return bytes.Contains(before, []byte{0}) || bytes.Contains(after, []byte{0})
}

// rewritten reports whether a file's bytes come, go or change.
func rewritten(c filetree.Change) bool {
	return (c.Before.IsFile() || c.After.IsFile()) && (!filetree.SameKind(c.Before, c.After) || c.Before.Sum != c.After.Sum)
}

// contents returns each side's bytes, or its target.
func (r *Report) contents(c filetree.Change) (before, after []byte, err error) {
	for _, e := range []*filetree.Entry{c.Before, c.After} {
		if e.IsFile() && e.Size > stage.MaxShown {
			return nil, nil, fmt.Errorf("it is larger than %d MiB", stage.MaxShown>>20)
		}
	}
	var beforeErr, afterErr error
	if c.Before != nil {
		before, beforeErr = r.versions.Before(c.Before)
	}
	if c.After != nil {
		after, afterErr = r.versions.After(c.After)
	}
	return before, after, cmp.Or(afterErr, beforeErr)
}
