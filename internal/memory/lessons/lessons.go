// Package lessons is the life of a lesson: proposed from evidence, reviewed by a person, given to a model, and pruned.
//
// Evidence is checked when it is cited and when a lesson is approved, not for each prompt.
// It shows that the work took place. Whether the advice follows from it is for the reviewer to judge.
package lessons

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cordon/internal/evidence"
	"cordon/internal/journal"
	"cordon/internal/memory"
	"cordon/runner"
)

// MaxText is the size in bytes of the longest lesson, which with its citation still fits in a prompt.
const MaxText = 800

const (
	day              = 24 * time.Hour
	approvedLifetime = 180 * day
	otherLifetime    = 30 * day
)

// Expires is when a lesson becomes stale.
func Expires(l memory.Lesson) time.Time {
	since := l.Reviewed
	if l.Review == memory.Proposed || since.IsZero() {
		since = l.Created
	}
	if l.Review == memory.Approved {
		return since.Add(approvedLifetime)
	}
	return since.Add(otherLifetime)
}

// Stale reports whether a lesson is past its lifetime.
func Stale(l memory.Lesson, now time.Time) bool { return !now.Before(Expires(l)) }

// Book is the lessons that one workspace may use.
type Book struct {
	Store     *memory.Store
	Runner    *runner.Runner // whose home has the evidence
	Workspace string
	Now       time.Time
}

// cite opens a bundle that can speak for or against a lesson of the scope.
func (b Book) cite(ctx context.Context, bundle, scope string) (evidence.Cited, error) {
	c, err := evidence.Cite(ctx, b.Runner, bundle)
	if err == nil && scope != memory.Global && !c.Of(scope) {
		return c, fmt.Errorf("%s is of work outside %s, and only a global lesson can cite that; cite it in its own workspace", c.ID, scope)
	}
	return c, err
}

// Propose stores a lesson for review, with text or else what the bundle teaches.
// If the scope has that lesson already, it returns that one, and added is false.
func (b Book) Propose(ctx context.Context, bundle, text string, global bool) (_ memory.Lesson, added bool, _ error) {
	scope := b.Workspace
	if global {
		scope = memory.Global
	} else if scope == "" {
		return memory.Lesson{}, false, errors.New("this is no workspace; go to the project that the evidence is of, or use --global")
	}
	c, err := b.cite(ctx, bundle, scope)
	if err != nil {
		return memory.Lesson{}, false, err
	}
	if text = oneLine(strings.TrimPrefix(text, "\ufeff")); text == "" {
		if text, err = Derive(c); err != nil {
			return memory.Lesson{}, false, fmt.Errorf("%s %w", c.ID, err)
		}
	} else if len(text) > MaxText {
		return memory.Lesson{}, false, fmt.Errorf("the lesson has %d bytes, and a prompt has room for %d; shorten it, and keep the details in a note", len(text), MaxText)
	}
	all, err := b.Store.Lessons(ctx, memory.Reach{})
	if err != nil {
		return memory.Lesson{}, false, err
	}
	// The key has the evidence, so that a rejection does not bar what other work shows later.
	l := memory.Lesson{Scope: scope, Key: journal.Hash(strings.ToLower(text), c.ID), Text: text, Evidence: []string{c.ID}, Created: b.Now}
	for _, other := range all {
		if other.Scope == scope && strings.EqualFold(other.Text, text) && other.Review != memory.Rejected && !Stale(other, b.Now) {
			return other, false, nil
		}
	}
	if l, added, err = b.Store.Propose(ctx, l); err == nil && l.Review == memory.Rejected {
		err = fmt.Errorf("lesson %s says the same from the same evidence, and was rejected; cite other evidence, or give a better text", l.ID)
	}
	return l, added, err
}

// Approve lets a lesson into prompts, or renews it and clears its regressions. Its evidence must still verify.
func (b Book) Approve(ctx context.Context, l memory.Lesson) (memory.Lesson, error) {
	for _, bundle := range l.Evidence {
		if _, err := b.cite(ctx, bundle, l.Scope); err != nil {
			return l, fmt.Errorf("lesson %s cannot be approved without its evidence: %w", l.ID, err)
		}
	}
	return b.Store.ReviewLesson(ctx, l.ID, memory.Approved, b.Now)
}

// Reject keeps a lesson out of prompts for good.
func (b Book) Reject(ctx context.Context, l memory.Lesson) (memory.Lesson, error) {
	if l.Review == memory.Rejected {
		return l, nil
	}
	return b.Store.ReviewLesson(ctx, l.ID, memory.Rejected, b.Now)
}

// Suppress records a bundle as a regression, which keeps a lesson out of prompts until it is approved again.
func (b Book) Suppress(ctx context.Context, l memory.Lesson, bundle string) (memory.Lesson, error) {
	c, err := b.cite(ctx, bundle, l.Scope)
	if err != nil {
		return l, err
	} else if slices.Contains(l.Evidence, c.ID) {
		return l, fmt.Errorf("lesson %s rests on %s; cite later work that speaks against it, or reject it", l.ID, c.ID)
	}
	return b.Store.NoteRegression(ctx, l.ID, c.ID)
}

// Prune removes the stale lessons of each scope that policy lets it change, or with dryRun only lists them.
// It also counts those that it can read and must leave.
func (b Book) Prune(ctx context.Context, dryRun bool) (pruned []memory.Lesson, left int, err error) {
	goes := func(l memory.Lesson) bool {
		stale, writable := Stale(l, b.Now), b.Store.Writable(l.Scope)
		if stale && !writable {
			left++
		}
		return stale && writable
	}
	if dryRun {
		pruned, err = b.Store.Lessons(ctx, memory.Reach{AllProjects: true})
		pruned = slices.DeleteFunc(pruned, func(l memory.Lesson) bool { return !goes(l) })
	} else {
		pruned, err = b.Store.DeleteLessons(ctx, goes)
	}
	return pruned, left, err
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
