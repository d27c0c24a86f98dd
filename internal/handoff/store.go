package handoff

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/durable"
	"cordon/internal/flat"
	"cordon/internal/flock"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/runner"
)

const (
	version    = 1
	recordFile = "record.json"
	seenPrefix = "seen-"
)

// stored is the content of recordFile. The list of files is large and seldom changes, so it has a file beside that.
type stored struct {
	Info
	Baseline string `json:"baseline"` // the hash of that file
}

// envelope has a hash because damage that leaves valid JSON could lower a count.
type envelope struct {
	Version int             `json:"version"`
	Hash    string          `json:"hash"`
	Data    json.RawMessage `json:"data"`
}

func hash(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func write(path string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		data, err = json.Marshal(envelope{version, hash(data), data})
	}
	if err == nil {
		err = durable.WriteFile(path, data)
	}
	if err != nil {
		return unsaved(err)
	}
	return nil
}

func readInto(path string, value any) error {
	var e envelope
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &e)
	}
	switch {
	case e.Version > version:
		return Newer.Errorf("%s was written by a newer Cordon (format %d); upgrade Cordon", path, e.Version)
	case err == nil && e.Hash != hash(e.Data):
		err = errAltered
	case err == nil:
		err = json.Unmarshal(e.Data, value)
	}
	return damaged(path, err)
}

var errAltered = errors.New("it does not match its hash")

func damaged(path string, err error) error {
	if err == nil {
		return nil
	}
	return Damaged.Errorf("read %s: %w; what ran is unknown, so nothing more starts. Look for finished work with `cordon stage list`, and begin anew", path, err)
}

func load(dir string) (s stored, err error) {
	err = readInto(filepath.Join(dir, recordFile), &s)
	return s, err
}

func seenFile(dir, sum string) string {
	return filepath.Join(dir, seenPrefix+strings.TrimPrefix(sum, "sha256:"))
}

func loadBaseline(dir, sum string) (b baseline, err error) {
	data, err := os.ReadFile(seenFile(dir, sum))
	if err == nil && hash(data) != sum {
		err = errAltered
	} else if err == nil {
		b, err = flat.DecodeVersioned[baseline](data, version)
	}
	return b, damaged(seenFile(dir, sum), err)
}

// approve makes b the state that the gate expects, in one step with a change to the record.
func (h *Record) approve(b baseline, change func(*Info)) error {
	data, err := flat.Append([]byte{version}, b)
	if err != nil {
		return err
	}
	sum := hash(data)
	if err := durable.WriteFile(seenFile(h.dir, sum), data); err != nil {
		return unsaved(err)
	}
	var old string
	if err := h.update(func(s *stored) error {
		old, s.Baseline, s.Documents = s.Baseline, sum, b.Seen.Documents
		change(&s.Info)
		return nil
	}); err != nil {
		return err
	}
	if h.approved, h.verdict = b, nil; old != sum {
		_ = os.Remove(seenFile(h.dir, old)) // it only takes space
	}
	return nil
}

func storeOf(s *runner.Setting) string {
	return filepath.Join(s.Home.Dispatches(), home.Key(s.Workspace.Root))
}

// ids lists a workspace's dispatches, newest first.
func ids(store string) (found []string, err error) {
	entries, err := os.ReadDir(store)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the dispatches: %w", err)
	}
	for _, entry := range slices.Backward(entries) {
		if !journal.IDTime(entry.Name()).IsZero() {
			found = append(found, entry.Name())
		}
	}
	return found, nil
}

func locate(r *runner.Runner, prefix string) (s *runner.Setting, dir string, err error) {
	if s, err = r.Setting(); err != nil {
		return nil, "", err
	}
	found, err := ids(storeOf(s))
	found = slices.DeleteFunc(found, func(id string) bool { return !strings.HasPrefix(id, prefix) })
	switch {
	case err != nil:
		return nil, "", err
	case len(found) == 0 && prefix == "":
		return nil, "", Unknown.Errorf("this workspace has no dispatch; start one with `cordon dispatch run`")
	case len(found) == 0:
		return nil, "", Unknown.Errorf("this workspace has no dispatch %q; see `cordon dispatch list`", prefix)
	case len(found) > 1 && prefix != "":
		return nil, "", Unknown.Errorf("%d dispatches start with %q; give more of the id", len(found), prefix)
	}
	return s, filepath.Join(storeOf(s), found[0]), nil
}

// take waits a moment, since whoever only asks whether a dispatch is live holds its lock that long.
func take(ctx context.Context, dir string) (*os.File, error) {
	for tries := 0; ; tries++ {
		lock, err := flock.Lock(dir, flock.Exclusive|flock.NoWait)
		if !errors.Is(err, flock.ErrBusy) {
			return lock, err
		} else if tries == 10 {
			return nil, Busy.Errorf("dispatch %s is running in another process; wait for it, or stop that one", filepath.Base(dir))
		} else if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(20 * time.Millisecond):
		return nil
	}
}

func live(dir string) bool { return errors.Is(flock.Probe(dir), flock.ErrBusy) }

func describe(dir string) (Info, error) {
	s, err := load(dir)
	if err != nil {
		id := filepath.Base(dir)
		s.Info = Info{ID: id, Created: journal.IDTime(id), Problem: err.Error()}
	}
	if s.Live = live(dir); !s.Live {
		s.doubt()
	}
	return s.Info, err
}

// Find reads the dispatch that Open would take, whether or not it is live.
func Find(r *runner.Runner, prefix string) (Info, error) {
	_, dir, err := locate(r, prefix)
	if err != nil {
		return Info{}, err
	}
	return describe(dir)
}

// List returns the workspace's dispatches, newest first. One that cannot be read has a Problem.
func List(r *runner.Runner) ([]Info, error) {
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	found, err := ids(storeOf(s))
	infos := make([]Info, len(found))
	for i, id := range found {
		infos[i], _ = describe(filepath.Join(storeOf(s), id))
	}
	return infos, err
}

// Remove deletes the record of a dispatch that is not live, even a damaged one. Its stages, branch and
// worktree stay, and its workers still count in its pool. first removes what only the record knows of.
func Remove(ctx context.Context, r *runner.Runner, prefix string, first func(Info) error) error {
	_, dir, err := locate(r, prefix)
	if err != nil {
		return err
	}
	lock, err := take(ctx, dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	info, _ := describe(dir)
	if err := first(info); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}
