package memory

import (
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"strings"

	"cordon/internal/termtext"
)

// A note's id is random hexadecimal. A lesson's has this before it.
const lessonMark = "L"

func newID() string {
	var b [6]byte
	_, _ = rand.Read(b[:])
	return hex.EncodeToString(b[:])
}

// IsLesson reports whether an id, or the start of one, is a lesson's and not a note's.
func IsLesson(id string) bool { return strings.HasPrefix(typed(id), lessonMark) }

func typed(id string) string {
	id = strings.ToLower(strings.TrimSpace(id))
	if rest, ok := strings.CutPrefix(id, "l"); ok {
		return lessonMark + rest
	}
	return id
}

// only returns the one row whose id has the start. The query is a SELECT up to its WHERE.
func only[T any](t transaction, what string, scan func(*sql.Rows) (T, error), query, start string) (item T, err error) {
	if start = typed(start); start == "" {
		return item, refuse(ErrInvalid, "the %s's id is empty; `cordon memory list` shows the ids", what)
	}
	start = start[:min(len(start), 40)] // longer than any id
	found, err := collect(t, scan, query+" WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2", start)
	switch {
	case err != nil:
		return item, err
	case len(found) == 0:
		return item, refuse(ErrNotFound, "no %s has the id %s; `cordon memory list` shows the ids", what, termtext.Line(start))
	case len(found) > 1:
		return item, refuse(ErrInvalid, "several %ss have an id that starts with %s; give more of it", what, start)
	}
	return found[0], nil
}

// array is a list as one argument, for json_each.
func array[T ~string | int64](list []T) string {
	text, _ := json.Marshal(append([]T{}, list...))
	return string(text)
}
