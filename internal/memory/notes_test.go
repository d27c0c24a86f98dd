package memory

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"cordon/internal/testenv/fixture"
)

func actions(d Detail) (all []string) {
	for _, c := range d.History {
		all = append(all, strings.TrimSpace(fmt.Sprint(c.Action, " ", c.Source, " ", c.Other)))
	}
	return all
}

func TestATextIsOneNoteHoweverItWasSaved(t *testing.T) {
	s := open(t, newHome(t), "/a", everything)
	first := add(t, s, Draft{Text: "\ufeff café 🚀\r\n'日本語' \"x\"\r\n", Source: ByModel, Session: "s1"})
	same(t, []any{first.Text, first.Scope, first.State, first.Source, first.Session}, []any{"café 🚀\n'日本語' \"x\"", "/a", Current, ByModel, "s1"})
	again, added, err := s.Add(t.Context(), said("cafe\u0301 🚀\n'日本語' \"x\""))
	same(t, []any{again, added, err}, []any{first, false, nil})
	if add(t, s, global(first.Text)).ID == first.ID {
		t.Error("two scopes share a note")
	}
}

func TestInputThatIsRefused(t *testing.T) {
	h, ctx := newHome(t), t.Context()
	s := open(t, h, "/a", usual)
	for text, phrase := range map[string]string{
		" \r\n": "empty", strings.Repeat("x", MaxNote+1): "the limit is 16384", "caf\xe9": "UTF-8", "h\x00i\x00": "UTF-8",
	} {
		fails(t, errOfAdd(s.Add(ctx, said(text))), ErrInvalid, phrase)
		fails(t, s.Vet(text), ErrInvalid, phrase)
	}
	fails(t, errOfAdd(s.Add(ctx, Draft{Text: "nobody's"})), ErrInvalid, "source")
	a, b := add(t, s, said(strings.Repeat("x ", MaxNote/2-1)+"yz")), add(t, s, said("b"))
	same(t, got(s.Search(ctx, "yz", Reach{}, 0)), []Note{a})
	fails(t, errOf(s.Link(ctx, a.ID, b.ID, "one\ntwo", ByUser)), ErrInvalid, "several lines")
	fails(t, errOf(s.Link(ctx, a.ID, a.ID, "", ByUser)), ErrInvalid, "two notes")
	fails(t, errOf(s.Search(ctx, strings.Repeat("x", MaxQuery+1), Reach{}, 0)), ErrInvalid, "the limit is 16384")
	fails(t, errOf(s.Search(ctx, "x", Reach{}, MaxLimit+1)), ErrInvalid, "1 to 1000")
	fails(t, errOf(s.List(ctx, Filter{Limit: -1})), ErrInvalid, "limit")
	for _, bad := range [][]float32{{}, {float32(math.NaN())}, {float32(math.Inf(1))}, make([]float32, MaxDimensions+1)} {
		fails(t, s.SetVectors(ctx, "m", map[string][]float32{a.ID: {1}, b.ID: bad}), ErrInvalid, "embedding model")
	}
	same(t, got(s.Counts(ctx)), Counts{Current: 2})
	for _, workspace := range []string{Global, "relative", "/a/../b", "/a/"} {
		fixture.Fails(t, errOf(Open(ctx, Options{Home: h, Workspace: workspace, Screen: unshielded})), "canonical")
	}
	fixture.Fails(t, errOf(Open(ctx, Options{Home: h, Workspace: "/a"})), "Shield")
}

func TestACorrectionKeepsLinksAndHistory(t *testing.T) {
	s, ctx := open(t, newHome(t), "/a", everything), t.Context()
	old, other := add(t, s, said("port 80")), add(t, s, said("nginx"))
	got(s.Link(ctx, other.ID, old.ID, "listens on", ByUser))
	fails(t, errOf(s.Supersede(ctx, old.ID, said("port 80"))), ErrInvalid, "that text already")
	fails(t, errOf(s.Supersede(ctx, old.ID, global("port 81"))), ErrInvalid, "stays in its note's scope")
	fixed := got(s.Supersede(ctx, old.ID, Draft{Text: "port 8080", Source: ByModel}))
	same(t, got(s.Search(ctx, "port", Reach{}, 0)), []Note{fixed})
	same(t, got(s.Neighbours(ctx, []string{other.ID}, Reach{})), []Link{{other.ID, fixed.ID, "listens on"}})
	d := got(s.Show(ctx, old.ID))
	same(t, []any{d.State, d.SupersededBy, d.Text}, []any{Superseded, fixed.ID, "port 80"})
	same(t, actions(d), []string{"added user", "linked user " + other.ID, "superseded model " + fixed.ID})
	fails(t, errOf(s.Supersede(ctx, old.ID, said("port 1"))), ErrInvalid, "superseded by "+fixed.ID)
	fails(t, errOf(s.Link(ctx, old.ID, other.ID, "", ByUser)), ErrInvalid, "superseded by "+fixed.ID)
	same(t, got(s.Counts(ctx)), Counts{Current: 2, Superseded: 1, Links: 1})

	back := got(s.Supersede(ctx, fixed.ID, said("port 80")))
	same(t, []any{back.ID, back.State, back.SupersededBy}, []any{old.ID, Current, ""})
}

func TestForgettingCanBeUndoneButNotByCapture(t *testing.T) {
	s, ctx := open(t, newHome(t), "/a", usual), t.Context()
	gone, wrong := add(t, s, said("use tabs")), add(t, s, said("use yarn"))
	got(s.Forget(ctx, gone.ID, ByUser))
	got(s.Forget(ctx, gone.ID, ByUser))
	right := got(s.Supersede(ctx, wrong.ID, said("use pnpm")))
	for _, n := range []Note{gone, wrong} {
		captured := Draft{Text: n.Text, Source: ByCapture}
		if _, added, err := s.Add(ctx, captured); added || err != nil {
			t.Errorf("capture added %q: %v", n.Text, err)
		}
		fails(t, errOf(s.Supersede(ctx, right.ID, captured)), ErrInvalid, n.ID)
	}
	same(t, texts(got(s.Search(ctx, "use", Reach{}, 0))), []string{"use pnpm"})
	same(t, got(s.Restore(ctx, gone.ID, ByModel)).State, Current)
	same(t, texts(got(s.Search(ctx, "tabs", Reach{}, 0))), []string{"use tabs"})
	same(t, actions(got(s.Show(ctx, gone.ID))), []string{"added user", "forgotten user", "restored model"})

	got(s.Forget(ctx, wrong.ID, ByUser))
	same(t, got(s.Restore(ctx, wrong.ID, ByUser)).State, Superseded)
	same(t, got(s.Restore(ctx, wrong.ID, ByUser)).State, Current)
}

func TestAnyUniqueStartOfAnIDWillDo(t *testing.T) {
	s, ctx := open(t, newHome(t), "/a", usual), t.Context()
	seen, shared := map[byte]bool{}, ""
	var n Note
	for i := 0; shared == ""; i++ {
		if n = add(t, s, said(fmt.Sprint(i))); seen[n.ID[0]] {
			shared = n.ID[:1]
		}
		seen[n.ID[0]] = true
	}
	same(t, got(s.Show(ctx, " "+strings.ToUpper(n.ID[:9])+"\n")).Note, n)
	fails(t, errOf(s.Forget(ctx, shared, ByUser)), ErrInvalid, "give more of it")
	fails(t, errOf(s.Forget(ctx, "", ByUser)), ErrInvalid, "empty")
	for _, id := range []string{"%", "*", "_", "' OR 1 --", n.ID + "0", n.ID + "\x00", "\x00", "\x1b[2J", strings.Repeat("a", 1<<20)} {
		err := errOf(s.Forget(ctx, id, ByUser))
		if fails(t, err, ErrNotFound); len(err.Error()) > 200 || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("the error is %q", err)
		}
	}
	l := propose(t, s, "", "a lesson")
	same(t, []bool{IsLesson(l.ID), IsLesson("l3"), IsLesson(n.ID)}, []bool{true, true, false})
	same(t, got(s.Lesson(ctx, strings.ToLower(l.ID[:3]))), l)
	fails(t, errOf(s.Show(ctx, l.ID)), ErrNotFound, "a lesson's id")
	fails(t, errOf(s.Lesson(ctx, n.ID)), ErrNotFound, "starts with L")
}

func TestVectorsAreStreamedByModel(t *testing.T) {
	s, ctx := open(t, newHome(t), "/a", usual), t.Context()
	a, b, c := add(t, s, said("a")), add(t, s, said("b")), add(t, s, said("c"))
	same(t, got(s.UnembeddedAfter(ctx, "m", a.ID, 1)), []Note{b})
	fixture.Must(t, s.SetVectors(ctx, "m", map[string][]float32{a.ID: {1, -2.5, 3}, b.ID: {4}, c.ID: {5}}))
	fixture.Must(t, s.SetVectors(ctx, "other", map[string][]float32{c.ID: {6}}))
	var streamed []string
	fixture.Must(t, s.Vectors(ctx, "m", Reach{}, func(id string, v []float32) error {
		streamed = append(streamed, fmt.Sprint(got(s.Show(ctx, id)).Text, v)) // the store stays usable meanwhile
		return nil
	}))
	same(t, streamed, []string{"a[1 -2.5 3]", "b[4]"})
	stop := errors.New("stop")
	same(t, s.Vectors(ctx, "m", Reach{}, func(string, []float32) error { return stop }), stop)
}

func TestVectorsAreNotSortedFirst(t *testing.T) {
	rows := got(open(t, populated(t), "/a", usual).idle[0].QueryContext(t.Context(), "EXPLAIN QUERY PLAN "+selectVectors, "m", false))
	defer rows.Close()
	for rows.Next() {
		var step string
		if fixture.Must(t, rows.Scan(new(int), new(int), new(int), &step)); strings.Contains(step, "TEMP") {
			t.Errorf("the plan has the step %q", step)
		}
	}
	fixture.Must(t, rows.Err())
}
