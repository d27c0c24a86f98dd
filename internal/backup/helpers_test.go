package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cordon/internal/conversation"
	"cordon/internal/evidence"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/memory"
	"cordon/internal/provider"
	"cordon/internal/shield"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
	"cordon/runner"
)

var must = fixture.Must

// user has a home with one of everything. Its databases stay open, so their newest rows are in the logs.
type user struct {
	*testing.T
	dir          string
	home         home.Home
	memory       *memory.Store
	journal      *journal.Journal
	chat         *conversation.Conversation
	talk, bundle string // items
}

func openMemory(t *testing.T, h home.Home) *memory.Store {
	store, err := memory.Open(t.Context(), memory.Options{Home: h, Workspace: "/p", Screen: shield.New(policy.Shield{Mode: "off"})})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func newUser(t *testing.T) *user {
	u := &user{T: t, dir: testenv.TempDir(t)}
	var err error
	u.home, err = home.At(u.dir + "/home")
	must(t, errors.Join(err, u.home.Create()))
	u.memory = openMemory(t, u.home)
	u.journal, err = journal.Open(t.Context(), u.home.Journal(), journal.Hooks{})
	must(t, err)
	t.Cleanup(func() { _ = u.journal.Close() })
	u.chat = conversation.Store{Home: u.home}.New("/p")
	run, err := u.work("first")
	must(t, err)
	r := runner.New(runner.Config{Home: u.home.Data})
	bundle, _, err := evidence.Make(t.Context(), r, evidence.Source{Kind: evidence.Run, ID: run}, func(string, int64, int64) {})
	must(t, errors.Join(err, r.Close()))
	u.talk, u.bundle = "sessions/"+home.Key("/p")+"/"+u.chat.ID, "evidence/"+bundle.ID
	write(t, u.home.Artifacts()+"/key/the plan 計画.md", "# Plan\n")
	write(t, u.home.Feedback()+"/one.json", "{}")
	return u
}

// work adds a note, a message and an operation, whose id it returns.
func (u *user) work(text string) (string, error) {
	_, _, err := u.memory.Add(u.Context(), memory.Draft{Text: text, Source: memory.ByUser})
	u.chat.Add(conversation.Entry{Message: &provider.Message{Role: provider.User, Text: text}})
	record := journal.Record{ID: journal.NewID(time.Now()), Kind: "run", Outcome: journal.Succeeded, Started: time.Now()}
	return record.ID, errors.Join(err, u.chat.Save(), u.journal.Save(u.Context(), record))
}

// rest closes the databases, so that their files can be changed and compared.
func (u *user) rest() *user {
	must(u, errors.Join(u.memory.Close(), u.journal.Close()))
	return u
}

func (u *user) create(name string) Summary {
	u.Helper()
	s, err := Create(u.Context(), u.dir+"/"+name, Options{Home: u.home})
	must(u, err)
	return s
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func edit(t *testing.T, path, old, replacement string) {
	t.Helper()
	text := read(t, path)
	if !strings.Contains(text, old) {
		t.Fatalf("%s lacks %q", path, old)
	}
	write(t, path, strings.Replace(text, old, replacement, 1))
}

func byHand(t *testing.T, path, statements string) {
	t.Helper()
	must(t, withDatabase(path, "", func(db *sql.DB) error { _, err := db.Exec(statements); return err }))
}

// files maps the regular files below dir to their content.
func files(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			all[strings.TrimPrefix(path, dir+"/")] = read(t, path)
		}
		return err
	}))
	return all
}

// relist gives a changed backup a manifest that matches it, as anyone can. It has no signature.
func relist(t *testing.T, dir string, change func([]entry) []entry) {
	var entries []entry
	for f, err := range tree(dir) {
		must(t, err)
		entries = append(entries, entry{f.path, f.size, fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, dir+"/"+f.path))))})
	}
	if change != nil {
		entries = change(entries)
	}
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	must(t, lines.Encode(header{Format: format, Version: version}))
	for _, e := range entries {
		must(t, lines.Encode(line{File: &e}))
	}
	must(t, lines.Encode(line{End: &seal{SHA256: fmt.Sprintf("%x", sha256.Sum256(text.Bytes()))}}))
	write(t, dir+"/"+manifestFile, text.String())
}

func absent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s is there: %v", path, err)
	}
}

// usable checks a restored home with the code that uses it, and counts its notes, messages and operations.
func usable(t *testing.T, dir string) (notes, messages, operations int) {
	t.Helper()
	h, err := home.At(dir)
	must(t, err)
	found, err := openMemory(t, h).List(t.Context(), memory.Filter{Limit: 1000})
	must(t, err)
	chat, err := conversation.Store{Home: h}.Latest("/p")
	must(t, err)
	r := runner.New(runner.Config{Home: dir})
	report, err := r.VerifyJournal(context.Background(), journal.Audit{})
	if must(t, errors.Join(err, r.Close())); report.FaultCount > 0 {
		t.Errorf("%+v", report.Faults)
	}
	return len(found), len(chat.Entries()), int(report.Operations) - len(report.Restores)
}
