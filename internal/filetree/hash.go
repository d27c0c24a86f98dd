package filetree

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"cordon/internal/nolink"
	"cordon/internal/rootfile"
)

// Progress is told how much of the work is done. It may be nil, and is called from many goroutines.
type Progress func(done, total int64)

const (
	bufferSize = 256 << 10
	batchSize  = 128      // entries
	entryCost  = 32 << 10 // the bytes that take as long as one more file
)

func workers() int { return min(runtime.GOMAXPROCS(0), 8) }

// worker is one goroutine's share of a tree.
type worker struct {
	ctx      context.Context
	from, to nolink.Cursor
	buffer   []byte
	advance  func(bytes int64)
}

// each calls do for the entries that need it, on several CPUs. It drops those that have vanished.
func each(ctx context.Context, t Tree, progress Progress, needs func(*Entry) bool, from, to nolink.Cursor, do func(*worker, *Entry) error) (Tree, error) {
	var todo []*Entry
	var total int64
	for i := range t {
		if e := &t[i]; needs(e) {
			todo, total = append(todo, e), total+e.Size+entryCost
		}
	}
	var next, done atomic.Int64
	advance := func(bytes int64) {
		if now := done.Add(bytes); progress != nil {
			progress(now, total)
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for range min(workers(), (len(todo)+batchSize-1)/batchSize) {
		group.Go(func() error {
			w := worker{ctx: groupCtx, from: from, to: to, buffer: make([]byte, min(total, bufferSize)), advance: advance}
			defer w.from.Close()
			defer w.to.Close()
			for groupCtx.Err() == nil {
				start := int(next.Add(batchSize)) - batchSize
				if start >= len(todo) {
					return nil
				}
				batch := todo[start:min(start+batchSize, len(todo))]
				for _, e := range batch {
					if err := do(&w, e); err != nil {
						return err
					}
				}
				advance(int64(len(batch)) * entryCost)
			}
			return context.Cause(groupCtx)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(t, func(e Entry) bool { return e.Mode == 0 }), nil
}

// Hash fills in the sums that t lacks. It returns t without the files that have vanished since it was listed.
func Hash(ctx context.Context, place Place, t Tree, progress Progress) (Tree, error) {
	unknown := func(e *Entry) bool { return e.IsFile() && e.Sum == "" && !e.Opaque }
	return each(ctx, t, progress, unknown, nolink.Cursor{Top: place.Dir}, nolink.Cursor{}, func(w *worker, e *Entry) error {
		return w.read(place, e, func(f nolink.File) error { return w.sum(f, e, nil) })
	})
}

// read brings the size of e up to date and calls use with its file, unless that has vanished or is closed to the user.
func (w *worker) read(place Place, e *Entry, use func(nolink.File) error) error {
	var f nolink.File
	err := place.at(&w.from, e.Path, func(dir nolink.Dir, name string) (err error) {
		f, err = dir.Open(name)
		return err
	})
	switch {
	case errors.Is(err, fs.ErrPermission):
		e.Opaque, e.Size, e.Sum = true, 0, ""
		return nil
	case rootfile.Absent(err) || errors.Is(err, unix.ELOOP):
		e.Mode = 0
		return nil
	case err != nil:
		return err
	}
	defer f.Close()
	st, err := f.Stat()
	var now Entry
	if now.describe(&st); err != nil || !now.IsFile() {
		e.Mode = 0
		return err
	} else if now.Size > maxBytes {
		return ErrTooLarge
	} else if now.Stamp != e.Stamp {
		e.Sum, e.Size, e.Stamp = "", now.Size, now.Stamp
	}
	return use(f)
}

// sum hashes at most the size that e has, so that a growing file ends. It hands each part to also, if that is set.
func (w *worker) sum(f nolink.File, e *Entry, also func(part []byte, offset int64) error) error {
	h := sha256.New()
	for offset := int64(0); offset < e.Size; {
		n, err := f.ReadAt(w.buffer[:min(e.Size-offset, int64(len(w.buffer)))], offset)
		if errors.Is(err, io.EOF) {
			e.Size, err = offset+int64(n), nil
		}
		if h.Write(w.buffer[:n]); err == nil && also != nil {
			err = also(w.buffer[:n], offset)
		}
		if err != nil {
			return err
		}
		if offset += int64(n); w.ctx.Err() != nil {
			return context.Cause(w.ctx)
		}
		w.advance(int64(n))
	}
	e.Sum = string(h.Sum(nil))
	return nil
}
