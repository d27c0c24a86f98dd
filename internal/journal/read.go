package journal

import (
	"context"
	"errors"
	"fmt"

	"cordon/internal/signkey"
)

// ErrNotFound means that no record has an id.
var ErrNotFound = errors.New("no operation has the id")

// Sealed is a record with its proof.
type Sealed struct {
	Record
	// Bytes is the JSON that was sealed. It has Record's shape, and also the facts that this version does not know.
	Bytes []byte `json:"-"`
	// Integrity is nil, or why the record cannot be believed. It says nothing of other records, which Verify does.
	Integrity error `json:"-"`
}

// List returns at most limit records, newest first, without checking them.
func (j *Journal) List(ctx context.Context, limit int) ([]Record, error) {
	records := []Record{}
	err := j.read(ctx, func(t *transaction) error {
		var r row
		return t.each("SELECT "+rowColumns+" FROM operations o ORDER BY seq DESC LIMIT ?", []any{limit}, r.fields(), func() error {
			record, err := r.record()
			records = append(records, record)
			return err
		})
	})
	return records, err
}

// Find returns the one record whose id is, or starts with, prefix.
func (j *Journal) Find(ctx context.Context, prefix string) (Sealed, error) {
	found, err := j.sealed(ctx, "id >= ?1 AND id < ?1 || char(0x10ffff) ORDER BY id LIMIT 2", prefix)
	switch {
	case err != nil:
		return Sealed{}, err
	case len(found) == 0 || prefix == "":
		return Sealed{}, NotFound(prefix)
	case len(found) > 1 && found[0].ID != prefix:
		return Sealed{}, fmt.Errorf("several ids start with %q, such as %s and %s; give more of it", prefix, found[0].ID, found[1].ID)
	}
	return found[0], nil
}

// NotFound is ErrNotFound for an id.
func NotFound(id string) error {
	return fmt.Errorf("%w %q; `cordon operations` lists them", ErrNotFound, id)
}

func (j *Journal) sealed(ctx context.Context, where, value string) (found []Sealed, err error) {
	err = j.read(ctx, func(t *transaction) error {
		head, key, unsigned := j.ownHead(t)
		var r row
		return t.each("SELECT "+rowColumns+" FROM operations o WHERE "+where, []any{value}, r.fields(), func() error {
			record, unreadable := r.record()
			err := unsigned
			if err == nil {
				err = t.checkLatest(&r, head, key)
			}
			if err == nil {
				err = unreadable
			} else if !errors.As(err, new(Fault)) {
				return err
			}
			found = append(found, Sealed{record, r.sealed(), err})
			return nil
		})
	})
	return found, err
}

// Key returns the key that signed the journal's head.
func (j *Journal) Key(ctx context.Context) (key *signkey.Key, err error) {
	err = j.read(ctx, func(t *transaction) (err error) {
		_, key, err = j.ownHead(t)
		return err
	})
	return key, err
}
