package boxinit

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/hold"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// supervisor owns the box's processes. One goroutine runs it, so nothing here needs a lock.
type supervisor struct {
	conn     *conn
	setup    *wire.Setup
	children chan os.Signal
	commands map[int]*command // by process id
	guard    *guard
	breach   string // once set, no command starts
}

type command struct {
	id         uint64
	deadline   time.Time
	keepOthers bool
	verdict    sandbox.Result // why cordon-init ended it, if it did
}

type request struct {
	wire.Request
	fds []int
}

func newSupervisor(c *conn) *supervisor {
	s := &supervisor{conn: c, children: make(chan os.Signal, 1), commands: map[int]*command{}}
	signal.Notify(s.children, unix.SIGCHLD)
	return s
}

func (s *supervisor) run() error {
	requests := make(chan request)
	go func() {
		defer close(requests)
		for {
			r, fds, err := s.conn.Receive()
			if err != nil {
				return
			}
			requests <- request{r, fds}
		}
	}()
	s.guard = newGuard(s.setup.Spec)
	tick := time.NewTimer(firstTick)
	for {
		select {
		case r, ok := <-requests:
			if !ok || r.Close {
				return s.finish(!ok)
			}
			s.handle(r)
			tick.Reset(0)
		case <-s.children:
			s.reap()
		case <-s.guard.changed:
			s.checkGuard()
		case <-tick.C:
			tick.Reset(s.patrol())
		}
	}
}

// finish ends every process. An owner that died cannot look at what they left, so that happens here.
func (s *supervisor) finish(orphaned bool) error {
	s.endAll()
	if !orphaned {
		return nil
	}
	_, err := hold.Undo(s.setup.Spec.Guard)
	return err
}

func (s *supervisor) handle(r request) {
	defer wire.CloseAll(r.fds)
	switch {
	case r.Start != nil:
		s.start(r)
	case r.Terminal:
		ends, err := openTerminal()
		if err != nil {
			s.send(failure(r.ID, fmt.Errorf("open a terminal: %w", err)))
			return
		}
		s.send(wire.Event{ID: r.ID}, ends...)
		wire.CloseAll(ends)
	case r.Signal == unix.SIGSTOP || r.Signal == unix.SIGCONT:
		_ = unix.Kill(-1, r.Signal)
	default:
		for pid, c := range s.commands {
			if c.id == r.ID {
				signalCommand(pid, r.Signal)
			}
		}
	}
}

// send ignores a failure: the reader sees the same broken connection and ends the box.
func (s *supervisor) send(event wire.Event, fds ...int) { _ = s.conn.Send(event, fds...) }

func (s *supervisor) start(r request) {
	if s.checkGuard(); s.breach != "" {
		s.send(wire.Event{ID: r.ID, Result: sandbox.Result{Cause: sandbox.Breached, Detail: s.breach}})
		return
	}
	pid, refusal, err := execute(r.Start, r.fds)
	switch {
	case err != nil:
		s.send(failure(r.ID, err))
	case pid == 0:
		s.send(wire.Event{ID: r.ID, Result: refusal})
	default:
		s.commands[pid] = &command{id: r.ID, deadline: time.Now().Add(r.Start.Timeout), keepOthers: r.Start.KeepOthers}
	}
}

func signalCommand(pid int, sig syscall.Signal) {
	_ = unix.Kill(-pid, sig)
	if group, err := unix.Getpgid(pid); err == nil && group != pid {
		_ = unix.Kill(pid, sig) // it has left its own group
	}
}

// reap collects the processes that have ended or stopped.
func (s *supervisor) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED|unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if pid <= 0 {
			return
		}
		switch c := s.commands[pid]; {
		case c == nil:
		case status.Stopped():
			s.send(wire.Event{ID: c.id, Stopped: true})
		default:
			delete(s.commands, pid)
			if !c.keepOthers {
				s.endAll()
			}
			s.report(c, status)
		}
	}
}

// endAll kills every process in the box and waits until none is left.
func (s *supervisor) endAll() {
	_ = unix.Kill(-1, unix.SIGKILL)
	ended := map[*command]unix.WaitStatus{}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			break
		}
		if c := s.commands[pid]; c != nil && !status.Stopped() {
			delete(s.commands, pid)
			ended[c] = status
		}
	}
	for c, status := range ended {
		s.report(c, status)
	}
}

func (s *supervisor) report(c *command, status unix.WaitStatus) {
	result := c.verdict
	if result.Status = status.ExitStatus(); status.Signaled() {
		result.Signal, result.Status = status.Signal(), 128+int(status.Signal())
	}
	// A protection that went a moment ago still counts against the command.
	if breach := s.guard.check(); breach != "" && result.Cause == sandbox.Exited {
		result.Cause, result.Detail = sandbox.Breached, breach
	}
	s.send(wire.Event{ID: c.id, Result: result})
}

// condemn ends every process, and gives each command this verdict.
func (s *supervisor) condemn(verdict sandbox.Result) {
	for _, c := range s.commands {
		c.verdict = verdict
	}
	s.endAll()
}

func (s *supervisor) checkGuard() {
	if s.breach == "" {
		if s.breach = s.guard.check(); s.breach != "" {
			s.condemn(sandbox.Result{Cause: sandbox.Breached, Detail: s.breach})
		}
	}
}

const (
	firstTick   = 5 * time.Millisecond
	longestTick = 250 * time.Millisecond
)

// patrol enforces what no event announces, and says how soon it must run again.
func (s *supervisor) patrol() time.Duration {
	s.checkGuard()
	next := s.guard.interval()
	if s.setup.Enforcement.Memory == sandbox.Watchdog {
		room, err := memoryRoom(s.setup.Spec)
		if err != nil {
			s.condemn(sandbox.Result{Cause: sandbox.Breached, Detail: "memory use could not be measured: " + err.Error()})
		} else if room < 0 {
			s.condemn(sandbox.Result{Cause: sandbox.OutOfMemory})
		}
		next = min(next, max(firstTick, timeToFill(room)))
	}
	for pid, c := range s.commands {
		if left := time.Until(c.deadline); left > 0 {
			next = min(next, left)
		} else if c.verdict.Cause == sandbox.Exited {
			c.verdict.Cause = sandbox.TimedOut
			if signalCommand(pid, unix.SIGKILL); !c.keepOthers {
				s.endAll()
			}
		}
	}
	return next
}
