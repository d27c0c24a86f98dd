package boxinit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"cordon/internal/wire"
)

const controlFD = 3

type conn = wire.Conn[wire.Event, wire.Request]

// Serve runs the box on the control socket that the engine passed, and returns when the box has ended.
// The caller must hold the main thread: commands inherit their limits from the one thread that starts them.
func Serve() error {
	// Everything below signals and remounts without restraint, which is safe only in a box.
	if os.Getpid() != 1 {
		return errors.New("this is not the first process of a box; use `cordon run`")
	}
	if err := unix.CloseRange(controlFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close inherited descriptors: %w", err)
	}
	c := &conn{FD: controlFD}
	first, fds, err := c.Receive()
	if errors.Is(err, io.EOF) || first.Close {
		return nil // the owner left before there was a box
	} else if err != nil || first.Setup == nil {
		return errors.Join(errors.New("read the box's description"), err)
	}
	if first.Setup.TaskLists == 0 {
		return serve(c, first, fds)
	}
	// With the main thread outside it, this process is never the one that a full cgroup kills.
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- serve(c, first, fds)
	}()
	return <-done
}

func serve(c *conn, first wire.Request, fds []int) error {
	s, err := setUp(c, first.Setup, fds)
	if err != nil {
		return c.Send(failure(first.ID, err))
	}
	s.send(wire.Event{ID: first.ID})
	return s.run()
}

func setUp(c *conn, setup *wire.Setup, fds []int) (*supervisor, error) {
	defer wire.CloseAll(fds)
	if err := buildRoot(setup.Spec, setup.Trees, fds[setup.TaskLists:]); err != nil {
		return nil, err
	}
	if err := configureNamespaces(); err != nil {
		return nil, err
	}
	if err := dropPrivileges(); err != nil {
		return nil, err
	}
	s, err := newSupervisor(c, setup)
	if err != nil {
		return nil, err
	}
	return s, confine(setup, fds[:setup.TaskLists])
}

func failure(id uint64, err error) wire.Event {
	event := wire.Event{ID: id, Err: err.Error()}
	errors.As(err, &event.Errno)
	return event
}
