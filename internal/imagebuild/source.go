package imagebuild

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
)

const maxText = 4 << 20 // bytes in a Dockerfile or an ignore file

// Source is where a build's files come from. All paths are absolute.
type Source struct {
	Dir, File  string   // the context, which must lie in one of Workspaces, and the Dockerfile
	Workspaces []string // canonical; no link in one is followed out of it
	Hidden     []string // canonical; never read
}

// files is an opened Source.
type files struct {
	Source
	root       *os.Root // of Dir, which is canonical here
	hiddenIDs  map[fileID]bool
	dockerfile []byte
	ignore     *patternmatcher.PatternMatcher
}

type fileID struct{ device, inode any }

func idOf(info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{stat.Dev, stat.Ino}
}

func (s Source) open() (*files, error) {
	f := &files{Source: s, hiddenIDs: map[fileID]bool{}}
	for _, path := range s.Hidden {
		if info, err := os.Lstat(path); err == nil {
			f.hiddenIDs[idOf(info)] = true
		}
	}
	if err := f.openDir(); err != nil {
		return nil, fmt.Errorf("open the build's directory %s: %w", s.Dir, err)
	}
	var err error
	if f.dockerfile, err = f.read(s.File); rootfile.Absent(err) {
		err = fmt.Errorf("there is no %s; name the Dockerfile with -f", s.File)
	}
	if err == nil {
		f.ignore, err = f.readIgnore()
	}
	if err != nil {
		_ = f.root.Close()
		return nil, err
	}
	return f, nil
}

// hidden also knows a file by its identity, which a hard link or another spelling of its name shares.
func (f *files) hidden(path string, info fs.FileInfo) bool {
	return f.hiddenIDs[idOf(info)] || slices.ContainsFunc(f.Hidden, func(h string) bool { return linkpath.Within(h, path) })
}

// confine resolves path, and returns the workspace that it ends in, if any.
func (f *files) confine(path string) (resolved, workspace string, err error) {
	resolved, links, err := linkpath.Resolve(path)
	if err != nil {
		return "", "", err
	}
	for _, w := range f.Workspaces {
		if linkpath.Within(w, resolved) {
			workspace = w
		} else if link := linkpath.FirstWithin(w, links); link != "" {
			return "", "", fmt.Errorf("the link %s leads out of the workspace; name its target if you mean that", link)
		}
	}
	return resolved, workspace, nil
}

func (f *files) openDir() error {
	dir, workspace, err := f.confine(f.Dir)
	if err != nil {
		return err
	}
	if workspace == "" {
		return fmt.Errorf("it is outside the workspace; build from %s", dir)
	}
	top, err := os.OpenRoot(workspace)
	if err != nil {
		return err
	}
	defer top.Close()
	root, err := top.OpenRoot("." + dir[len(workspace):])
	if err != nil {
		return fmt.Errorf("%w; name a directory that you can read", err)
	}
	if info, err := root.Stat("."); err != nil || f.hidden(dir, info) {
		_ = root.Close()
		return errHidden(dir)
	}
	f.Dir, f.root = dir, root
	return nil
}

func errHidden(path string) error {
	return fmt.Errorf("%s is hidden from steps, and so from builds; see `cordon policy show`", path)
}

// read returns a file that steers the build, and whose text the engine's messages may repeat.
func (f *files) read(path string) ([]byte, error) {
	resolved, workspace, err := f.confine(path)
	if err != nil {
		return nil, err
	}
	if workspace == "" {
		return rootfile.ReadPath(resolved, maxText)
	}
	top, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	file, err := rootfile.Open(top, "."+resolved[len(workspace):])
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case f.hidden(resolved, info):
		return nil, errHidden(resolved)
	case info.Size() > maxText:
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxText>>20)
	}
	return io.ReadAll(io.LimitReader(file, maxText))
}

// readIgnore takes the first that exists of the files that Docker and Podman look for.
func (f *files) readIgnore() (*patternmatcher.PatternMatcher, error) {
	for _, path := range []string{f.File + dockerIgnore, filepath.Join(f.Dir, dockerIgnore), filepath.Join(f.Dir, podmanIgnore)} {
		text, err := f.read(path)
		if rootfile.Absent(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		var matcher *patternmatcher.PatternMatcher
		patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
		if err == nil {
			matcher, err = patternmatcher.New(patterns)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w; correct its patterns", path, err)
		}
		return matcher, nil
	}
	return patternmatcher.New(nil)
}
