package boxinit

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"cordon/internal/wire"
)

const controlFD = 3

type conn = wire.Conn[wire.Event, wire.Request]

// Serve runs the box on the control socket that the engine passed. It returns when the box has ended.
func Serve() error {
	// Everything below signals and remounts without restraint, which is safe only in a box.
	if os.Getpid() != 1 {
		return errors.New("this is not the first process of a box; use `cordon run`")
	}
	// Commands inherit their cgroup and Landlock domain from the one thread that starts them.
	// The caller holds the main thread, so this process is never the one that a full cgroup kills.
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- serve()
	}()
	return <-done
}

func serve() error {
	if err := unix.CloseRange(controlFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close inherited descriptors: %w", err)
	}
	c, err := wire.NewConn[wire.Event, wire.Request](controlFD)
	if err != nil {
		return err
	}
	s := newSupervisor(c)
	first, fds, err := c.Receive()
	if err != nil || first.Setup == nil {
		return nil //nolint:nilerr // the owner left before there was a box
	}
	if err := s.setUp(first.Setup, fds); err != nil {
		return c.Send(failure(first.ID, err))
	}
	if err := c.Send(wire.Event{ID: first.ID}); err != nil {
		return nil //nolint:nilerr // likewise
	}
	return s.run()
}

func (s *supervisor) setUp(setup *wire.Setup, fds []int) error {
	defer wire.CloseAll(fds)
	s.setup = setup
	if err := buildRoot(setup.Spec, setup.Trees, fds[setup.TaskLists:]); err != nil {
		return err
	}
	if err := configureNamespaces(); err != nil {
		return err
	}
	if err := dropPrivileges(); err != nil {
		return err
	}
	if err := startThreads(); err != nil {
		return err
	}
	return confine(setup, fds[:setup.TaskLists])
}

func failure(id uint64, err error) wire.Event {
	event := wire.Event{ID: id, Err: err.Error()}
	errors.As(err, &event.Errno)
	return event
}

// startThreads gives the Go runtime all the threads it will need. It keeps idle ones for good,
// and would crash if it had to start one while a fork bomb holds the process limit.
func startThreads() error {
	var parked, release sync.WaitGroup
	release.Add(1)
	defer release.Done()
	for {
		var tasks syscall.Stat_t
		if err := syscall.Stat("/proc/self/task", &tasks); err != nil {
			return fmt.Errorf("count threads: %w", err)
		}
		if tasks.Nlink-2 >= wire.InitThreads {
			return nil
		}
		parked.Add(1)
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			parked.Done()
			release.Wait()
		}()
		parked.Wait()
	}
}
