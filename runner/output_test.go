package runner

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"testing"

	"cordon/internal/journal"
	"cordon/sandbox"
)

// smallDisk accepts only so many bytes.
type smallDisk struct {
	bytes.Buffer
	size int
}

func (d *smallDisk) Write(p []byte) (int, error) {
	n, _ := d.Buffer.Write(p[:min(len(p), d.size-d.Len())])
	if n < len(p) {
		return n, io.ErrShortWrite
	}
	return n, nil
}

func TestTapHashesWhatWasAccepted(t *testing.T) {
	writes, printed := []int{1, bulk, 0, bulk - 1, 2 * bulk, 100}, 4*bulk+100
	for _, room := range []int{0, 1, 2, bulk + 1, bulk + 2, 3 * bulk, printed - 1, printed} {
		o, disk := newOutput(), &smallDisk{size: room}
		w := o.tap(sandbox.ToStdout, disk)
		for i, n := range writes {
			_, _ = w.Write(bytes.Repeat([]byte{byte(i)}, n))
		}
		want := journal.Stream{SHA256: fmt.Sprintf("%x", sha256.Sum256(disk.Bytes())), Bytes: int64(room), CutOff: room < printed}
		if got := *o.seal().Stdout; got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
