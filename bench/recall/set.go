package main

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

var (
	//go:embed notes.txt
	notesText string
	//go:embed queries.txt
	queriesText string
)

const unanswerable = "none"

var kinds = []string{"keyword", "paraphrase", "vague", "several", unanswerable}

// row is a note with its key and links, or a query with its kind and answers.
type row struct {
	tag, text string
	keys      []string
}

func rows(text string) (all []row) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "#") {
			fields := strings.Split(line+"||", "|")
			all = append(all, row{strings.TrimSpace(fields[0]), strings.TrimSpace(fields[1]), strings.Fields(fields[2])})
		}
	}
	return all
}

// load returns the set. Each kind of query is halved by the hashes of the texts, which nobody chose.
func load() (notes, tuning, held []row, err error) {
	notes, queries := rows(notesText), rows(queriesText)
	for _, r := range slices.Concat(notes, queries) {
		for _, key := range r.keys {
			if !slices.ContainsFunc(notes, func(n row) bool { return n.tag == key }) {
				return nil, nil, nil, fmt.Errorf("%q names %s, which is no note", r.text, key)
			}
		}
	}
	slices.SortFunc(queries, func(a, b row) int {
		x, y := sha256.Sum256([]byte(a.text)), sha256.Sum256([]byte(b.text))
		return bytes.Compare(x[:], y[:])
	})
	seen := map[string]int{}
	for _, q := range queries {
		if !slices.Contains(kinds, q.tag) || (q.tag == unanswerable) != (len(q.keys) == 0) {
			return nil, nil, nil, fmt.Errorf("the kind of %q does not fit its answers", q.text)
		} else if seen[q.tag]++; seen[q.tag]%2 == 1 {
			tuning = append(tuning, q)
		} else {
			held = append(held, q)
		}
	}
	return notes, tuning, held, nil
}
