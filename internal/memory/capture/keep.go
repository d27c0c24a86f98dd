package capture

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"cordon/internal/memory"
	"cordon/internal/memory/recall"
	"cordon/internal/shield"
)

const (
	mostKnown   = 10  // notes that a model is shown, or that a fact is compared with
	mostRetired = 200 // of the latest forgotten or corrected notes, likewise
)

// Known returns the notes that a model should not take again from text, as far as they fit in room bytes.
func Known(ctx context.Context, store *memory.Store, text string, room int) (known []string, _ error) {
	notes, err := store.Search(ctx, text, memory.Reach{}, mostKnown)
	for _, n := range notes {
		if !n.Withheld && len(n.Text) <= room {
			known, room = append(known, n.Text), room-len(n.Text)
		}
	}
	return known, err
}

// Keep stores facts in the workspace's scope, and returns the notes that are new, also with an error.
// Nobody reviews them first, so a mere warning of Shield's drops one.
func Keep(ctx context.Context, mem *recall.Memory, screen *shield.Screen, facts []string, session string, notify func(string)) (notes []memory.Note, _ error) {
	retired, err := mem.List(ctx, memory.Filter{States: []memory.State{memory.Forgotten, memory.Superseded}, Limit: mostRetired})
	if err != nil {
		return nil, err
	}
	for _, fact := range facts {
		if len(fact) > MaxFact {
			notify(fmt.Sprintf("a note was not taken: it has %d bytes, and capture's limit is %d", len(fact), MaxFact))
			continue
		} else if found := screen.Check(fact).Findings; len(found) > 0 {
			notify(fmt.Sprintf("a note was not taken: Shield found %s in it", found[0]))
			continue
		} else if strings.ContainsFunc(fact, unicode.IsControl) {
			notify("a note was not taken: it has a control character")
			continue
		}
		similar, err := mem.Search(ctx, fact, memory.Reach{}, mostKnown)
		if err != nil {
			return notes, err
		} else if repeats(fact, similar) || repeats(fact, retired) {
			continue
		}
		note, added, err := mem.Remember(ctx, memory.Draft{Text: fact, Source: memory.ByCapture, Session: session})
		if err != nil {
			return notes, err
		} else if added {
			notes = append(notes, note)
		}
	}
	return notes, nil
}

// repeats reports whether a note differs from fact only in case, spaces, quotes and the marks that end a clause.
// Anything looser would take "port 8081" for "port 8080", or "C++" for "C".
func repeats(fact string, notes []memory.Note) bool {
	words := gist(fact)
	for _, n := range notes {
		if gist(n.Text) == words {
			return true
		}
	}
	return false
}

func gist(text string) string {
	words := strings.Fields(strings.ToLower(text))
	for i, word := range words {
		words[i] = strings.TrimRight(strings.TrimLeft(word, "`'\"“‘"), "`'\"”’.,;:!。")
	}
	return strings.Join(words, " ")
}
