package memory

import (
	"fmt"
	"strings"
)

// The text of the schema is part of the format: Check compares it.
const (
	version       = 1
	applicationID = 0x43646e4d // "CdnM"
)

// The index of words has a row for each current note. Its id packs the note's scope, its seq and its length,
// so that a scope is a range of rows, and ranking needs no other table.
const (
	lengthBits = 10
	seqBits    = 34
)

// tables has, in scopes, the count and the total length of the current notes.
const tables = `
CREATE TABLE scopes (
	id     INTEGER PRIMARY KEY,
	name   TEXT NOT NULL UNIQUE,
	notes  INTEGER NOT NULL DEFAULT 0,
	length INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE notes (
	seq           INTEGER PRIMARY KEY,
	id            TEXT NOT NULL UNIQUE,
	scope         INTEGER NOT NULL REFERENCES scopes,
	state         TEXT NOT NULL CHECK (state IN ('current', 'superseded', 'forgotten')),
	length        INTEGER NOT NULL CHECK (length BETWEEN 0 AND 1023),
	source        TEXT NOT NULL,
	session       TEXT NOT NULL,
	superseded_by TEXT,
	created_us    INTEGER NOT NULL,
	updated_us    INTEGER NOT NULL,
	recalls       INTEGER NOT NULL DEFAULT 0,
	digest        BLOB NOT NULL,
	text          TEXT NOT NULL,
	UNIQUE (scope, digest)
) STRICT;
CREATE TABLE links (
	origin   INTEGER NOT NULL REFERENCES notes,
	target   INTEGER NOT NULL REFERENCES notes,
	relation TEXT NOT NULL,
	PRIMARY KEY (origin, target, relation)
) STRICT, WITHOUT ROWID;
CREATE INDEX links_by_target ON links (target);
CREATE TABLE history (
	seq     INTEGER PRIMARY KEY,
	note    INTEGER NOT NULL REFERENCES notes,
	other   INTEGER REFERENCES notes,
	time_us INTEGER NOT NULL,
	action  TEXT NOT NULL,
	source  TEXT NOT NULL
) STRICT;
CREATE INDEX history_by_note ON history (note);
CREATE TABLE vectors (
	note   INTEGER PRIMARY KEY REFERENCES notes,
	model  TEXT NOT NULL,
	vector BLOB NOT NULL
) STRICT;
CREATE TABLE lessons (
	id          TEXT NOT NULL UNIQUE,
	scope       INTEGER NOT NULL REFERENCES scopes,
	key         TEXT NOT NULL,
	text        TEXT NOT NULL,
	review      TEXT NOT NULL CHECK (review IN ('proposed', 'approved', 'rejected')),
	evidence    TEXT NOT NULL,
	regressions TEXT NOT NULL,
	created_us  INTEGER NOT NULL,
	reviewed_us INTEGER,
	UNIQUE (scope, key)
) STRICT;
CREATE VIRTUAL TABLE words USING fts5 (terms, content = '', contentless_delete = 1, detail = none, tokenize = 'porter ascii');
`

// views are all that a Store reads. A row is near if it is the workspace's own, or global.
// CROSS JOIN fixes the order of the loops, since the file has no statistics.
const views = `
CREATE VIEW readable_scopes AS SELECT *, is_near(name) AS near FROM scopes WHERE may_read(name);
CREATE VIEW readable_notes AS SELECT n.*, s.name AS scope_name, is_near(s.name) AS near
	FROM notes n CROSS JOIN scopes s ON s.id = n.scope WHERE may_read(s.name);
CREATE VIEW readable_links AS SELECT l.*, a.id AS origin_id, b.id AS target_id, a.near AND b.near AS near,
	a.state = 'current' AND b.state = 'current' AS live, may_write(a.scope_name) AND may_write(b.scope_name) AS writable
	FROM links l CROSS JOIN readable_notes a ON a.seq = l.origin CROSS JOIN readable_notes b ON b.seq = l.target;
CREATE VIEW readable_history AS SELECT h.*, o.id AS other_id
	FROM history h CROSS JOIN readable_notes n ON n.seq = h.note LEFT JOIN notes o ON o.seq = h.other
	WHERE h.other IS NULL OR o.scope IN (SELECT id FROM readable_scopes);
CREATE VIEW readable_vectors AS SELECT v.*, n.id, n.state, n.near, n.scope_name
	FROM readable_notes n CROSS JOIN vectors v ON v.note = n.seq;
CREATE VIEW readable_lessons AS SELECT l.*, s.name AS scope_name, s.near FROM lessons l JOIN readable_scopes s ON s.id = l.scope;
CREATE VIEW readable_words AS SELECT w.rowid AS entry, w.words, s.near
	FROM readable_scopes s CROSS JOIN words w ON w.rowid BETWEEN s.id << 44 AND ((s.id + 1) << 44) - 1;
`

// upkeep keeps the index in step with the notes, and holds what no scope may do.
const upkeep = `
CREATE TRIGGER index_new AFTER INSERT ON notes WHEN new.state = 'current' BEGIN
	INSERT INTO words (rowid, terms) VALUES ((new.scope << 44) + (new.seq << 10) + new.length, terms(new.text));
	UPDATE scopes SET notes = notes + 1, length = length + new.length WHERE id = new.scope;
END;
CREATE TRIGGER index_again AFTER UPDATE OF state ON notes WHEN new.state = 'current' AND old.state != 'current' BEGIN
	INSERT INTO words (rowid, terms) VALUES ((new.scope << 44) + (new.seq << 10) + new.length, terms(new.text));
	UPDATE scopes SET notes = notes + 1, length = length + new.length WHERE id = new.scope;
END;
CREATE TRIGGER index_no_more AFTER UPDATE OF state ON notes WHEN new.state != 'current' AND old.state = 'current' BEGIN
	DELETE FROM words WHERE rowid = (old.scope << 44) + (old.seq << 10) + old.length;
	UPDATE scopes SET notes = notes - 1, length = length - old.length WHERE id = old.scope;
END;
CREATE TRIGGER lessons_limit AFTER INSERT ON lessons WHEN (SELECT count(*) FROM lessons WHERE scope = new.scope) > 500
	BEGIN SELECT RAISE(ABORT, '` + refusedLesson + `'); END;
`

// What the triggers raise.
const (
	refusedGlobal  = "refused: global"
	refusedProject = "refused: project"
	refusedNowhere = "refused: no workspace"
	refusedLesson  = "refused: too many lessons"
	refusedAlways  = "refused: never allowed"
)

func schema() string {
	var b strings.Builder
	fmt.Fprintf(&b, "PRAGMA page_size = 8192; PRAGMA application_id = %d; PRAGMA user_version = %d;", applicationID, version)
	b.WriteString(tables + views + upkeep)
	trigger := func(name, event string, body ...string) {
		fmt.Fprintf(&b, "CREATE TRIGGER %s BEFORE %s BEGIN\n\t%s;\nEND;\n", name, event, strings.Join(body, ";\n\t"))
	}
	never := "SELECT RAISE(ABORT, '" + refusedAlways + "')"
	named := func(name string) string {
		return "SELECT CASE name WHEN 'global' THEN RAISE(ABORT, '" + refusedGlobal + "') ELSE RAISE(ABORT, '" + refusedProject +
			"') END FROM (SELECT " + name + " AS name) WHERE NOT may_write(name)"
	}
	scope := func(id string) string { return named("(SELECT name FROM scopes WHERE id = " + id + ")") }
	note := func(seq string) string { return scope("(SELECT scope FROM notes WHERE seq = " + seq + ")") }
	// A correction stays in its scope, so that superseded_by can name nothing unreadable.
	successor := never + " WHERE new.superseded_by IS NOT NULL AND new.scope IS NOT (SELECT scope FROM notes WHERE id = new.superseded_by)"
	// An update that names rowid does not fire a trigger on the column that is its alias.
	same := func(column string) string { return never + " WHERE new." + column + " != old." + column }

	trigger("scopes_insert", "INSERT ON scopes", "SELECT RAISE(ABORT, '"+refusedNowhere+"') WHERE new.name = ''", named("new.name"))
	trigger("scopes_update", "UPDATE ON scopes", named("old.name"), same("id"), same("name"))
	trigger("scopes_delete", "DELETE ON scopes", never)
	trigger("notes_insert", "INSERT ON notes", scope("new.scope"), successor)
	trigger("notes_update", "UPDATE ON notes", scope("old.scope"), same("seq"), successor)
	trigger("notes_rewrite", "UPDATE OF id, scope, length, source, session, created_us, digest, text ON notes", never)
	trigger("notes_delete", "DELETE ON notes", never)
	trigger("links_insert", "INSERT ON links", note("new.origin"), note("new.target"))
	trigger("links_update", "UPDATE ON links", never)
	trigger("links_delete", "DELETE ON links", note("old.origin"), note("old.target"))
	trigger("history_insert", "INSERT ON history", note("new.note"), note("coalesce(new.other, new.note)"))
	trigger("history_update", "UPDATE ON history", never)
	trigger("history_delete", "DELETE ON history", never)
	trigger("vectors_insert", "INSERT ON vectors", note("new.note"))
	trigger("vectors_update", "UPDATE ON vectors", never)
	trigger("vectors_delete", "DELETE ON vectors", note("old.note"))
	trigger("lessons_insert", "INSERT ON lessons", scope("new.scope"))
	trigger("lessons_update", "UPDATE ON lessons", scope("old.scope"))
	trigger("lessons_rewrite", "UPDATE OF id, scope, key, text, evidence, created_us ON lessons", never)
	trigger("lessons_delete", "DELETE ON lessons", scope("old.scope"))
	return b.String()
}
