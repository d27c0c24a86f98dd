package journal

import (
	"errors"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
)

// Problem is a kind of Fault.
type Problem string

// The problems.
const (
	Edited     Problem = "edited"
	Removed    Problem = "removed"
	Inserted   Problem = "inserted"
	Reordered  Problem = "reordered"
	BadHead    Problem = "head"
	BadKey     Problem = "key"
	BadFormat  Problem = "format"
	RolledBack Problem = "rolled_back" // these three need a head that was kept elsewhere
	Rewritten  Problem = "rewritten"
	Replaced   Problem = "replaced"
)

// Fault is a way in which the journal is not as Cordon left it.
type Fault struct {
	Problem Problem `json:"problem"`
	Seq     int64   `json:"seq,omitempty"`
	ID      string  `json:"id,omitempty"`
	Detail  string  `json:"detail"`
}

func (f Fault) Error() string { return f.Detail }

// AsFault returns the Fault that err is, or that it shows, as when SQLite finds the file corrupt.
func AsFault(err error) (f Fault, ok bool) {
	if cause := new(sqlite.Error); errors.As(err, &cause) {
		if code := cause.Code() & 0xff; code == sqlitelib.SQLITE_CORRUPT || code == sqlitelib.SQLITE_NOTADB {
			return damaged(cause.Error()), true
		}
	}
	ok = errors.As(err, &f)
	return f, ok
}

func damaged(how string) Fault {
	return Fault{Problem: BadFormat, Detail: "the journal's file is damaged: " + how}
}
