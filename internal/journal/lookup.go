package journal

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"
)

// Group is a fact that operations share.
type Group string

// The groups.
const (
	SessionGroup Group = "session"
	StageGroup   Group = "stage"
)

// column reads the rows themselves, since an index has no seal and could leave some out.
func (g Group) column() string { return "iif(json_valid(facts), facts ->> '" + string(g) + "', NULL)" }

// Members returns the records of a session or a stage, oldest first. It reads the whole journal.
func (j *Journal) Members(ctx context.Context, g Group, id string) ([]Sealed, error) {
	return j.sealed(ctx, g.column()+" = ? ORDER BY seq", id)
}

// GroupID returns the id of the one session or stage that is, or starts with, prefix. If there is none, that is prefix.
func (j *Journal) GroupID(ctx context.Context, g Group, prefix string) (string, error) {
	var id string
	var found []string
	err := j.read(ctx, func(t *transaction) error {
		return t.each("SELECT DISTINCT "+g.column()+" AS name FROM operations WHERE name >= ?1 AND name < ?1 || char(0x10ffff) ORDER BY name LIMIT 2",
			[]any{prefix}, []any{&id}, func() error {
				found = append(found, id)
				return nil
			})
	})
	switch {
	case err != nil || len(found) == 0:
		return prefix, err
	case len(found) > 1 && found[0] != prefix:
		return "", fmt.Errorf("several %ss start with %q, such as %s and %s; give more of the id", g, prefix, found[0], found[1])
	}
	return found[0], nil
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
