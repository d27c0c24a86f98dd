package memory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"cordon/internal/durable"
)

// What callers can tell apart, with errors.Is.
var (
	ErrNotFound = errors.New("no note or lesson has that id") // or it is not readable
	ErrDenied   = errors.New("policy does not allow that change to memory")
	ErrBlocked  = errors.New("blocked by Shield")
	ErrInvalid  = errors.New("invalid input") // past a limit, say, or the start of several ids
	ErrReadOnly = errors.New("memory is open only for reading")
	ErrDamaged  = errors.New("the file is damaged")
	ErrNewer    = errors.New("a newer Cordon wrote it")
)

// refusal is one of those errors in words of its own.
type refusal struct {
	kind error
	text string
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.kind }

func refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Sprintf(format, args...)}
}

func damage(how string) error { return fmt.Errorf("%w: %s", ErrDamaged, how) }

// code is SQLite's primary result code, or 0.
func code(err error) int {
	if cause, ok := errors.AsType[*sqlite.Error](err); ok {
		return cause.Code() & 0xff
	}
	return 0
}

// asDamage counts a plain SQL error too: the statements are fixed, so the schema must have changed.
func asDamage(err error) error {
	switch code(err) {
	case sqlitelib.SQLITE_CORRUPT, sqlitelib.SQLITE_NOTADB, sqlitelib.SQLITE_ERROR:
		return damage(err.Error())
	}
	return err
}

// explain puts what the file or a trigger said into words for the user. Other errors pass.
func (s *Store) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	var remedy string
	if code(err) == sqlitelib.SQLITE_CONSTRAINT {
		err = s.refused(err.Error())
	}
	switch err = asDamage(err); code(err) {
	case sqlitelib.SQLITE_FULL, sqlitelib.SQLITE_IOERR:
		remedy = "; the disk is full or failing, so free some space or check it, and try again"
	case sqlitelib.SQLITE_BUSY:
		remedy = "; another program has held it for a minute, so close that one"
	case sqlitelib.SQLITE_READONLY, sqlitelib.SQLITE_PERM, sqlitelib.SQLITE_CANTOPEN:
		remedy = "; make sure that you can read and write it, its -wal and -shm files and its directory, and that the disk has room"
	case 0:
		if errors.Is(err, ErrDamaged) {
			remedy = "; restore a backup with `cordon backup restore`, or move it and its -wal file aside to start an empty memory"
		} else if !errors.Is(err, ErrNewer) && !errors.As(err, new(*fs.PathError)) {
			return err
		}
	}
	return fmt.Errorf("use memory in %s: %w%s", s.home.Memory(), durable.Explain(err), remedy)
}

func (s *Store) refused(raised string) error {
	switch {
	case strings.Contains(raised, refusedGlobal):
		return s.denied("global memory", "global", s.access.ReadGlobal, s.access.WriteGlobal)
	case strings.Contains(raised, refusedProject):
		return s.denied("another project's memory", "other_projects", s.access.ReadOtherProjects, s.access.WriteOtherProjects)
	case strings.Contains(raised, refusedNowhere):
		return refuse(ErrDenied, "this directory is no workspace, so it has no memory of its own; go to a project, or use --global")
	case strings.Contains(raised, refusedLesson):
		return refuse(ErrInvalid, "that scope has %d lessons, which is the limit; `cordon memory prune` removes the stale ones", MaxLessons)
	}
	return damage(raised) // no statement breaks any other rule of a sound file
}

// MayWrite returns the error that a write to a scope would meet, so that nobody is asked about one in vain.
func (s *Store) MayWrite(scope string) error {
	switch {
	case s.Writable(scope):
		return nil
	case scope == Global:
		return s.refused(refusedGlobal)
	case scope == "":
		return s.refused(refusedNowhere)
	}
	return s.refused(refusedProject)
}

func (s *Store) denied(what, key string, reads, writes bool) error {
	if reads && writes {
		return damage("something in it has no scope")
	}
	var keys []string
	if !reads {
		keys = append(keys, "memory_access.read_"+key)
	}
	if !writes {
		keys = append(keys, "memory_access.write_"+key)
	}
	return refuse(ErrDenied, "policy does not allow changes to %s; set %s to true in %s, or ask your administrator if `cordon policy show` says that it is managed",
		what, strings.Join(keys, " and "), s.home.ConfigFile())
}
