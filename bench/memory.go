//go:build linux

package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"cordon/internal/memory/recall"
	"cordon/internal/provider/providertest"
	"cordon/policy"
	"cordon/runner"
)

// queries have three words each. Of 100,000 notes, the common ones are in most, and the rare ones in a few dozen.
var queries = []struct {
	name  string
	words [3]int
}{{"common", [3]int{0, 5, 30}}, {"middling", [3]int{300, 500, 900}}, {"rare", [3]int{9000, 12_000, 15_000}}}

func query(words [3]int) string { return word(words[0]) + " " + word(words[1]) + " " + word(words[2]) }

func notesHome(n int) string { return fmt.Sprint("notes-", n) }

func (l *lab) memory() (rows []row, err error) {
	for _, n := range []int{many / 10, many} {
		cmd := l.command("small", notesHome(n), "bench", "-role=notes", strconv.Itoa(n))
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil {
			return nil, err
		}
	}
	printed, err := output(l.command("small", notesHome(many), "bench", "-role=keywords"))
	var ms map[string]float64
	if err != nil {
		return nil, err
	} else if err := json.Unmarshal([]byte(printed), &ms); err != nil {
		return nil, err
	}
	for _, q := range queries {
		rows = append(rows,
			row{"recall of " + q.name + " words, 100,000 notes", "bare FTS5", 1000 * ms[q.name], 1000 * ms[q.name+" bare"], "µs", 2},
			row{"the same, opened and counted", "bare FTS5, opened, no write", ms[q.name+" whole"], ms[q.name+" bare whole"], "ms", 0})
	}
	vectors, err := l.vectorRecall()
	return append(rows, vectors...), err
}

// timeKeywords prints the medians of each query: where both sides stay open and only read, and where
// each opens and closes its file, and Cordon also counts the recall, as a command does. Only the first is like for like.
func timeKeywords() error {
	ctx, r := context.Background(), runner.New(runner.Config{})
	s, err := r.Setting()
	if err != nil {
		return err
	}
	ours := func(m *recall.Memory, words string) error {
		result, err := m.Recall(ctx, recall.Query{Text: words})
		return errors.Join(err, complete(result, recall.Keywords))
	}
	bare := func(db *sql.DB, words string) error {
		texts, err := bareQuery(db, words)
		if err == nil && len(texts) != recall.DefaultLimit {
			err = fmt.Errorf("it found %d texts", len(texts))
		}
		return err
	}
	path := filepath.Join(s.Home.Data, bareFile)
	m, err := recall.Open(ctx, r, s, recall.Options{ReadOnly: true})
	db, dbErr := sql.Open("sqlite", path)
	if err := errors.Join(err, dbErr); err != nil {
		return err
	}
	var kept, whole []contender
	for _, q := range queries {
		words := query(q.words)
		kept = append(kept, contender{q.name, 3, func() error { return ours(m, words) }}, contender{q.name + " bare", 3, func() error { return bare(db, words) }})
		whole = append(whole, contender{q.name + " whole", 3, func() error {
			m, err := recall.Open(ctx, r, s, recall.Options{})
			if err != nil {
				return err
			}
			return errors.Join(ours(m, words), m.Close())
		}}, contender{q.name + " bare whole", 3, func() error {
			db, err := sql.Open("sqlite", path)
			if err != nil {
				return err
			}
			return errors.Join(bare(db, words), db.Close())
		}})
	}
	medians, err := race(15, kept...)
	if err := errors.Join(err, m.Close(), db.Close()); err != nil {
		return err
	}
	more, err := race(15, whole...)
	maps.Copy(medians, more)
	return errors.Join(err, json.NewEncoder(os.Stdout).Encode(medians))
}

// complete makes sure that a recall did not save time by falling back, or by finding less.
func complete(r recall.Result, by string) error {
	if r.Policy != by || len(r.Hits) != recall.DefaultLimit || len(r.Notices) > 0 {
		return fmt.Errorf("%s found %d notes, with the notices %q", r.Policy, len(r.Hits), r.Notices)
	}
	return nil
}

// vectorRecall compares each policy with itself at a tenth of the size.
func (l *lab) vectorRecall() (rows []row, err error) {
	model := providertest.New()
	model.Embed = embed
	server := httptest.NewServer(model)
	defer server.Close()
	for _, by := range []string{policy.RecallPlain, policy.RecallHopfield} {
		times, peaks := map[string][]time.Duration{}, map[string][]float64{}
		var contenders []contender
		for _, home := range []string{notesHome(many / 10), notesHome(many)} {
			config := fmt.Sprintf("[memory]\nembedding_model = %q\nrecall = %q\n[providers.openai]\nbase_url = %q\n", embeddingModel, by, server.URL+"/v1")
			if err := l.prepare(`printf %s "$1" > "$2/config.toml"`, config, l.path(home)); err != nil {
				return nil, err
			}
			contenders = append(contenders, contender{home, 1, func() error {
				var took time.Duration
				var peakKiB float64
				printed, err := output(l.command("small", home, "bench", "-role=vectors"))
				if err == nil {
					_, err = fmt.Sscan(printed, &took, &peakKiB)
				}
				times[home], peaks[home] = append(times[home], took), append(peaks[home], peakKiB/1024)
				return err
			}})
		}
		if _, err := race(6, contenders...); err != nil {
			return nil, err
		}
		few, all, ms := notesHome(many/10), notesHome(many), medians(times)
		peak := func(home string) float64 { return slices.Sorted(slices.Values(peaks[home]))[len(peaks[home])/2] }
		rows = append(rows,
			row{by + " vector recall, 100,000 notes", "10,000 notes", ms[all], ms[few], "ms", 12},
			row{"its peak memory", "10,000 notes", peak(all), peak(few), "MiB", 1.2})
	}
	return rows, nil
}

// timeVectors prints the nanoseconds of one recall, and the process's peak in KiB.
func timeVectors() error {
	ctx, r := context.Background(), runner.New(runner.Config{})
	s, err := r.Setting()
	if err != nil {
		return err
	}
	start := time.Now()
	m, err := recall.Open(ctx, r, s, recall.Options{})
	if err != nil {
		return err
	}
	result, err := m.Recall(ctx, recall.Query{Text: query(queries[1].words)})
	if err := errors.Join(err, complete(result, s.Policy.Memory.Recall), m.Close(), r.Close()); err != nil {
		return err
	}
	took := time.Since(start)
	peak, err := ownPeak()
	fmt.Println(took.Nanoseconds(), peak)
	return err
}
