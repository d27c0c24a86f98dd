// Package fileview lets the host read and write a workspace's files under the rules that bind a step.
//
// It resolves each path itself, one open directory at a time, so that what it judges is what it opens,
// whatever a step renames meanwhile. Unlike a step it shows nothing of a Git directory, and it refuses
// a hidden file rather than read it as empty.
package fileview

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"

	"cordon/internal/filetree"
	"cordon/internal/gitrepo"
	"cordon/internal/nolink"
	"cordon/internal/protect"
)

// Refusal is the error for what a rule forbids.
type Refusal struct{ Path, Reason string }

func (r Refusal) Error() string { return r.Path + ": " + r.Reason }

// Options describe a View.
type Options struct {
	Git      *gitrepo.Layout      // its Root is the workspace
	Rules    *protect.Rules       // the View takes them over
	Lock     string               // a private directory, whose lock writers take in turn
	Role     *protect.Confinement // nil unless the view is a role's
	ReadOnly bool                 // the rules are not fit to judge a write

	// Stage is the directory that stands for the workspace, or "". Protected files can be written in it, since applying them asks.
	Stage string
	Blank []string // what the stage could not copy
}

// View is the files of a workspace, or of a stage, under the rules of one moment. The caller closes it.
type View struct {
	Options
	top   nolink.Dir
	owner unix.Stat_t // of top
	root  bool        // the caller is root, and a step would act as top's owner

	// A mount holds whatever name leads to it, so these go by inode. Their values are the names that the rules know.
	hidden, sealed map[identity]string

	listed sync.Map // the paths that WalkDown has seen in a listing, so that it lists a directory once
}

type identity struct{ device, inode uint64 }

func identify(st *unix.Stat_t) identity { return identity{uint64(st.Dev), st.Ino} } //nolint:unconvert // it is narrower on macOS

// Open opens the view.
func Open(o Options) (*View, error) {
	hidden, sealed, err := o.Rules.Named()
	if err != nil {
		return nil, err
	}
	dir := o.Git.Root
	if o.Stage != "" {
		dir = o.Stage
	}
	v := &View{Options: o, root: os.Geteuid() == 0, hidden: identities(dir, append(hidden, o.Blank...)), sealed: identities(dir, sealed)}
	if ignoresCase(dir) {
		o.Rules.Fold(fold)
	}
	if v.top, err = nolink.Open(dir); err != nil {
		return nil, fmt.Errorf("open the workspace: %w", err)
	}
	if v.owner, err = v.top.Stat("."); err != nil {
		v.Close()
		return nil, fmt.Errorf("open the workspace: %w", err)
	}
	return v, nil
}

// Place is the top, for reading what a walk has found not to be Opaque.
func (v *View) Place() filetree.Place { return filetree.Place{Dir: v.top, Name: filetree.Top} }

// Close closes the view.
func (v *View) Close() { v.top.Close() }

func identities(dir string, names []string) map[identity]string {
	known := map[identity]string{}
	for _, name := range names {
		var st unix.Stat_t
		if unix.Lstat(dir+"/"+name, &st) == nil {
			known[identify(&st)] = name
		}
	}
	return known
}

// ignoresCase tries the directory's own name, and some that it holds, in the other case.
func ignoresCase(dir string) bool {
	paths := []string{dir}
	if f, err := os.Open(dir); err == nil {
		defer f.Close()
		names, _ := f.Readdirnames(4)
		for _, name := range names {
			paths = append(paths, dir+"/"+name)
		}
	}
	for _, path := range paths {
		parent, name := filepath.Split(path)
		other := strings.ToUpper(name)
		if other == name {
			other = strings.ToLower(name)
		}
		a, errA := os.Lstat(path)
		b, errB := os.Lstat(parent + other)
		if other != name && errA == nil && errB == nil && os.SameFile(a, b) {
			return true
		}
	}
	return false
}

// fold gives one spelling to all the names that such a file system may take for one.
func fold(name string) string {
	lower := strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, norm.NFKD.String(name))
	return strings.ReplaceAll(lower, "ß", "ss")
}

// The bits of access.
const (
	mayRead  = 4
	mayWrite = 2
	mayEnter = 1
)

// permits applies to root the modes that bind its steps. The kernel does so for everyone else.
func (v *View) permits(st *unix.Stat_t, access uint32) bool {
	mode := uint32(st.Mode) //nolint:unconvert // it is narrower on macOS
	if st.Uid == v.owner.Uid {
		mode >>= 6
	} else if st.Gid == v.owner.Gid {
		mode >>= 3
	}
	return !v.root || mode&access == access
}
