package memory

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"cordon/policy"
)

// world is what memory should hold, in plain lists.
type world struct {
	notes   []*modelNote
	links   []modelLink
	lessons []*Lesson
}

type modelNote struct {
	Note
	seq     int
	model   string
	history []modelChange
}

type modelChange struct {
	action string
	other  *modelNote
}

type modelLink struct{ from, to *modelNote }

// actor sees the world from a workspace. What it expects is made of readable scopes alone.
type actor struct {
	*world
	store     *Store
	workspace string
	access    policy.MemoryAccess
}

func (a actor) rights(scope string) (read, write bool) {
	switch scope {
	case a.workspace:
		return true, true
	case Global:
		return a.access.ReadGlobal, a.access.ReadGlobal && a.access.WriteGlobal
	}
	return a.access.ReadOtherProjects, a.access.ReadOtherProjects && a.access.WriteOtherProjects
}

func (a actor) reaches(scope string, all bool) bool {
	read, _ := a.rights(scope)
	return read && (all || scope == a.workspace || scope == Global)
}

func (a actor) mayWrite(scopes ...string) error {
	for _, scope := range scopes {
		if _, write := a.rights(scope); !write {
			return ErrDenied
		}
	}
	return nil
}

func where[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, list...), func(item T) bool { return !keep(item) })
}

func each[T, U any](list []T, f func(T) U) []U {
	all := []U{}
	for _, item := range list {
		all = append(all, f(item))
	}
	return all
}

func plain(n *modelNote) Note { return n.Note }

func single[T any](found []*T) (*T, error) {
	if len(found) == 0 {
		return new(T), ErrNotFound
	} else if len(found) > 1 {
		return new(T), ErrInvalid
	}
	return found[0], nil
}

func (a actor) find(start string) (*modelNote, error) {
	return single(where(a.notes, func(n *modelNote) bool { return a.reaches(n.Scope, true) && strings.HasPrefix(n.ID, start) }))
}

func (a actor) findLesson(start string) (*Lesson, error) {
	return single(where(a.lessons, func(l *Lesson) bool { return a.reaches(l.Scope, true) && strings.HasPrefix(l.ID, start) }))
}

func (a actor) inState(state State, all bool) []*modelNote {
	return where(a.notes, func(n *modelNote) bool { return a.reaches(n.Scope, all) && n.State == state })
}

func (a actor) linksWhere(keep func(modelLink) bool) []Link {
	links := where(a.links, func(l modelLink) bool { return a.reaches(l.from.Scope, true) && a.reaches(l.to.Scope, true) && keep(l) })
	slices.SortFunc(links, func(x, y modelLink) int { return cmp.Or(x.from.seq-y.from.seq, x.to.seq-y.to.seq) })
	return each(links, func(l modelLink) Link { return Link{l.from.ID, l.to.ID, DefaultRelation} })
}

func (a actor) search(words []string, all bool, limit int) []Note {
	corpus, total, scores := a.inState(Current, all), 0, map[*modelNote]float64{}
	for _, n := range corpus {
		total += len(strings.Fields(n.Text))
	}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		having := where(corpus, func(n *modelNote) bool { return slices.Contains(strings.Fields(n.Text), word) })
		for _, n := range having {
			relative := float64(len(strings.Fields(n.Text))*len(corpus)) / float64(total)
			scores[n] += math.Log(1+(float64(len(corpus)-len(having))+0.5)/(float64(len(having))+0.5)) / (1 + 1.2*(0.25+0.75*relative))
		}
	}
	found := where(corpus, func(n *modelNote) bool { return scores[n] > 0 })
	slices.SortFunc(found, func(x, y *modelNote) int { return cmp.Or(cmp.Compare(scores[y], scores[x]), y.seq-x.seq) })
	return each(found[:min(limit, len(found))], plain)
}

func (w *world) put(scope, text, id string) (n *modelNote, added bool) {
	n, err := single(where(w.notes, func(n *modelNote) bool { return n.Scope == scope && n.Text == text }))
	if err != nil {
		*n = modelNote{Note: Note{ID: id, Scope: scope, Text: text, Source: ByUser}, seq: len(w.notes)}
		w.notes = append(w.notes, n)
		return n, n.move(Current, "", ActionAdded)
	}
	return n, n.move(Current, "", ActionRestored)
}

func (n *modelNote) move(state State, successor, action string) bool {
	changed := n.State != state
	if n.State, n.SupersededBy = state, successor; changed {
		n.history = append(n.history, modelChange{action, nil})
	}
	return changed
}

func (w *world) join(from, to *modelNote) bool {
	if from == to || slices.Contains(w.links, modelLink{from, to}) {
		return false
	}
	w.links = append(w.links, modelLink{from, to})
	return true
}

func recordBoth(a, b *modelNote, ofA, ofB string) {
	a.history, b.history = append(a.history, modelChange{ofA, b}), append(b.history, modelChange{ofB, a})
}
