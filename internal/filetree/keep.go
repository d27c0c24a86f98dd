package filetree

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"cordon/internal/nolink"
)

// FewFiles are flushed one by one. For more, flushing the file system is quicker.
const FewFiles = 200

// Kept is the entry of a file's content in a directory that Keep fills.
func Kept(e *Entry) *Entry {
	return &Entry{Path: hex.EncodeToString([]byte(e.Sum)), Mode: unix.S_IFREG | 0o400, Size: e.Size, Sum: e.Sum}
}

// Keep is Hash that also copies each file that it hashes into store, under its sum, unless has reports that it is there.
// The copies are on disk when it returns. If ctx ends, it returns the error with the sums that it has so far.
// After a failure, the caller clears away the copies that it does not know.
func Keep(ctx context.Context, from Place, store nolink.Dir, t Tree, has map[string]bool, progress Progress) (Tree, error) {
	unknown := func(e *Entry) bool { return e.IsFile() && e.Sum == "" && !e.Opaque }
	count := 0
	for i := range t {
		if unknown(&t[i]) {
			count++
		}
	}
	c := copier{Copying: Copying{Sync: count <= FewFiles}}
	var copied atomic.Bool
	hashed, err := each(ctx, t, progress, unknown, nolink.Cursor{Top: from.Dir}, nolink.Cursor{}, func(w *worker, e *Entry) error {
		return w.read(from, e, func(f nolink.File) error {
			if err := w.sum(f, e, nil); err != nil || has[e.Sum] {
				return err
			}
			w.advance(-e.Size) // it is read once more
			copied.Store(true)
			kept, temporary := Kept(e), "new-"+rand.Text() // a killed copy leaves its name behind
			kept.Stamp, e.Sum = e.Stamp, ""
			if err := c.file(w, f, kept, store, temporary); err != nil {
				return err
			}
			if has[kept.Sum] { // it may have been written meanwhile
				_ = store.Unlink(temporary) // or the caller clears it away
			} else if err := store.Replace(temporary, Kept(kept).Path); err != nil {
				return err
			}
			e.Sum, e.Size = kept.Sum, kept.Size
			return nil
		})
	})
	if err != nil && ctx.Err() != nil {
		hashed = t
	} else if err != nil || !copied.Load() {
		return hashed, err
	}
	flush := store.SyncAll
	if c.Sync {
		flush = store.Sync
	}
	if err := flush(); err != nil {
		return nil, err
	}
	return hashed, err
}
