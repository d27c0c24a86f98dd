package filetree

import (
	"context"
	"encoding/hex"
	"strconv"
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
// The copies are on disk when it returns. After a failure, the caller clears away those that it does not know.
func Keep(ctx context.Context, from Place, store nolink.Dir, t Tree, has map[string]bool, progress Progress) (Tree, error) {
	unknown := func(e *Entry) bool { return e.IsFile() && e.Sum == "" && !e.Opaque }
	count := 0
	for i := range t {
		if unknown(&t[i]) {
			count++
		}
	}
	c := copier{Copying: Copying{Sync: count <= FewFiles}}
	var copies atomic.Int64
	t, err := each(ctx, t, progress, unknown, nolink.Cursor{Top: from.Dir}, nolink.Cursor{}, func(w *worker, e *Entry) error {
		return w.read(from, e, func(f nolink.File) error {
			if err := w.sum(f, e, nil); err != nil || has[e.Sum] {
				return err
			}
			w.advance(-e.Size) // it is read once more
			kept, temporary := Kept(e), "new-"+strconv.FormatInt(copies.Add(1), 10)
			kept.Stamp = e.Stamp
			if err := c.file(w, f, kept, store, temporary); err != nil {
				return err
			}
			if e.Sum, e.Size = kept.Sum, kept.Size; has[e.Sum] { // it may have been written meanwhile
				return store.Unlink(temporary)
			}
			return store.Replace(temporary, Kept(e).Path)
		})
	})
	switch {
	case err != nil || copies.Load() == 0:
		return t, err
	case c.Sync:
		return t, store.Sync()
	}
	return t, store.SyncAll()
}
