package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/memory"
	"cordon/internal/memory/recall"
	"cordon/policy"
	"cordon/runner"
)

//go:embed serve.py
var serverText string

// serve starts the model's server, and returns its address.
func serve(python, model string) (address string, stop func(), err error) {
	cmd := exec.Command(python, "-I", "-c", serverText, model)
	cmd.Env, cmd.Stderr = append(os.Environ(), "HF_HUB_DISABLE_PROGRESS_BARS=1"), os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return "", nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return "", nil, err
	} else if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() { _, _ = in.Close(), cmd.Wait() }
	port, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		stop()
		return "", nil, fmt.Errorf("the server for %s did not start", model)
	}
	return "http://127.0.0.1:" + strings.TrimSpace(port) + "/v1", stop, nil
}

// lab is a scratch home with the notes in it.
type lab struct {
	dir, address string
	keys         map[string]string // by a note's id
}

// open returns the memory as a user's config.toml would set it up for a policy.
func (l *lab) open(ctx context.Context, by string, o recall.Options) (*recall.Memory, error) {
	config := fmt.Sprintf("network.mode = 'local-only'\nproviders.openai.base_url = %q\n", l.address)
	if by != recall.Keywords {
		config += fmt.Sprintf("memory.embedding_model = 'openai/measured'\nmemory.recall = %q\n", by)
	}
	home, work := filepath.Join(l.dir, "home"), filepath.Join(l.dir, "work")
	if err := errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(work, 0o700), os.WriteFile(home+"/config.toml", []byte(config), 0o600)); err != nil {
		return nil, err
	}
	r := runner.New(runner.Config{Home: home, Dir: work, Workspace: work})
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	o.Notify = func(notice string) { log.Print(notice) }
	return recall.Open(ctx, r, s, o)
}

func (l *lab) fill(ctx context.Context, notes []row) error {
	m, err := l.open(ctx, policy.RecallPlain, recall.Options{})
	if err != nil {
		return err
	}
	defer m.Close()
	ids := map[string]string{}
	for _, n := range notes {
		note, _, err := m.Add(ctx, memory.Draft{Text: n.text, Source: memory.ByUser})
		if err != nil {
			return err
		}
		ids[n.tag], l.keys[note.ID] = note.ID, n.tag
	}
	for _, n := range notes {
		for _, key := range n.keys {
			if _, err := m.Link(ctx, ids[n.tag], ids[key], "related", memory.ByUser); err != nil {
				return err
			}
		}
	}
	counts, err := m.Reembed(ctx, false, nil)
	if err == nil && counts.Embedded != len(notes) {
		err = fmt.Errorf("only %d of %d notes were embedded", counts.Embedded, len(notes))
	}
	return err
}

// ask puts each query to one policy. A fallback would falsify the figures, so it is an error.
func (l *lab) ask(ctx context.Context, by string, t recall.Tuning, queries []row) (outcomes, error) {
	m, err := l.open(ctx, by, recall.Options{ReadOnly: true, Tuning: &t})
	if err != nil {
		return nil, err
	}
	defer m.Close()
	var all outcomes
	for _, q := range queries {
		r, err := m.Recall(ctx, recall.Query{Text: q.text})
		if err != nil {
			return nil, err
		} else if r.Policy != by || len(r.Notices) > 0 {
			return nil, fmt.Errorf("%q was ranked by %s: %v", q.text, r.Policy, r.Notices)
		}
		o := outcome{kind: q.tag, answers: len(q.keys)}
		for _, hit := range r.Hits {
			o.right = append(o.right, slices.Contains(q.keys, l.keys[hit.ID]))
			o.byVector = o.byVector || slices.Contains(hit.Via, recall.ViaMeaning) || slices.Contains(hit.Via, recall.ViaAssociation)
		}
		all = append(all, o)
	}
	return all, nil
}
