package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/signkey"
	"cordon/internal/testenv/fixture"
)

func TestRoundTrip(t *testing.T) {
	u := newUser(t)
	for _, name := range []string{"config.toml", "logins.json", "provider-dump.jsonl", "workspaces/key/state.json", "setup/client.json", "stages/key/id/info", "artifacts/key/.half"} {
		write(t, u.home.Data+"/"+name, "PRIVATE KEY")
	}
	transcript := "/" + u.talk + "/transcript.jsonl"
	committed := read(t, u.home.Data+transcript)
	write(t, u.home.Data+transcript, committed+`{"half a save`)
	write(t, u.home.Sessions()+"/key/never-committed/transcript.jsonl", "{")

	made := u.create("new/parents/backup")
	want := Contents{Memory: 1, Journal: 1, Operations: 1, Conversations: 1, Evidence: 1, Artifacts: 1, Feedback: 1}
	if made.Contents != want || len(made.Damaged) > 0 || !made.Signed {
		t.Errorf("%+v", made)
	}
	held := files(t, made.Path)
	for name, text := range held {
		if strings.Contains(text, "PRIVATE KEY") {
			t.Errorf("%s has a secret", name)
		}
	}
	var events int
	r, err := Restore(t.Context(), made.Path, u.dir+"/restored", Options{Key: made.Key, Witness: func(journal.Event) { events++ }})
	must(t, err)
	if r.Contents != want || r.Digest != made.Digest || r.NewKey == made.Key || events != 1 || !maps.Equal(held, files(t, made.Path)) {
		t.Errorf("%+v, with %d events", r, events)
	}
	if n, m, o := usable(t, r.Home); n != 1 || m != 1 || o != 1 || read(t, r.Home+transcript) != committed || read(t, r.Home+"/artifacts/key/the plan 計画.md") != "# Plan\n" {
		t.Errorf("it has %d notes, %d messages and %d operations", n, m, o)
	}
	for _, dir := range []string{u.dir + "/new", r.Home} {
		must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode()&0o077 != 0 {
				t.Errorf("%s has the mode %v", path, info.Mode())
			}
			return err
		}))
	}
}

func TestBackupBesideWritersHasAllThatWasAcknowledged(t *testing.T) {
	u := newUser(t)
	var acknowledged atomic.Int64
	var writer sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer func() { stop(); writer.Wait() }()
	writer.Go(func() {
		for i := 0; ctx.Err() == nil && i < 900; i++ {
			if _, err := u.work(fmt.Sprint("note ", i)); err != nil {
				t.Error(err)
			}
			acknowledged.Add(1)
		}
	})
	for i := range 3 {
		least := int(acknowledged.Load()) + 1
		made := u.create(fmt.Sprint("backup", i))
		r, err := Restore(t.Context(), made.Path, made.Path+"-home", Options{})
		must(t, err)
		if n, m, o := usable(t, r.Home); min(n, m, o) < least || len(made.Damaged) > 0 {
			t.Errorf("%d notes, %d messages and %d operations, of %d; %v", n, m, o, least, made.Damaged)
		}
	}
}

func TestDamageIsNamedAndTheRestIsSaved(t *testing.T) {
	for name, c := range map[string]struct {
		harm         func(u *user, data string)
		reason, kept string // kept matches a file under damaged/
	}{
		"garbage memory": {func(u *user, data string) { write(u.T, data+"memory.sqlite", strings.Repeat("x", 9000)) }, "not a database", "memory.sqlite"},
		"cut memory":     {func(u *user, data string) { must(u, os.Truncate(data+"memory.sqlite", 8192)) }, "malformed", "memory.sqlite"},
		"empty memory":   {func(u *user, data string) { must(u, os.Truncate(data+"memory.sqlite", 0)) }, "it is empty", "memory.sqlite"},
		"newer memory":   {func(u *user, data string) { byHand(u.T, data+"memory.sqlite", "PRAGMA user_version = 99") }, "newer Cordon", "memory.sqlite"},
		"edited journal": {func(u *user, data string) { byHand(u.T, data+"journal.sqlite", "UPDATE operations SET pid = 1") }, "was edited", "journal.sqlite"},
		"another key":    {func(u *user, data string) { write(u.T, data+"signing.key", string(signkey.Generate())) }, "does not have", "journal.sqlite"},
		"no journal":     {func(u *user, data string) { must(u, os.Remove(data+"journal.sqlite")) }, "missing or empty", ""},
		"transcript":     {func(u *user, data string) { edit(u.T, data+u.talk+"/transcript.jsonl", "first", "worst") }, "has changed", "sessions/*/*/transcript.jsonl"},
		"no transcript":  {func(u *user, data string) { must(u, os.Remove(data+u.talk+"/transcript.jsonl")) }, "no such file", "sessions/*/*/head.json"},
		"bundle":         {func(u *user, data string) { write(u.T, data+u.bundle+"/findings.md", "fine") }, "findings.md was changed", "evidence/*/findings.md"},
		"link":           {func(u *user, data string) { must(u, os.Symlink(data+"signing.key", data+"feedback/key")) }, "a link", ""},
		"link in bundle": {func(u *user, data string) { must(u, os.Symlink(data+"signing.key", data+u.bundle+"/key")) }, "a link", "evidence/*/findings.md"},
		"pipe":           {func(u *user, data string) { must(u, syscall.Mkfifo(data+"feedback/pipe", 0o600)) }, "special file", ""},
		"stranger":       {func(u *user, data string) { write(u.T, data+"sessions/notes.txt", "") }, "nothing like it", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t).rest()
			c.harm(u, u.home.Data+"/")
			before := files(t, u.home.Data)
			made := u.create("backup")
			r, err := Restore(t.Context(), made.Path, u.dir+"/restored", Options{})
			must(t, err)
			if len(r.Damaged) != 1 || !strings.Contains(r.Damaged[0].Reason, c.reason) || r.Artifacts != 1 || r.Contents != made.Contents {
				t.Errorf("%+v", r)
			}
			if kept, _ := filepath.Glob(made.Path + "/damaged/" + c.kept); c.kept != "" && len(kept) != 1 {
				t.Errorf("nothing of it was kept")
			}
			for name, text := range files(t, made.Path) {
				if strings.Contains(text, "PRIVATE KEY") {
					t.Errorf("%s has the key", name)
				}
			}
			for name, text := range before {
				if read(t, u.home.Data+"/"+name) != text {
					t.Errorf("the home's %s was changed", name)
				}
			}
		})
	}
}

func TestJournalWithNoKeyNeedsAPin(t *testing.T) {
	u := newUser(t).rest()
	key := u.create("first").Key
	must(t, os.Remove(journal.KeyFile(u.home.Journal())))
	if s := u.create("second"); s.Journal != 0 || len(s.Damaged) != 1 {
		t.Errorf("%+v", s)
	}
	_, err := Create(t.Context(), u.dir+"/third", Options{Home: u.home, Key: "sha256:00"})
	fixture.Fails(t, err, "not by the given")
	_, err = Create(t.Context(), u.dir+"/third", Options{Home: u.home, Key: key})
	must(t, err)
	r, err := Restore(t.Context(), u.dir+"/third", u.dir+"/restored", Options{})
	must(t, err)
	if _, _, operations := usable(t, r.Home); r.Signed || r.Key != key || operations != 1 {
		t.Errorf("%+v", r)
	}
}

func TestJournalOfFormatOneIsSealedFirst(t *testing.T) {
	dir := t.TempDir()
	h, err := home.At(dir + "/home")
	must(t, err)
	write(t, h.Journal(), read(t, "../journal/testdata/format1.sqlite"))
	_, err = Create(t.Context(), dir+"/backup", Options{Home: h})
	must(t, err)
	if r, err := Restore(t.Context(), dir+"/backup", dir+"/restored", Options{}); err != nil || r.Operations != 7 || !r.Signed {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestDestinations(t *testing.T) {
	u := newUser(t)
	made := u.create("backup")
	write(t, u.dir+"/work/file", "")
	must(t, errors.Join(os.Mkdir(u.dir+"/empty", 0o700), os.Symlink("home/sessions", u.dir+"/link"), os.Symlink("nowhere", u.dir+"/dangling"),
		os.Rename(u.home.Feedback(), u.dir+"/moved"), os.Symlink(u.dir+"/moved", u.home.Feedback())))
	o := Options{Home: u.home, Workspaces: []string{u.dir + "/work"}}
	t.Chdir(u.dir)
	for dest, want := range map[string]string{
		"empty": "exists already", "home": "exists already", "dangling/": "exists already", "work/file": "exists already", "work/file/b": "not a directory",
		"home/b": "Cordon's home", "link/../b": "Cordon's home", "moved/b": "Cordon's home", "work/a/b": "workspace", "": "empty",
	} {
		_, err := Create(t.Context(), dest, o)
		fixture.Fails(t, err, want)
		_, err = Restore(t.Context(), made.Path, dest, o)
		fixture.Fails(t, err, want)
	}
	_, err := Restore(t.Context(), made.Path, "backup/data/b", o)
	fixture.Fails(t, err, "the backup itself")
	if s := u.create("linked"); s.Feedback != 1 {
		t.Errorf("a directory that was moved and linked to is left out: %+v", s)
	}

	// On a new machine, the destination is the home that is in force.
	o.Home, err = home.At(u.dir + "/fresh")
	must(t, err)
	_, err = Create(t.Context(), "of-nothing", o)
	fixture.Fails(t, err, "nothing to back up")
	_, err = Restore(t.Context(), made.Path, "fresh", o)
	must(t, err)
}

func TestLargeFileIsStreamed(t *testing.T) {
	const size = 16 << 20
	dir := t.TempDir()
	h, err := home.At(dir + "/home")
	write(t, h.Feedback()+"/large", "")
	must(t, errors.Join(err, os.Truncate(h.Feedback()+"/large", size)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = Create(t.Context(), dir+"/backup", Options{Home: h})
	must(t, err)
	r, err := Restore(t.Context(), dir+"/backup", dir+"/restored", Options{})
	if runtime.ReadMemStats(&after); err != nil || r.Bytes != size || after.TotalAlloc-before.TotalAlloc > size/4 {
		t.Errorf("%d bytes took %d of memory: %v", r.Bytes, after.TotalAlloc-before.TotalAlloc, err)
	}
}
