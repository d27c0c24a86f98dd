// Package recall finds notes by their words, their meaning and their links.
//
//	m, err := recall.Open(ctx, r, setting, recall.Options{Notify: notify})
//	defer m.Close()
//	result, err := m.Recall(ctx, recall.Query{Text: "How do we run the tests?"})
//
// Meaning comes from memory.embedding_model and from no other model. Whenever that
// fails, words and links still work. A hit is a note that is like the query, not one that is true.
package recall

import (
	"context"
	"fmt"
	"slices"

	"cordon/internal/memory"
	"cordon/internal/provider/keys"
	"cordon/internal/provider/models"
	"cordon/internal/shield"
	"cordon/policy"
	"cordon/runner"
)

// Options configure a Memory.
type Options struct {
	// Notify hears what is not in a Result's or a Probe's Notices, such as that a new note got no vector.
	Notify   func(notice string)
	Secrets  []string // keys in use, beside those in the environment
	ReadOnly bool     // nothing is created, written or reinforced
	Tuning   *Tuning  // for measurements; nil is Tuned
}

// Memory is a workspace's store under one policy, with its embedding model. It is for one goroutine at a time.
type Memory struct {
	*memory.Store

	policy   policy.Memory
	options  Options
	tuning   Tuning
	embedder embedder
}

// Open returns the memory of a setting, which the caller closes. It contacts nothing.
func Open(ctx context.Context, r *runner.Runner, s *runner.Setting, o Options) (*Memory, error) {
	if o.Notify == nil {
		o.Notify = func(string) {}
	}
	secrets := slices.Concat(o.Secrets, new(keys.Store).Values())
	store, err := memory.Open(ctx, memory.Options{
		Home: s.Home, Workspace: s.Workspace.Root, Access: s.Policy.MemoryAccess, Screen: shield.New(s.Policy.Shield, secrets...), ReadOnly: o.ReadOnly,
	})
	if err != nil {
		return nil, err
	}
	m := &Memory{Store: store, policy: s.Policy.Memory, options: o, tuning: Tuned()}
	if o.Tuning != nil {
		m.tuning = *o.Tuning
	}
	m.embedder = embedder{name: m.policy.EmbeddingModel, config: models.For(r, s, o.Notify), secrets: secrets}
	return m, nil
}

// Close closes the store, and ends any request.
func (m *Memory) Close() error {
	m.embedder.close()
	return m.Store.Close()
}

// Remember stores a note, and then embeds it. If only the embedding fails, Notify hears of it.
func (m *Memory) Remember(ctx context.Context, d memory.Draft) (note memory.Note, added bool, err error) {
	if note, added, err = m.Add(ctx, d); added && err == nil {
		m.embedNew(ctx, note)
	}
	return note, added, err
}

// Correct supersedes a note, and embeds the new one as Remember does.
func (m *Memory) Correct(ctx context.Context, id string, d memory.Draft) (memory.Note, error) {
	note, err := m.Supersede(ctx, id, d)
	if err == nil {
		m.embedNew(ctx, note)
	}
	return note, err
}

func (m *Memory) embedNew(ctx context.Context, note memory.Note) {
	if m.embedder.name == "" {
		return
	}
	vectors, err := m.embedder.quickly(ctx, note.Text)
	if err == nil {
		err = m.SetVectors(ctx, m.embedder.name, map[string][]float32{note.ID: vectors[0]})
	}
	if err != nil && ctx.Err() == nil {
		m.options.Notify(fmt.Sprintf("the note is saved, but only its words will find it until `cordon memory reembed` succeeds: %v", err))
	}
}
