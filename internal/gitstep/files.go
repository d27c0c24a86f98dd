package gitstep

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"cordon/internal/rootfile"
)

const (
	maxFiles = 1_000_000
	maxBytes = 2 << 30
	maxDepth = 64
)

// kind is what a file in a Git directory is to a step.
type kind int

const (
	foreign kind = iota // not copied in, never published
	context             // copied in, never published
	refFile
	logFile
	indexFile
	stateFile // of a merge, rebase or bisection in progress
)

// file is a regular file or, with link set, a symbolic link.
type file struct {
	data    []byte
	mode    fs.FileMode
	modTime time.Time
	link    bool
}

// tree holds a Git directory's files, objects aside, by path from the common directory.
type tree map[string]file

// kindOf classifies name. own is the path of this work tree's Git directory, with a final slash, or "".
func kindOf(name, own string) kind {
	top, rest, _ := strings.Cut(name, "/")
	switch {
	case name == "packed-refs" || top == "refs" && !perWorkTree(name):
		return refFile
	case top == "logs" && strings.HasPrefix(rest, "refs/") && !perWorkTree(rest):
		return logFile
	case name == "shallow" || name == "description" || top == "info" || top == "reftable" ||
		top == "hooks" && !strings.HasSuffix(name, ".sample"):
		return context
	}
	if mine, ok := strings.CutPrefix(name, own); ok && (own != "" || top != "worktrees") {
		if k := ownKind(mine); k != foreign {
			return k
		}
	}
	// The other work trees' heads keep Git from checking out a branch twice.
	if name == "HEAD" || top == "worktrees" && strings.Count(name, "/") == 2 && oneOf(path.Base(name), "HEAD gitdir commondir locked") {
		return context
	}
	return foreign
}

func ownKind(name string) kind {
	top, rest, _ := strings.Cut(name, "/")
	switch {
	case name == "HEAD" || perWorkTree(name):
		return refFile
	case name == "logs/HEAD" || top == "logs" && perWorkTree(rest):
		return logFile
	case name == "index":
		return indexFile
	case top == "info" || top == "reftable" || strings.HasPrefix(name, "sharedindex."):
		return context
	case isState(name):
		return stateFile
	}
	return foreign
}

func perWorkTree(ref string) bool {
	return strings.HasPrefix(ref, "refs/bisect/") || strings.HasPrefix(ref, "refs/rewritten/") || strings.HasPrefix(ref, "refs/worktree/")
}

func oneOf(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

// readTree reads the files of a Git directory that a step gets. The names of the others go to others,
// and a directory that Git would not look into there counts as one name.
func readTree(dir, own string) (files tree, others []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	files = tree{}
	room := int64(maxBytes)
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case rootfile.Absent(err) || name == "." && err == nil:
			return nil
		case err != nil:
			return err
		case len(files)+len(others) > maxFiles || strings.Count(name, "/") > maxDepth:
			return fmt.Errorf("it has more than %d files or %d levels", maxFiles, maxDepth)
		case name == "objects" || name == own+"modules" || name == "modules":
			return skip(entry)
		case entry.IsDir():
			if kindOf(name+"/HEAD", own) == foreign && !oneOf(strings.TrimPrefix(name, own), "refs logs logs/refs worktrees rebase-merge rebase-apply sequencer") &&
				name != "logs" {
				others = append(others, name+"/")
				return fs.SkipDir
			}
			return nil
		case strings.HasSuffix(name, ".lock"):
			return nil
		}
		k := kindOf(name, own)
		if k == foreign {
			others = append(others, name)
			return nil
		}
		f, err := readFile(root, name, entry, room)
		if errors.Is(err, errOdd) || f.link && k != context {
			return fmt.Errorf("%s is not a regular file", name)
		} else if err == nil {
			files[name], room = f, room-int64(len(f.data))
		} else if !rootfile.Absent(err) { // the host's Git may be at work
			return err
		}
		return nil
	})
	if err != nil {
		return nil, nil, fmt.Errorf("read the Git directory: %w", err)
	}
	return files, others, nil
}

var errOdd = errors.New("neither a file nor a link")

func skip(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

func readFile(root *os.Root, name string, entry fs.DirEntry, limit int64) (file, error) {
	info, err := entry.Info()
	if err != nil {
		return file{}, err
	}
	f := file{mode: info.Mode().Perm(), modTime: info.ModTime(), link: info.Mode()&fs.ModeSymlink != 0}
	switch {
	case f.link:
		target, err := root.Readlink(name)
		f.data = []byte(target)
		return f, err
	case !info.Mode().IsRegular():
		return f, errOdd
	}
	f.data, err = rootfile.Read(root, name, limit)
	return f, err
}

// write creates the files, and the directories in dirs, below dir. No link among them leads a write out of it.
func (t tree) write(dir string, dirs ...string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range dirs {
		if err := root.MkdirAll(name, 0o755); err != nil {
			return err
		}
	}
	for name, f := range t {
		err := root.MkdirAll(path.Dir(name), 0o755)
		if err == nil && f.link {
			err = root.Symlink(string(f.data), name)
		} else if err == nil {
			err = root.WriteFile(name, f.data, f.mode|0o600)
		}
		// Git distrusts cached file times that are as new as the index itself.
		if err == nil && path.Base(name) == "index" && !f.link {
			err = root.Chtimes(name, f.modTime, f.modTime)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
