package approvals

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"cordon/internal/journal"
	"cordon/internal/reason"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

const (
	deploy  = "deploy service=fly project=shop environment=production artifact_id=v42 destination=fra"
	oid     = "0123456789abcdef0123456789abcdef01234567"
	push    = "push ref=refs/heads/main old_oid=" + oid + " new_oid=" + oid + " destination=origin"
	merge   = "merge ref=refs/heads/main old_oid=" + oid + " source_oid=" + oid + " method=squash destination=origin"
	publish = "publish service=npm namespace=@shop name=cart version=1.0.0 artifact_hash=sha256:" + oid + "0123456789abcdef01234567 destination=latest"
)

var must = fixture.Must

type bench struct {
	Ledger
	t   *testing.T
	ctx context.Context
}

func newBench(t *testing.T) bench {
	t.Setenv("CORDON_POLICY", "")
	return benchAt(t, t.TempDir()+"/home", t.TempDir())
}

func benchAt(t *testing.T, home, dir string) bench {
	r := runner.New(runner.Config{Home: home, Dir: dir})
	t.Cleanup(func() { _ = r.Close() })
	s, err := r.Setting()
	must(t, err)
	return bench{Ledger{r, s}, t, t.Context()}
}

func (b bench) parse(line string, scope ...string) (Request, error) {
	words := strings.Split(line, " ")
	return Parse(b.Setting.Workspace, words[0], words[1:], scope)
}

func (b bench) request(line string, scope ...string) Request {
	q, err := b.parse(line, scope...)
	must(b.t, err)
	return q
}

func (b bench) grant(line string, scope ...string) string {
	a, err := b.Grant(b.ctx, b.request(line, scope...), "", func(string) bool { return true })
	must(b.t, err)
	return a.ID
}

// gives expects a state, or the reason for a refusal.
func (b bench) gives(want any) func(*Approval, error) {
	return func(a *Approval, err error) {
		b.t.Helper()
		if err != nil && want != reason.Of(err) || err == nil && want != a.State {
			b.t.Fatalf("got %+v, %v; want %s", a, err, want)
		}
	}
}

func TestOnlyTheExactRequestIsApproved(t *testing.T) {
	b := newBench(t)
	for _, line := range []string{push, merge, deploy, publish} {
		id, q := b.grant(line, "b", "a"), b.request(line, "./a/", b.Setting.Workspace.Root+"/b", "a")
		for name := range q.Descriptor {
			other := b.request(line, "a", "b")
			other.Descriptor[name] += "0"
			b.gives(ErrDiffers)(b.Prepare(b.ctx, id, other))
		}
		b.gives(ErrDiffers)(b.Prepare(b.ctx, id, b.request(line)))
		b.gives(ErrDiffers)(b.Prepare(b.ctx, id, b.request(line, "a")))
		b.gives(ErrNotFound)(benchAt(t, b.Setting.Home.Data, t.TempDir()).Prepare(b.ctx, id, q))
		b.gives(Prepared)(b.Prepare(b.ctx, id, q))
		b.gives(Succeeded)(b.Result(b.ctx, id, Report{Outcome: Succeeded, Done: &q}))
		b.gives(ErrSpent)(b.Prepare(b.ctx, id, q))
	}
}

func TestOneOfManyRacersStarts(t *testing.T) {
	b := newBench(t)
	ids := []string{b.grant(deploy), b.grant(deploy), b.grant(deploy), b.grant(deploy)}
	var started atomic.Int32
	var racers sync.WaitGroup
	for i := range 8 {
		own, q := benchAt(t, b.Setting.Home.Data, b.Setting.Workspace.Root), b.request(deploy)
		racers.Go(func() {
			if _, err := own.Prepare(b.ctx, ids[i%len(ids)], q); err == nil {
				started.Add(1)
			} else if code := reason.Of(err); code != ErrSpent && code != ErrHeld {
				t.Error(err)
			}
		})
	}
	if racers.Wait(); started.Load() != 1 {
		t.Errorf("%d started", started.Load())
	}
}

func TestAnOpenOutcomeHoldsItsTarget(t *testing.T) {
	b := newBench(t)
	q := b.request(push)
	respelled := strings.Replace(merge, "origin", "git@example.test:shop.git", 1)
	first, second := b.grant(push), b.grant(respelled)
	retry := func(want any) { t.Helper(); b.gives(want)(b.Prepare(b.ctx, second, b.request(respelled))) }
	b.gives(Prepared)(b.Prepare(b.ctx, first, q))
	retry(ErrHeld)
	b.gives(Unknown)(b.Result(b.ctx, first, Report{Outcome: Unknown}))
	retry(ErrHeld)
	b.gives(ErrHeld)(b.Result(b.ctx, first, Report{Outcome: Failed}))
	b.gives(ErrWrongState)(b.Revoke(b.ctx, first))
	b.gives(ErrInvalid)(b.Reconcile(b.ctx, first, Report{Outcome: Failed, Evidence: " "}))
	b.gives(ErrInvalid)(b.Reconcile(b.ctx, first, Report{Outcome: Granted, Evidence: "log"}))
	b.gives(ErrInvalid)(b.Reconcile(b.ctx, first, Report{Outcome: Succeeded, Evidence: "log"}))
	b.gives(ErrInvalid)(b.Cancel(b.ctx, first, ""))
	b.gives(Prepared)(b.Prepare(b.ctx, b.grant(deploy), b.request(deploy)))

	astray := strings.Replace(push, "main", "next", 1)
	done, third := b.request(astray), b.grant(astray)
	b.gives(Mismatch)(b.Reconcile(b.ctx, first, Report{Succeeded, &done, "log"}))
	retry(ErrHeld)
	b.gives(ErrHeld)(b.Prepare(b.ctx, third, done))
	b.gives(Failed)(b.Reconcile(b.ctx, first, Report{Outcome: Failed, Evidence: "main has not moved"}))
	b.gives(ErrSpent)(b.Prepare(b.ctx, first, q))
	retry(Prepared)
	b.gives(Cancelled)(b.Cancel(b.ctx, second, "the job never started"))
	retry(ErrSpent)

	a, err := b.Store().Find(first)
	must(t, err)
	var states []State
	for _, e := range a.History {
		record, err := b.Runner.Sealed(b.ctx, e.Receipt)
		if states = append(states, e.State); err != nil || record.Session != first || record.ArgsHash != journal.Hash(journalArgs(a, e)...) {
			t.Errorf("%+v has the record %+v, %v", e, record, err)
		}
	}
	if !slices.Equal(states, []State{Granted, Prepared, Unknown, Mismatch, Failed}) {
		t.Errorf("the history is %v", states)
	}
}

func TestAResultOutOfTurnIsAMismatch(t *testing.T) {
	b := newBench(t)
	id, q := b.grant(deploy), b.request(deploy)
	b.gives(ErrWrongState)(b.Cancel(b.ctx, id, "log"))
	b.gives(Mismatch)(b.Result(b.ctx, id, Report{Outcome: Succeeded, Done: &q}))
	b.gives(ErrSpent)(b.Prepare(b.ctx, id, q))
	b.gives(Succeeded)(b.Reconcile(b.ctx, id, Report{Succeeded, &q, "log"}))
	b.gives(Succeeded)(b.Result(b.ctx, id, Report{Outcome: Succeeded, Done: &q}))
	b.gives(ErrWrongState)(b.Reconcile(b.ctx, id, Report{Outcome: Failed, Evidence: "log"}))
	b.gives(Mismatch)(b.Result(b.ctx, id, Report{Outcome: Failed}))
}

func TestTheFileAloneApprovesNothing(t *testing.T) {
	b := newBench(t)
	id, q := b.grant(deploy), b.request(deploy)
	granted, err := os.ReadFile(b.Store().path(id))
	must(t, err)
	put := func(old, with string) {
		must(t, os.WriteFile(b.Store().path(id), bytes.Replace(granted, []byte(old), []byte(with), 1), 0o600))
	}
	put("v42", "v43")
	b.gives(ErrUnconfirmed)(b.Prepare(b.ctx, id, b.request(strings.Replace(deploy, "v42", "v43", 1))))
	put("", "")
	b.gives(Prepared)(b.Prepare(b.ctx, id, q))
	put("", "") // as an earlier copy, or a kill before the file was replaced, leaves it
	b.gives(ErrUnconfirmed)(b.Prepare(b.ctx, id, q))

	other := b.grant(deploy)
	for _, damage := range [][2]string{{`"version":1`, `"version":2`}, {"{", ""}, {`"granted"`, `"done"`}, {`"deploy"`, `"fly"`}} {
		put(damage[0], damage[1])
		b.gives(ErrUnreadable)(b.Prepare(b.ctx, other, q))
	}
}

func TestAnAlteredGrantApprovesNothing(t *testing.T) {
	b := newBench(t)
	a, err := b.Store().Find(b.grant(deploy))
	must(t, err)
	a.Descriptor["artifact_id"] = "v43"
	must(t, b.Store().write(a))
	db, err := sql.Open("sqlite", b.Setting.Home.Data+"/journal.sqlite")
	must(t, err)
	_, err = db.Exec("UPDATE operations SET args_hash = ?", journal.Hash(journalArgs(a, a.History[0])...))
	must(t, errors.Join(err, db.Close()))
	b.gives(ErrUnconfirmed)(b.Prepare(b.ctx, a.ID, a.Request))
}

func TestMalformedRequests(t *testing.T) {
	b := newBench(t)
	for _, line := range []string{
		"commit", "push", deploy + " region=x", deploy + " project=shop", deploy + " x", deploy + "\x1b[2J", deploy + "\u200b", deploy + "\xff",
		deploy + strings.Repeat("x", maxValue), strings.Replace(push, "refs/heads/", "", 1), strings.Replace(push, "main", "*", 1),
		strings.Replace(push, "abcdef", "ABCDEF", 1), strings.Replace(push, "01234567 ", " ", 1),
		strings.Replace(publish, "sha256:", "", 1), strings.Replace(merge, "squash", "octopus", 1),
	} {
		if _, err := b.parse(line); reason.Of(err) != ErrInvalid {
			t.Errorf("%.80q: %v", line, err)
		}
	}
	must(t, os.Symlink(t.TempDir(), b.Setting.Workspace.Root+"/out"))
	for _, path := range []string{"..", "/", "out/a", ""} {
		if _, err := b.parse(deploy, path); reason.Of(err) != ErrInvalid {
			t.Errorf("the scope %q: %v", path, err)
		}
	}
	if got := b.request(deploy + "\r").String(); got != deploy {
		t.Errorf("with a line end: %q", got)
	}
}

func TestSecretsAreNeverStored(t *testing.T) {
	b := newBench(t)
	id, start := b.grant(deploy), strings.TrimSuffix(deploy, "fra")
	b.gives(Prepared)(b.Prepare(b.ctx, id, b.request(deploy)))
	const secret = "k9Zq3Xv7Lm2Rt8Wb4Nc6Yd1Hf5Jg0Ps3Ue7A"
	for _, form := range []string{
		"token:S", "db_pass=S",
		"https://me:S@example.test/a", "https://S@example.test", "https://me:a/S@example.test", "ssh://git:S@example.test", "me:S@example.test",
		"https://example.test/?sig=S", "https://example.test/#S", "db;Password=S", "ghp_S",
		"password=git@S", `{"password":"S"}`,
	} {
		text := strings.Replace(form, "S", secret, 1)
		_, inField := b.parse(start + text)
		_, alone := b.parse(deploy + " " + text)
		_, inGrant := b.Grant(b.ctx, b.request(deploy), text, func(string) bool { return true })
		_, inResult := b.Result(b.ctx, id, Report{Outcome: Failed, Evidence: "see " + text})
		_, inCancel := b.Cancel(b.ctx, id, text)
		for i, err := range []error{inField, alone, inGrant, inResult, inCancel} {
			if reason.Of(err) != ErrSecret || strings.Contains(err.Error(), secret) {
				t.Errorf("%s, in place %d: %v", form, i, err)
			}
		}
	}
	b.gives(ErrSecret)(b.Cancel(b.ctx, id, "ran deploy --token "+secret))
	must(t, filepath.WalkDir(b.Setting.Home.Approvals(), func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(secret)) {
			return errors.New(path + " has the secret")
		}
		return err
	}))
	for _, fine := range []string{
		"git@example.test:a/b.git", "ssh://git@example.test:22/a", "https://example.test:8443/@shop/cart", "example.test:5000/app:v1@sha256:" + oid, "東京",
	} {
		b.request(start + fine)
	}
}
