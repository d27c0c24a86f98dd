package memory

import (
	"fmt"
	"testing"
	"time"

	"cordon/internal/testenv/fixture"
)

func TestAProposalCannotApproveItselfOrReplaceAnother(t *testing.T) {
	s, ctx := open(t, newHome(t), "/a", usual), t.Context()
	fails(t, errOfAdd(s.Propose(ctx, Lesson{Text: "no evidence"})), ErrInvalid, "cites 0")
	l, added, err := s.Propose(ctx, Lesson{ID: "L1", Key: "k", Text: "first", Review: Approved, Reviewed: time.Now(), Evidence: []string{"e1"}})
	same(t, []any{l.Scope, l.Review, l.Reviewed.IsZero(), len(l.ID), added, err}, []any{"/a", Proposed, true, 13, true, nil})
	fails(t, errOf(s.ReviewLesson(ctx, l.ID, Proposed, time.Now())), ErrInvalid, "approved or rejected")
	got(s.NoteRegression(ctx, l.ID, "r"))
	rejected := got(s.ReviewLesson(ctx, l.ID, Rejected, time.Now()))
	same(t, []any{rejected.Review, rejected.Regressions}, []any{Rejected, []string{"r"}})
	again, added, err := s.Propose(ctx, Lesson{Key: "k", Text: "second", Evidence: []string{"e2"}})
	same(t, []any{again, added, err}, []any{rejected, false, nil})
}

func TestEachScopeHasItsOwnLimitOfLessons(t *testing.T) {
	h, ctx := newHome(t), t.Context()
	s := open(t, h, "/a", everything)
	first := propose(t, s, "", "first")
	got(s.idle[0].ExecContext(t.Context(), fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO lessons SELECT 'Lx' || i, 1, i, 'x', 'proposed', '[]', '[]', 0, NULL FROM n`, MaxLessons)))
	propose(t, s, "", "the last")
	fails(t, errOfAdd(s.Propose(ctx, Lesson{Text: "one more", Evidence: []string{"e"}})), ErrInvalid, "500 lessons", "prune")
	same(t, propose(t, s, "", "first"), first)
	propose(t, s, Global, "global")
	propose(t, open(t, h, "/b", usual), "", "theirs")
	got(s.DeleteLessons(ctx, func(l Lesson) bool { return l.ID == first.ID }))
	propose(t, s, "", "one more")
}

func TestNoLessonIsRenewedBetweenItsChoiceAndItsDeletion(t *testing.T) {
	h, ctx := newHome(t), t.Context()
	s := open(t, h, "/a", usual)
	l, other := propose(t, s, "", "old"), open(t, h, "/a", usual)
	got(other.idle[0].ExecContext(ctx, "PRAGMA busy_timeout = 0"))
	deleted := got(s.DeleteLessons(ctx, func(Lesson) bool {
		fixture.Fails(t, errOf(other.ReviewLesson(ctx, l.ID, Approved, moment(1))), "locked")
		return true
	}))
	same(t, deleted, []Lesson{l})
}

func TestARejectionIsFinal(t *testing.T) {
	s, ctx := open(t, newHome(t), "/a", usual), t.Context()
	l := got(s.ReviewLesson(ctx, propose(t, s, "", "bad").ID, Rejected, moment(1)))
	fails(t, errOf(s.ReviewLesson(ctx, l.ID, Approved, moment(2))), ErrInvalid, "final")
}
