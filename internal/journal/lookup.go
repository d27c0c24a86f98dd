package journal

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"time"
)

// Stage returns the records of a stage, oldest first. It reads the whole journal.
func (j *Journal) Stage(ctx context.Context, stage string) ([]Sealed, error) {
	return j.sealed(ctx, "facts ->> 'stage' = ? ORDER BY seq", stage)
}

// Link is a place in the chain at which an operation was sealed.
type Link struct {
	Run    string `json:"run"`
	Event  string `json:"event"` // "intent" or "outcome"
	Seq    int64  `json:"seq"`
	Digest string `json:"record_sha256"`
	Hash   string `json:"link_sha256"`
}

// Links returns, for each of these operations that has ended, those of its links that the journal's key made.
func (j *Journal) Links(ctx context.Context, ids []string) (map[string][]Link, error) {
	links := map[string][]Link{}
	err := j.read(ctx, func(t *transaction) error {
		head, key, err := j.ownHead(t)
		var l link
		var last int64
		for i := 0; err == nil && i < len(ids); i++ {
			err = t.each("SELECT "+linkColumns+", o.link FROM operations o JOIN chain c ON c.seq IN (o.seq, o.link) WHERE o.id = ? ORDER BY c.seq",
				[]any{ids[i]}, append(l.fields(), &last), func() error {
					event := "intent"
					if l.seq == last {
						event = "outcome"
					}
					if l.id == ids[i] && l.taggedBy(key, head.Journal) {
						links[l.id] = append(links[l.id], Link{l.id, event, l.seq, hex.EncodeToString(l.digest), hex.EncodeToString(l.hash)})
					}
					return nil
				})
		}
		return err
	})
	return links, err
}

// IDTime is when NewID made id, to the millisecond, or zero if it has another form.
func IDTime(id string) time.Time {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != 12 {
		return time.Time{}
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(raw) >> 16))
}
