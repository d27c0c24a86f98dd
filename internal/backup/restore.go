package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/home"
	"cordon/internal/journal"
)

// wrongKey means that the user named another key than the one that signed.
type wrongKey struct{ what, found, given string }

func (w wrongKey) Error() string {
	if w.found == "" {
		return fmt.Sprintf("%s is not signed, so nothing ties it to the key %s", w.what, w.given)
	}
	return fmt.Sprintf("%s was signed by the key %s, not by the given %s", w.what, w.found, w.given)
}

// Restored is a new home.
type Restored struct {
	Summary
	Home   string `json:"home"`
	NewKey string `json:"new_key,omitempty"` // the fingerprint of the one that signs its journal from now on
}

// Verify makes every check that Restore does, and changes nothing.
func Verify(ctx context.Context, backup string, o Options) (Summary, error) {
	s, err := open(ctx, backup, o)
	if err == nil {
		err = s.readFiles(ctx, "", o)
	}
	if err == nil {
		err = s.checkContents(ctx, filepath.Join(s.Path, dataDir), o, func(path string) (journal.Audited, error) {
			return journal.CheckCopy(ctx, path, o.progress)
		})
	}
	if err != nil {
		return Summary{}, failed(ctx, backup+" cannot be restored", advise(err))
	}
	return s, nil
}

// Restore makes a new home in dest. After an error there is none, and after a crash one that no command accepts.
func Restore(ctx context.Context, backup, dest string, o Options) (_ Restored, err error) {
	what := "nothing was restored from " + backup
	var r Restored
	if r.Summary, err = open(ctx, backup, o); err != nil {
		return Restored{}, failed(ctx, what, advise(err))
	}
	if r.Home, err = o.destination(dest, r.Path); err == nil {
		err = claimHome(r.Home)
	}
	if err != nil {
		return Restored{}, failed(ctx, what, err)
	}
	// The copies are checked, since the backup could change after a check.
	var adopted journal.Adopted
	if err = r.readFiles(ctx, r.Home, o); err == nil {
		err = r.checkContents(ctx, r.Home, o, func(path string) (_ journal.Audited, err error) {
			adopted, err = journal.Adopt(ctx, path, o.progress)
			r.NewKey = adopted.Key.Fingerprint()
			return adopted.Before, err
		})
	}
	if err = advise(err); err == nil {
		err = r.activate(ctx, o)
	}
	if err != nil {
		return Restored{}, errors.Join(failed(ctx, what, err), abandonHome(r.Home))
	}
	for _, event := range adopted.Events {
		if o.Witness != nil {
			o.Witness(event)
		}
	}
	return r, nil
}

// advise adds the remedy for a fault of the backup's own.
func advise(err error) error {
	if err == nil || noRoom(err) || errors.As(err, new(unwritten)) || errors.As(err, new(newer)) || errors.As(err, new(wrongKey)) ||
		errors.Is(err, os.ErrPermission) || strings.Contains(err.Error(), "upgrade Cordon") {
		return err
	}
	return fmt.Errorf("%w; use another backup, or another copy of this one", err)
}

// open checks the whole manifest, and no other file.
func open(ctx context.Context, backup string, o Options) (s Summary, err error) {
	if s.Path, err = canonical(backup); err != nil {
		return s, err
	} else if _, err := os.Stat(s.Path + "/."); err != nil {
		return s, fmt.Errorf("there is no backup's directory there (%w)", errors.Unwrap(err))
	}
	if err = s.readManifest(ctx, filepath.Join(s.Path, manifestFile), func(entry) error { return nil }); err == nil && o.Key != "" && o.Key != s.Key {
		err = wrongKey{"it", s.Key, o.Key}
	}
	return s, err
}

// readFiles holds the backup's files against its manifest, side by side, and copies its data to dest unless that is "".
// A path comes from the walk, so nothing that a manifest says can lead elsewhere.
func (s *Summary) readFiles(ctx context.Context, dest string, o Options) error {
	next, stop := iter.Pull2(tree(s.Path))
	defer stop()
	unlisted := func(f file) error {
		return fmt.Errorf("%s is not in its manifest, so remove that file if you put it there", f.path)
	}
	var done int64
	buffer, tick := make([]byte, bufferSize), func(n int) { done += int64(n); o.progress("reading the backup", done, s.Bytes) }
	var again Summary
	err := again.readManifest(ctx, filepath.Join(s.Path, manifestFile), func(e entry) error {
		f, err, more := next()
		switch {
		case err != nil:
			return err
		case !more || order(f.path, e.Path) > 0:
			return fmt.Errorf("%s is missing", e.Path)
		case f.path != e.Path:
			return unlisted(f)
		case f.size != e.Size:
			return fmt.Errorf("%s has %d bytes and not %d, so it was cut short or altered", f.path, f.size, e.Size)
		}
		check := func(to io.Writer) error {
			sum, err := f.digest(ctx, to, buffer, tick)
			if err == nil && sum != e.SHA256 {
				err = fmt.Errorf("%s does not match its hash, so it was altered", f.path)
			}
			return err
		}
		if name, isData := strings.CutPrefix(f.path, dataDir+"/"); isData && dest != "" {
			return newFile(filepath.Join(dest, name), check)
		}
		return check(io.Discard)
	})
	if err != nil {
		return err
	} else if again.Digest != s.Digest {
		return errors.New("its manifest changed while it was being read")
	}
	f, err, more := next()
	if more && err == nil {
		return unlisted(f)
	}
	return err
}

// checkContents reads and counts each item in dir, as the code that uses it would.
func (s *Summary) checkContents(ctx context.Context, dir string, o Options, audit func(path string) (journal.Audited, error)) error {
	for _, k := range kinds() {
		err := k.each(dir, "checking", o, func(item string, err error) error {
			path := filepath.Join(dir, item)
			if entries, notDir := os.ReadDir(path); notDir == nil && len(entries) == 0 { // no manifest covers an empty directory
				return nil
			} else if err == nil && k.isJournal() {
				err = s.takeAudit(audit(path))
			} else if err == nil && k.check != nil {
				err = k.check(ctx, path)
			}
			if *k.count(&s.Contents)++; noRoom(err) {
				return err
			} else if err != nil {
				return fmt.Errorf("its %s is not sound: %w", item, err)
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Summary) takeAudit(report journal.Audited, err error) error {
	if err == nil && s.Signed && report.Key != s.Key {
		return fmt.Errorf("it was signed by the key %s, and the manifest by %s", report.Key, s.Key)
	}
	s.Key, s.Operations = report.Key, report.Operations
	return err
}

// activate makes a home of the checked copies.
func (r *Restored) activate(ctx context.Context, o Options) error {
	if r.Memory > 0 {
		if err := useLog(ctx, home.Home{Data: r.Home}.Memory()); err != nil {
			return err
		}
	}
	o.progress("syncing the new home", 0, 0)
	if err := errors.Join(durable.SyncTree(r.Home), ctx.Err()); err != nil {
		return err
	} else if err := os.Remove(filepath.Join(r.Home, home.IncompleteMarker)); err != nil {
		return err
	}
	return durable.Sync(r.Home)
}
