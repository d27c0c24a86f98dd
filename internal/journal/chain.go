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

// check returns a Fault unless r is what key last sealed for its operation. It does not walk the chain.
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
	if r.outcome == string(Running) { // the only state that a later one replaces
		err := t.one("SELECT "+linkColumns+" FROM chain c WHERE seq > ? AND operation = ?", []any{r.link, r.seq}, l.fields()...)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
	}
	return l.compare(r)
}

func (r *row) unchained() Fault {
	return r.fault(Inserted, "has no link in the chain: it was inserted or moved, or its link was removed")
}
