// Package stage keeps private versions of a workspace, and works out what applying one would change.
//
// A stage is a plain copy, which a box shows at the workspace's path. Nothing in it is trusted: it is read
// with no link followed, and reaches the workspace only as a checked list of changes.
package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/detached"
	"cordon/internal/durable"
	"cordon/internal/flat"
	"cordon/internal/flock"
	"cordon/internal/home"
	"cordon/internal/swap"
	"cordon/internal/termtext"
	"cordon/internal/wire"
)

const version = 1

// What a stage's directory holds. Each file starts with one byte, its version.
const (
	infoFile     = "info"      // written last and removed first
	baseFile     = "base"      // the copy as it was made
	seenFile     = "seen"      // the copy as it was last read
	sealedFile   = "sealed"    // no step may change it any more
	filesDir     = "files"     // the copy; once sealed, only what has changed
	originalsDir = "originals" // the earlier versions of changed files, by sum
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

	gitPlaces []string
	dir       string
	changed   time.Time // when it was last applied or undone
}

func save(path string, value any) error {
	data, err := flat.Append([]byte{version}, value)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}

func readInfo(dir string) (Info, error) {
	d, err := flat.ReadFile[description](filepath.Join(dir, infoFile), version)
	info := Info{filepath.Base(dir), Open, d.Workspace, time.Unix(0, d.Created).UTC(), d.Origin, d.GitPlaces, dir, time.Time{}}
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
	if i := slices.IndexFunc(infos, func(info Info) bool { return info.State == Open && !info.Automatic }); i >= 0 {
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

// Settle waits for a stage that is being applied or undone, and deals with one that was cut off. Usually it costs one system call.
func (st Store) Settle(ctx context.Context) error {
	if _, err := os.Lstat(filepath.Join(st.dir, transactionDir)); err != nil {
		return nil //nolint:nilerr // there is none
	}
	turn, err := st.Lock(ctx)
	if err == nil {
		turn.Close()
	}
	return err
}

// Turn is the right to read the whole workspace into a stage, or to write a stage into it.
type Turn struct {
	Store
	lock *os.File
}

// Lock waits for the turn, and leaves the workspace with no transaction half done.
func (st Store) Lock(ctx context.Context) (*Turn, error) {
	waiting := time.AfterFunc(3*time.Second, func() { st.notify("waiting for another command that is opening or applying a stage here") })
	lock, err := flock.Await(ctx, st.dir, flock.Exclusive)
	if waiting.Stop(); err != nil {
		return nil, explain("lock the workspace's stages", err)
	}
	t := &Turn{st, lock}
	if err := t.recover(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close ends the turn.
func (t *Turn) Close() { _ = t.lock.Close() }

func (t *Turn) recover() error {
	dir := filepath.Join(t.dir, transactionDir)
	if _, err := os.Lstat(dir); err != nil {
		return nil //nolint:nilerr // there is none
	}
	r, err := swap.Recover(dir)
	if len(r.Held) > 0 {
		t.notify("what was written meanwhile is now in " + termtext.List(r.Held))
	}
	switch t.tellLeft(r.Left); {
	case err != nil:
		return fmt.Errorf("applying or undoing a stage was cut off, and the workspace could not be put in order: %w; mend that, and run this again", err)
	case r.Finished:
		t.notify("applying or undoing a stage was cut off, and has now been finished")
	default:
		t.notify("applying or undoing a stage was cut off, and has been rolled back")
	}
	return nil
}

// Commit carries out the plan with the cordon-init at init. A detached.Conflict means that nothing has changed.
func (t *Turn) Commit(init string, plan *swap.Plan) error {
	dir := filepath.Join(t.dir, transactionDir)
	if err := swap.Begin(dir, plan); err != nil {
		return errors.Join(explain("record the changes", err), durable.RemoveAll(dir))
	}
	err := detached.Run(init, wire.RoleSwap, strings.NewReader(dir), t.lock)
	if _, gone := os.Lstat(dir); err != nil && gone == nil { // that process was killed, or could not roll back
		r, recoverErr := swap.Recover(dir)
		if r.Finished {
			err = nil
		}
		err = errors.Join(err, recoverErr)
	}
	if err == nil {
		t.tellLeft(swap.Leftovers(plan.Done))
	}
	return err
}

func (t *Turn) tellLeft(left string) {
	if left != "" {
		t.notify("every change is in place, but this is left for you to clear up: " + left)
	}
}

// keptAutomatic is how many applied stages of path rules can be undone.
const keptAutomatic = 20

// sweep removes what a dead owner left half made or half removed, and the oldest applied stages of path rules.
func (t *Turn) sweep(ctx context.Context) {
	infos, _ := t.List() // a damaged one stays
	for _, info := range infos {
		if info.Automatic && info.State == Open {
			t.closeAbandoned(ctx, info)
		}
	}
	infos = slices.DeleteFunc(infos, func(info Info) bool { return !info.Automatic || info.State != Applied })
	for _, info := range infos[min(len(infos), keptAutomatic):] {
		_ = Discard(info)
	}
	entries, _ := os.ReadDir(t.dir)
	for _, entry := range entries {
		dir := filepath.Join(t.dir, entry.Name())
		if _, err := os.Lstat(filepath.Join(dir, infoFile)); errors.Is(err, fs.ErrNotExist) && flock.Probe(dir) == nil {
			_ = durable.RemoveAll(dir)
		}
	}
}

// closeAbandoned deals with a path rule's stage if its owner has died. A failure leaves that to the next step.
func (t *Turn) closeAbandoned(ctx context.Context, info Info) {
	s, err := Hold(info, flock.Exclusive, nil)
	if err != nil {
		return
	}
	defer s.Close()
	if s.Scan(ctx) != nil {
		return
	}
	if s.KeepOriginals(); s.Seal() == nil {
		t.notify(fmt.Sprintf("an earlier step was cut off, and its work was not applied; see `cordon stage diff %s`, then apply or discard it", s.ID))
	}
}
