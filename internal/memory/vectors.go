package memory

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"maps"
	"math"
	"slices"
)

// MaxDimensions is the longest vector.
const MaxDimensions = 1 << 16

// selectVectors goes by the notes' own order. To order readable_vectors, SQLite would sort every vector in a temporary file.
const selectVectors = `SELECT id, vector FROM readable_notes CROSS JOIN vectors ON note = seq
	WHERE model = ? AND state = 'current' AND (near OR ?) ORDER BY seq`

// Vectors gives do the vector of each current note within reach that model embedded, oldest first.
// The next call overwrites v. An error of do ends it, and is returned.
func (s *Store) Vectors(ctx context.Context, model string, reach Reach, do func(id string, v []float32) error) error {
	var (
		id   string
		blob sql.RawBytes
		v    []float32
	)
	return s.transact(ctx, reading, func(t transaction) error {
		return t.each(func(rows *sql.Rows) error {
			if err := rows.Scan(&id, &blob); err != nil {
				return err
			}
			v = slices.Grow(v[:0], len(blob)/4)[:len(blob)/4]
			for i := range v {
				v[i] = math.Float32frombits(binary.LittleEndian.Uint32(blob[4*i:]))
			}
			return do(id, v)
		}, selectVectors, model, reach.AllProjects)
	})
}

// unembedded are the current notes in a writable scope that have no vector of the model ?1.
const unembedded = `FROM readable_notes n WHERE state = 'current' AND may_write(scope_name)
	AND NOT EXISTS (SELECT 1 FROM readable_vectors WHERE note = n.seq AND model = ?1)`

// Unembedded returns up to limit current notes, oldest first, that have no vector of model and are in a writable scope.
// A limit of 0 is none.
func (s *Store) Unembedded(ctx context.Context, model string, limit int) ([]Note, error) {
	return s.UnembeddedAfter(ctx, model, "", limit)
}

// UnembeddedAfter is Unembedded for the notes that are newer than the one with that whole id, so that a pass reads each once.
func (s *Store) UnembeddedAfter(ctx context.Context, model, id string, limit int) ([]Note, error) {
	return within(ctx, s, reading, func(t transaction) ([]Note, error) {
		return collect(t, s.scanNote, noteColumns+unembedded+" AND seq > coalesce((SELECT seq FROM readable_notes WHERE id = ?2), 0) ORDER BY seq LIMIT ?3",
			model, id, cmp.Or(limit, -1))
	})
}

// CountUnembedded counts what Unembedded would return.
func (s *Store) CountUnembedded(ctx context.Context, model string) (int, error) {
	return within(ctx, s, reading, func(t transaction) (n int, err error) {
		err = t.one("SELECT count(*) "+unembedded, []any{model}, &n)
		return n, err
	})
}

// SetVectors stores the vectors of the notes with these whole ids. A note has one, so it replaces that of another model.
func (s *Store) SetVectors(ctx context.Context, model string, vectors map[string][]float32) error {
	return s.transact(ctx, changing, func(t transaction) error {
		for _, id := range slices.Sorted(maps.Keys(vectors)) {
			blob, err := encode(vectors[id])
			if err != nil {
				return err
			}
			found, err := t.exec("INSERT OR REPLACE INTO vectors SELECT seq, ?, ? FROM readable_notes WHERE id = ?", model, blob, id)
			if err != nil {
				return err
			} else if !found {
				return ErrNotFound
			}
		}
		return nil
	})
}

func encode(v []float32) ([]byte, error) {
	if len(v) == 0 || len(v) > MaxDimensions {
		return nil, refuse(ErrInvalid, "a vector has %d numbers, and needs 1 to %d; check the embedding model", len(v), MaxDimensions)
	} else if slices.ContainsFunc(v, func(x float32) bool { return math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) }) {
		return nil, refuse(ErrInvalid, "a vector has a number that is not finite; check the embedding model")
	}
	return binary.Append(nil, binary.LittleEndian, v)
}

// DropVectors removes the vectors of every writable scope.
func (s *Store) DropVectors(ctx context.Context) error {
	return s.transact(ctx, changing, func(t transaction) error {
		_, err := t.exec("DELETE FROM vectors WHERE note IN (SELECT note FROM readable_vectors WHERE may_write(scope_name))")
		return err
	})
}
