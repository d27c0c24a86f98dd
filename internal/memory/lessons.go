package memory

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"time"
)

const selectLessons = "SELECT id, scope_name, key, text, review, evidence, regressions, created_us, reviewed_us FROM readable_lessons"

func (s *Store) scanLesson(rows *sql.Rows) (l Lesson, err error) {
	var evidence, regressions []byte
	var created int64
	var reviewed sql.NullInt64
	if err := rows.Scan(&l.ID, &l.Scope, &l.Key, &l.Text, &l.Review, &evidence, &regressions, &created, &reviewed); err != nil {
		return l, err
	} else if errors.Join(json.Unmarshal(evidence, &l.Evidence), json.Unmarshal(regressions, &l.Regressions)) != nil {
		return l, damage("a lesson's evidence cannot be read")
	}
	if l.Created = moment(created); reviewed.Valid {
		l.Reviewed = moment(reviewed.Int64)
	}
	if l.Text, l.Withheld, l.Warning = s.release(l.Text); l.Withheld {
		l.Key = "" // which may be made of the text
	}
	return l, nil
}

func (t transaction) lesson(start string) (Lesson, error) {
	if start != "" && !IsLesson(start) {
		return Lesson{}, refuse(ErrNotFound, "no lesson has that id, since each starts with %s; `cordon memory list` shows the ids", lessonMark)
	}
	return only(t, "lesson", t.scanLesson, selectLessons, start)
}

func (s *Store) admitLesson(l Lesson) (_ Lesson, err error) {
	if l.Text, err = s.admit("lesson", l.Text, MaxNote); err != nil {
		return l, err
	} else if l.Key, err = s.label("lesson's key", cmp.Or(l.Key, hex.EncodeToString(digest(l.Text)))); err != nil {
		return l, err
	} else if len(l.Evidence) == 0 || len(l.Evidence) > MaxEvidence {
		return l, refuse(ErrInvalid, "a lesson cites 1 to %d bundles of evidence, and this one cites %d", MaxEvidence, len(l.Evidence))
	}
	l.Evidence = slices.Clone(l.Evidence)
	for i, id := range l.Evidence {
		if l.Evidence[i], err = s.label("id of the evidence", id); err != nil {
			return l, err
		}
	}
	return l, nil
}

// Propose stores a lesson's Text and Evidence as Proposed. Scope defaults to the workspace, Key to a hash of the text,
// and Created to now. If the scope has that key already, it returns that lesson as it is, and added is false.
func (s *Store) Propose(ctx context.Context, l Lesson) (_ Lesson, added bool, err error) {
	if l, err = s.admitLesson(l); err != nil {
		return Lesson{}, false, err
	}
	l, err = within(ctx, s, s.addingTo(cmp.Or(l.Scope, s.workspace)), func(t transaction) (Lesson, error) {
		scope, err := t.scopeID(cmp.Or(l.Scope, s.workspace))
		if err != nil {
			return l, err
		}
		added, err = t.exec("INSERT INTO lessons VALUES (?, ?, ?, ?, 'proposed', ?, 'null', ?, NULL) ON CONFLICT (scope, key) DO NOTHING",
			lessonMark+newID(), scope, l.Key, l.Text, array(l.Evidence), cmp.Or(l.Created, time.Now()).UnixMicro())
		if err != nil {
			return l, err
		}
		var id string
		if err := t.one("SELECT id FROM readable_lessons WHERE scope = ? AND key = ?", []any{scope, l.Key}, &id); err != nil {
			return l, err
		}
		return t.lesson(id)
	})
	return l, added && err == nil, err
}

// Lesson returns one lesson.
func (s *Store) Lesson(ctx context.Context, id string) (Lesson, error) {
	return within(ctx, s, reading, func(t transaction) (Lesson, error) { return t.lesson(id) })
}

// Lessons returns all that are within reach, by scope and key.
func (s *Store) Lessons(ctx context.Context, reach Reach) ([]Lesson, error) {
	return within(ctx, s, reading, func(t transaction) ([]Lesson, error) { return t.lessons(reach) })
}

func (t transaction) lessons(reach Reach) ([]Lesson, error) {
	return collect(t, t.scanLesson, selectLessons+" WHERE near OR ? ORDER BY scope_name, key", reach.AllProjects)
}

// ReviewLesson approves or rejects a lesson as of now. Approval clears its regressions, and needs a text that Shield shows.
// A rejection is final.
func (s *Store) ReviewLesson(ctx context.Context, id string, review Review, now time.Time) (Lesson, error) {
	return s.changeLesson(ctx, id, func(l *Lesson) error {
		switch {
		case review != Approved && review != Rejected:
			return refuse(ErrInvalid, "a lesson is approved or rejected, not %q", string(review))
		case review == Approved && l.Withheld:
			return refuse(ErrBlocked, "Shield withholds the text of lesson %s, so it cannot be approved; reject it, and propose another", l.ID)
		case review == Approved && l.Review == Rejected:
			return refuse(ErrInvalid, "lesson %s was rejected, which is final; propose it from other evidence, or with a better text", l.ID)
		case review == Approved:
			l.Regressions = nil
		}
		l.Review, l.Reviewed = review, moment(now.UnixMicro())
		return nil
	})
}

// NoteRegression records that a bundle of evidence speaks against a lesson.
func (s *Store) NoteRegression(ctx context.Context, id, evidence string) (Lesson, error) {
	evidence, err := s.label("id of the evidence", evidence)
	if err != nil {
		return Lesson{}, err
	}
	return s.changeLesson(ctx, id, func(l *Lesson) error {
		if slices.Contains(l.Regressions, evidence) {
			return nil
		} else if len(l.Regressions) >= MaxEvidence {
			return refuse(ErrInvalid, "lesson %s has %d regressions, which is the limit; reject it", l.ID, MaxEvidence)
		}
		l.Regressions = append(l.Regressions, evidence)
		return nil
	})
}

func (s *Store) changeLesson(ctx context.Context, id string, change func(*Lesson) error) (Lesson, error) {
	return within(ctx, s, changing, func(t transaction) (Lesson, error) {
		l, err := t.lesson(id)
		if err != nil {
			return l, err
		} else if err := change(&l); err != nil {
			return l, err
		}
		regressions, _ := json.Marshal(l.Regressions)
		_, err = t.exec("UPDATE lessons SET review = ?, regressions = ?, reviewed_us = ? WHERE id = ?",
			l.Review, string(regressions), sql.NullInt64{Int64: l.Reviewed.UnixMicro(), Valid: !l.Reviewed.IsZero()}, l.ID)
		return l, err
	})
}

// DeleteLessons removes the readable lessons that chosen picks, and returns them. Nobody can change one in between.
// If one is not Writable, it removes none.
func (s *Store) DeleteLessons(ctx context.Context, chosen func(Lesson) bool) ([]Lesson, error) {
	return within(ctx, s, changing, func(t transaction) ([]Lesson, error) {
		all, err := t.lessons(Reach{AllProjects: true})
		if err != nil {
			return nil, err
		}
		all = slices.DeleteFunc(all, func(l Lesson) bool { return !chosen(l) })
		for _, l := range all {
			if _, err := t.exec("DELETE FROM lessons WHERE id = ?", l.ID); err != nil {
				return nil, err
			}
		}
		return all, nil
	})
}
