// Package swap replaces parts of a workspace, and files of its Git directories, all together or not at all.
//
// New versions are first built beside their places. Then renames swap them in, Git's files follow, and a mark
// commits the transaction. Until that mark every old version is still there under another name, so whoever
// finds a transaction that was cut off can roll it back, and after it, finish it.
package swap

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/flat"
	"cordon/internal/locktx"
	"cordon/internal/nolink"
)

const version = 1

// The files in a transaction's directory.
const (
	planFile      = "plan"
	savedDir      = "saved" // the old versions, by the number of their item
	swappingMark  = "swapping"
	gitMark       = "git"
	committedMark = "committed"
	leftFile      = "left" // what could not be cleared up after the commit
)

const idBytes = 4

// NewID names a transaction, or the stage or checkpoint that one comes from.
func NewID() string {
	var id [idBytes]byte
	_, _ = rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// IsID reports whether word has the form that NewID gives.
func IsID(word string) bool {
	return len(word) == 2*idBytes && strings.Trim(word, "0123456789abcdef") == ""
}

// Plan is one transaction. It is stored after one byte that gives its version.
type Plan struct {
	Root   string // the workspace
	Name   string // unique; it is part of the temporary names
	Done   string // the directory becomes this one once it is committed
	Items  []Item
	Marks  []Mark // each parent before its children
	Git    locktx.Reversible
	Undoes bool // the new versions are saved ones, and come back exactly
}

// Item is one entry with all that it holds. No item lies in another.
type Item struct {
	Path     string
	Old, New filetree.Tree // empty for nothing
	// New is at the path From in the directory Source.
	Source, From string
}

// Mark is the mode and time of an entry that stays, such as an item's directory. A NewTime of zero sets none.
type Mark struct {
	Path             string
	OldMode, NewMode uint32
	OldTime, NewTime int64
}

// Marking gathers a plan's marks by path.
type Marking map[string]*Mark

// Of returns the mark of an entry as it is now, which at first changes nothing.
func (m Marking) Of(now *filetree.Entry) *Mark {
	if m[now.Path] == nil {
		m[now.Path] = &Mark{Path: now.Path, OldMode: now.Mode, NewMode: now.Mode, OldTime: now.ModTime}
	}
	return m[now.Path]
}

// Sorted returns the marks in the order of a Plan.
func (m Marking) Sorted() (marks []Mark) {
	for _, name := range slices.SortedFunc(maps.Keys(m), filetree.Compare) {
		marks = append(marks, *m[name])
	}
	return marks
}

// Begin stores the plan in the new directory dir. From then on, somebody must Run or Recover it.
func Begin(dir string, p *Plan) error {
	data, err := flat.Append([]byte{version}, *p)
	if err == nil {
		err = os.Mkdir(dir, 0o700)
	}
	if err == nil {
		err = errors.Join(durable.WriteFile(filepath.Join(dir, planFile), data), durable.Sync(filepath.Dir(dir)))
	}
	return err
}

func load(dir string) (*Plan, error) {
	p, err := flat.ReadFile[Plan](filepath.Join(dir, planFile), version)
	return &p, err
}

// Reversible reports whether done is the directory of a transaction that can be undone.
func Reversible(done string) bool { return exists(done, savedDir) }

// Leftovers says what the committed transaction in done could not clear up, or is "".
func Leftovers(done string) string {
	said, _ := os.ReadFile(filepath.Join(done, leftFile)) // there is seldom one
	return string(said)
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// Inverse plans the undoing of the committed transaction in done.
func Inverse(done, name string) (*Plan, error) {
	p, err := load(done)
	if err != nil {
		return nil, err
	}
	p.Name, p.Done, p.Undoes, p.Git = name, done, true, p.Git.Inverse()
	for i := range p.Items {
		item := &p.Items[i]
		item.Old, item.New, item.Source, item.From = item.New, item.Old, filepath.Join(done, savedDir), strconv.Itoa(i)
	}
	root, err := nolink.Open(p.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	cursor := nolink.Cursor{Top: root}
	defer cursor.Close()
	marks := p.Marks[:0]
	for _, m := range p.Marks {
		back := Mark{m.Path, m.NewMode, m.OldMode, m.NewTime, m.OldTime}
		now, err := filetree.Look(&cursor, m.Path)
		switch {
		case errors.Is(err, fs.ErrPermission): // below a directory that the transaction closed
		case err != nil:
			return nil, err
		case m.OldMode != m.NewMode && (now == nil || now.Mode != m.NewMode && now.Mode != m.OldMode):
			return nil, Changed(m.Path)
		case now == nil || now.IsLink():
			continue // an item in it will say so
		default:
			if back.OldMode, back.OldTime = now.Mode, now.ModTime; m.OldMode == m.NewMode {
				back.NewMode = now.Mode
			}
			if now.ModTime != m.NewTime {
				back.NewTime = 0
			}
		}
		marks = append(marks, back)
	}
	p.Marks = marks
	return p, nil
}

// Changed is the error for what is no longer as a plan needs it.
func Changed(what string) error { return fmt.Errorf("%s: %w", what, locktx.ErrConflict) }
