// Package filetree lists, hashes, copies and compares directory trees that a step may be changing.
// It follows no link, and opens no pipe or device.
package filetree

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"cordon/internal/linkpath"
)

// Top is the path of a tree's first entry.
const Top = "."

// Entry is one file, directory or link. Stored trees depend on the order of its fields.
type Entry struct {
	Path string // from the tree's top
	Mode uint32 // as stat gives it
	Size int64
	// Sum is a file's SHA-256, in bytes, or a link's target.
	Sum string
	// Opaque marks what may not or cannot be read. Its copy is empty.
	Opaque   bool
	Ignored  bool // by Git
	ModTime  int64
	UID, GID uint32
	Stamp    Stamp
}

// Stamp changes whenever a file does, and no program can set it.
type Stamp struct {
	Inode   uint64
	Changed int64
}

// Describe returns the entry, without a sum, of what stat found at path.
func Describe(path string, st *unix.Stat_t) Entry {
	e := Entry{Path: path}
	e.describe(st)
	return e
}

func (e *Entry) describe(st *unix.Stat_t) {
	e.Mode, e.ModTime, e.UID, e.GID = uint32(st.Mode), st.Mtim.Nano(), st.Uid, st.Gid //nolint:unconvert // it is narrower on macOS
	if e.Stamp, e.Size = (Stamp{st.Ino, st.Ctim.Nano()}), 0; e.IsFile() {
		e.Size = st.Size
	}
}

func (e *Entry) kind() uint32 {
	if e == nil {
		return 0
	}
	return e.Mode & unix.S_IFMT
}

// IsFile reports a regular file. Like its kin, it is false for nil.
func (e *Entry) IsFile() bool { return e.kind() == unix.S_IFREG }

// IsDir reports a directory.
func (e *Entry) IsDir() bool { return e.kind() == unix.S_IFDIR }

// IsLink reports a symbolic link.
func (e *Entry) IsLink() bool { return e.kind() == unix.S_IFLNK }

// IsSpecial reports a pipe, a socket or a device.
func (e *Entry) IsSpecial() bool { return e != nil && !e.IsFile() && !e.IsDir() && !e.IsLink() }

// Perm is the mode's nine bits of access. A link has none.
func (e *Entry) Perm() uint32 {
	if e.IsLink() {
		return 0
	}
	return e.Mode & 0o777
}

// SameKind reports whether two entries have one type, or are both nil.
func SameKind(a, b *Entry) bool { return a.kind() == b.kind() }

// Same reports whether two entries, of which either may be nil, have one type, mode and content.
func Same(a, b *Entry) bool {
	return SameKind(a, b) && (a == nil || a.Perm() == b.Perm() && a.Sum == b.Sum)
}

// Tree holds entries in the order of a walk, so that each directory is followed by all that it holds.
type Tree []Entry

// Compare orders paths as a walk meets them.
func Compare(a, b string) int {
	if a == b {
		return 0
	} else if a == Top {
		return -1
	} else if b == Top {
		return 1
	}
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// Within reports whether path is dir or lies below it.
func Within(dir, path string) bool { return dir == Top || linkpath.Within(dir, path) }

// Matches reports whether a valid glob matches the path, or a directory above it.
func Matches(glob, path string) bool {
	return doublestar.MatchUnvalidated(glob, path) || doublestar.MatchUnvalidated(glob+"/**", path)
}

// Join appends a path from the top of a subtree to the path of that subtree.
func Join(dir, path string) string {
	if dir == Top {
		return path
	} else if path == Top {
		return dir
	}
	return dir + "/" + path
}

func (t Tree) search(path string) (int, bool) {
	i := sort.Search(len(t), func(i int) bool { return Compare(t[i].Path, path) >= 0 })
	return i, i < len(t) && t[i].Path == path
}

// Find returns the entry at path, or nil.
func (t Tree) Find(path string) *Entry {
	if i, found := t.search(path); found {
		return &t[i]
	}
	return nil
}

// Sub returns a copy of the entries at and below path, as a tree of their own.
func (t Tree) Sub(path string) Tree {
	start, _ := t.search(path)
	count := sort.Search(len(t)-start, func(i int) bool { return !Within(path, t[start+i].Path) })
	sub := slices.Clone(t[start : start+count])
	for i := 0; i < count && path != Top; i++ {
		sub[i].Path = cmp.Or(sub[i].Path[min(len(path)+1, len(sub[i].Path)):], Top)
	}
	return sub
}

// Pairs yields the two trees' entries for each path that either has. The other's is then nil.
func Pairs(a, b Tree) iter.Seq2[*Entry, *Entry] {
	return func(yield func(x, y *Entry) bool) {
		for a, b := a, b; len(a)+len(b) > 0; {
			order := len(b) - len(a)
			if len(a) > 0 && len(b) > 0 {
				order = Compare(a[0].Path, b[0].Path)
			}
			var x, y *Entry
			if order <= 0 {
				x, a = &a[0], a[1:]
			}
			if order >= 0 {
				y, b = &b[0], b[1:]
			}
			if !yield(x, y) {
				return
			}
		}
	}
}

// Change is a path at which two trees differ. Before or After is nil if it is in only one.
type Change struct {
	Path          string
	Before, After *Entry
}

// Changes lists where two trees differ in type, mode or content.
func Changes(before, after Tree) (changes []Change) {
	for x, y := range Pairs(before, after) {
		if !Same(x, y) {
			changes = append(changes, Change{cmp.Or(x, y).Path, x, y})
		}
	}
	return changes
}

// Snapshot is a hashed tree, and a time before which every change to it has been seen.
type Snapshot struct {
	Taken int64
	Tree  Tree
}

// Recall gives each file of t the sum that it had in the snapshot, if it has not changed since.
func (s Snapshot) Recall(t Tree) {
	for old, now := range Pairs(s.Tree, t) {
		if old.IsFile() && now.IsFile() && old.Stamp == now.Stamp && old.Size == now.Size && !old.Opaque && !now.Opaque && s.Settled(old) {
			now.Sum = old.Sum
		}
	}
}

// Settled reports whether a later write would give the snapshot's entry another stamp. Two within one tick of the clock get the same.
func (s Snapshot) Settled(e *Entry) bool {
	tick := 20 * time.Millisecond
	if e.Stamp.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return e.Stamp.Changed+int64(tick) < s.Taken
}
