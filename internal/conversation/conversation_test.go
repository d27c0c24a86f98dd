package conversation

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cordon/internal/home"
	"cordon/internal/provider"
	"cordon/internal/testenv/fixture"
)

func newStore(t *testing.T) Store {
	h, err := home.At(t.TempDir())
	fixture.Must(t, err)
	return Store{h}
}

func say(c *Conversation, text string) error {
	c.Add(Entry{Message: &provider.Message{Role: provider.User, Text: text}})
	return c.Save()
}

func start(t *testing.T, s Store, workspace string) *Conversation {
	t.Helper()
	c := s.New(workspace)
	fixture.Must(t, say(c, "first"))
	return c
}

func load(t *testing.T, s Store, id string) *Conversation {
	t.Helper()
	c, err := s.Load(id)
	fixture.Must(t, err)
	return c
}

func expect(t *testing.T, s Store, id string, want ...string) {
	t.Helper()
	var got []string
	for _, e := range load(t, s, id).Entries() {
		got = append(got, e.Message.Text)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s holds %.40q, want %.40q", id, got, want)
	}
}

func edit(t *testing.T, path, old, replacement string) {
	t.Helper()
	text, err := os.ReadFile(path)
	fixture.Must(t, err)
	fixture.Must(t, os.WriteFile(path, bytes.Replace(text, []byte(old), []byte(replacement), 1), 0o600))
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func TestSavesArePrivateAndWhole(t *testing.T) {
	s := newStore(t)
	c, long := start(t, s, "/w"), strings.Repeat("é\n\x1b", 2<<20)
	c.State.Stage = "abc"
	fixture.Must(t, say(c, long))
	expect(t, s, c.ID[:14], "first", long)
	if got := load(t, s, c.ID); got.State.Stage != "abc" || got.Title != "first" || got.Session != c.ID {
		t.Errorf("got %+v", got.Info)
	}
	fixture.Must(t, filepath.Walk(s.root(), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

// A change that keeps the file's size and time passes unseen, which shows that old entries are neither read nor written.
func TestSavingAndListingLeaveOldEntriesAlone(t *testing.T) {
	s := newStore(t)
	c := start(t, s, "/w")
	path := filepath.Join(c.dir(), TranscriptFile)
	edit(t, path, "first", "FIRST")
	fixture.Must(t, os.Chtimes(path, time.Time{}, c.stored.file.ModTime()))
	fixture.Must(t, say(c, "second"))
	if infos, err := s.List("/w"); err != nil || len(infos) != 1 || infos[0].Damage != "" {
		t.Fatalf("got %+v, %v", infos, err)
	}
	_, err := s.Load(c.ID)
	wantError(t, err, "has changed since it was saved")
}

func TestStaleWriterForks(t *testing.T) {
	for name, disturb := range map[string]func(*testing.T, Store, *Conversation){
		"another save":      func(t *testing.T, s Store, c *Conversation) { fixture.Must(t, say(load(t, s, c.ID), "theirs")) },
		"edited head":       func(t *testing.T, _ Store, c *Conversation) { edit(t, c.dir()+"/"+HeadFile, "first", "other") },
		"edited transcript": func(t *testing.T, _ Store, c *Conversation) { edit(t, c.dir()+"/"+TranscriptFile, "first", "x") },
		"deleted head":      func(t *testing.T, _ Store, c *Conversation) { fixture.Must(t, os.Remove(c.dir()+"/"+HeadFile)) },
		"deleted": func(t *testing.T, s Store, c *Conversation) {
			_, err := s.Remove(c.ID)
			fixture.Must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			c := start(t, s, "/w")
			id, dir := c.ID, c.dir()
			files := func() string {
				head, _ := os.ReadFile(dir + "/" + HeadFile)
				transcript, _ := os.ReadFile(dir + "/" + TranscriptFile)
				_, err := os.Stat(dir)
				return fmt.Sprint(string(head), string(transcript), err)
			}
			disturb(t, s, c)
			before := files()
			fixture.Must(t, say(c, "mine"))
			fork := c.ID
			fixture.Must(t, say(c, "more"))
			if fork == id || c.ID != fork || c.RecoveredFrom != id || c.Title != "Recovered: first" || c.Session != id {
				t.Errorf("got %+v", c.Info)
			} else if files() != before {
				t.Error("the original changed")
			}
			expect(t, s, fork, "first", "mine", "more")
		})
	}
}

func TestOneOfManyWritersKeepsTheID(t *testing.T) {
	s := newStore(t)
	id := start(t, s, "/w").ID
	writers := make([]*Conversation, 8)
	for i := range writers {
		writers[i] = load(t, s, id)
	}
	var group sync.WaitGroup
	for i, c := range writers {
		group.Go(func() {
			if err := say(c, fmt.Sprint(i)); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	for i, c := range writers {
		expect(t, s, c.ID, "first", fmt.Sprint(i))
	}
	if infos, _ := s.List(""); len(infos) != len(writers) {
		t.Errorf("%d conversations for %d writers", len(infos), len(writers))
	}
}

func TestSaveThatWasCutOffDoesNotCount(t *testing.T) {
	s := newStore(t)
	c := start(t, s, "/w")
	edit(t, c.dir()+"/"+TranscriptFile, "\n", "\n"+`{"message":{"text":"`+strings.Repeat("torn", 100))
	expect(t, s, c.ID, "first")
	fixture.Must(t, say(load(t, s, c.ID), "second"))
	expect(t, s, c.ID, "first", "second")
}

func TestLockEndsWithItsProcess(t *testing.T) {
	if dir := os.Getenv("HOLD_LOCK"); dir != "" {
		held, err := lock(dir)
		fixture.Must(t, err)
		defer held.Close()
		fmt.Println("held")
		_, _ = os.Stdin.Read(make([]byte, 1))
		return
	}
	s := newStore(t)
	c := start(t, s, "/w")
	id := c.ID
	holder := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	holder.Env = append(os.Environ(), "HOLD_LOCK="+c.dir())
	_, err := holder.StdinPipe()
	fixture.Must(t, err)
	out, err := holder.StdoutPipe()
	fixture.Must(t, err)
	fixture.Must(t, holder.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	fixture.Must(t, err)

	usual := patience
	patience = 20 * time.Millisecond
	err = say(c, "second")
	patience = usual
	fixture.Must(t, holder.Process.Kill())
	_ = holder.Wait()
	wantError(t, err, "another process has held the lock")
	expect(t, s, id, "first")
	fixture.Must(t, c.Save())
	expect(t, s, id, "first", "second")
}

func TestDamageHidesNothingElse(t *testing.T) {
	for want, damage := range map[string][3]string{
		"upgrade Cordon":       {HeadFile, `"version": 1`, `"title": {}, "version": 2`},
		"invalid character":    {HeadFile, "{", "}"},
		"does not describe it": {HeadFile, `"id": "`, `"id": "../`},
		TranscriptFile:         {TranscriptFile, "first", ""},
	} {
		s := newStore(t)
		sound, other, damaged := start(t, s, "/w"), start(t, s, "/other"), start(t, s, "/w")
		edit(t, damaged.dir()+"/"+damage[0], damage[1], damage[2])
		later := time.Now().Add(time.Minute) // a file's time is coarser than the clock
		fixture.Must(t, os.Chtimes(damaged.dir(), later, later))
		infos, err := s.List("/w")
		if err != nil || len(infos) != 2 || infos[0].Outcome != Damaged || !strings.Contains(infos[0].Damage, want) || infos[1].ID != sound.ID {
			t.Fatalf("%s: got %+v, %v", want, infos, err)
		}
		expect(t, s, other.ID, "first")
		_, err = s.Latest("/w")
		wantError(t, err, want)
		_, err = s.Remove(damaged.ID)
		fixture.Must(t, err)
		if latest, err := s.Latest("/w"); err != nil || latest.ID != sound.ID {
			t.Fatalf("%s: got %v, %v", want, latest, err)
		}
	}
}

func TestPrefixMustBeUnique(t *testing.T) {
	s := newStore(t)
	id := start(t, s, "/w").ID
	start(t, s, "/other")
	for prefix, want := range map[string]string{id[:2]: "2 conversations start with", "": "there is no", "..": "there is no", "*": "there is no"} {
		_, err := s.Remove(prefix)
		wantError(t, err, want)
	}
}

// What decodes is stable when saved again, and what does not yields nothing.
func FuzzDecode(f *testing.F) {
	f.Add(`{"message":{"role":"assistant","tool_calls":[{"id":"1","name":"a","arguments":"{"}]}}` + "\n" + `{"started":"1"}`)
	f.Add(`{}{"summary":{"text":"s","entries":1}}`)
	f.Add(`{"summary":{"entries":1}}`)
	f.Add(`{"message":`)
	encode := func(t *testing.T, entries []Entry) string {
		var text strings.Builder
		for _, e := range entries {
			fixture.Must(t, json.NewEncoder(&text).Encode(e))
		}
		return text.String()
	}
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := decodeAll(strings.NewReader(text))
		if err != nil && entries != nil {
			t.Fatal("a partial transcript")
		}
		again, err := decodeAll(strings.NewReader(encode(t, entries)))
		if fixture.Must(t, err); encode(t, again) != encode(t, entries) {
			t.Fatal("the transcript changed")
		}
	})
}

func decodeAll(r *strings.Reader) (entries []Entry, err error) {
	if err = decode(r, func(e Entry) { entries = append(entries, e) }); err != nil {
		return nil, err
	}
	return entries, nil
}
