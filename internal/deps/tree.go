package deps

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/flock"
)

const treesKept = 3 // of each ecosystem, so that switching branches links nothing again

// tree holds the packages of one set of lockfiles. It only grows, as the host's cache does.
type tree struct {
	dir     string
	source  string // the host's cache, or ""
	fetched string // Cordon's own, or "". It is read once: what `cordon deps` adds later gets a new tree.
	arrange func(files string) error
}

func (t tree) files() string { return filepath.Join(t.dir, "files") }

// lacking is the list of packages that the host's cache did not have. It is written last.
func (t tree) lacking() string { return filepath.Join(t.dir, "lacking") }

// open brings the tree up to date and keeps it from being pruned until the lock is closed.
// generation changes whenever the tree grows.
func (t tree) open(packages func(source string) []pkg) (lock *os.File, generation string, err error) {
	if lock, err = flock.Dir(t.dir, flock.Shared); err != nil {
		return nil, "", err
	}
	generation, current := t.current()
	if !current {
		if err := t.update(packages); err != nil {
			return nil, "", errors.Join(err, lock.Close())
		}
		generation, _ = t.current()
	}
	return lock, generation, nil
}

func (t tree) current() (generation string, current bool) {
	list, err := os.ReadFile(t.lacking())
	if err != nil {
		return "", false
	}
	for name := range strings.Lines(string(list)) {
		if t.has(strings.TrimSuffix(name, "\n")) {
			return "", false
		}
	}
	return strconv.Itoa(len(list)), true
}

func (t tree) has(name string) bool {
	_, err := os.Lstat(filepath.Join(t.source, name))
	return err == nil
}

func (t tree) update(packages func(source string) []pkg) error {
	turn, err := flock.Lock(filepath.Dir(t.dir), flock.Exclusive)
	if err != nil {
		return err
	}
	defer turn.Close()
	if _, current := t.current(); current {
		return nil
	}
	if _, err := (tree{dir: t.dir, source: t.fetched}).fill(packages); err != nil {
		return err
	}
	lacking, err := t.fill(packages)
	if err == nil && t.arrange != nil {
		err = t.arrange(t.files())
	}
	if err != nil {
		return err
	}
	t.prune()
	return durable.WriteFile(t.lacking(), lacking)
}

// fill adds the packages that the source has, and lists those that are still missing.
func (t tree) fill(packages func(source string) []pkg) (lacking []byte, err error) {
	if t.source == "" {
		return nil, nil
	}
	for _, p := range packages(t.source) {
		if _, err := os.Lstat(filepath.Join(t.files(), p.paths[0])); err == nil {
			continue
		}
		if !t.whole(p) {
			lacking = append(lacking, p.paths[0]+"\n"...)
			continue
		}
		if !p.genuine() {
			continue
		}
		for _, name := range slices.Backward(p.paths) {
			if err := t.add(name); err != nil {
				return nil, err
			}
		}
	}
	return lacking, nil
}

func (t tree) whole(p pkg) bool { return t.has(p.paths[0]) && (p.busy == "" || !t.has(p.busy)) }

// add makes a file or a directory of the host's cache appear in the tree all at once.
func (t tree) add(name string) error {
	from, to, staged := filepath.Join(t.source, name), filepath.Join(t.files(), name), filepath.Join(t.dir, "staged")
	if _, err := os.Lstat(to); err == nil || !t.has(name) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(staged), os.MkdirAll(filepath.Dir(to), 0o755)); err != nil {
		return err
	}
	err := filepath.WalkDir(from, func(file string, entry fs.DirEntry, err error) error {
		switch target := staged + file[len(from):]; {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(target, 0o755)
		case !entry.Type().IsRegular() || os.Link(file, target) == nil:
			return nil
		default: // another file system, or another user's file
			return copyFile(file, target)
		}
	})
	if err == nil {
		err = os.Rename(staged, to)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil // the cache is being cleaned, or is not the caller's to read
	}
	return err
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// prune removes the ecosystem's oldest trees that no step is using. What it misses only takes space.
func (t tree) prune() {
	store := filepath.Dir(t.dir)
	kind, _, _ := strings.Cut(filepath.Base(t.dir), "-")
	entries, _ := os.ReadDir(store)
	var trees []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), kind+"-") {
			trees = append(trees, info)
		}
	}
	slices.SortFunc(trees, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range trees[min(treesKept, len(trees)):] {
		old := tree{dir: filepath.Join(store, info.Name())}
		if lock, err := flock.Lock(old.dir, flock.Exclusive|flock.NoWait); err == nil {
			// Renamed first, so that a half-removed tree is never taken for a whole one.
			trash := filepath.Join(store, "trash")
			if os.RemoveAll(trash) == nil && os.Rename(old.dir, trash) == nil {
				_ = os.RemoveAll(trash)
			}
			_ = lock.Close()
		}
	}
}
