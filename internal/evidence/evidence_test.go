package evidence

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cordon/internal/findings"
	"cordon/internal/journal"
	"cordon/internal/receipt"
	"cordon/internal/signkey"
	"cordon/runner"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// home is a real journal, whose records are all in one session and one stage.
type home struct {
	testing.TB
	dir, group string
	journal    *journal.Journal
	now        time.Time
}

func newHome(t testing.TB) *home {
	h := &home{TB: t, dir: t.TempDir(), now: time.Now().Add(-100 * time.Hour)}
	var err error
	h.journal, err = journal.Open(t.Context(), h.dir+"/journal.sqlite", journal.Hooks{})
	must(t, err)
	t.Cleanup(func() { _ = h.journal.Close() })
	h.group = journal.NewID(h.now)
	return h
}

// add records a command such as "pytest", or a check such as "?unit", that ended so.
func (h *home) add(command string, outcome journal.Outcome) string {
	h.now = h.now.Add(2 * time.Hour)
	r := journal.Record{ID: journal.NewID(h.now), Kind: "run", Started: h.now, Outcome: journal.Running, ArgsHash: journal.Hash(command)}
	r.Session, r.Stage = h.group, h.group
	must(h, h.journal.Save(h.Context(), r))
	if id, isCheck := strings.CutPrefix(command, "?"); isCheck {
		r.Check = &journal.Check{ID: id, Verdict: journal.CheckFailed}
		if outcome == journal.Succeeded {
			r.Check.Verdict = journal.CheckPassed
		}
	}
	r.Outcome, r.Usage = outcome, &journal.Usage{WallMS: 10}
	findings.Conclude(&r, findings.Text{Args: []string{command}})
	must(h, h.journal.Save(h.Context(), r))
	return r.ID
}

func (h *home) tamper(statement string, args ...any) {
	db, err := sql.Open("sqlite", h.dir+"/journal.sqlite")
	must(h, err)
	defer db.Close()
	_, err = db.Exec(statement, args...)
	must(h, err)
}

func (h *home) key() *signkey.Key {
	key, err := journal.ReadKey(h.dir + "/journal.sqlite")
	must(h, err)
	return key
}

func (h *home) build(kind Kind, id string) *Bundle {
	h.Helper()
	r := runner.New(runner.Config{Home: h.dir})
	defer r.Close()
	in, err := Gather(h.Context(), r, Source{kind, id}, nil)
	must(h, err)
	b, err := Build(h.Context(), in, h.key())
	must(h, err)
	return b
}

const ok, failed = journal.Succeeded, journal.Failed

func TestFirstPassSuccess(t *testing.T) {
	for steps, want := range map[string]string{
		"edit ?unit":         "yes",
		"!grep edit pytest":  "yes",
		"pytest edit pytest": "yes",
		"edit":               "no: no validation passed",
		"pytest !edit":       "no: the last run did not succeed",
		"!edit edit pytest":  "no: a run was a retry",
		"!make ?unit":        "no: a failure cause was found",
		"!?unit edit ?unit":  "no: a check did not pass; a run was a retry; a failure cause was found",
	} {
		h := newHome(t)
		for step := range strings.FieldsSeq(steps) {
			if command, fails := strings.CutPrefix(step, "!"); fails {
				h.add(command, failed)
			} else {
				h.add(command, ok)
			}
		}
		for _, kind := range []Kind{Session, Stage} {
			b := h.build(kind, h.group)
			if b.FirstPass() != want || slices.Contains(b.Tags, journal.TagNoValidation) != (steps == "edit") {
				t.Errorf("the %s %q: got %q with %v, want %q", kind, steps, b.FirstPass(), b.Tags, want)
			}
		}
	}
}

func TestRunThatRetriesAnEarlierOne(t *testing.T) {
	h := newHome(t)
	first, _, again := h.add("?unit", ok), h.add("?unit", failed), h.add("?unit", ok)
	if got := h.build(Run, first).FirstPass() + ", " + h.build(Run, again).FirstPass(); got != "yes, no: a run was a retry" {
		t.Error(got)
	}
}

func TestEditedRecordContributesNothing(t *testing.T) {
	h := newHome(t)
	good, edited := h.add("?unit", ok), h.add("?forged", journal.TimedOut)
	h.tamper("UPDATE operations SET outcome = 'succeeded', facts = json_set(facts, '$.check.verdict', 'passed') WHERE id = ?", edited)
	session, run := h.build(Session, h.group), h.build(Run, edited)
	if got := fmt.Sprint(session.Runs, session.Unverified, session.Tags, session.Statuses, session.Checks, *session.Totals.WallMS, session.FirstPassSuccess); got !=
		fmt.Sprintf("[%s] [%s] [audit-linked receipt-integrity session-linked] map[succeeded:1] map[passed:1] 10 false", good, edited) {
		t.Errorf("the session has %s", got)
	}
	if fmt.Sprint(run.Tags) != "[receipt-integrity]" || run.Totals != (Totals{}) || run.Started != nil || run.FirstPassSuccess {
		t.Errorf("the run has %+v", run.Overview)
	}
	for name, text := range session.files {
		if bytes.Contains(text, []byte("forged")) || bytes.Contains(run.files[name], []byte("forged")) {
			t.Errorf("%s has the edited record's fields", name)
		}
	}
	var signed struct{ Receipts []json.RawMessage }
	must(t, json.Unmarshal(session.files[receiptsFile], &signed))
	if opened, err := receipt.Open(t.Context(), bytes.NewReader(signed.Receipts[0])); len(signed.Receipts) != 1 || err != nil || opened.Record.ID != good {
		t.Errorf("%d receipts, of which the first is %s, %v", len(signed.Receipts), opened.Record.ID, err)
	}
	if !h.build(Run, good).FirstPassSuccess {
		t.Error("the other run's own bundle suffers")
	}
}

func TestHiddenFailureIsNoSuccess(t *testing.T) {
	for _, statement := range []string{"DELETE FROM operations WHERE id = ?", "UPDATE operations SET facts = '{}' WHERE id = ?"} {
		h := newHome(t)
		hidden, _ := h.add("?a", failed), h.add("?b", ok)
		h.tamper(statement, hidden)
		if b := h.build(Session, h.group); b.FirstPassSuccess || !slices.Contains(b.Tags, journal.TagReceiptIntegrity) {
			t.Errorf("after %s: %+v", statement, b.Overview)
		}
	}
}

func TestRetention(t *testing.T) {
	h := newHome(t)
	store, early := Store(h.dir+"/evidence"), h.group
	h.add("?a", failed)
	h.add("?b", ok)
	must(t, store.Save(h.build(Session, early)))
	if n, err := h.journal.Prune(t.Context(), h.now, nil); n != 1 {
		t.Fatalf("pruned %d, %v", n, err)
	}
	b := h.build(Session, early)
	if b.FirstPassSuccess || !slices.Contains(b.Tags, journal.TagAuditMissing) {
		t.Errorf("what is left comes to %+v", b.Overview)
	}
	if err := store.Save(b); err == nil {
		t.Error("the whole bundle was replaced by a part")
	}
	h.group = journal.NewID(h.now.Add(time.Hour))
	if h.add("?b", ok); !h.build(Session, h.group).FirstPassSuccess {
		t.Error("a later session suffers")
	}
}

func TestTextStaysText(t *testing.T) {
	h := newHome(t)
	b := h.build(Run, h.add("?`<img>\n# \x1b[2J", ok))
	if want := "- Check: `` `<img>\\n# \\x1b[2J ``\n"; !strings.Contains(string(b.files[transcriptFile]), want) {
		t.Errorf("the transcript lacks %q:\n%s", want, b.files[transcriptFile])
	}
	for name, text := range b.files {
		if name != signatureFile && bytes.Contains(text, []byte("\x1b")) {
			t.Errorf("%s has an escape", name)
		}
	}
}

func saved(t testing.TB) (Store, *Bundle) {
	h := newHome(t)
	store, b := Store(h.dir+"/evidence"), h.build(Run, h.add("?unit", ok))
	must(t, store.Save(b))
	return store, b
}

func TestStore(t *testing.T) {
	store, b := saved(t)
	dir := store.Dir(b.ID)
	refused := func(id, want string) {
		t.Helper()
		if report, _, err := store.Open(id); err == nil || !strings.Contains(err.Error(), want) || report.ID != "" {
			t.Errorf("%s: got %v, want %q", id, err, want)
		}
	}
	// A replacement that was cut off between its renames is undone.
	must(t, os.Rename(dir, store.Dir(oldPrefix+b.ID)))
	must(t, os.Mkdir(store.Dir(newName), 0o700))
	_, _, err := store.Open(b.ID)
	if entries, _ := os.ReadDir(string(store)); err != nil || len(entries) != 1 {
		t.Errorf("the store has %v, %v", entries, err)
	}

	must(t, os.CopyFS(store.Dir("run-copy"), os.DirFS(dir)))
	refused("run-copy", "copy of "+b.ID)
	refused("../evidence/"+b.ID, "not found")
	must(t, os.WriteFile(dir+"/extra.md", nil, 0o600))
	refused(b.ID, "extra.md was added")
	must(t, os.Remove(filepath.Join(dir, auditFile)))
	refused(b.ID, auditFile)
	must(t, os.WriteFile(filepath.Join(dir, overviewFile), []byte(`{"version": 2}`), 0o600))
	refused(b.ID, "newer")
	if store.Save(b) == nil {
		t.Error("a newer bundle was replaced")
	}
	if b.ID = "session-a/../../out"; store.Save(b) == nil {
		t.Error("an id left the store")
	}
}

// A bundle opens only with every file as it was signed.
func FuzzOpen(f *testing.F) {
	store, b := saved(f)
	for i := range allFiles() {
		f.Add(uint8(i), uint16(20), []byte("x"))
		f.Add(uint8(i), uint16(0), []byte(nil))
	}
	f.Fuzz(func(t *testing.T, file uint8, place uint16, inserted []byte) {
		name := allFiles()[int(file)%len(allFiles())]
		path, whole := filepath.Join(store.Dir(b.ID), name), b.files[name]
		must(t, os.WriteFile(path, slices.Insert(slices.Clone(whole), int(place)%(len(whole)+1), inserted...), 0o600))
		defer func() { must(t, os.WriteFile(path, whole, 0o600)) }()
		if report, _, err := store.Open(b.ID); (err == nil) != (len(inserted) == 0) || (err == nil) != report.FirstPassSuccess {
			t.Errorf("with %q in %s: %+v, %v", inserted, name, report, err)
		}
	})
}
