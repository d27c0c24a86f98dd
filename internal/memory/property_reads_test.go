package memory

import (
	"cmp"
	"errors"
	"slices"

	"pgregory.net/rapid"
)

func (s step) show() {
	id, n, missing := s.pick()
	d, err := s.store.Show(s.ctx, id)
	if errors.Is(missing, ErrNotFound) {
		s.equal(err, errOf(s.nothing.Show(s.ctx, id)))
	}
	if !s.went(err, missing) {
		return
	}
	s.equal(timeless(d.Note), n.Note)
	s.equal(d.Links, s.linksWhere(func(l modelLink) bool { return l.from == n || l.to == n }))
	seen := where(n.history, func(c modelChange) bool { return c.other == nil || s.reaches(c.other.Scope, true) })
	s.equal(each(d.History, func(c Change) string { return c.Action + c.Other }),
		each(seen, func(c modelChange) string { return c.action + cmp.Or(c.other, new(modelNote)).ID }))
}

func (s step) search() {
	words, all, limit, query := s.words(), s.toss("all"), rapid.SampledFrom([]int{20, 2, 1}).Draw(s.t, "limit"), ""
	for _, word := range words {
		query += word + " "
	}
	s.equal(each(got(s.store.Search(s.ctx, query, Reach{all}, limit)), timeless), s.actor.search(words, all, limit))
}

// survey makes every other read.
func (s step) survey() {
	s.show()
	s.search()
	all, state := s.toss("all"), rapid.SampledFrom([]State{Current, Superseded, Forgotten}).Draw(s.t, "state")
	newest := s.inState(state, all)
	slices.Reverse(newest)
	s.equal(each(got(s.store.List(s.ctx, Filter{all, []State{state}, 3})), timeless), each(newest[:min(3, len(newest))], plain))
	s.equal(each(got(s.store.Notes(s.ctx, s.ids())), timeless), each(where(s.notes, func(n *modelNote) bool { return s.reaches(n.Scope, true) }), plain))

	live := func(all bool) []Link {
		return s.linksWhere(func(l modelLink) bool {
			return slices.Contains(s.inState(Current, all), l.from) && slices.Contains(s.inState(Current, all), l.to)
		})
	}
	some := s.ids()[:rapid.IntRange(0, len(s.notes)).Draw(s.t, "some")]
	s.equal(got(s.store.Neighbours(s.ctx, s.ids(), Reach{all})), live(all))
	s.equal(got(s.store.Neighbours(s.ctx, some, Reach{all})), where(live(all), func(l Link) bool { return slices.Contains(some, l.From) || slices.Contains(some, l.To) }))

	embedded := []string{}
	s.went(s.store.Vectors(s.ctx, "m", Reach{all}, func(id string, _ []float32) error {
		embedded = append(embedded, id)
		return nil
	}))
	s.equal(embedded, each(where(s.inState(Current, all), func(n *modelNote) bool { return n.model == "m" }), func(n *modelNote) string { return n.ID }))
	waiting := where(s.inState(Current, true), func(n *modelNote) bool { return s.writable(n) && n.model != "m" })
	s.equal(each(got(s.store.Unembedded(s.ctx, "m", 3)), timeless), each(waiting[:min(3, len(waiting))], plain))

	lessons := func(all bool) []*Lesson {
		return where(s.lessons, func(l *Lesson) bool { return s.reaches(l.Scope, all) })
	}
	sorted := each(lessons(all), func(l *Lesson) Lesson { return *l })
	slices.SortFunc(sorted, func(a, b Lesson) int { return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Key, b.Key)) })
	s.equal(got(s.store.Lessons(s.ctx, Reach{all})), sorted)

	current := s.inState(Current, false)
	s.equal(got(s.store.Counts(s.ctx)), Counts{
		Current: len(current), Superseded: len(s.inState(Superseded, false)), Forgotten: len(s.inState(Forgotten, false)),
		Global:   len(where(current, func(n *modelNote) bool { return n.Scope == Global })),
		Embedded: len(where(current, func(n *modelNote) bool { return n.model != "" })),
		Links:    len(live(false)), Lessons: len(lessons(false)), Approved: len(where(lessons(false), func(l *Lesson) bool { return l.Review == Approved })),
	})
}
