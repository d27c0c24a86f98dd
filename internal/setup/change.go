package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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

	named, before, after string
}

func readChange(named string) (c Change, err error) {
	if named, err = filepath.Abs(named); err != nil {
		return c, err
	}
	c = Change{Action: Edit, named: named}
	if c.Path, _, err = linkpath.Resolve(named); err != nil {
		return c, err
	}
	data, err := rootfile.ReadPath(c.Path, maxFile)
	if c.before = string(data); errors.Is(err, fs.ErrNotExist) {
		c.Action, err = Create, nil
		// A cloned repository could choose any place for the new file that way.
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

// Diff is for showing. These files hold other servers' keys, so it leaves out a line that has one.
func (c Change) Diff() string {
	lines := strings.SplitAfter(udiff.Unified(c.Path, c.Path, c.before, c.after), "\n")
	for i, line := range lines {
		for _, f := range shield.Review(line) {
			if f.Kind == shield.Credential || f.Kind == shield.Incomplete {
				lines[i] = line[:1] + "(a line that may hold a credential)\n"
			}
		}
	}
	return strings.Join(lines, "")
}

func (c Change) write() error {
	dir := filepath.Dir(c.Path)
	if c.Action == Delete {
		err := os.Remove(c.Path)
		if home, _ := os.UserHomeDir(); dir != home {
			_ = os.Remove(dir) // if it is empty
		}
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	f, err := renameio.NewPendingFile(c.Path, renameio.WithTempDir(dir), renameio.WithPermissions(0o600), renameio.WithExistingPermissions())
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
