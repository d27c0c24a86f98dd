package memory

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// Check reports whether the database at path is sound, of this format, and has exactly its tables, views and triggers.
// It is for a copy that nobody is writing, and changes nothing.
func Check(ctx context.Context, path string) error {
	if err := check(ctx, path); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return fmt.Errorf("check memory in %s: %w", path, asDamage(err))
	}
	return nil
}

func check(ctx context.Context, path string) error {
	if err := plausible(path); err != nil {
		return err
	}
	options := "mode=ro&immutable=1" // which makes no file beside it
	if hasLog(path) {
		options = "mode=ro"
	}
	var nobody binding
	db, err := nobody.identified(ctx, source(path, options))
	if err != nil {
		return err
	}
	defer db.Close()
	ours, err := nobody.blank(ctx)
	if err != nil {
		return err
	}
	defer ours.Close()
	const definitions = "SELECT json_group_array(json_array(type, name, tbl_name, sql) ORDER BY name, type) FROM sqlite_schema"
	var want string
	if err := ours.QueryRowContext(ctx, definitions).Scan(&want); err != nil {
		return err
	}
	for _, c := range []struct{ query, want, fault string }{ // the schema first, since the others evaluate parts of it
		{definitions, want, "its tables, views or triggers are not Cordon's"},
		{"PRAGMA integrity_check(1)", "ok", "it fails SQLite's integrity check"},
		{"SELECT count(*) FROM pragma_foreign_key_check", "0", "it refers to notes or scopes that are gone"},
	} {
		var got sql.NullString
		if err := db.QueryRowContext(ctx, c.query).Scan(&got); err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		} else if got.String != c.want {
			return damage(c.fault)
		}
	}
	return nil
}
