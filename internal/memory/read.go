package memory

import (
	"context"
	"database/sql"
	"time"
)

// Reach says which of the readable scopes to look in: the workspace's and the global one, or all.
// It never adds to what policy allows.
type Reach struct{ AllProjects bool }

// Filter chooses notes.
type Filter struct {
	AllProjects bool
	States      []State // only Current if empty
	Limit       int     // none if 0
}

// stored is a note with its place in the file.
type stored struct {
	Note
	seq int64
}

const noteColumns = `SELECT n.seq, n.id, n.scope_name, n.text, n.state, n.source, n.session, coalesce(n.superseded_by, ''), n.created_us, n.updated_us, n.recalls `

const selectNotes = noteColumns + "FROM readable_notes n"

func moment(us int64) time.Time { return time.UnixMicro(us).UTC() }

func (s *Store) scanStored(rows *sql.Rows) (n stored, err error) {
	var created, updated int64
	err = rows.Scan(&n.seq, &n.ID, &n.Scope, &n.Text, &n.State, &n.Source, &n.Session, &n.SupersededBy, &created, &updated, &n.Recalls)
	n.Created, n.Updated = moment(created), moment(updated)
	n.Text, n.Withheld, n.Warning = s.release(n.Text)
	return n, err
}

func (s *Store) scanNote(rows *sql.Rows) (Note, error) {
	n, err := s.scanStored(rows)
	return n.Note, err
}

func (t transaction) note(start string) (stored, error) {
	if IsLesson(start) {
		return stored{}, refuse(ErrNotFound, "that is a lesson's id, and this needs a note's; `cordon memory list` shows both")
	}
	return only(t, "note", t.scanStored, selectNotes, start)
}

// Show returns a note in any state, with its links and its history, oldest first.
func (s *Store) Show(ctx context.Context, id string) (Detail, error) {
	return within(ctx, s, reading, func(t transaction) (d Detail, err error) {
		n, err := t.note(id)
		if err != nil {
			return d, err
		}
		d.Note = n.Note
		if d.Links, err = collect(t, s.scanLink, selectLinks+" WHERE origin = ?1 OR target = ?1"+linkOrder, n.seq); err != nil {
			return d, err
		}
		d.History, err = collect(t, func(rows *sql.Rows) (c Change, err error) {
			var us int64
			err = rows.Scan(&us, &c.Action, &c.Source, &c.Other)
			c.Time = moment(us)
			return c, err
		}, "SELECT time_us, action, source, coalesce(other_id, '') FROM readable_history WHERE note = ? ORDER BY seq", n.seq)
		return d, err
	})
}

// List returns notes, newest first.
func (s *Store) List(ctx context.Context, f Filter) ([]Note, error) {
	if f.Limit < 0 {
		return nil, refuse(ErrInvalid, "the limit is %d; give a positive one", f.Limit)
	} else if f.Limit == 0 {
		f.Limit = -1
	}
	if len(f.States) == 0 {
		f.States = []State{Current}
	}
	return within(ctx, s, reading, func(t transaction) ([]Note, error) {
		return collect(t, s.scanNote, selectNotes+" WHERE (near OR ?) AND state IN (SELECT value FROM json_each(?)) ORDER BY seq DESC LIMIT ?",
			f.AllProjects, array(f.States), f.Limit)
	})
}

// Notes returns the notes that have these whole ids, in any state and in that order. It leaves out those that it does not find.
func (s *Store) Notes(ctx context.Context, ids []string) ([]Note, error) {
	return within(ctx, s, reading, func(t transaction) ([]Note, error) {
		return collect(t, s.scanNote, noteColumns+"FROM json_each(?) j CROSS JOIN readable_notes n ON n.id = j.value ORDER BY j.key", array(ids))
	})
}

// Counts is how much the workspace's scope and the global one hold, as far as they are readable.
type Counts struct {
	Current    int `json:"current"`
	Global     int `json:"global"`   // of the current ones
	Embedded   int `json:"embedded"` // likewise, by any model
	Superseded int `json:"superseded"`
	Forgotten  int `json:"forgotten"`
	Links      int `json:"links"` // between current notes
	Lessons    int `json:"lessons"`
	Approved   int `json:"approved"` // of the lessons, however old
}

// Counts counts.
func (s *Store) Counts(ctx context.Context) (Counts, error) {
	return within(ctx, s, reading, func(t transaction) (c Counts, err error) {
		err = t.one(`SELECT count(*) FILTER (WHERE state = 'current'),
			count(*) FILTER (WHERE state = 'current' AND scope_name = 'global'),
			(SELECT count(*) FROM readable_vectors WHERE near AND state = 'current'),
			count(*) FILTER (WHERE state = 'superseded'), count(*) FILTER (WHERE state = 'forgotten'),
			(SELECT count(*) FROM readable_links WHERE near AND live),
			(SELECT count(*) FROM readable_lessons WHERE near), (SELECT count(*) FROM readable_lessons WHERE near AND review = 'approved')
			FROM readable_notes WHERE near`, nil, &c.Current, &c.Global, &c.Embedded, &c.Superseded, &c.Forgotten, &c.Links, &c.Lessons, &c.Approved)
		return c, err
	})
}
