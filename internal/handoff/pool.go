package handoff

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/home"
)

// pool is what the dispatches of one conversation have used. It outlasts their records, and is written before them.
type pool struct {
	Limits Limits            `json:"limits"`
	Used   map[string]Limits `json:"used"` // by dispatch
}

// withPool calls do with the path of a pool, while no other process can.
func (h *Record) withPool(ctx context.Context, name string, do func(path string) error) error {
	dir := filepath.Join(storeOf(h.setting), "pools")
	lock, err := flock.Await(ctx, dir, flock.Exclusive)
	if err != nil {
		return unsaved(err)
	}
	defer lock.Close()
	return do(filepath.Join(dir, home.Key(name)+".json"))
}

// joinPool starts the pool, unless a record shows that it has been lost.
func (h *Record) joinPool(ctx context.Context) error {
	name := h.stored.Pool
	if name == "" {
		return nil
	}
	return h.withPool(ctx, name, func(path string) error {
		err := readInto(path, new(pool))
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		others, listErr := List(h.source)
		if listErr != nil || slices.ContainsFunc(others, func(i Info) bool { return i.Pool == name }) {
			return errors.Join(err, listErr)
		}
		return errors.Join(write(path, pool{h.ceiling(), map[string]Limits{}}), durable.Sync(storeOf(h.setting)))
	})
}

// others sums what the pool's other dispatches use, and counts the slots of those that have died.
func (h *Record) others(p pool) (used Limits, dead int) {
	for id, theirs := range p.Used {
		if id == h.id {
			continue
		}
		used.Total += theirs.Total
		dir := filepath.Join(storeOf(h.setting), id)
		if _, err := os.Lstat(dir); theirs.Concurrent == 0 || errors.Is(err, fs.ErrNotExist) { // removing a dispatch frees its slots
			continue
		}
		if used.Concurrent += theirs.Concurrent; !live(dir) {
			dead += theirs.Concurrent
		}
	}
	return used, dead
}
