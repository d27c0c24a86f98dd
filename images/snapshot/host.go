package snapshot

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cordon/internal/linkpath"
)

var (
	errWorkspace = errors.New("it leads through the workspace, which must not choose host files")
	errPrivate   = errors.New("it is or leads to credentials or private configuration, which no image holds")
)

// standardBins end every search for a program, and every image's PATH.
var standardBins = []string{"/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"}

// host reads this machine. Its paths are canonical.
type host struct {
	vars      map[string]string
	home      string
	workspace string // "" if there is none
	cwd       string
	store     string
	path      []string // PATH without what the workspace controls
}

func newHost(workspace, cwd, store string, env []string) *host {
	if env == nil {
		env = os.Environ()
	}
	h := &host{vars: map[string]string{}, workspace: canonical(workspace), cwd: canonical(cwd), store: canonical(store)}
	for _, v := range env {
		name, value, _ := strings.Cut(v, "=")
		h.vars[name] = value
	}
	if h.home = canonical(h.vars["HOME"]); h.home == "" {
		h.home = canonical(os.Getenv("HOME"))
	}
	if h.cwd == "" {
		h.cwd = h.workspace
	}
	// No step can have such a workspace, and it would hide every program.
	if h.workspace == "/" || h.workspace == h.home {
		h.workspace = ""
	}
	for _, dir := range slices.Concat(filepath.SplitList(h.vars["PATH"]), standardBins) {
		actual, _, err := h.reach(dir)
		if err != nil {
			continue
		}
		// These links last for one shell or one boot.
		if linkpath.Within("/run", dir) || strings.Contains(dir, "/fnm_multishells/") {
			dir = actual
		}
		if dir = filepath.Clean(dir); !slices.Contains(h.path, dir) && canonical(dir) == actual {
			h.path = append(h.path, dir)
		}
	}
	return h
}

// canonical resolves the links in path, which need not exist. It keeps "" as it is.
func canonical(path string) string {
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path, _ = filepath.Abs(path)
	}
	if actual, _, err := linkpath.Resolve(path); err == nil {
		return actual
	}
	return filepath.Clean(path)
}

func (h *host) inWorkspace(path string) bool {
	return h.workspace != "" && linkpath.Within(h.workspace, path)
}

// reach resolves a path that is about to be copied. With errWorkspace, the
// results are still valid, for callers that have reason to go on.
func (h *host) reach(path string) (actual string, links []string, err error) {
	if !filepath.IsAbs(path) {
		return "", nil, &fs.PathError{Op: "resolve", Path: path, Err: fs.ErrNotExist}
	}
	if actual, links, err = linkpath.Resolve(path); err != nil {
		return "", nil, err
	}
	for _, step := range append(links[:len(links):len(links)], actual) {
		if h.private(step) {
			return "", nil, errPrivate
		}
		if h.inWorkspace(step) {
			err = errWorkspace
		}
	}
	return actual, links, err
}

// dirVar is the directory that a variable names, or else fallback under the home directory.
func (h *host) dirVar(name, fallback string) string {
	if dir := h.vars[name]; filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join("/", h.home, fallback)
}

// ownPrefix reports whether dir can belong to one toolchain alone, and so be copied whole.
func (h *host) ownPrefix(dir string) bool {
	shared := []string{"/", "/usr", "/usr/local", "/usr/lib", "/usr/share", "/opt", "/home/linuxbrew/.linuxbrew"}
	for _, name := range []string{".local", ".local/lib", ".local/share", ".config", ".cache", ".cargo"} {
		shared = append(shared, filepath.Join(h.home, name))
	}
	return !slices.Contains(shared, dir) && !linkpath.Within(dir, h.home) && !linkpath.Within(dir, h.store)
}

// openRegular opens a file without waiting on a pipe or following a last link.
func openRegular(open func(string, int, fs.FileMode) (*os.File, error), path string) (*os.File, fs.FileInfo, error) {
	f, err := open(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// head returns up to n bytes of the file at a canonical path, or nothing.
func head(actual string, n int64) []byte {
	f, _, err := openRegular(os.OpenFile, actual)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	data, _ := io.ReadAll(io.LimitReader(f, n))
	return data
}

// read returns a small text file, or "". A workspace's link to a host file reads as nothing.
func (h *host) read(path string) string {
	actual, links, err := linkpath.Resolve(path)
	if err != nil || !h.inWorkspace(actual) && slices.ContainsFunc(links, h.inWorkspace) || !isFile(actual) {
		return ""
	}
	return strings.TrimPrefix(string(head(actual, 4<<20)), "\ufeff")
}

// upward lists the current directory and its ancestors, nearest first.
func (h *host) upward() []string {
	var dirs []string
	for dir := h.cwd; dir != "" && !slices.Contains(dirs, dir); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func sameFile(a, b string) bool {
	x, errA := os.Stat(a)
	y, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(x, y)
}

// glob matches patterns below dir, whose own name is taken literally.
func glob(dir string, patterns ...string) []string {
	var paths []string
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// matches reports whether name fits one of the patterns.
func matches(name string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := filepath.Match(pattern, name)
		return ok
	})
}

func withinAny(path string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return linkpath.Within(dir, path) })
}

// prefixOf is the installation prefix of a program at prefix/bin/name.
func prefixOf(program string) string { return filepath.Dir(filepath.Dir(program)) }
