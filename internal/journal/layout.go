package journal

import (
	"fmt"
	"strings"
)

// layout notes each way in which the schema is not Cordon's. It reports whether a table or an index
// was dropped or redefined, which could hide rows from queries.
func (w *walk) layout() (altered bool, err error) {
	own := map[string]bool{"index sqlite_autoindex_operations_1": true}
	wanted := schema
	if format, err := w.format(); err != nil {
		return false, err
	} else if format == restoredVersion {
		wanted += lineageSchema
	}
	for statement := range strings.SplitSeq(strings.Trim(wanted, "\n;"), ";\n") {
		words := strings.Fields(statement)
		object := strings.ToLower(words[1]) + " " + words[2]
		own[object] = true
		var present bool
		if err := w.one("SELECT count(*) > 0 FROM sqlite_schema WHERE sql = ?", []any{statement}, &present); err != nil {
			return false, err
		} else if !present {
			w.found(Fault{Problem: BadFormat, Detail: fmt.Sprintf("the %s was dropped or redefined", object)})
			altered = true
		}
	}
	var object string
	return altered, w.each("SELECT format('%s %s', type, name) FROM sqlite_schema", nil, []any{&object}, func() error {
		if !own[object] {
			w.found(Fault{Problem: BadFormat, Detail: fmt.Sprintf("the %s was added", object)})
		}
		delete(own, object)
		return nil
	})
}

// structure reports whether SQLite finds the file at odds with its schema, as when an index lacks rows.
func (w *walk) structure() (broken bool, err error) {
	var problem string
	err = w.each("PRAGMA integrity_check(10)", nil, []any{&problem}, func() error {
		if problem != "ok" {
			w.found(damaged(problem))
			broken = true
		}
		return nil
	})
	return broken, err
}
