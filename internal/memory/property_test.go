package memory

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"time"

	"pgregory.net/rapid"

	"cordon/internal/testenv"
	"cordon/policy"
)

// Each store must agree with a model that looks at nothing unreadable, in results, their order, and errors.
func TestNothingCrossesAScope(t *testing.T) {
	if flag.Lookup("rapid.checks").Value.String() == "400" { // the default, which is too many for runs this long
		_, _ = flag.Set("rapid.checks", "30"), flag.Set("rapid.steps", "100")
	}
	nothing := open(t, newHome(t), "/nothing", usual)
	rapid.Check(t, func(rt *rapid.T) {
		cryptotest.SetGlobalRandom(t, 1)
		dir, w := got(os.MkdirTemp(testenv.Volatile(), "memory")), new(world)
		defer os.RemoveAll(dir)
		var actors []actor
		for i, workspace := range []string{"/a", "/a/b", "/ab", "/a", "/ab"} {
			access := everything // one of them makes links across scopes
			if bits := rapid.Permutation([]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}).Draw(rt, "access")[7]; i > 0 {
				access = policy.MemoryAccess{ReadGlobal: bits&1 > 0, WriteGlobal: bits&2 > 0, ReadOtherProjects: bits&4 > 0, WriteOtherProjects: bits&8 > 0}
			}
			s := got(Open(t.Context(), Options{Home: homeAt(dir), Workspace: workspace, Access: access, Screen: unshielded}))
			defer s.Close()
			actors = append(actors, actor{w, s, workspace, access})
			for range 3 {
				step{rt, t.Context(), actors[i], nothing}.add()
			}
			step{rt, t.Context(), actors[i], nothing}.propose()
		}
		steps := map[string]func(*rapid.T){}
		for name, do := range map[string]func(step){
			"add": step.add, "supersede": step.supersede, "forget": step.forget, "restore": step.restore, "link": step.link, "unlink": step.unlink,
			"embed": step.embed, "drop": step.drop, "reinforce": step.reinforce, "propose": step.propose, "review": step.review, "delete": step.delete,
			"show": step.show, "search": step.search, "survey": step.survey,
		} {
			steps[name] = func(rt *rapid.T) { do(step{rt, t.Context(), rapid.SampledFrom(actors).Draw(rt, "actor"), nothing}) }
		}
		rt.Repeat(steps)
		for _, a := range actors {
			step{rt, t.Context(), a, nothing}.survey()
		}
	})
}

type step struct {
	t   *rapid.T
	ctx context.Context
	actor
	nothing *Store // an empty one
}

func (s step) toss(what string) bool { return rapid.Bool().Draw(s.t, what) }

func (s step) words() []string {
	return rapid.SliceOfN(rapid.SampledFrom([]string{"ant", "bee", "cow", "dog", "elk", "fox"}), 1, 3).Draw(s.t, "words")
}

// start is that of an id of any scope, and at times so short that several have it.
func (s step) start(ids []string) string {
	return rapid.SampledFrom(append(ids, "000000000000")).Draw(s.t, "id")[:rapid.SampledFrom([]int{12, 12, 12, 2, 1}).Draw(s.t, "length")]
}

func (s step) ids() []string { return each(s.notes, func(n *modelNote) string { return n.ID }) }

func (s step) lessonIDs() []string { return each(s.lessons, func(l *Lesson) string { return l.ID }) }

func (s step) pick() (start string, n *modelNote, err error) {
	start = s.start(s.ids())
	n, err = s.find(start)
	return start, n, err
}

// went reports whether a call succeeded, if it failed just as it should.
func (s step) went(err error, wants ...error) bool {
	s.t.Helper()
	want := cmp.Or(wants...)
	if !errors.Is(err, want) {
		s.t.Fatalf("got the error %v, want %v", err, want)
	}
	return want == nil
}

func (s step) equal(got, want any) {
	s.t.Helper()
	if !reflect.DeepEqual(got, want) {
		s.t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func invalidIf(condition bool) error { return map[bool]error{true: ErrInvalid}[condition] }

func timeless(n Note) Note {
	n.Created, n.Updated = time.Time{}, time.Time{}
	return n
}

func (s step) scope() string {
	return map[bool]string{true: Global, false: s.workspace}[s.toss("global")]
}

func (s step) add() {
	scope, text := s.scope(), strings.Join(s.words(), " ")
	n, added, err := s.store.Add(s.ctx, Draft{Text: text, Global: scope == Global, Source: ByUser})
	if s.went(err, s.mayWrite(scope)) {
		want, isNew := s.put(scope, text, n.ID)
		s.equal([]any{timeless(n), added}, []any{want.Note, isNew})
	}
}

func (s step) supersede() {
	id, old, missing := s.pick()
	text := strings.Join(s.words(), " ")
	n, err := s.store.Supersede(s.ctx, id, said(text))
	if !s.went(err, missing, s.mayWrite(old.Scope), invalidIf(old.State != Current || old.Text == text)) {
		return
	}
	heir, _ := s.put(old.Scope, text, n.ID)
	s.equal(timeless(n), heir.Note)
	old.State, old.SupersededBy = Superseded, heir.ID
	recordBoth(old, heir, ActionSuperseded, ActionSupersedes)
	for _, l := range where(s.links, func(l modelLink) bool { return s.mayWrite(l.from.Scope, l.to.Scope) == nil }) {
		if l.from == old {
			s.join(heir, l.to)
		} else if l.to == old {
			s.join(l.from, heir)
		}
	}
}

func (s step) forget() {
	if id, n, missing := s.pick(); s.went(errOf(s.store.Forget(s.ctx, id, ByUser)), missing, s.mayWrite(n.Scope)) {
		n.move(Forgotten, n.SupersededBy, ActionForgotten)
	}
}

func (s step) restore() {
	if id, n, missing := s.pick(); !s.went(errOf(s.store.Restore(s.ctx, id, ByUser)), missing, s.mayWrite(n.Scope)) {
		return
	} else if n.State == Forgotten && n.SupersededBy != "" {
		n.move(Superseded, n.SupersededBy, ActionRestored)
	} else {
		n.move(Current, "", ActionRestored)
	}
}

func (s step) link() {
	from, a, noA := s.pick()
	to, b, noB := s.pick()
	err := errOf(s.store.Link(s.ctx, from, to, "", ByUser))
	if s.went(err, noA, noB, s.mayWrite(a.Scope, b.Scope), invalidIf(a == b || a.State != Current || b.State != Current)) && s.join(a, b) {
		recordBoth(a, b, ActionLinked, ActionLinked)
	}
}

func (s step) unlink() {
	if len(s.links) == 0 {
		s.t.Skip()
	}
	l := rapid.SampledFrom(s.links).Draw(s.t, "link")
	err := errOf(s.store.Unlink(s.ctx, l.from.ID, l.to.ID, DefaultRelation, ByUser))
	if s.went(err, errOf(s.find(l.from.ID)), errOf(s.find(l.to.ID)), s.mayWrite(l.from.Scope, l.to.Scope)) {
		s.links = where(s.links, func(other modelLink) bool { return other != l })
		recordBoth(l.from, l.to, ActionUnlinked, ActionUnlinked)
	}
}

func (s step) embed() {
	n, model := rapid.SampledFrom(s.notes).Draw(s.t, "note"), rapid.SampledFrom([]string{"m", "other"}).Draw(s.t, "model")
	if s.went(s.store.SetVectors(s.ctx, model, map[string][]float32{n.ID: {1}}), errOf(s.find(n.ID)), s.mayWrite(n.Scope)) {
		n.model = model
	}
}

func (s step) drop() {
	s.went(s.store.DropVectors(s.ctx))
	for _, n := range where(s.notes, s.writable) {
		n.model = ""
	}
}

func (s step) writable(n *modelNote) bool { return s.mayWrite(n.Scope) == nil }

func (s step) reinforce() {
	s.went(s.store.Reinforce(s.ctx, s.ids()))
	for _, n := range where(s.inState(Current, true), s.writable) {
		n.Recalls++
	}
}

func (s step) propose() {
	scope, text := rapid.SampledFrom([]string{s.workspace, Global, "/ab"}).Draw(s.t, "scope"), s.words()[0]
	want := Lesson{Scope: scope, Key: text, Text: text, Review: Proposed, Evidence: []string{"e"}, Created: moment(1)}
	l, added, err := s.store.Propose(s.ctx, want)
	if !s.went(err, s.mayWrite(scope)) {
		return
	}
	old, absent := single(where(s.lessons, func(l *Lesson) bool { return l.Scope == scope && l.Key == text }))
	if absent != nil {
		want.ID, old, s.lessons = l.ID, &want, append(s.lessons, &want)
	}
	s.equal([]any{l, added}, []any{*old, absent != nil})
}

func (s step) review() {
	id := lessonMark + strings.TrimPrefix(s.start(s.lessonIDs()), lessonMark)
	l, missing := s.findLesson(id)
	if s.toss("regression") {
		if s.went(errOf(s.store.NoteRegression(s.ctx, id, "r")), missing, s.mayWrite(l.Scope)) {
			l.Regressions = []string{"r"}
		}
	} else if s.went(errOf(s.store.ReviewLesson(s.ctx, id, Approved, moment(2))), missing, s.mayWrite(l.Scope)) {
		l.Review, l.Reviewed, l.Regressions = Approved, moment(2), nil
	}
}

func (s step) delete() {
	chosen := where(s.lessons, func(*Lesson) bool { return s.toss("delete") })
	seen := where(chosen, func(l *Lesson) bool { return s.reaches(l.Scope, true) })
	ids := each(chosen, func(l *Lesson) string { return l.ID })
	_, err := s.store.DeleteLessons(s.ctx, func(l Lesson) bool { return slices.Contains(ids, l.ID) })
	if s.went(err, s.mayWrite(each(seen, func(l *Lesson) string { return l.Scope })...)) {
		s.lessons = where(s.lessons, func(l *Lesson) bool { return !slices.Contains(seen, l) })
	}
}
