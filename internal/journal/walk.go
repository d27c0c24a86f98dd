package journal

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"

	"cordon/internal/signkey"
)

// walk checks the chain and its rows against a head, in order, holding one link at a time.
type walk struct {
	*transaction
	head  Head
	key   *signkey.Key // nil if only the public one is at hand
	found func(Fault)
	tick  func(seq int64) // may be nil

	next int64  // the link that should come next
	hash []byte // that of the one before it; nil if that is not known
}

// through checks the links and the operations up to last.
func (w *walk) through(last int64) error {
	w.next, w.hash = w.head.First, w.head.Base
	var l link
	var r row
	// Most of a row is needed only at its last link.
	var id sql.NullString
	var latest sql.NullInt64
	err := w.each("SELECT "+linkColumns+", o.id, o.link FROM chain c LEFT JOIN operations o ON o.seq = c.operation WHERE c.seq <= ? ORDER BY c.seq",
		[]any{last}, append(l.fields(), &id, &latest), func() error {
			if w.tick != nil {
				w.tick(l.seq)
			}
			switch first := l.seq == l.operation; {
			case !w.link(&l), l.operation < w.head.First: // retention may leave an outcome's link behind
			case !id.Valid && first:
				w.found(Fault{Problem: Removed, Seq: l.seq, ID: l.id, Detail: "the record of operation " + l.id + " was removed or moved"})
			case !id.Valid, first && latest.Int64 > l.seq && id.String == l.id:
			default:
				if err := w.one("SELECT "+rowColumns+" FROM operations o WHERE seq = ?", []any{l.operation}, r.fields()...); err != nil {
					return err
				}
				w.note(l.compare(&r))
			}
			return nil
		})
	if err != nil {
		return err
	}
	w.reach(min(last, w.head.Last) + 1)
	if last >= w.head.Last && w.hash != nil && !bytes.Equal(w.hash, w.head.Hash) {
		w.found(Fault{Problem: Edited, Seq: w.head.Last, Detail: "the chain does not end in the signed head, so it was rewritten"})
	}
	return w.each(`SELECT o.seq, o.id FROM operations o LEFT JOIN chain c ON c.seq = o.link AND c.operation = o.seq
		WHERE o.seq <= ? AND (c.seq IS NULL OR o.seq < ? OR o.link > ?) ORDER BY o.seq`,
		[]any{last, w.head.First, w.head.Last}, []any{&r.seq, &r.id}, func() error {
			w.found(r.unchained())
			return nil
		})
}

// link checks l's place in the chain, and reports whether it can be believed.
func (w *walk) link(l *link) bool {
	if l.seq < w.head.First || l.seq > w.head.Last {
		w.found(l.fault(Inserted, "is outside what the signed head covers"))
		return false
	}
	w.reach(l.seq)
	previous := w.hash
	w.next, w.hash = l.seq+1, nil
	switch {
	case w.key != nil && !l.taggedBy(w.key, w.head.Journal):
		w.found(l.fault(Edited, "was edited, moved or forged"))
	case previous != nil && !bytes.Equal(l.hash, l.hashAfter(previous)):
		w.found(l.fault(Edited, "does not follow from the one before it"))
	default:
		w.hash = l.hash
	}
	return w.hash != nil
}

// reach notes the links that are missing before seq.
func (w *walk) reach(seq int64) {
	if seq <= w.next {
		return
	}
	detail := fmt.Sprintf("links %d to %d of the chain were removed", w.next, seq-1)
	if seq == w.next+1 {
		detail = fmt.Sprintf("link %d of the chain was removed", w.next)
	}
	w.found(Fault{Problem: Removed, Seq: w.next, Detail: detail})
	w.next, w.hash = seq, nil
}

func (w *walk) note(err error) {
	if f := (Fault{}); errors.As(err, &f) {
		w.found(f)
	}
}
