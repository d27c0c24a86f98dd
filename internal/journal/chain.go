package journal

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"

	"cordon/internal/signkey"
)

const linkColumns = "c.seq, c.operation, c.id, c.digest, c.hash, c.tag"

// link seals one state of an operation. Its hash leads to the signed head, which anyone can check by reading
// the whole chain. Its tag lets the key's holder check this link alone.
type link struct {
	seq, operation    int64
	id                string
	digest, hash, tag []byte
}

func (l *link) fields() []any { return []any{&l.seq, &l.operation, &l.id, &l.digest, &l.hash, &l.tag} }

func (l *link) hashAfter(previous []byte) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "cordon-link-v1 %x %d %d %x %s", previous, l.seq, l.operation, l.digest, l.id))
	return sum[:]
}

func (l *link) tagBy(key *signkey.Key, journal []byte) []byte {
	return key.Tag(fmt.Appendf(nil, "%x %x %d %d %x %s", journal, l.hash, l.seq, l.operation, l.digest, l.id))
}

func (l *link) taggedBy(key *signkey.Key, journal []byte) bool {
	return hmac.Equal(l.tag, l.tagBy(key, journal))
}

func (l *link) fault(problem Problem, what string) Fault {
	return Fault{Problem: problem, Seq: l.seq, ID: l.id, Detail: fmt.Sprintf("link %d of the chain, for operation %s, %s", l.seq, l.id, what)}
}

// compare says how r, the row in the place of l's operation, differs from what l sealed.
func (l *link) compare(r *row) error {
	switch {
	case r.link == l.seq && bytes.Equal(l.digest, r.digest()):
		return nil
	case r.link != l.seq && r.id == l.id:
		return r.fault(Edited, fmt.Sprintf("is not the one that link %d sealed", l.seq))
	case r.link != l.seq:
		return r.fault(Reordered, "is in the place of "+l.id)
	}
	return Fault{Problem: Edited, Seq: r.seq, ID: l.id, Detail: "the record of operation " + l.id + " was edited"}
}

// check returns a Fault unless key sealed r as it is. It reads one link.
func (t *transaction) check(r *row, head Head, key *signkey.Key) error {
	var l link
	err := t.one("SELECT "+linkColumns+" FROM chain c WHERE seq = ? AND operation = ?", []any{r.link, r.seq}, l.fields()...)
	switch {
	case errors.Is(err, sql.ErrNoRows) || err == nil && (r.seq < head.First || l.seq > head.Last):
		return r.unchained()
	case err != nil:
		return err
	case !l.taggedBy(key, head.Journal):
		return l.fault(Edited, "was not made with the journal's key")
	}
	return l.compare(r)
}

// checkLatest is check for whoever does not own the operation, and so cannot know that it has no outcome.
// An outcome could have been taken back to its intent, which only the links since then can rule out.
func (t *transaction) checkLatest(r *row, head Head, key *signkey.Key) error {
	if err := t.check(r, head, key); err != nil || r.outcome != string(Running) {
		return err
	}
	var l link
	var sound int64
	err := t.each("SELECT "+linkColumns+" FROM chain c WHERE seq > ? AND seq <= ?", []any{r.link, head.Last}, l.fields(), func() error {
		if l.operation != r.seq && l.taggedBy(key, head.Journal) {
			sound++
		}
		return nil
	})
	if err == nil && sound != head.Last-r.link {
		return r.fault(Edited, "shows no outcome, but the links after it hold one, or were changed")
	}
	return err
}

func (r *row) unchained() Fault {
	return r.fault(Inserted, "has no link in the chain: it was inserted or moved, or its link was removed")
}
