package memory

import (
	"context"
	"time"
)

// The actions of a Change.
const (
	ActionAdded      = "added"
	ActionSuperseded = "superseded" // by Other
	ActionSupersedes = "supersedes" // Other
	ActionForgotten  = "forgotten"
	ActionRestored   = "restored"
	ActionLinked     = "linked"
	ActionUnlinked   = "unlinked"
)

func (s *Store) admitDraft(d Draft) (_ Draft, err error) {
	if d.Session != "" {
		if d.Session, err = s.label("session", d.Session); err != nil {
			return d, err
		}
	}
	if d.Text, err = s.admit("note", d.Text, MaxNote); err != nil {
		return d, err
	}
	return d, d.Source.check()
}

// Add stores a note. If its scope has that text already, it returns that note, and added is false.
// One that was forgotten or corrected becomes current again and counts as added, unless the source is ByCapture.
func (s *Store) Add(ctx context.Context, d Draft) (n Note, added bool, err error) {
	if d, err = s.admitDraft(d); err != nil {
		return n, false, err
	}
	scope := s.workspace
	if d.Global {
		scope = Global
	}
	n, err = within(ctx, s, s.addingTo(scope), func(t transaction) (Note, error) {
		n, isNew, err := t.put(scope, d)
		added = isNew
		return n.Note, err
	})
	return n, added && err == nil, err
}

// scopeID fails unless the scope is writable, since the trigger runs before the conflict is seen.
func (t transaction) scopeID(name string) (id int64, err error) {
	if _, err = t.exec("INSERT INTO scopes (name) VALUES (?) ON CONFLICT DO NOTHING", name); err == nil {
		err = t.one("SELECT id FROM readable_scopes WHERE name = ?", []any{name}, &id)
	}
	return id, err
}

func (t transaction) put(scopeName string, d Draft) (n stored, added bool, err error) {
	scope, err := t.scopeID(scopeName)
	if err != nil {
		return n, false, err
	}
	sum := digest(d.Text)
	added, err = t.exec(`INSERT INTO notes (id, scope, state, length, source, session, created_us, updated_us, digest, text)
		VALUES (?1, ?2, 'current', ?3, ?4, ?5, ?6, ?6, ?7, ?8) ON CONFLICT (scope, digest) DO NOTHING`,
		newID(), scope, min(len(terms(d.Text)), 1<<lengthBits-1), d.Source, d.Session, time.Now().UnixMicro(), sum, d.Text)
	if err != nil {
		return n, false, err
	}
	found, err := collect(t, t.scanStored, selectNotes+" WHERE scope = ? AND digest = ?", scope, sum)
	if err != nil {
		return n, false, err
	} else if len(found) != 1 {
		return n, false, damage("a note is missing from an index")
	}
	if n = found[0]; added {
		return n, true, t.record(n.seq, 0, ActionAdded, d.Source)
	} else if n.State == Current || d.Source == ByCapture {
		return n, false, nil
	}
	if err := t.setState(&n, Current, ""); err != nil {
		return n, false, err
	}
	return n, true, t.record(n.seq, 0, ActionRestored, d.Source)
}

func (t transaction) record(note, other int64, action string, by Source) error {
	if err := by.check(); err != nil {
		return err
	}
	_, err := t.exec("INSERT INTO history (note, other, time_us, action, source) VALUES (?, nullif(?, 0), ?, ?, ?)",
		note, other, time.Now().UnixMicro(), action, by)
	return err
}

// setState writes even what is so already, so that a read-only note is refused in any state.
func (t transaction) setState(n *stored, state State, successor string) error {
	if n.State != state {
		n.Updated = moment(time.Now().UnixMicro())
	}
	n.State, n.SupersededBy = state, successor
	_, err := t.exec("UPDATE notes SET state = ?, superseded_by = nullif(?, ''), updated_us = ? WHERE seq = ?", state, successor, n.Updated.UnixMicro(), n.seq)
	return err
}

// Supersede corrects a current note, and returns the correction. That is in the same scope, and takes over the links that the store may write.
func (s *Store) Supersede(ctx context.Context, id string, d Draft) (Note, error) {
	d, err := s.admitDraft(d)
	if err != nil {
		return Note{}, err
	}
	return within(ctx, s, changing, func(t transaction) (none Note, err error) {
		old, err := t.note(id)
		if err != nil {
			return none, err
		}
		n, _, err := t.put(old.Scope, d)
		switch {
		case err != nil:
			return none, err
		case old.State != Current:
			return none, old.notCurrent()
		case n.State != Current:
			return none, n.notCurrent()
		case n.seq == old.seq:
			return none, refuse(ErrInvalid, "note %s has that text already; give the corrected one", old.ID)
		case d.Global && old.Scope != Global:
			return none, refuse(ErrInvalid, "a correction stays in its note's scope; add a global note, and forget %s", old.ID)
		}
		if err := t.setState(&old, Superseded, n.ID); err != nil {
			return none, err
		} else if err := t.record(old.seq, n.seq, ActionSuperseded, d.Source); err != nil {
			return none, err
		} else if err := t.record(n.seq, old.seq, ActionSupersedes, d.Source); err != nil {
			return none, err
		}
		return n.Note, t.inheritLinks(old.seq, n.seq)
	})
}

func (n Note) notCurrent() error {
	if n.State == Superseded {
		return refuse(ErrInvalid, "note %s was superseded by %s; use that one", n.ID, n.SupersededBy)
	}
	return refuse(ErrInvalid, "note %s is forgotten; `cordon memory restore %[1]s` brings it back", n.ID)
}

// Forget keeps a note out of recall until it is restored. Doing it again changes nothing.
func (s *Store) Forget(ctx context.Context, id string, by Source) (Note, error) {
	return s.move(ctx, id, ActionForgotten, by, func(n Note) (State, string) { return Forgotten, n.SupersededBy })
}

// Restore undoes the forgetting of a note, or else makes a superseded one current again, beside its correction.
func (s *Store) Restore(ctx context.Context, id string, by Source) (Note, error) {
	return s.move(ctx, id, ActionRestored, by, func(n Note) (State, string) {
		if n.State == Forgotten && n.SupersededBy != "" {
			return Superseded, n.SupersededBy
		}
		return Current, ""
	})
}

func (s *Store) move(ctx context.Context, id, action string, by Source, next func(Note) (state State, successor string)) (Note, error) {
	return within(ctx, s, changing, func(t transaction) (Note, error) {
		n, err := t.note(id)
		if err != nil {
			return Note{}, err
		}
		was := n.State
		state, successor := next(n.Note)
		if err := t.setState(&n, state, successor); err != nil || state == was {
			return n.Note, err
		}
		return n.Note, t.record(n.seq, 0, action, by)
	})
}
