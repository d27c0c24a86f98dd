package approvals

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/tomltext"
)

const version = 1

// Store is the directory of one workspace's approvals, with a file for each.
type Store string

// StoreOf returns that of the workspace at the canonical path root.
func StoreOf(h home.Home, root string) Store {
	return Store(filepath.Join(h.Approvals(), home.Key(root)))
}

func (s Store) path(id string) string { return filepath.Join(string(s), id+".json") }

// ids are those that start with prefix, newest first.
func (s Store) ids(prefix string) (ids []string, _ error) {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, ErrUnreadable.Errorf("list the approvals: %w", err)
	}
	for _, entry := range slices.Backward(entries) {
		if id, ok := strings.CutSuffix(entry.Name(), ".json"); ok && !journal.IDTime(id).IsZero() && strings.HasPrefix(id, prefix) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// List returns the approvals that can be read, newest first, with an error for the others.
func (s Store) List() ([]*Approval, error) {
	all := []*Approval{}
	ids, faults := s.ids("")
	for _, id := range ids {
		if a, err := s.read(id); err != nil {
			faults = errors.Join(faults, err)
		} else {
			all = append(all, a)
		}
	}
	return all, faults
}

// Find returns the one approval whose id is, or starts with, prefix.
func (s Store) Find(prefix string) (*Approval, error) {
	ids, err := s.ids(prefix)
	switch {
	case err != nil:
		return nil, err
	case prefix == "" || len(ids) == 0:
		return nil, ErrNotFound.Errorf("this workspace has no approval %s; see `cordon approvals list`", tomltext.Quote(prefix))
	case len(ids) > 1:
		return nil, ErrNotFound.Errorf("several approvals start with %q; give more of the id", prefix)
	}
	return s.read(ids[0])
}

func (s Store) read(id string) (*Approval, error) {
	a := new(Approval)
	data, err := os.ReadFile(s.path(id))
	if err == nil {
		err = json.Unmarshal(data, a)
	}
	if a.Version > version {
		return nil, ErrUnreadable.Errorf("a newer Cordon wrote %s; upgrade Cordon", s.path(id))
	}
	whole := a.Version == version && a.ID == id && home.Key(a.Workspace) == filepath.Base(string(s)) &&
		a.Target() != "" && len(a.History) > 0 && a.History[len(a.History)-1].State == a.State
	if err == nil && !whole {
		err = errors.New("it is not as Cordon wrote it")
	}
	if err != nil {
		return nil, ErrUnreadable.Errorf("read %s: %w; find out whether its operation took place, and then move the file away", s.path(id), err)
	}
	return a, nil
}

// write also syncs the directories above, which may be new.
func (s Store) write(a *Approval) error {
	data, err := json.Marshal(a)
	if err == nil {
		all := filepath.Dir(string(s))
		err = errors.Join(durable.WriteFile(s.path(a.ID), data), durable.Sync(all), durable.Sync(filepath.Dir(all)))
	}
	if err != nil {
		return fmt.Errorf("store the approval: %w", durable.Explain(err))
	}
	return nil
}
