package recall

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cordon/internal/memory"
	"cordon/internal/provider"
)

// batch is how many notes go in one request, and are saved together.
const batch = 32

// Counts say what became of the notes that had no vector.
type Counts struct {
	Model    string `json:"model"`
	Embedded int    `json:"embedded"`
	Withheld int    `json:"withheld"` // not sent: Shield withholds it, or it holds a credential
	Failed   int    `json:"failed"`   // refused by the model; Notify hears which, and why
}

// Reembed embeds the current, writable notes that lack a vector of the model, or with all every one.
// It saves each batch, so after an error the Counts hold, and a call without all does the rest.
// progress, which may be nil, hears after each batch how many of those notes have been dealt with.
func (m *Memory) Reembed(ctx context.Context, all bool, progress func(done, total int)) (Counts, error) {
	c := Counts{Model: m.embedder.name}
	if c.Model == "" {
		return c, errors.New("no embedding model is chosen; set embedding_model under [memory] in your config.toml, such as \"ollama/all-minilm\"")
	} else if m.options.ReadOnly {
		return c, memory.ErrReadOnly
	}
	if err := m.embedder.check(ctx); err != nil { // or a model that does not work would cost the old vectors
		return c, fmt.Errorf("embed with memory.embedding_model: %w", err)
	}
	if all {
		if err := m.DropVectors(ctx); err != nil {
			return c, err
		}
	}
	total, err := m.CountUnembedded(ctx, c.Model)
	if err != nil {
		return c, err
	}
	for after := ""; ; {
		notes, err := m.UnembeddedAfter(ctx, c.Model, after, batch)
		if err != nil || len(notes) == 0 {
			return c, err
		}
		after = notes[len(notes)-1].ID
		send := slices.DeleteFunc(slices.Clone(notes), func(note memory.Note) bool { return !m.sendable(note) })
		c.Withheld += len(notes) - len(send)
		if err := m.embedAll(ctx, send, &c); err != nil {
			return c, fmt.Errorf("embed the notes (%d done): %w; `cordon memory reembed` does the rest", c.Embedded, err)
		}
		if done := c.Embedded + c.Withheld + c.Failed; progress != nil {
			progress(done, max(total, done)) // notes may be added meanwhile
		}
	}
}

func (m *Memory) sendable(note memory.Note) bool {
	return !note.Withheld && !m.embedder.secret(note.Text)
}

// embedAll halves a batch that the model refuses, until the notes at fault stand alone.
func (m *Memory) embedAll(ctx context.Context, notes []memory.Note, c *Counts) error {
	if len(notes) == 0 {
		return nil
	}
	texts := make([]string, len(notes))
	for i, note := range notes {
		texts[i] = note.Text
	}
	vectors, err := m.embedder.embed(ctx, texts, false)
	switch refused := errors.Is(err, provider.ErrInputRefused) || errors.Is(err, provider.ErrBadVectors); {
	case refused && len(notes) == 1:
		if err := m.embedder.check(ctx); err != nil { // the note is not to blame
			return err
		}
		c.Failed++
		m.options.Notify(fmt.Sprintf("note %s has no vector: %v", notes[0].ID, err))
		return nil
	case refused:
		if err := m.embedAll(ctx, notes[:len(notes)/2], c); err != nil {
			return err
		}
		return m.embedAll(ctx, notes[len(notes)/2:], c)
	case err != nil:
		return err
	}
	byID := map[string][]float32{}
	for i, note := range notes {
		byID[note.ID] = vectors[i]
	}
	if err = m.SetVectors(ctx, c.Model, byID); err == nil {
		c.Embedded += len(notes)
	}
	return err
}
