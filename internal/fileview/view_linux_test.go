package fileview

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/testenv/fixture"
)

// Root gives a new directory to the workspace's owner, so it must not take another for it.
func TestNewDirectorySwappedForAnother(t *testing.T) {
	v, dir := open(t, "")
	other, err := os.Stat(dir + "/p/d")
	fixture.Must(t, err)
	var stop atomic.Bool
	var swapper sync.WaitGroup
	defer swapper.Wait()
	defer stop.Store(true)
	swapper.Go(func() {
		for !stop.Load() {
			if unix.Renameat2(unix.AT_FDCWD, dir+"/p/new", unix.AT_FDCWD, dir+"/p/d", unix.RENAME_EXCHANGE) == nil {
				time.Sleep(100 * time.Microsecond)
				_ = unix.Renameat2(unix.AT_FDCWD, dir+"/p/new", unix.AT_FDCWD, dir+"/p/d", unix.RENAME_EXCHANGE)
				_ = unix.Rmdir(dir + "/p/new")
			}
		}
	})
	for end := time.Now().Add(time.Second); time.Now().Before(end); {
		r, err := v.locate("new/f")
		if err != nil {
			continue
		}
		if made, err := r.makeParents(); err == nil && len(made) > 0 && r.parent().st.Ino == other.Sys().(*syscall.Stat_t).Ino {
			t.Fatal("it took over a directory that it did not make")
		}
		r.close()
	}
}
