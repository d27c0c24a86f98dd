package policy

import (
	"errors"
	"strings"
)

const (
	keyMemoryEnabled  = "memory.enabled"
	keyCapture        = "memory.capture"
	keyEmbeddingModel = "memory.embedding_model"
	keyRecall         = "memory.recall"
)

// The ways to recall notes by their vectors.
const (
	RecallPlain    = "plain"
	RecallHopfield = "hopfield"
)

const defaultRecall = RecallPlain

// Memory says how notes are kept and found. MemoryAccess says whose.
type Memory struct {
	Enabled        bool   // models get its tools, its notes and its lessons
	Capture        bool   // the fast model takes notes; never without Enabled
	EmbeddingModel string // PROVIDER/NAME, or "" for recall by keywords and links alone
	Recall         string // RecallPlain or RecallHopfield
}

func readRecall(raw any) (any, error) { return oneOf(raw, RecallPlain, RecallHopfield) }

func readEmbeddingModel(raw any) (any, error) {
	if raw == "" {
		return raw, nil
	}
	name, _ := raw.(string)
	if provider, _, _ := strings.Cut(name, "/"); provider != Ollama && provider != OpenAI {
		return nil, errors.New(`only ollama and openai serve embeddings; write "ollama/NAME" or "openai/NAME"`)
	}
	return readModel(raw)
}

func (m *merger) memory() {
	enabled := m.permission(keyMemoryEnabled, true)
	m.policy.Memory = Memory{
		Enabled: enabled, Capture: m.permission(keyCapture, true) && enabled,
		EmbeddingModel: m.only(keyEmbeddingModel, ""), Recall: m.only(keyRecall, defaultRecall),
	}
}
