package tunnel

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/rawio"
	"cordon/internal/wire"
)

// relay carries the streams of one command or terminal.
type relay struct {
	send  func(wire.Flow)
	flows [3]chan wire.Flow // from the owner, by stream
	ended chan struct{}
	busy  sync.WaitGroup

	pipes   []*os.File
	gauge   *os.File // the command's end of its input
	written int64
}

func newRelay(send func(wire.Flow)) *relay {
	r := &relay{send: send, ended: make(chan struct{})}
	for i := range r.flows {
		r.flows[i] = make(chan wire.Flow, 1) // the owner waits for each answer
	}
	return r
}

func (r *relay) receive(flow wire.Flow) {
	select {
	case r.flows[flow.Stream] <- flow:
	case <-r.ended:
	}
}

// finish sends the rest of the output, and returns how much of the input was read.
func (r *relay) finish() int64 {
	close(r.ended)
	for _, pipe := range r.pipes {
		_ = pipe.SetDeadline(time.Now())
	}
	r.busy.Wait()
	defer r.gauge.Close()
	return max(0, r.written-int64(rawio.Unread(r.gauge)))
}

func (r *relay) inputPipe() (int, error) {
	w, theirs, err := rawio.Pipe(1)
	if err != nil {
		return -1, err
	}
	r.gauge, r.pipes = os.NewFile(uintptr(theirs), "input"), append(r.pipes, w)
	r.busy.Go(func() {
		defer w.Close()
		r.input(w)
	})
	return unix.FcntlInt(uintptr(theirs), unix.F_DUPFD_CLOEXEC, 0)
}

func (r *relay) input(w io.Writer) {
	for {
		var flow wire.Flow
		select {
		case flow = <-r.flows[0]:
		case <-r.ended:
			return
		}
		if flow.Kind == wire.End {
			return
		}
		n, err := w.Write(flow.Bytes)
		if r.written += int64(n); err != nil {
			r.send(wire.Flow{Kind: wire.Refused})
			return
		}
		// Nothing announces that a pipe has become empty.
		for pause := 100 * time.Microsecond; flow.Kind == wire.Lent && rawio.Unread(r.gauge) > 0; pause = min(2*pause, 20*time.Millisecond) {
			select {
			case <-time.After(pause):
			case <-r.ended:
				return
			}
		}
		r.send(wire.Flow{Kind: wire.Passed})
	}
}

func (r *relay) outputPipe(stream int) (int, error) {
	pipe, theirs, err := rawio.Pipe(0)
	if err != nil {
		return -1, err
	}
	r.pipes = append(r.pipes, pipe)
	r.busy.Add(1)
	go func() {
		defer pipe.Close() // if the owner refuses, the command gets SIGPIPE, as it would outside
		err := r.output(stream, pipe, func() { rawio.Resize(pipe, wire.Chunk) })
		if errors.Is(err, os.ErrDeadlineExceeded) {
			if rest, _ := io.ReadAll(rawio.Waiting(pipe, wire.MaxRest)); len(rest) > 0 {
				r.send(wire.Flow{Stream: stream, Bytes: rest})
			}
		}
		if r.busy.Done(); errors.Is(err, os.ErrDeadlineExceeded) {
			// A process that outlives the command may hold the pipe. Let it write on.
			_ = pipe.SetDeadline(time.Time{})
			_, _ = io.Copy(io.Discard, pipe)
		}
	}()
	return theirs, nil
}

// output sends what it reads until that fails, the owner refuses it, or the command ends.
// It calls widen for a command that fills its pipe.
func (r *relay) output(stream int, from io.Reader, widen func()) error {
	for buf := make([]byte, rawio.SmallPipe); ; {
		n, err := from.Read(buf)
		if err != nil {
			return err
		}
		r.send(wire.Flow{Stream: stream, Bytes: buf[:n]})
		if n == rawio.SmallPipe && len(buf) == n {
			buf = make([]byte, wire.Chunk)
			widen()
		}
		select {
		case answer := <-r.flows[stream]:
			if answer.Kind == wire.Refused {
				return nil
			}
		case <-r.ended:
			return os.ErrDeadlineExceeded
		}
	}
}
