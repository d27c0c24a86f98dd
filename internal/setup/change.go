package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"cordon/internal/durable"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/internal/shield"
)

const maxFile = 64 << 20

// What happens to a file.
const (
	Create = "create"
	Edit   = "edit"
	Delete = "delete"
)

// Change is a new version of one file.
type Change struct {
	Path   string // where its links lead
	Action string

	named, project, before, after string
}

// readChange follows the user's own links, and none in project, where a repository or a step may have made them.
func readChange(named, project string) (c Change, err error) {
	if named, err = filepath.Abs(named); err != nil {
		return c, err
	}
	c = Change{Action: Edit, named: named, project: project}
	var links []string
	if c.Path, links, err = linkpath.Resolve(named); err != nil {
		return c, err
	} else if link := linkpath.FirstWithin(project, links); link != "" {
		return c, fmt.Errorf("%s is a link, with which a project could choose any file to change; remove the link, or use --scope user", link)
	}
	data, err := rootfile.ReadPath(c.Path, maxFile)
	if c.before = string(data); errors.Is(err, fs.ErrNotExist) {
		c.Action, err = Create, nil
		if _, lstatErr := os.Lstat(named); lstatErr == nil {
			err = fmt.Errorf("it is a link to %s, which does not exist; remove the link, or make that file", c.Path)
		}
	}
	return c, err
}

// writable honours a file's mode, which replacing it would not.
func (c Change) writable() error {
	if err := unix.Access(c.Path, unix.W_OK); err != nil && c.Action != Create {
		return fmt.Errorf("cannot write it: %w; make it writable, or change it where it comes from", err)
	}
	return nil
}

// Diff is for showing. These files hold other servers' secrets, so of the unchanged lines it shows only those without a value.
func (c Change) Diff() string {
	structure := regexp.MustCompile(`^\s*(?:\[[\w.-]+\]|"[^"]*":)?[\[\]{},\s]*$`)
	lines := strings.SplitAfter(udiff.Unified(c.Path, c.Path, c.before, c.after), "\n")
	for i, line := range lines {
		if strings.HasPrefix(line, " ") && !structure.MatchString(line) {
			lines[i] = " ...\n"
			continue
		}
		for _, f := range shield.Review(line) {
			if f.Kind == shield.Credential || f.Kind == shield.Incomplete {
				lines[i] = line[:1] + "(a line that may hold a credential)\n"
			}
		}
	}
	return strings.Join(lines, "")
}

// openDir makes the file's directory. A link that a running step has just made cannot lead it out of the project.
func (c Change) openDir() (*os.Root, error) {
	dir := filepath.Dir(c.Path)
	if c.project == "" {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, err
		}
		return os.OpenRoot(dir)
	}
	top, err := os.OpenRoot(c.project)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	if err := top.MkdirAll(filepath.Base(dir), 0o777); err != nil {
		return nil, err
	}
	return top.OpenRoot(filepath.Base(dir))
}

func (c Change) write() error {
	root, err := c.openDir()
	if err != nil {
		return err
	}
	defer root.Close()
	dir, name := filepath.Dir(c.Path), filepath.Base(c.Path)
	if c.Action == Delete {
		err := root.Remove(name)
		if home, _ := os.UserHomeDir(); dir != home {
			_ = unix.Rmdir(dir) // if it is empty
		}
		return err
	}
	f, err := renameio.NewPendingFile(name, renameio.WithRoot(root), renameio.WithPermissions(0o600), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	var old syscall.Stat_t
	if syscall.Stat(c.Path, &old) == nil {
		_ = f.Chown(int(old.Uid), int(old.Gid)) // as far as the caller may
	}
	if _, err := f.WriteString(c.after); err != nil {
		return err
	}
	if err := f.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return durable.Sync(dir)
}
