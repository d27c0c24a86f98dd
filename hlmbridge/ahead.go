package hlmbridge

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"cordon/internal/durable"
	"cordon/internal/rootfile"
)

// ahead is the part of sealing large files that is done while Python still computes.
type ahead struct {
	syncs   errgroup.Group
	once    sync.Once
	hashing sync.WaitGroup
	was     os.FileInfo
	sum     string
}

// SyncAhead starts to sync a file that Add has made.
func (d *Draft) SyncAhead(name string) {
	d.ahead.syncs.Go(func() error { return durable.Sync(filepath.Join(d.dir, name)) })
}

// HashAhead starts to hash and sync one file that Python has finished in Output. Seal hashes it again if it has
// changed since. A change that kept its size and time would only make the proposal count as altered.
func (d *Draft) HashAhead(ctx context.Context, name string) {
	a := &d.ahead
	a.once.Do(func() {
		root, err := os.OpenRoot(d.Output)
		if err != nil {
			return // here and below, Seal finds out what is wrong
		}
		defer root.Close()
		file, err := rootfile.Open(root, name)
		if err != nil {
			return
		}
		was, _ := file.Stat()
		a.hashing.Go(func() {
			if sum, err := Fingerprint(ctx, io.Discard, file, nil); err == nil {
				a.was, a.sum = was, sum
			}
		})
		a.syncs.Go(func() error {
			defer file.Close()
			defer a.hashing.Wait()
			return file.Sync()
		})
	})
}

// digest is that of the file which now is as described, or "" if it is not known. The syncs have ended.
func (a *ahead) digest(now os.FileInfo) string {
	if a.was != nil && os.SameFile(a.was, now) && a.was.Size() == now.Size() && a.was.ModTime().Equal(now.ModTime()) {
		return a.sum
	}
	return ""
}
