package runner

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"sync"

	"cordon/internal/capture"
	"cordon/internal/journal"
	"cordon/sandbox"
)

// output hashes all that a command prints, and keeps the end of it in memory.
type output struct {
	tail *capture.Buffer
	taps [sandbox.ToTerminal + 1]*tap
}

func newOutput() *output { return &output{tail: capture.New(0, hintWindow)} }

func (o *output) tap(route sandbox.Route, destination io.Writer) io.Writer {
	o.taps[route] = &tap{destination: destination, tail: o.tail, hash: sha256.New().(hash.Cloner)}
	return o.taps[route]
}

func (o *output) seal() *journal.Output {
	return &journal.Output{
		Stdout: o.taps[sandbox.ToStdout].seal(), Stderr: o.taps[sandbox.ToStderr].seal(),
		Combined: o.taps[sandbox.ToBoth].seal(), Terminal: o.taps[sandbox.ToTerminal].seal(),
	}
}

// orDropped gives a nil stream a destination of its own, so that it is hashed apart from the other.
func orDropped(w io.Writer) io.Writer {
	if w == nil {
		return &struct{ io.Writer }{io.Discard}
	}
	return w
}

// tap hashes the bytes that its destination accepts.
type tap struct {
	destination, tail io.Writer

	mu      sync.Mutex // not held during a write, which a stalled reader may never let end
	hash    hash.Cloner
	bytes   int64
	offered int64
}

// bulk is a write that is worth hashing while it goes on, in the hope that all of it is accepted.
const bulk = 64 << 10

func (t *tap) Write(p []byte) (int, error) {
	_, _ = t.tail.Write(p)
	t.mu.Lock()
	t.offered += int64(len(p))
	var ahead hash.Cloner
	if len(p) >= bulk {
		ahead, _ = t.hash.Clone()
	}
	t.mu.Unlock()
	var hashing sync.WaitGroup
	if ahead != nil {
		hashing.Go(func() { ahead.Write(p) })
	}
	n, err := t.destination.Write(p)
	hashing.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	if ahead != nil && n == len(p) {
		t.hash = ahead
	} else {
		t.hash.Write(p[:n])
	}
	t.bytes += int64(n)
	return n, err
}

func (t *tap) seal() *journal.Stream {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return &journal.Stream{SHA256: hex.EncodeToString(t.hash.Sum(nil)), Bytes: t.bytes, CutOff: t.offered > t.bytes}
}
