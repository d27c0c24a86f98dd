package runner

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"cordon/internal/gitstep"
	"cordon/sandbox"
)

// patrolEvery is how often the workspace is looked at while a process runs on between steps.
const patrolEvery = 250 * time.Millisecond

// SharedBox keeps /tmp and background processes from one step to the next. It is safe for concurrent use.
//
// Each step is still decided, recorded and arranged by itself. If its arrangement differs from the open box's,
// as when a secret file has appeared, or if that box has died, it gets a new one and a notice.
type SharedBox struct {
	notify func(string)
	held   heldNames

	mu       sync.Mutex
	current  *tenancy
	gitSteps []*Box   // those that run beside it, and have yet to look at the protected places
	pending  []string // notices for the next step
	closed   bool
}

// lease is one step's use of a tenancy.
type lease struct {
	*tenancy
	shared *SharedBox
	// quietAt is the tenancy's starts when this step found no process left, or 0.
	quietAt int
	soleAt  int    // likewise when it began, if no other step was in the box
	last    bool   // its command ended with no other process there
	clean   bool   // the step left the guard's areas as they were
	spent   string // why no further step should run in the box, or ""
}

// ended notes how the step's command ended, and whether the box failed to run it.
func (l *lease) ended(result sandbox.Result, failed bool) {
	// Full scratch space or leftover processes would fail every later command too, even one that clears them.
	if l.last = result.Last; result.Cause == sandbox.OutOfMemory {
		l.spent = "it ran out of memory"
	} else if failed {
		l.spent = "it could not run a command"
	}
}

// Share returns a box for Step.Shared, which the first such step opens. The caller closes it once they have all ended.
func (r *Runner) Share() *SharedBox { return &SharedBox{notify: r.config.Notify} }

func (op *operation) canShare(b *Box) bool {
	if b.access != gitstep.NotGit || b.verifier {
		return false
	}
	rule := stagedBy(b.Policy, op.step)
	if rule != "" && op.step.Stage == "" {
		op.config.Notify("/tmp and background processes end with each command, which needs a stage of its own because of " + rule)
		op.step.Shared.evict("policy has changed")
		return false
	}
	return true
}

// admit gives b the open sandbox, or opens one.
func (s *SharedBox) admit(ctx context.Context, b *Box) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.tell(b.runner.config.Notify)
	if s.closed {
		return errors.New("the box is closed")
	}
	if t := s.current; t != nil {
		health := make(chan error, 1)
		go func() { _, dead := t.unfit(); health <- dead }()
		now, err := b.arrange(ctx, "")
		if dead := <-health; dead != nil {
			s.retire(dead.Error())
		} else if err != nil && ctx.Err() != nil {
			return err
		} else if !b.sameVenue(t.opener) {
			s.retire("the engine, the image or a limit has changed")
		} else if err != nil || !now.same(t.arrangement) {
			s.retire("the protected files, the hidden files or the dependencies have changed")
		}
	}
	if s.current == nil {
		if err := s.open(ctx, b); err != nil {
			return err
		}
	}
	t := s.current
	t.users, t.starts, t.resting = t.users+1, t.starts+1, false
	b.box, b.lease = t.opener.box, &lease{tenancy: t, shared: s, clean: true}
	if t.users == 1 {
		b.lease.soleAt = t.starts
	}
	return nil
}

func (s *SharedBox) open(ctx context.Context, b *Box) error {
	b.runner.sweep(ctx, b.Setting, b.venue)
	a, err := b.arrange(ctx, "")
	if err != nil {
		return err
	}
	t := newTenancy(b, a)
	if err := b.openWith(ctx, b.engine, a); err != nil {
		return err
	}
	t.patrol = time.AfterFunc(patrolEvery, func() { s.review(nil) })
	s.current = t
	return nil
}

// alone reports whether every process is gone, so that what the step finds afterwards is final.
func (l *lease) alone() bool {
	l.shared.mu.Lock()
	defer l.shared.mu.Unlock()
	if l.last && l.soleAt == l.starts { // which spares the question
		l.quietAt = l.starts
	} else if busy, err := l.opener.box.Busy(); l.users == 1 && !busy && err == nil {
		l.quietAt = l.starts
	}
	return l.quietAt != 0
}

// leave ends a step's lease.
func (s *SharedBox) leave(b *Box) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.tell(b.runner.config.Notify)
	l := b.lease
	if l.users--; b != l.opener {
		b.box = nil
		s.fail(b.close())
	}
	switch quiet := l.quietAt == l.starts; {
	case l.tenancy != s.current:
		s.fail(s.endIfUnused(l.tenancy))
	case l.spent != "":
		s.retire(l.spent)
	case quiet && l.clean:
		l.rest()
	case !quiet && !l.clean:
		s.retire("a process in it changed a protected file")
	}
	l.patrol.Reset(patrolEvery)
}

// review looks at the workspace between steps, since a background process can plant a file or read a new secret at any time.
// It also keeps a box that only waits from holding on to links that the user has changed. With notify, it passes its notices on.
func (s *SharedBox) review(notify func(string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if notify != nil {
		defer s.tell(notify)
	}
	t := s.current
	if t == nil || t.users > 0 || t.opener.plan == nil || t.resting && len(t.opener.plan.LooseLinks) == 0 {
		return
	}
	b := t.opener
	busy, dead := t.unfit()
	again := &Box{Setting: b.Setting, venue: b.venue, runner: b.runner, readOnly: b.readOnly}
	now, err := again.protect("")
	if err == nil && b.fence != nil {
		err = again.confine(context.Background(), &now, b.Workspace.Root)
	}
	switch {
	case dead != nil:
		s.retire(dead.Error())
		return
	case err != nil || !reflect.DeepEqual(now.protection, t.arrangement.protection):
		s.retire("the protected or the hidden files have changed")
		return
	case !busy:
		t.rest()
	}
	t.patrol.Reset(patrolEvery)
}

// beside tells the box of a Git step that is about to run. The step calls ended before it looks at the protected places.
// If they have changed, the box's processes are gone by then, so that what the step accepts there stays as it is.
func (s *SharedBox) beside(git *Box) (ended func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gitSteps = append(s.gitSteps, git)
	return func() {
		s.review(git.runner.config.Notify)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.gitSteps = slices.DeleteFunc(s.gitSteps, func(b *Box) bool { return b == git })
	}
}

// evict retires the current box, if there is one.
func (s *SharedBox) evict(why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.retire(why)
	}
}

// retire lets no further step into the current box.
func (s *SharedBox) retire(why string) {
	t := s.current
	s.current = nil
	s.pending = append(s.pending, "the shell's box was closed, with its /tmp and its background processes, because "+why)
	s.fail(s.endIfUnused(t))
}

// endIfUnused ends every process, and sets aside what they left in protected places.
func (s *SharedBox) endIfUnused(t *tenancy) error {
	if t.users > 0 {
		return nil
	}
	t.patrol.Stop()
	b := t.opener
	err := b.box.Close()
	held, undoErr := t.undo(s.gitSteps, &s.held)
	err = errors.Join(err, reportHeld(s.report, held, undoErr))
	b.box = nil
	return errors.Join(err, b.close())
}

func (s *SharedBox) fail(err error) {
	if err != nil {
		s.report(err.Error())
	}
}

func (s *SharedBox) report(notice string) {
	s.notify(notice) // the next step may be hours away
	s.pending = append(s.pending, notice)
}

func (s *SharedBox) tell(notify func(string)) {
	for _, notice := range s.pending {
		notify(notice)
	}
	s.pending = nil
}

// Close ends every process in the box, and sets aside what they left in protected places.
func (s *SharedBox) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.current
	if s.current, s.closed = nil, true; t == nil {
		return nil
	}
	return s.endIfUnused(t)
}
