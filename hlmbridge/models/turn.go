package models

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"cordon/internal/durable"
	"cordon/internal/flock"
)

// workDir has a directory for each name that is being installed or removed, locked by whoever does it.
const workDir = ".work"

// turn is the sole right to add or remove the model of one name.
type turn struct {
	dir  string // empty at first
	lock *os.File
}

// takeTurn also clears up after every process that died in its turn.
func (in Installer) takeTurn(ctx context.Context, name string) (turn, error) {
	if err := CheckName(name); err != nil {
		return turn{}, err
	}
	work := filepath.Join(in.Store.dir, workDir)
	others, _ := os.ReadDir(work)
	for _, other := range others {
		dir := filepath.Join(work, other.Name())
		if lock, err := flock.Lock(dir, flock.Exclusive|flock.NoWait); err == nil {
			turn{dir, lock}.end()
		}
	}
	t := turn{dir: filepath.Join(work, name)}
	var err error
	if t.lock, err = flock.Dir(t.dir, flock.Exclusive|flock.NoWait); errors.Is(err, flock.ErrBusy) {
		in.Notify("waiting for another installation of " + name)
		t.lock, err = flock.Await(ctx, t.dir, flock.Exclusive)
	}
	if err != nil {
		return turn{}, durable.Explain(err)
	}
	// The one that was waited for may have died.
	if err := errors.Join(os.RemoveAll(t.dir+"/new"), os.RemoveAll(t.dir+"/old")); err != nil {
		t.end()
		return turn{}, err
	}
	return t, nil
}

func (t turn) end() {
	_ = os.RemoveAll(t.dir) // the next turn tries again
	_ = t.lock.Close()
}

// Removal is a model that is gone.
type Removal struct {
	Name string `json:"removed"`
}

// Text is the removal for a person.
func (r Removal) Text() string { return "removed " + r.Name + "\n" }

// Remove deletes a model in one step, even a damaged one. It refuses one that is open. It needs no Inspector.
func (in Installer) Remove(ctx context.Context, name string) (Removal, error) {
	t, err := in.takeTurn(ctx, name)
	if err != nil {
		return Removal{}, err
	}
	defer t.end()
	dir := filepath.Join(in.Store.dir, name)
	lock, err := flock.Lock(dir, flock.Exclusive|flock.NoWait)
	if errors.Is(err, fs.ErrNotExist) {
		return Removal{}, fmt.Errorf("the model %s is %w; `cordon hlm catalog` lists those that are", name, ErrNotInstalled)
	} else if errors.Is(err, flock.ErrBusy) {
		return Removal{}, fmt.Errorf("an operation is using the model %s; try again when it has ended", name)
	} else if err == nil {
		err = errors.Join(os.Rename(dir, t.dir+"/old"), durable.Sync(in.Store.dir), lock.Close())
	}
	if err != nil {
		return Removal{}, fmt.Errorf("remove the model %s: %w", name, err)
	}
	return Removal{name}, nil
}
