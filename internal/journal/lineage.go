package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"cordon/internal/signkey"
)

// lineageSchema is all that format 3 adds. The one row is outside the chain, so that retention leaves it.
const lineageSchema = `
CREATE TABLE lineage (restores TEXT NOT NULL, signature BLOB NOT NULL) STRICT;`

// Restore is a place at which the journal came out of a backup, and a new key took over.
type Restore struct {
	Time time.Time `json:"time"`
	Key  string    `json:"key"`  // the fingerprint of the key before it
	Link int64     `json:"link"` // the last one that this key signed
	Head Head      `json:"head"` // likewise
}

func lineageMessage(journal []byte, restores string) []byte {
	return fmt.Appendf(nil, "cordon-lineage-v1 %x %s", journal, restores)
}

func (t *transaction) format() (format int, err error) {
	err = t.one("PRAGMA user_version", nil, &format)
	return format, err
}

// restores lists those that the key of head vouches for, oldest first.
func (t *transaction) restores(head Head) (all []Restore, err error) {
	if format, err := t.format(); err != nil || format != restoredVersion {
		return nil, err
	}
	var text string
	var signature []byte
	if err := t.one("SELECT ifnull(group_concat(restores), ''), max(signature) FROM lineage", nil, &text, &signature); err != nil {
		return nil, err
	}
	if !head.Key.Verify(lineageMessage(head.Journal, text), signature) || json.Unmarshal([]byte(text), &all) != nil ||
		slices.ContainsFunc(all, func(r Restore) bool {
			return !r.Head.signed() || r.Key != r.Head.Key.Fingerprint() || r.Link != r.Head.Last
		}) {
		return nil, Fault{Problem: BadHead, Detail: "the list of the journal's earlier keys was removed or edited"}
	}
	return all, nil
}

// lineage notes a list of restores that is false. Whoever makes a new key can sign one, but
// cannot make a changed chain pass through the head that the earlier key signed.
func (w *walk) lineage() ([]Restore, error) {
	restores, err := w.restores(w.head)
	if fault, found := AsFault(err); found {
		w.found(fault)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, r := range restores {
		if _, err := w.passesThrough(w.head, r.Head); err != nil {
			if _, found := AsFault(err); !found {
				return nil, err
			}
			w.found(Fault{Problem: Rewritten, Seq: r.Link, Detail: fmt.Sprintf("the chain up to link %d is not the one that the earlier key %s signed", r.Link, r.Key)})
		}
	}
	var recorded int
	if err = w.one("SELECT count(*) FROM operations WHERE kind = ?", []any{restoreKind}, &recorded); recorded > len(restores) {
		w.found(Fault{Problem: Removed, Detail: "the journal was restored from a backup, but the list of its earlier keys was removed"})
	}
	return restores, err
}

func restoreOf(restores []Restore, key signkey.Public) (Restore, bool) {
	if i := slices.IndexFunc(restores, func(r Restore) bool { return r.Head.Key == key }); i >= 0 {
		return restores[i], true
	}
	return Restore{}, false
}

// EarlierKeys lists, oldest first, the keys that signed the journal at path before it was restored.
// It has none unless the key beside the journal vouches for them.
func EarlierKeys(ctx context.Context, path string) (keys []signkey.Public) {
	own, err := ReadKey(path)
	if err != nil || empty(path) {
		return nil
	}
	j, err := openAsIs(ctx, path, Source(path, "mode=ro"))
	if err != nil {
		return nil
	}
	defer j.Close()
	_ = j.read(ctx, func(t *transaction) error { // `cordon journal verify` explains a failure
		head, err := t.head()
		if err != nil || head.Key != own.Public() {
			return err
		}
		restores, err := t.restores(head)
		for _, r := range restores {
			keys = append(keys, r.Head.Key)
		}
		return err
	})
	return keys
}

// IsOwn reports whether signer is the key of the journal at path, or one that it had before a restore.
func IsOwn(ctx context.Context, path string, signer signkey.Public) bool {
	own, err := ReadKey(path)
	return err == nil && (own.Public() == signer || slices.Contains(EarlierKeys(ctx, path), signer))
}
