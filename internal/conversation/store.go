package conversation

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

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/home"
)

// patience is how long another process may hold a conversation's lock. A save holds it for milliseconds.
var patience = 10 * time.Second

// Store is the conversations of one home.
type Store struct{ Home home.Home }

func (s Store) root() string { return s.Home.Sessions() }

func (s Store) of(workspace string) string { return filepath.Join(s.root(), home.Key(workspace)) }

// lock fails with fs.ErrNotExist for a conversation that has been deleted.
func lock(dir string) (*os.File, error) {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(2 * time.Millisecond) {
		if held, err := flock.Lock(dir, flock.Exclusive|flock.NoWait); !errors.Is(err, flock.ErrBusy) {
			return held, err
		}
	}
	return nil, fmt.Errorf("another process has held the lock on %s for %v; let it finish, or end it", dir, patience)
}

func subdirectories(dir string) (paths []string, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, nil
}

// dirs lists the conversations of a workspace, or for "" of all. With an error it still has those that it could list.
func (s Store) dirs(workspace string) (dirs []string, err error) {
	parents := []string{s.of(workspace)}
	if workspace == "" {
		parents, err = subdirectories(s.root())
	}
	for _, parent := range parents {
		more, listErr := subdirectories(parent)
		dirs, err = append(dirs, more...), errors.Join(err, listErr)
	}
	return dirs, err
}

func (s Store) find(prefix string) (dir string, _ error) {
	dirs, err := s.dirs("")
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return prefix == "" || !strings.HasPrefix(filepath.Base(dir), prefix) })
	switch len(dirs) {
	case 0:
		return "", errors.Join(fmt.Errorf("there is no conversation %q; see `cordon sessions --all`", prefix), err)
	case 1:
		return dirs[0], nil
	}
	return "", fmt.Errorf("%d conversations start with %q; give more of the id", len(dirs), prefix)
}

// List describes the conversations of a workspace, or for "" of all, the last updated first.
// One that cannot be read is listed as Damaged.
func (s Store) List(workspace string) (infos []Info, _ error) {
	dirs, listErr := s.dirs(workspace)
	for _, dir := range dirs {
		h, _, err := readHead(dir)
		if errors.Is(err, fs.ErrNotExist) || h.Worker != nil {
			continue // its first save has not committed, or it is a dispatch's
		} else if file, statErr := os.Stat(filepath.Join(dir, TranscriptFile)); err == nil && (statErr != nil || file.Size() < h.Length) {
			err = fmt.Errorf("%s is missing or cut short", TranscriptFile)
		}
		if err != nil {
			h.Info = Info{ID: filepath.Base(dir), Workspace: workspace, Updated: h.Updated, Outcome: Damaged, Damage: unreadable(dir, err).Error()}
			if stat, err := os.Stat(dir); err == nil && h.Updated.IsZero() {
				h.Updated = stat.ModTime().UTC()
			}
		}
		infos = append(infos, h.Info)
	}
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Or(b.Updated.Compare(a.Updated), cmp.Compare(b.ID, a.ID)) })
	return infos, listErr
}

// Latest loads the workspace's last updated conversation. If that is damaged, no older one stands in for it.
func (s Store) Latest(workspace string) (*Conversation, error) {
	infos, err := s.List(workspace)
	if err != nil {
		return nil, err
	} else if len(infos) == 0 {
		return nil, errors.New("this workspace has no conversation; start one with `cordon agent -p TASK`")
	}
	return s.Load(infos[0].ID)
}

// Remove deletes the conversation whose id is, or starts with, prefix, readable or not, and returns its id.
func (s Store) Remove(prefix string) (id string, _ error) {
	dir, err := s.find(prefix)
	if err != nil {
		return "", err
	}
	held, err := lock(dir)
	if err != nil {
		return "", err
	}
	defer held.Close()
	// The transcript goes first, so that a crash cannot leave one that no listing shows.
	if err := errors.Join(os.RemoveAll(filepath.Join(dir, TranscriptFile)), os.RemoveAll(dir)); err != nil {
		return "", err
	}
	return filepath.Base(dir), durable.Sync(filepath.Dir(dir))
}
