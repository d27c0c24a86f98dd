// Package deps supplies a step with the packages that its lockfiles name, from the host's package caches
// and from Cordon's own, which `cordon deps` fills.
//
// The step sees a read-only tree of hard links to those packages, and nothing else of the caches.
// Lockfiles are workspace content, so a package is supplied only for its right hash: a name alone
// would let a step guess at the user's private packages.
package deps

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"cordon/internal/durable"
	"cordon/internal/rootfile"
	"cordon/sandbox"
)

const (
	mountDir     = "/run/cordon/deps/"
	maxLockfiles = 64 << 20 // bytes of one ecosystem, all together
	maxTopLevel  = 200      // entries searched for the projects of a monorepo
)

// ecosystem is one package manager.
type ecosystem struct {
	name      string
	lockfiles []string
	// source returns the host's cache. It is nil if only Cordon's own is used.
	source func() string
	// packages lists what a lockfile names. A lockfile that does not parse names nothing, and its tool will say why.
	packages func(source string, lockfile []byte) []pkg
	// links says which paths of the build cache must lead into the supplied tree, given its files.
	links func(files fs.FS) map[string]string
	// arrange adds to a tree that has grown what its tools need beside the packages.
	arrange func(files string, lockfiles [][]byte) error
	env     []string
}

// pkg is one package in a host cache. Its paths are relative to that cache.
type pkg struct {
	paths   []string // the first decides whether it is there; the others are optional
	genuine func() bool
	busy    string // exists while the package manager is still writing it
}

var ecosystems = []ecosystem{goModules, npm, cargo, python}

// Options say where the workspace and the caches are.
type Options struct {
	Root, Dir  string              // the workspace, and where in it the step starts
	Store      string              // for the supplied trees
	Fetched    string              // Cordon's own package cache
	BuildCache string              // the step's writable cache
	Notify     func(notice string) // of work that takes long
}

// Supply is what a step gets. Close it when the step has ended.
type Supply struct {
	Mounts []sandbox.Mount
	Env    []string
	UV     string // a directory for the front of PATH, if the image has uv; or ""
	locks  []*os.File
}

// Close lets the supplied trees be replaced.
func (s *Supply) Close() {
	for _, lock := range s.locks {
		_ = lock.Close()
	}
}

// Prepare links whatever is not linked yet. With an unchanged lockfile it costs a few system calls.
func Prepare(o Options) (*Supply, error) {
	root, err := os.OpenRoot(o.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	dirs := projectDirs(root, o.Dir)
	supply := &Supply{}
	fetched := readRecord(o.Store)
	for _, e := range ecosystems {
		lockfiles := readLockfiles(root, dirs, e.lockfiles)
		if e.name == Python && len(fetched.python) > 0 {
			lockfiles = [][]byte{fetched.python}
		}
		if err := supply.add(e, o, fetched.stamp, lockfiles); err != nil {
			supply.Close()
			return nil, fmt.Errorf("supply %s dependencies in %s: %w", e.name, o.Store, durable.Explain(err))
		}
	}
	return supply, nil
}

func (s *Supply) add(e ecosystem, o Options, stamp string, lockfiles [][]byte) error {
	if len(lockfiles) == 0 {
		return nil
	}
	t := tree{source: e.hostCache()}
	if e.arrange != nil {
		t.arrange = func(files string) error { return e.arrange(files, lockfiles) }
	}
	if stamp != "" {
		t.fetched = existing(filepath.Join(o.Fetched, e.name))
	}
	if t.source == "" && t.fetched == "" {
		return nil // there is no cache to supply from
	}
	key := sha256.New()
	key.Write([]byte(t.source))
	if t.fetched != "" {
		key.Write([]byte(stamp))
	}
	for _, data := range lockfiles {
		key.Write(data)
	}
	t.dir = filepath.Join(o.Store, fmt.Sprintf("%s-%x", e.name, key.Sum(nil)[:12]))
	defer time.AfterFunc(time.Second, func() { o.Notify("linking " + e.name + " dependencies from this machine's cache, once") }).Stop()
	lock, generation, err := t.open(func(source string) (all []pkg) {
		for _, data := range lockfiles {
			all = append(all, e.packages(source, data)...)
		}
		return all
	})
	if err != nil {
		return err
	}
	s.locks = append(s.locks, lock)
	if _, err := os.Stat(t.files()); errors.Is(err, fs.ErrNotExist) {
		return nil // leave the image's own packages, if it has any, in force
	}
	s.Mounts = append(s.Mounts, sandbox.Mount{Kind: sandbox.Bind, Source: t.files(), Target: mountDir + e.name, ReadOnly: true})
	s.Env = append(s.Env, e.env...)
	if e.name == Python {
		s.UV = mountDir + Python + "/bin"
	}
	if e.links != nil {
		link(o.BuildCache, e, t, generation)
	}
	return nil
}

// hostCache returns the package manager's own cache, or "".
func (e ecosystem) hostCache() string {
	if e.source == nil {
		return ""
	}
	return existing(e.source())
}

// existing returns the canonical path of a directory, or "".
func existing(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil && filepath.IsAbs(resolved) {
		return resolved
	}
	return ""
}

// link points the step's writable cache at the supplied files. Steps can spoil that cache,
// which harms only them, so a failure here shows as a missing package.
func link(buildCache string, e ecosystem, t tree, generation string) {
	root, err := os.OpenRoot(buildCache)
	if err != nil {
		return
	}
	defer root.Close()
	// One marker, since a tree's links may replace those of the tree before it.
	marker, linked := e.name+"/cordon-linked", filepath.Base(t.dir)+"-"+generation
	if last, _ := root.Readlink(marker); last == linked {
		return
	}
	_ = root.RemoveAll(marker)
	for name, target := range e.links(os.DirFS(t.files())) {
		_ = root.MkdirAll(path.Dir(name), 0o755)
		if root.Symlink(mountDir+e.name+"/"+target, name) != nil && root.RemoveAll(name) == nil {
			_ = root.Symlink(mountDir+e.name+"/"+target, name)
		}
	}
	_ = root.Symlink(linked, marker)
}

// projectDirs lists where lockfiles count: from the step's directory up, the first level, and a Go workspace's modules.
func projectDirs(root *os.Root, start string) []string {
	dirs := []string{"."}
	for dir, _ := filepath.Rel(root.Name(), start); filepath.IsLocal(dir) && dir != "."; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		dirs = append(dirs, goWorkModules(root, dir)...)
	}
	if top, err := root.Open("."); err == nil {
		if entries, _ := top.ReadDir(maxTopLevel + 1); len(entries) <= maxTopLevel {
			for _, entry := range entries {
				if entry.IsDir() && entry.Name()[0] != '.' {
					dirs = append(dirs, entry.Name())
				}
			}
		}
		_ = top.Close()
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func readLockfiles(root *os.Root, dirs, names []string) (found [][]byte) {
	room := int64(maxLockfiles)
	for _, dir := range dirs {
		for _, name := range names {
			// One plain call answers for the usual case of no such file.
			if name = filepath.Join(dir, name); syscall.Access(filepath.Join(root.Name(), name), 0) != nil {
				continue
			}
			if data, err := rootfile.Read(root, name, room); err == nil {
				found, room = append(found, data), room-int64(len(data))
			}
		}
	}
	return found
}

func underHome(path string) string { return filepath.Join(os.Getenv("HOME"), path) }
