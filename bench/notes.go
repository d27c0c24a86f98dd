//go:build linux

package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"cordon/internal/home"
	"cordon/internal/memory"
	"cordon/internal/memory/recall"
	"cordon/internal/provider/providertest"
	"cordon/internal/shield"
	"cordon/policy"
	"cordon/runner"
)

const (
	embeddingModel = "openai/bench"
	bareFile       = "bare.sqlite" // in the home: the same texts in a plain FTS5 table
)

// word is the nth most common one. No two have one stem.
func word(n int) string { return strconv.FormatInt(int64(n), 36) + "wq" }

// fillNotes adds count notes of 8 to 23 words, which follow Zipf's law, and gives each a vector and every tenth a link.
func fillNotes(count string) error {
	n, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	h, w, err := runner.New(runner.Config{}).Locate()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("/dev/shm", "cordon-bench") // each note is synced
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	ctx, random := context.Background(), rand.New(rand.NewPCG(1, 1))
	s, err := memory.Open(ctx, memory.Options{Home: home.Home{Data: scratch, Cache: scratch}, Workspace: w.Root, Screen: shield.New(policy.Shield{})})
	if err != nil {
		return err
	}
	zipf, texts, ids := rand.NewZipf(random, 1.05, 3, 50_000), make([]string, n), make([]string, n)
	for i := 0; i < n && err == nil; i++ {
		for range 8 + random.IntN(16) {
			texts[i] += word(int(zipf.Uint64())) + " "
		}
		var note memory.Note
		note, _, err = s.Add(ctx, memory.Draft{Text: texts[i], Source: memory.ByUser})
		if ids[i] = note.ID; err == nil && i%10 == 9 {
			_, err = s.Link(ctx, note.ID, ids[random.IntN(i)], "", memory.ByUser)
		}
		if i%(many/10) == many/10-1 {
			fmt.Fprintln(os.Stderr, "added", i+1, "of", n, "notes")
		}
	}
	for i := 0; i < n && err == nil; i += 1000 {
		vectors := map[string][]float32{}
		for j := i; j < min(i+1000, n); j++ {
			vectors[ids[j]] = embed(texts[j])
		}
		err = s.SetVectors(ctx, embeddingModel, vectors)
	}
	if err := errors.Join(err, s.Close(), fillBare(filepath.Join(scratch, bareFile), texts)); err != nil {
		return err
	}
	return os.CopyFS(h.Data, os.DirFS(scratch))
}

// embed has the size of all-MiniLM-L6-v2's vectors, and length 1.
func embed(text string) []float32 {
	v := providertest.BagOfWords(text)
	v = append(v, v[:384-len(v)]...)
	var sum float64
	for _, x := range v {
		sum += float64(x * x)
	}
	for i := range v {
		v[i] /= float32(math.Sqrt(sum))
	}
	return v
}

func fillBare(path string, texts []string) error {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return err
	}
	list, _ := json.Marshal(texts)
	_, err = db.Exec("CREATE VIRTUAL TABLE notes USING fts5 (text, tokenize = 'porter unicode61'); INSERT INTO notes SELECT value FROM json_each(?)", string(list))
	return errors.Join(err, db.Close())
}

// bareQuery is the peer: the best texts that have any of the words.
func bareQuery(db *sql.DB, words string) (texts []string, err error) {
	rows, err := db.Query("SELECT text FROM notes WHERE notes MATCH ? ORDER BY rank LIMIT ?", strings.ReplaceAll(words, " ", " OR "), recall.DefaultLimit)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() && err == nil {
		texts = append(texts, "")
		err = rows.Scan(&texts[len(texts)-1])
	}
	return texts, errors.Join(err, rows.Err())
}
