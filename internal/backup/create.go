package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/evidence"
	"cordon/internal/journal"
)

// errNothing means that an item was never committed, or has just been deleted.
var errNothing = errors.New("there is nothing to copy")

// creation is a backup that is being made.
type creation struct {
	Options
	ctx     context.Context
	summary Summary
	kind    kind // the one that is being copied
	buffer  []byte
}

// Create makes a backup in the new directory dest, while the home is in use. After an error there is none.
// An item that cannot be restored is no error: it is in the result's Damaged, and in the backup as far as it can be read.
func Create(ctx context.Context, dest string, o Options) (Summary, error) {
	dest, err := o.destination(dest, "")
	if err != nil {
		return Summary{}, err
	}
	if _, err := os.Stat(o.Home.Data); err != nil {
		return Summary{}, fmt.Errorf("there is nothing to back up: %w; `cordon paths` shows which home is meant", err)
	}
	if !journal.Frozen(o.Home.Journal()) { // or Create would make a read-only home writable
		_ = o.Home.Create() // keeps a reset away, unless the home is someone else's
	}
	if err = makeParents(dest); err == nil {
		err = os.Mkdir(dest, 0o700)
	}
	if err != nil {
		return Summary{}, failed(ctx, "no backup was made", err)
	}
	c := creation{Options: o, ctx: ctx, summary: Summary{Path: dest, Created: time.Now().UTC().Truncate(time.Second)}, buffer: make([]byte, bufferSize)}
	if err := c.run(); err != nil {
		return Summary{}, errors.Join(failed(ctx, "no backup was made", err), os.RemoveAll(dest))
	}
	return c.summary, nil
}

func (c *creation) run() error {
	// Any use of the store puts a bundle back whose replacement was cut off.
	if _, err := evidence.Store(c.Home.Evidence()).Find(""); err != nil {
		c.damaged(filepath.Base(c.Home.Evidence()), err)
	}
	for _, c.kind = range kinds() {
		if err := c.kind.each(c.Home.Data, "copying", c.Options, c.take); err != nil {
			return err
		}
	}
	key, err := journal.ReadKey(c.Home.Journal())
	name := filepath.Base(c.Home.Journal())
	if err == nil && c.summary.Journal == 0 && !slices.ContainsFunc(c.summary.Damaged, func(d Damage) bool { return d.Item == name }) {
		c.damaged(name, errors.New("it is missing or empty, though this home has a key"))
	}
	if err != nil || c.summary.Journal > 0 && key.Public().Fingerprint() != c.summary.Key {
		key = nil
	}
	return writeManifest(c.ctx, &c.summary, key, c.Options)
}

func (c *creation) damaged(item string, why error) {
	reason := strings.ReplaceAll(why.Error(), filepath.Join(c.summary.Path, dataDir), c.Home.Data)
	c.summary.Damaged = append(c.summary.Damaged, Damage{strings.ToValidUTF8(item, "?"), strings.ToValidUTF8(fmt.Sprintf("%.2000s", reason), "?")})
}

// take copies one item and checks the copy.
func (c *creation) take(item string, unfit error) error {
	if unfit != nil {
		c.damaged(item, unfit)
		return nil
	}
	from, to := filepath.Join(c.Home.Data, item), filepath.Join(c.summary.Path, dataDir, item)
	err := c.kind.copy(c, from, to)
	whole := err == nil
	if whole && c.kind.isJournal() {
		err = c.checkJournal(to)
	} else if whole && c.kind.check != nil {
		err = c.kind.check(c.ctx, to)
	}
	switch {
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	case err == nil:
		*c.kind.count(&c.summary.Contents)++
		return nil
	case errors.Is(err, errNothing):
		return nil
	case errors.As(err, new(unwritten)), errors.As(err, new(wrongKey)):
		return err
	}
	c.damaged(item, err)
	aside := filepath.Join(c.summary.Path, damagedDir, item)
	if whole && c.kind.depth == 0 { // a database's own file may be changing
		return errors.Join(os.MkdirAll(filepath.Dir(aside), 0o700), os.Rename(to, aside))
	} else if err := os.RemoveAll(to); err != nil {
		return err
	}
	return c.salvage(item)
}

// checkJournal holds the copy to a key from outside it, or a journal that was edited and signed again would pass.
func (c *creation) checkJournal(path string) error {
	report, err := journal.CheckCopy(c.ctx, path, c.progress)
	if err != nil {
		return err
	}
	if c.Key != "" && c.Key != report.Key {
		return wrongKey{"the journal", report.Key, c.Key}
	} else if key, err := journal.ReadKey(c.Home.Journal()); c.Key == "" && (err != nil || key.Public().Fingerprint() != report.Key) {
		return fmt.Errorf("it names the key %s, which this home does not have; if your own records show that to be the right one, give it to --key", report.Key)
	}
	c.summary.Key, c.summary.Operations = report.Key, report.Operations
	return nil
}

// salvage copies what can be read of a damaged item, byte for byte.
func (c *creation) salvage(item string) error {
	names := []string{item, item + logSuffix}
	if c.kind.depth > 0 {
		names = names[:1]
		entries, _ := os.ReadDir(filepath.Join(c.Home.Data, item)) // the damage is on record
		for _, entry := range entries {
			names = append(names, item+"/"+entry.Name())
		}
	}
	for _, name := range names {
		if allowed(damagedDir + "/" + name) {
			err := c.copyPlain(filepath.Join(c.Home.Data, name), filepath.Join(c.summary.Path, damagedDir, name))
			if errors.As(err, new(unwritten)) || c.ctx.Err() != nil {
				return cmp.Or(c.ctx.Err(), err)
			}
		}
	}
	return nil
}

func (c *creation) put(to string, r io.Reader) error {
	return newFile(to, func(w io.Writer) error { return stream(c.ctx, w, r, c.buffer, func(int) {}) })
}

func (c *creation) copyPlain(from, to string) error {
	f, err := openRegular(from)
	if errors.Is(err, fs.ErrNotExist) {
		return errNothing
	} else if err != nil {
		return err
	}
	defer f.Close()
	return c.put(to, f)
}
