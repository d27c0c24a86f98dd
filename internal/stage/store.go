// Package stage keeps private versions of a workspace, and works out what applying one would change.
//
// A stage is a plain copy, which a box shows at the workspace's path. Nothing in it is trusted: it is read
// with no link followed, and reaches the workspace only as a checked list of changes.
package stage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/flat"
	"cordon/internal/home"
	"cordon/internal/swap"
)

const version = 1

// What a stage's directory holds. Each file starts with one byte, its version.
const (
	infoFile     = "info"      // written last and removed first
	baseFile     = "base"      // the copy as it was made
	seenFile     = "seen"      // the copy as it was last read
	sealedFile   = "sealed"    // no step may change it any more
	confinedFile = "confined"  // it is for the roles of a dispatch
	filesDir     = "files"     // the copy; once sealed, only what has changed
	originalsDir = "originals" // the earlier versions of changed files, by sum
	scanLock     = "scanning"
	gitDir       = "git"
	adoptedDir   = "adopted"
	lastDir      = "last" // the transaction that applied or undid it

	transactionDir = "transaction" // beside the stages, while one is being applied or undone
)

// State is how far a stage has come.
type State string

// The states.
const (
	Open    State = "open"
	Refused State = "refused" // a path rule's stage that was not applied
	Applied State = "applied"
	Undone  State = "undone"
)

// Origin is how a stage came about.
type Origin struct {
	Automatic bool `json:"automatic"` // a path rule needed it
	// Engine and Image are the flags of its first step, with which its Git data is checked.
	Engine string `json:"-"`
	Image  string `json:"-"`
}

// description is what is stored about a stage.
type description struct {
	Workspace string
	Created   int64
	Origin    Origin
	GitPlaces []string
}

// Info describes a stage.
type Info struct {
	ID        string    `json:"id"`
	State     State     `json:"state"`
	Workspace string    `json:"workspace"`
	Created   time.Time `json:"created"`
	Origin
	Dispatch bool `json:"dispatch"` // it is for the roles of one, so it counts only where it is named

	gitPlaces []string
	dir       string
	changed   time.Time // when it was last applied or undone
}

func save(path string, value any) error { return flat.WriteFile(path, version, value) }

func readInfo(dir string) (Info, error) {
	d, err := flat.ReadFile[description](filepath.Join(dir, infoFile), version)
	info := Info{filepath.Base(dir), Open, d.Workspace, time.Unix(0, d.Created).UTC(), d.Origin, false, d.GitPlaces, dir, time.Time{}}
	if _, err := os.Lstat(filepath.Join(dir, confinedFile)); !errors.Is(err, fs.ErrNotExist) {
		info.Dispatch = true
	}
	if _, err := os.Lstat(filepath.Join(dir, sealedFile)); err == nil {
		info.State = Refused
	}
	if last, err := os.Lstat(filepath.Join(dir, lastDir)); err == nil {
		if info.State, info.changed = Undone, last.ModTime(); swap.Reversible(filepath.Join(dir, lastDir)) {
			info.State = Applied
		}
	}
	return info, err
}

// Store holds the stages of one workspace.
type Store struct {
	dir    string
	notify func(string)
}

// StoreOf returns the store of the workspace at root. notify is told of what it recovers.
func StoreOf(h home.Home, root string, notify func(string)) Store {
	return Store{filepath.Join(h.Stages(), home.Key(root)), notify}
}

// Stores returns those of all workspaces.
func Stores(h home.Home, notify func(string)) (stores []Store, err error) {
	entries, err := os.ReadDir(h.Stages())
	for _, entry := range entries {
		stores = append(stores, Store{filepath.Join(h.Stages(), entry.Name()), notify})
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return stores, err
}

// List returns the stages, newest first. With an error it still returns those that it could read.
func (st Store) List() (infos []Info, err error) {
	entries, _ := os.ReadDir(st.dir) // most workspaces have none
	for _, entry := range entries {
		if info, readErr := readInfo(filepath.Join(st.dir, entry.Name())); readErr == nil {
			infos = append(infos, info)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("%w; if that stage is damaged, remove its directory", readErr))
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Or(b.Created.Compare(a.Created), strings.Compare(a.ID, b.ID)) })
	return infos, err
}

// Current picks the stage that a step continues if it names none.
func Current(infos []Info) (Info, bool) {
	if i := slices.IndexFunc(infos, func(info Info) bool { return info.State == Open && !info.Automatic && !info.Dispatch }); i >= 0 {
		return infos[i], true
	}
	return Info{}, false
}

// LastApplied picks the stage that undo takes if it is given none.
func LastApplied(infos []Info) (last Info, found bool) {
	for _, info := range infos {
		if info.State == Applied && (!found || info.changed.After(last.changed)) {
			last, found = info, true
		}
	}
	return last, found
}
