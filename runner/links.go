package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/flat"
	"cordon/internal/flock"
	"cordon/internal/journal"
	"cordon/internal/linkpath"
)

// Where an engine cannot mount on a link, a step can change a protected one until it ends. Another step that
// planned meanwhile would protect and hide the wrong files, and afterwards put the changed link back. So a
// box lists such links in its directory, and no box opens while one of another's has been touched.

const linksFile = "links"

// looseLink identifies a link. Renaming or replacing it changes that, also if it is put back.
type looseLink struct {
	Path    string
	Inode   uint64
	Changed int64
}

func looseLinkAt(path string) looseLink {
	var st unix.Stat_t
	_ = unix.Lstat(path, &st) // a missing one has another identity too
	return looseLink{path, st.Ino, st.Ctim.Nano()}
}

// planning keeps any box from starting with loose links until the result is closed.
func (b *Box) planning() (*os.File, error) {
	if err := b.Home.Create(); err != nil {
		return nil, err
	}
	return flock.Dir(b.Home.Steps(), flock.Shared)
}

// checkLinks comes at the end of planning.
func (b *Box) checkLinks() error {
	entries, err := os.ReadDir(b.Home.Steps())
	for _, entry := range entries {
		dir := filepath.Join(b.Home.Steps(), entry.Name())
		data, err := os.ReadFile(filepath.Join(dir, linksFile))
		if errors.Is(err, fs.ErrNotExist) || !alive(dir) {
			continue
		}
		links, decodeErr := flat.Decode[[]looseLink](data)
		if err = errors.Join(err, decodeErr); err != nil {
			return fmt.Errorf("read what a running step protects: %w; let it end", err)
		}
		for _, link := range links {
			if linkpath.Within(b.Workspace.Root, link.Path) && looseLinkAt(link.Path) != link {
				return refusal{fmt.Errorf("refused: the protected link %s has changed while another step runs here; let that step end, which puts it back", link.Path)}
			}
		}
	}
	return err
}

// listLinks comes after planning, and before any command.
func (b *Box) listLinks() (err error) {
	var links []looseLink
	for _, path := range b.plan.LooseLinks {
		links = append(links, looseLinkAt(path))
	}
	if len(links) == 0 || b.readOnly {
		return nil
	}
	data, err := flat.Append(nil, links)
	if err != nil {
		return err
	}
	if b.own, err = newScratch(b.Home, journal.NewID(time.Now())); err != nil {
		return err
	}
	turn, err := flock.Lock(b.Home.Steps(), flock.Exclusive)
	if err != nil {
		return err
	}
	defer turn.Close()
	return os.WriteFile(filepath.Join(b.own.dir, linksFile), data, 0o600)
}
