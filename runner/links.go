package runner

import (
	"context"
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
	"cordon/internal/protect"
)

// Where an engine cannot mount on a link, a step can change a protected one until it ends. Another step that
// planned meanwhile would protect and hide the wrong files, and afterwards put the changed link back. So a box
// lists such links in its directory, and a plan counts only if each was as listed all the while it was made.

const linksFile = "links"

// linkVersion changes when a link is renamed or replaced, also if it is put back.
type linkVersion struct {
	inode   uint64
	changed int64
}

func versionOf(link string) linkVersion {
	var st unix.Stat_t
	_ = unix.Lstat(link, &st) // a missing one has another version too
	return linkVersion{st.Ino, st.Ctim.Nano()}
}

// withSteadyLinks calls plan, and fails if a running step may have misled it.
func (b *Box) withSteadyLinks(ctx context.Context, plan func() error) error {
	turn, err := b.lockLists(ctx, flock.Shared)
	if err != nil {
		return err
	}
	defer turn.Close()
	listed, err := b.listedLinks()
	if err != nil {
		return fmt.Errorf("read what a running step protects: %w; let it end", err)
	}
	changed := func(link string) error {
		return refusal{fmt.Errorf("refused: the protected link %s has changed while another step runs here; let that step end, which puts it back", link)}
	}
	const clockTick = 20 * time.Millisecond // two changes within one may get the same time
	before := map[string]linkVersion{}
	for _, l := range listed {
		before[l.Path] = versionOf(l.Path)
		time.Sleep(min(clockTick, time.Until(time.Unix(0, before[l.Path].changed).Add(clockTick))))
		if target, _ := os.Readlink(l.Path); target != l.Target {
			return changed(l.Path)
		}
	}
	err = plan()
	for link, version := range before {
		if versionOf(link) != version {
			return changed(link)
		}
	}
	return err
}

// listedLinks returns those in this workspace that other boxes can change.
func (b *Box) listedLinks() (listed []protect.Link, err error) {
	entries, err := os.ReadDir(b.Home.Steps())
	for _, entry := range entries {
		dir := filepath.Join(b.Home.Steps(), entry.Name())
		data, err := os.ReadFile(filepath.Join(dir, linksFile))
		if errors.Is(err, fs.ErrNotExist) || !alive(dir) {
			continue
		}
		links, decodeErr := flat.Decode[[]protect.Link](data)
		if err = errors.Join(err, decodeErr); err != nil {
			return nil, err
		}
		for _, l := range links {
			if linkpath.Within(b.Workspace.Root, l.Path) {
				listed = append(listed, l)
			}
		}
	}
	return listed, err
}

// listLinks comes after planning, and before any command.
func (b *Box) listLinks(ctx context.Context) error {
	if b.plan == nil || len(b.plan.LooseLinks) == 0 || b.readOnly {
		return nil
	}
	data, err := flat.Append(nil, b.plan.LooseLinks)
	if err != nil {
		return err
	}
	if b.own, err = newScratch(b.Home, journal.NewID(time.Now())); err != nil {
		return err
	}
	turn, err := b.lockLists(ctx, flock.Exclusive)
	if err != nil {
		return err
	}
	defer turn.Close()
	return os.WriteFile(filepath.Join(b.own.dir, linksFile), data, 0o600)
}

// lockLists is shared while a step plans, and exclusive while one adds its list. Neither takes long, unless it is suspended.
func (b *Box) lockLists(ctx context.Context, mode flock.Mode) (*os.File, error) {
	if err := b.Home.Create(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("another step has been starting for a minute; resume or end it"))
	defer cancel()
	return flock.Await(ctx, b.Home.Steps(), mode)
}
