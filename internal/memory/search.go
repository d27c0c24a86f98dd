package memory

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Search returns the current notes within reach that have any of the query's words, best first, and the newer of equals first.
// A query has no syntax. A limit of 0 is DefaultLimit.
func (s *Store) Search(ctx context.Context, query string, reach Reach, limit int) ([]Note, error) {
	if len(query) > MaxQuery {
		return nil, refuse(ErrInvalid, "the query has %d bytes, and the limit is %d; shorten it", len(query), MaxQuery)
	} else if limit < 0 || limit > MaxLimit {
		return nil, refuse(ErrInvalid, "the limit is %d; give one from 1 to %d", limit, MaxLimit)
	}
	return within(ctx, s, reading, func(t transaction) ([]Note, error) {
		scores, err := t.score(keywords(query), reach)
		if err != nil {
			return nil, err
		}
		return collect(t, s.scanNote, noteColumns+"FROM json_each(?) j CROSS JOIN readable_notes n ON n.seq = j.value WHERE state = 'current' ORDER BY j.key",
			array(best(scores, cmp.Or(limit, DefaultLimit))))
	})
}

// BM25's usual constants.
const saturation, lengthWeight = 1.2, 0.75

// score gives each matching note, by its seq, its BM25 score, with a word counted once in a note.
// FTS5's own ranking counts words over the whole index, and so would tell what unreadable scopes hold.
func (t transaction) score(words []string, reach Reach) (map[int64]float64, error) {
	var notes, length float64
	err := t.one("SELECT total(notes), total(length) FROM readable_scopes WHERE near OR ?", []any{reach.AllProjects}, &notes, &length)
	if err != nil || length == 0 {
		return nil, err
	}
	// One value for all the rows, which is far quicker to fetch.
	const find = "SELECT coalesce(group_concat(entry, ' '), '') FROM readable_words WHERE words MATCH ? AND (near OR ?)"
	scores := map[int64]float64{}
	for _, word := range words {
		var entries string
		if err := t.one(find, []any{`"` + word + `"`, reach.AllProjects}, &entries); err != nil {
			return nil, err
		}
		having := float64(strings.Count(entries, " ") + 1)
		rarity := math.Log(1 + (notes-having+0.5)/(having+0.5))
		for field := range strings.FieldsSeq(entries) {
			entry, _ := strconv.ParseInt(field, 10, 64)
			relative := float64(entry&(1<<lengthBits-1)) * notes / length
			scores[entry>>lengthBits&(1<<seqBits-1)] += rarity / (1 + saturation*(1-lengthWeight+lengthWeight*relative))
		}
	}
	return scores, nil
}

func best(scores map[int64]float64, limit int) []int64 {
	type scored struct {
		seq   int64
		score float64
	}
	order := func(a, b scored) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(b.seq, a.seq)) }
	var top []scored
	for seq, score := range scores {
		if next := (scored{seq, score}); len(top) < limit || order(next, top[limit-1]) < 0 {
			at, _ := slices.BinarySearchFunc(top, next, order)
			top = slices.Insert(top[:min(len(top), limit-1)], at, next)
		}
	}
	seqs := make([]int64, len(top))
	for i := range top {
		seqs[i] = top[i].seq
	}
	return seqs
}
