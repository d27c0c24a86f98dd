package runner

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"cordon/internal/gitstep"
	"cordon/internal/hold"
	"cordon/policy"
)

// patrolEvery is how often the workspace is looked at while a process runs on between steps.
const patrolEvery = 250 * time.Millisecond

// SharedBox keeps /tmp and background processes from one step to the next. It is safe for concurrent use.
//
// Each step is still decided, recorded and arranged by itself. If its arrangement differs from the open box's,
// as when a secret file has appeared, or if that box has died, it gets a new one and a notice.
type SharedBox struct {
	notify func(string)

	mu      sync.Mutex
	current *tenancy
	pending []string // notices for the next step
	closed  bool
}

// tenancy is one open sandbox.
type tenancy struct {
	opener      *Box // it holds the image, the dependencies and the stage
	arrangement arrangement
	patrol      *time.Timer

	users   int
	starts  int
	resting bool // no process has run since the guard's areas were found unchanged
}

// lease is one step's use of a tenancy.
type lease struct {
	*tenancy
	shared *SharedBox
	// quietAt is the tenancy's starts when this step found no process left, or 0.
	quietAt int
	clean   bool // the step left the guard's areas as they were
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
		now, err := b.arrange(ctx, "")
		if _, dead := t.opener.box.Busy(); dead != nil {
			s.retire(dead.Error())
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
	return nil
}

func (s *SharedBox) open(ctx context.Context, b *Box) error {
	b.runner.sweep(ctx, b.Setting, b.venue)
	a, err := b.arrange(ctx, "")
	if err == nil {
		err = b.openWith(ctx, b.engine, a)
	}
	if err != nil {
		return err
	}
	t := &tenancy{opener: b, arrangement: a}
	t.patrol = time.AfterFunc(patrolEvery, func() { s.review(nil) })
	s.current = t
	return nil
}

func (a arrangement) same(b arrangement) bool {
	return reflect.DeepEqual(a.own, b.own) && reflect.DeepEqual(a.protection, b.protection)
}

// sameVenue leaves out what each command gets anew. An image that Cordon has just pinned is no change, though policy's digest shows one.
func (b *Box) sameVenue(other *Box) bool {
	venue := func(b *Box) policy.Execution {
		e := b.Policy.Execution
		if e.Timeout, e.PassEnv = 0, nil; b.image != nil {
			e.Image = b.image.Digest
		}
		return e
	}
	return reflect.DeepEqual(venue(b), venue(other))
}

// alone reports whether every process is gone, so that what the step finds afterwards is final.
func (l *lease) alone() bool {
	l.shared.mu.Lock()
	defer l.shared.mu.Unlock()
	if busy, err := l.opener.box.Busy(); l.users == 1 && !busy && err == nil {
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
	case quiet && l.clean:
		l.rest()
	case !quiet && !l.clean:
		s.retire("a process in it changed a protected file")
	}
	l.patrol.Reset(patrolEvery)
}

func (t *tenancy) rest() {
	t.resting = true
	t.opener.box.Rest()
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
	busy, dead := b.box.Busy()
	now, err := (&Box{Setting: b.Setting, venue: b.venue, runner: b.runner, readOnly: b.readOnly}).protect("")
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
	if b.plan != nil && !t.resting {
		guard := b.plan.Guard
		var matchErr error
		guard.Areas, matchErr = b.plan.Areas()
		held, undoErr := hold.Undo(guard)
		err = errors.Join(err, reportHeld(func(notice string) {
			s.notify(notice) // the next step may be hours away
			s.pending = append(s.pending, notice)
		}, held, errors.Join(matchErr, undoErr)))
	}
	b.box = nil
	return errors.Join(err, b.close())
}

func (s *SharedBox) fail(err error) {
	if err != nil {
		s.notify(err.Error())
		s.pending = append(s.pending, err.Error())
	}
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
