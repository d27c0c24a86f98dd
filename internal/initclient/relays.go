package initclient

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"sync"
	"syscall"

	"cordon/internal/wire"
	"cordon/sandbox"
)

// relays carry a command's streams. Their stops run once it is gone.
type relays struct {
	stops []func(final wire.Event) error
	// giveUp stops waiting for a reader of the output that has stalled.
	giveUp func()
	gaveUp <-chan struct{}
}

func newRelays() *relays {
	gaveUp := make(chan struct{})
	return &relays{gaveUp: gaveUp, giveUp: sync.OnceFunc(func() { close(gaveUp) })}
}

func (e *relays) finish(final wire.Event) error {
	var errs []error
	for _, stop := range e.stops {
		errs = append(errs, stop(final))
	}
	return errors.Join(errs...)
}

// written waits for an output's relay to say how it ended.
func (e *relays) written(copied <-chan error) error {
	select {
	case err := <-copied:
		if err != nil && !errors.Is(err, syscall.EPIPE) {
			return fmt.Errorf("write the command's output: %w", err)
		}
	case <-e.gaveUp:
	}
	return nil
}

// plan numbers a command's streams as Start.Streams does for a byte stream.
func plan(cmd sandbox.Command) [4]int {
	streams := [4]int{3: wire.NoFile}
	for i, stream := range []any{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		switch streams[i] = i; {
		case stream == nil:
			streams[i] = wire.NoFile
		case cmd.Terminal != nil && stream == any(cmd.Terminal):
			streams[i] = wire.OnTerminal
		case i == 2 && reflect.TypeOf(stream).Comparable() && stream == any(cmd.Stdout):
			streams[i] = 1 // one pipe keeps their order
		}
	}
	if streams[0] == wire.OnTerminal {
		streams[3] = wire.OnTerminal
	}
	return streams
}

// destination is where stream 1 or 2 goes.
func destination(cmd sandbox.Command, stream int) (tapped, plain io.Writer) {
	route, plain := sandbox.ToStdout, cmd.Stdout
	if stream == 2 {
		route, plain = sandbox.ToStderr, cmd.Stderr
	} else if plan(cmd)[2] == 1 {
		route = sandbox.ToBoth
	}
	return cmd.Tapped(route, plain), plain
}

// inputKind returns the file behind r and its type, or fs.ModeIrregular.
func inputKind(r io.Reader) (*os.File, fs.FileMode) {
	f, _ := r.(*os.File)
	if info, err := f.Stat(); err == nil {
		return f, info.Mode().Type()
	}
	return nil, fs.ModeIrregular
}

// exactInput is how much of a pipe is relayed without reading ahead. That costs a wake-up for each
// piece, and a command that reads more than this is reading in blocks anyway.
const exactInput = 4 << 20
