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
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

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
	fixture.Must(t, err)
	t.Cleanup(func() { _ = h.journal.Close() })
	h.group = journal.NewID(h.now)
	return h
}

// add records a command such as "pytest", or a check such as "?unit", that ended so.
func (h *home) add(command string, outcome journal.Outcome, changes ...func(*journal.Record)) string {
	h.now = h.now.Add(2 * time.Hour)
	r := journal.Record{ID: journal.NewID(h.now), Kind: "run", Started: h.now, Outcome: journal.Running, ArgsHash: journal.Hash(command)}
	r.Session, r.Stage, r.Content = h.group, h.group, &journal.Content{}
	fixture.Must(h, h.journal.Save(h.Context(), r))
	if id, isCheck := strings.CutPrefix(command, "?"); isCheck {
		r.Check = &journal.Check{ID: id, Verdict: journal.CheckFailed}
		if outcome == journal.Succeeded {
			r.Check.Verdict = journal.CheckPassed
		}
	}
	r.Outcome, r.Usage = outcome, &journal.Usage{WallMS: 10}
	for _, change := range changes {
		change(&r)
	}
	findings.Conclude(&r, findings.Text{Args: []string{command}})
	fixture.Must(h, h.journal.Save(h.Context(), r))
	return r.ID
}

func (h *home) tamper(statement string, args ...any) {
	db, err := sql.Open("sqlite", h.dir+"/journal.sqlite")
	fixture.Must(h, err)
	defer db.Close()
	_, err = db.Exec(statement, args...)
	fixture.Must(h, err)
}

func (h *home) key() *signkey.Key {
	key, err := journal.ReadKey(h.dir + "/journal.sqlite")
	fixture.Must(h, err)
	return key
}

func (h *home) build(kind Kind, id string) *Bundle {
	h.Helper()
	r := runner.New(runner.Config{Home: h.dir})
	defer r.Close()
	in, err := Gather(h.Context(), r, Source{kind, id}, nil)
	fixture.Must(h, err)
	b, err := Build(h.Context(), in, h.key())
	fixture.Must(h, err)
	return b
}

const ok, failed = journal.Succeeded, journal.Failed

func TestFirstPassSuccess(t *testing.T) {
	for steps, want := range map[string]string{
		"edit ?unit":         "yes",
		"!grep edit pytest":  "yes",
		"pytest edit pytest": "yes",
		"edit":               "no: no validation passed",
		"pytest !edit":       "no: the last run did not succeed; no validation is of the final content",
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
			if b.FirstPass() != want || slices.Contains(b.Tags, journal.TagNoValidation) != strings.Contains(want, "no validation") {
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
	fixture.Must(t, json.Unmarshal(session.files[receiptsFile], &signed))
	if opened, err := receipt.Open(t.Context(), bytes.NewReader(signed.Receipts[0])); len(signed.Receipts) != 1 || err != nil || opened.Record.ID != good {
		t.Errorf("%d receipts, of which the first is %s, %v", len(signed.Receipts), opened.Record.ID, err)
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

func TestHiddenFailureStillMakesARetry(t *testing.T) {
	for _, statement := range []string{"DELETE FROM operations WHERE id = ?", "UPDATE operations SET pid = 1 WHERE id = ?", "prune"} {
		h := newHome(t)
		hidden, again := h.add("?a", failed), h.add("?a", ok)
		if statement != "prune" {
			h.tamper(statement, hidden)
		} else if n, err := h.journal.Prune(t.Context(), h.now, nil); n != 1 {
			t.Fatalf("pruned %d, %v", n, err)
		}
		if got := h.build(Run, again).FirstPass(); got != "no: the record is incomplete" {
			t.Errorf("after %s: %s", statement, got)
		}
	}
}

func TestCallOfVerifyThatWasCutShort(t *testing.T) {
	for places, whole := range map[string]bool{
		"1/1": true, "1/2 2/2 1/1": true, "1/2 1/2 2/2 2/2": true, "1/2": false, "2/2": false, "1/3 3/3": false, "1/2 1/2 2/2": false, "1/2 1/1": false,
	} {
		h := newHome(t)
		var last string
		for place := range strings.FieldsSeq(places) {
			last = h.add("?"+place, ok, func(r *journal.Record) { r.Check.Index, r.Check.Count = int(place[0]-'0'), int(place[2]-'0') })
		}
		for _, kind := range []Kind{Session, Stage} {
			if b := h.build(kind, h.group); b.FirstPassSuccess != whole || slices.Contains(b.Tags, journal.TagAuditMissing) == whole {
				t.Errorf("the %s %q: %s, with %v", kind, places, b.FirstPass(), b.Tags)
			}
		}
		if !h.build(Run, last).FirstPassSuccess {
			t.Errorf("%q: one check's own bundle suffers", places)
		}
	}
}

// Each step is given with the sources that it found.
func TestValidationIsOfTheFinalContent(t *testing.T) {
	for steps, want := range map[string]bool{
		"edit:a ?unit:b apply:b":         true,
		"?unit:a apply:b":                true, // the check's own work
		"?unit:a cat:b apply:b":          true,
		"?unit:a edit:a edit:b apply:a":  true,
		"?unit:a edit:a ?unit:b apply:b": true,
		"?unit:a exclude:a":              true,
		"?unit:a edit:a apply:b":         false,
		"pytest:a edit:a apply:b":        false,
		"?unit:a edit:a":                 false,
		"?unit:a exclude:b":              false,
		"slow:a ?unit:a apply:b":         false,
	} {
		h := newHome(t)
		for step := range strings.FieldsSeq(steps) {
			command, sources, _ := strings.Cut(step, ":")
			h.add(command, ok, func(r *journal.Record) {
				switch r.Content.Sources = sources; command {
				case "apply":
					r.Kind, r.ArgsHash = applyKind, journal.Hash(r.Stage)
				case "exclude":
					r.Kind = applyKind
				case "slow":
					r.DurationMS = new(float64((3 * time.Hour).Milliseconds()))
				}
			})
		}
		if b := h.build(Stage, h.group); b.FirstPassSuccess != want || slices.Contains(b.Tags, journal.TagNoValidation) == want {
			t.Errorf("%q: %s, with %v", steps, b.FirstPass(), b.Tags)
		}
	}
}

func TestBundleIsNotReplacedByAPart(t *testing.T) {
	h := newHome(t)
	store := Store(h.dir + "/evidence")
	_, lost, _ := h.add("?a", ok), h.add("?b", failed), h.add("?c", ok)
	fixture.Must(t, store.Save(h.build(Session, h.group)))
	h.tamper("DELETE FROM operations WHERE id = ?", lost)
	if err := store.Save(h.build(Session, h.group)); !strings.Contains(fmt.Sprint(err), lost) {
		t.Errorf("got %v", err)
	}
}

func TestRetention(t *testing.T) {
	h := newHome(t)
	store, early := Store(h.dir+"/evidence"), h.group
	h.add("?a", failed)
	h.add("?b", ok)
	fixture.Must(t, store.Save(h.build(Session, early)))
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
	fixture.Must(t, store.Save(b))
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
	fixture.Must(t, os.Rename(dir, store.Dir(oldPrefix+b.ID)))
	fixture.Must(t, os.Mkdir(store.Dir(newName), 0o700))
	_, _, err := store.Open(b.ID)
	if entries, _ := os.ReadDir(string(store)); err != nil || len(entries) != 1 {
		t.Errorf("the store has %v, %v", entries, err)
	}

	fixture.Must(t, os.CopyFS(store.Dir("run-copy"), os.DirFS(dir)))
	refused("run-copy", "copy of "+b.ID)
	refused("../evidence/"+b.ID, "not found")
	fixture.Must(t, os.WriteFile(dir+"/extra.md", nil, 0o600))
	refused(b.ID, "extra.md was added")
	fixture.Must(t, os.Remove(filepath.Join(dir, auditFile)))
	refused(b.ID, auditFile)
	fixture.Must(t, os.WriteFile(filepath.Join(dir, overviewFile), []byte(`{"version": 2}`), 0o600))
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
		fixture.Must(t, os.WriteFile(path, slices.Insert(slices.Clone(whole), int(place)%(len(whole)+1), inserted...), 0o600))
		defer func() { fixture.Must(t, os.WriteFile(path, whole, 0o600)) }()
		if report, _, err := store.Open(b.ID); (err == nil) != (len(inserted) == 0) || (err == nil) != report.FirstPassSuccess {
			t.Errorf("with %q in %s: %+v, %v", inserted, name, report, err)
		}
	})
}
