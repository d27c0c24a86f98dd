package memory

import (
	"cmp"
	"context"
	"database/sql"
	"strings"
)

// The relations that the store itself gives.
const (
	DefaultRelation  = "related"
	WithheldRelation = "(withheld by Shield)"
)

const (
	selectLinks = "SELECT origin_id, target_id, relation FROM readable_links"
	linkOrder   = " ORDER BY origin, target, relation"
)

func (s *Store) scanLink(rows *sql.Rows) (l Link, err error) {
	err = rows.Scan(&l.From, &l.To, &l.Relation)
	if s.screen.Check(l.Relation).Withheld {
		l.Relation = WithheldRelation
	}
	return l, err
}

func (t transaction) ends(from, to string) (a, b stored, err error) {
	if a, err = t.note(from); err == nil {
		b, err = t.note(to)
	}
	return a, b, err
}

func (t transaction) recordEnds(a, b stored, action string, by Source) error {
	if err := t.record(a.seq, b.seq, action, by); err != nil {
		return err
	}
	return t.record(b.seq, a.seq, action, by)
}

// Link joins two current notes, both of which must be writable. Doing it again changes nothing.
func (s *Store) Link(ctx context.Context, from, to, relation string, by Source) (Link, error) {
	relation, err := s.label("relation", cmp.Or(strings.TrimSpace(relation), DefaultRelation))
	if err != nil {
		return Link{}, err
	}
	return within(ctx, s, changing, func(t transaction) (l Link, err error) {
		a, b, err := t.ends(from, to)
		if err != nil {
			return l, err
		}
		added, err := t.exec("INSERT INTO links VALUES (?, ?, ?) ON CONFLICT DO NOTHING", a.seq, b.seq, relation)
		switch {
		case err != nil:
		case a.seq == b.seq:
			err = refuse(ErrInvalid, "both ids are those of note %s; a link needs two notes", a.ID)
		case a.State != Current:
			err = a.notCurrent()
		case b.State != Current:
			err = b.notCurrent()
		case added:
			err = t.recordEnds(a, b, ActionLinked, by)
		}
		return Link{a.ID, b.ID, relation}, err
	})
}

// Unlink removes a link, or with no relation every link between the two notes, in either direction. It returns those.
func (s *Store) Unlink(ctx context.Context, from, to, relation string, by Source) ([]Link, error) {
	const chosen = " WHERE origin IN (?1, ?2) AND target IN (?1, ?2) AND (?3 = '' OR origin = ?1 AND relation = ?3)"
	relation = strings.TrimSpace(relation)
	return within(ctx, s, changing, func(t transaction) ([]Link, error) {
		a, b, err := t.ends(from, to)
		if err != nil {
			return nil, err
		}
		links, err := collect(t, s.scanLink, selectLinks+chosen+linkOrder, a.seq, b.seq, relation)
		if err != nil {
			return nil, err
		} else if len(links) == 0 {
			return nil, refuse(ErrNotFound, "no such link leads from %s to %s; `cordon memory show %[1]s` lists its links", a.ID, b.ID)
		} else if _, err := t.exec("DELETE FROM links"+chosen, a.seq, b.seq, relation); err != nil {
			return nil, err
		}
		return links, t.recordEnds(a, b, ActionUnlinked, by)
	})
}

func (t transaction) inheritLinks(old, heir int64) error {
	_, err := t.exec(`INSERT INTO links SELECT iif(origin = ?1, ?2, origin), iif(target = ?1, ?2, target), relation FROM readable_links
		WHERE (origin = ?1 OR target = ?1) AND ?2 NOT IN (origin, target) AND writable ON CONFLICT DO NOTHING`, old, heir)
	return err
}

// Neighbours returns the links from and to the notes with these whole ids, if both ends are current and within reach.
func (s *Store) Neighbours(ctx context.Context, ids []string, reach Reach) ([]Link, error) {
	return within(ctx, s, reading, func(t transaction) ([]Link, error) {
		return collect(t, s.scanLink, "WITH given AS (SELECT seq FROM readable_notes WHERE id IN (SELECT value FROM json_each(?1))) "+
			selectLinks+" WHERE (origin IN given OR target IN given) AND live AND (near OR ?2)"+linkOrder, array(ids), reach.AllProjects)
	})
}
