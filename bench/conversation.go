//go:build linux

package main

import (
	"errors"
	"os"
	"strings"

	"cordon/internal/conversation"
	"cordon/internal/home"
	"cordon/internal/provider"
)

// conversations compares saving and listing a transcript of 40 MB with doing so for a new one.
func conversations() ([]row, error) {
	dir, err := os.MkdirTemp("", "cordon-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	h, err := home.At(dir)
	if err != nil {
		return nil, err
	}
	store := conversation.Store{Home: h}
	entry := conversation.Entry{Message: &provider.Message{Role: provider.Assistant, Text: strings.Repeat("text", 1000)}}
	long, short := store.New("/long"), store.New("/short")
	for range 10_000 {
		long.Add(entry)
	}
	if err := errors.Join(long.Save(), short.Save()); err != nil {
		return nil, err
	}
	save := func(c *conversation.Conversation) contender {
		return contender{c.ID, 2, func() error { c.Add(entry); return c.Save() }}
	}
	list := func(c *conversation.Conversation) contender {
		return contender{c.ID, 10, func() error { _, err := store.List(c.Workspace); return err }}
	}
	lists, listErr := race(30, list(long), list(short))
	saves, saveErr := race(30, save(long), save(short))
	return []row{
		{"save after 10,000 entries", "in a new conversation", saves[long.ID], saves[short.ID], "ms", 2},
		{"list a conversation of 40 MB", "a new one", 1000 * lists[long.ID], 1000 * lists[short.ID], "µs", 2},
	}, errors.Join(listErr, saveErr)
}
