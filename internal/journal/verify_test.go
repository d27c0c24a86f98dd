package journal

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cordon/internal/signkey"
	"cordon/internal/testenv/fixture"
	"cordon/sandbox"
)

func open(t testing.TB, path string) *Journal {
	t.Helper()
	j, err := Open(t.Context(), path, Hooks{})
	fixture.Must(t, err)
	t.Cleanup(func() { _ = j.Close() })
	return j
}

// byHand changes a journal as a program without the key would.
func byHand(t testing.TB, path, statements string, args ...any) {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	fixture.Must(t, err)
	_, err = db.Exec(statements, args...)
	fixture.Must(t, errors.Join(err, db.Close()))
}

func intent(id string, age time.Duration) Record {
	return Record{ID: id, Kind: "run", Outcome: Running, Started: time.Now().Add(-age), PID: 7, ArgsHash: Hash(id), Facts: Facts{Session: "s"}}
}

func ended(r Record) Record {
	r.Outcome, r.ExitCode, r.DurationMS, r.Limits = Failed, new(1), new(1.5), &sandbox.Enforcement{Memory: "watchdog"}
	return r
}

// busy has the expired operations a, b, c and d, which overlapped, and e, which is running:
//
//	link  1 2 3 4 5 6 7 8 9
//	      a b a c b c d d e
func busy(t testing.TB) *Journal {
	j := open(t, filepath.Join(t.TempDir(), "journal.sqlite"))
	a, b, c, d := intent("a", 9*day), intent("b", 9*day), intent("c", 9*day), intent("d", 9*day)
	fixture.Must(t, j.Save(t.Context(), a, b, ended(a), c, ended(b), ended(c), d, ended(d), intent("e", 0)))
	return j
}

func audit(t testing.TB, j *Journal, a Audit) Audited {
	t.Helper()
	report, err := j.Verify(t.Context(), a)
	fixture.Must(t, err)
	return report
}

func intact(t testing.TB, j *Journal) Audited {
	t.Helper()
	report := audit(t, j, Audit{})
	if report.FaultCount > 0 {
		t.Fatalf("an honest journal has %+v", report.Faults)
	}
	return report
}

// finds expects a fault that reads as want, which is a problem and a phrase.
func finds(t testing.TB, report Audited, want string) {
	t.Helper()
	problem, phrase, _ := strings.Cut(want, " ")
	if !slices.ContainsFunc(report.Faults, func(f Fault) bool { return string(f.Problem) == problem && strings.Contains(f.Detail, phrase) }) {
		t.Errorf("no %q in %+v", want, report.Faults)
	}
}

// carryOn does all that later steps do. Any of it may be refused.
func carryOn(t testing.TB, j *Journal) {
	next := intent("next", 0)
	_ = j.Save(t.Context(), next)
	_ = j.Save(t.Context(), ended(next))
	_ = j.Save(t.Context(), ended(intent("e", 0)))
	for _, id := range []string{"a", "b", "c", "d", "e"} {
		_ = j.Abandon(t.Context(), id)
	}
	for range 3 {
		_, _ = j.Prune(t.Context(), time.Now().Add(-day), func(string) bool { return false })
	}
}

// undoB takes b back to its intent, exactly as that was sealed.
const undoB = "UPDATE operations SET link = 2, outcome = 'running', duration_us = NULL, exit_code = NULL, limits = NULL WHERE id = 'b';"

func TestOutcomeCannotBeTradedForUnknown(t *testing.T) {
	for _, hide := range []string{"", "DELETE FROM chain WHERE seq = 5", "UPDATE chain SET operation = 1 WHERE seq = 5"} {
		j := busy(t)
		byHand(t, j.path, undoB+hide)
		fixture.Must(t, j.Abandon(t.Context(), "b"))
		if s, err := j.Find(t.Context(), "b"); err != nil || s.Outcome != Running || s.Integrity == nil {
			t.Errorf("%q: it is %s, with %v, %v", hide, s.Outcome, s.Integrity, err)
		}
	}
}

func TestChangesByHandAreFoundAndStayFound(t *testing.T) {
	const copyOfB = "INSERT INTO operations SELECT %d, %d, 'x', kind, outcome, started_us, duration_us, exit_code, pid, " +
		"workspace_hash, args_hash, policy_digest, image, engine, limits, facts, migrated FROM operations WHERE id = 'b';"
	both := func(where string) string {
		return "DELETE FROM operations WHERE " + where + "; DELETE FROM chain WHERE " + where
	}
	cases := map[string]string{
		"DELETE FROM operations WHERE id = 'a'":                  "removed operation a",
		"DELETE FROM operations WHERE id = 'e'":                  "removed operation e",
		"DELETE FROM operations":                                 "removed operation c",
		"DELETE FROM chain WHERE seq = 2":                        "removed link 2 ",
		both("id = 'a'"):                                         "removed link 1 ",
		both("seq >= 7"):                                         "removed links 7 to 9",
		both("1"):                                                "removed links 1 to 9",
		both("1") + "; DELETE FROM head":                         "head removed",
		"INSERT INTO head SELECT * FROM head":                    "head edited",
		"UPDATE head SET signed = replace(signed, ':9:', ':8:')": "head signature",
		"UPDATE head SET signed = replace(signed, ':1:', ':2:')": "head signature",
		undoB: "edited operation b",
		undoB + "DELETE FROM chain WHERE seq = 5": "removed link 5 ",
		fmt.Sprintf(copyOfB, 0, 5):                "inserted operation x",
		fmt.Sprintf(copyOfB, 3, 3):                "inserted operation x",
		fmt.Sprintf(copyOfB, 10, 10):              "inserted operation x",
		fmt.Sprintf(copyOfB, 10, 10) + "INSERT INTO chain SELECT 10, 10, 'x', digest, hash, tag FROM chain WHERE seq = 5": "inserted operation x",
		"UPDATE operations SET seq = -seq WHERE seq < 3; UPDATE operations SET seq = 3 + seq WHERE seq < 0":               "reordered operation b is in the place of a",
		"UPDATE chain SET seq = -seq WHERE seq < 3; UPDATE chain SET seq = 3 + seq WHERE seq < 0":                         "edited link 1 ",
		"UPDATE operations SET outcome = 'succeeded' WHERE id = 'e'":                                                      "edited operation e",
		"UPDATE operations SET args_hash = '' WHERE id = 'e'":                                                             "edited operation e",
		"UPDATE operations SET limits = 'null' WHERE id = 'e'":                                                            "edited operation e",
		`UPDATE operations SET limits = limits || ',"session":"s"', facts = '{}' WHERE id = 'b'`:                          "edited operation b",
		"DROP INDEX sessions": "format index sessions",
	}
	for table, columns := range map[string]string{
		"operations": "link+1 id||'x' kind||'x' outcome||'x' started_us-1 duration_us+1 exit_code-1 pid+1 workspace_hash||'x' args_hash||'x' " +
			"policy_digest||'x' image||'x' engine||'x' limits||char(32) facts||char(32) migrated+1",
		"chain": "operation+1 id||'x' digest&0 hash&0 tag&0",
	} {
		for change := range strings.FieldsSeq(columns) {
			column := change[:strings.IndexAny(change, "+-|&")]
			if strings.HasSuffix(change, "&0") {
				change = "zeroblob(32)"
			}
			cases[fmt.Sprintf("UPDATE %s SET %s = %s WHERE seq = 2", table, column, change)] = "edited operation b"
		}
	}
	for change, want := range cases {
		t.Run(change, func(t *testing.T) {
			j := busy(t)
			byHand(t, j.path, change)
			finds(t, audit(t, j, Audit{}), want)
			carryOn(t, j)
			if audit(t, j, Audit{}).FaultCount == 0 {
				t.Error("later steps covered it up")
			}
		})
	}
}

func TestRecomputedChainIsFoundWithThePublicKeyAlone(t *testing.T) {
	j := busy(t)
	public := j.key.Public()
	byHand(t, j.path, "UPDATE operations SET pid = 8 WHERE id = 'e'")
	forged, err := j.Find(t.Context(), "e")
	fixture.Must(t, err)
	r, err := newRow(forged.Record)
	fixture.Must(t, err)
	l := link{seq: 9, operation: 9, id: "e", digest: r.digest()}
	var previous []byte
	fixture.Must(t, j.conn.QueryRowContext(t.Context(), "SELECT hash FROM chain WHERE seq = 8").Scan(&previous))
	byHand(t, j.path, "UPDATE chain SET digest = ?, hash = ? WHERE seq = 9", l.digest, l.hashAfter(previous))

	if forged, _ = j.Find(t.Context(), "e"); forged.Integrity == nil {
		t.Error("the record passes by itself")
	}
	fixture.Must(t, os.Remove(KeyFile(j.path)))
	finds(t, audit(t, open(t, j.path), Audit{Key: &public}), "edited does not end in the signed head")
}

func TestEachRecordHasItsOwnIntegrity(t *testing.T) {
	j := busy(t)
	byHand(t, j.path, "UPDATE operations SET outcome = 'succeeded' WHERE id = 'b'; UPDATE operations SET limits = '[' WHERE id = 'd'")
	session, err := j.Members(t.Context(), SessionGroup, "s")
	fixture.Must(t, err)
	var got string
	for _, s := range session {
		if got += s.ID; s.Integrity != nil {
			got += "!"
		}
	}
	if got != "ab!cd!e" {
		t.Errorf("the session is %s", got)
	}
}

func TestSealedBytesAreTheRecord(t *testing.T) {
	j := open(t, filepath.Join(t.TempDir(), "journal.sqlite"))
	want := ended(intent("abc", 0))
	want.Started, want.Check = time.UnixMicro(1e15+1).UTC(), &Check{ID: "é😀\n\x1b\x7f\u009b\"<", Verdict: CheckPassed}
	fixture.Must(t, j.Save(t.Context(), want, intent("abd", 0), intent("ab", 0)))
	s, err := j.Find(t.Context(), "abc")
	fixture.Must(t, errors.Join(err, s.Integrity))
	var got Record
	fixture.Must(t, json.Unmarshal(s.Bytes, &got))
	if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(s.Record, want) || bytes.ContainsFunc(s.Bytes, func(r rune) bool { return r < ' ' || r > '~' }) {
		t.Errorf("sealed %s\nfor %+v", s.Bytes, want)
	}
	for prefix, want := range map[string]string{"ab": "", "a": "several", "": "no operation", "%": "no operation", "abcd": "no operation"} {
		if _, err := j.Find(t.Context(), prefix); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("find %q: %v", prefix, err)
		}
	}
}

func TestFactsOfALaterVersionStaySealed(t *testing.T) {
	j := open(t, filepath.Join(t.TempDir(), "journal.sqlite"))
	fixture.Must(t, j.write(t.Context(), func(w *writer) error { return w.record(row{id: "a", outcome: "running", facts: `{"later":[1]}`}) }))
	fixture.Must(t, j.Abandon(t.Context(), "a"))
	if s, err := j.Find(t.Context(), "a"); err != nil || s.Integrity != nil || s.Outcome != Unknown || !bytes.HasSuffix(s.Bytes, []byte(`,"later":[1]}`)) {
		t.Errorf("%s: %v, %v", s.Bytes, s.Integrity, err)
	}
	intact(t, j)
}

func TestLostOrReplacedKey(t *testing.T) {
	for want, text := range map[string][]byte{"is missing": nil, "is another one": signkey.Generate(), "cannot be read": []byte("x")} {
		first := busy(t)
		kept, err := os.ReadFile(KeyFile(first.path))
		fixture.Must(t, errors.Join(err, os.Remove(KeyFile(first.path))))
		if text != nil {
			fixture.Must(t, os.WriteFile(KeyFile(first.path), text, 0o600))
		}
		j := open(t, first.path)
		finds(t, audit(t, j, Audit{}), "key "+want)
		if err := j.Save(t.Context(), intent("f", 0)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("a step with a key that %s: %v", want, err)
		}
		if report := audit(t, j, Audit{Key: new(first.key.Public())}); report.FaultCount > 0 {
			t.Errorf("with the public key: %v", report.Faults)
		}
		finds(t, audit(t, j, Audit{Key: new(busy(t).key.Public())}), "key not the given")
		fixture.Must(t, os.WriteFile(KeyFile(j.path), kept, 0o600))
		intact(t, open(t, j.path))
	}
}

func TestSavedHeads(t *testing.T) {
	j := busy(t)
	earlier := filepath.Join(filepath.Dir(j.path), "earlier.sqlite")
	byHand(t, j.path, "VACUUM INTO ?", earlier)
	old := intact(t, j).Head
	fixture.Must(t, j.Save(t.Context(), ended(intent("f", 9*day))))
	saved := intact(t, j).Head
	against := func(j *Journal, text string) Audited { return audit(t, j, Audit{Saved: strings.NewReader(text)}) }
	if report := against(j, "noise\nhead="+old+" record="+saved[:99]+"\r\n"+saved); report.FaultCount > 0 || report.HeadsMatched != 2 {
		t.Errorf("%+v", report)
	}
	finds(t, against(j, "\n"+saved[:200]), "head line 2")
	finds(t, against(j, strings.Replace(saved, ":10:", ":11:", 1)), "head line 1")
	finds(t, against(busy(t), saved), "replaced another journal")
	if _, err := j.Verify(t.Context(), Audit{Saved: strings.NewReader("nothing")}); err == nil {
		t.Error("a text with no head passed")
	}

	restored := open(t, earlier)
	intact(t, restored)
	finds(t, against(restored, saved), "rolled_back link 10")
	fixture.Must(t, restored.Save(t.Context(), intent("g", 0), intent("h", 0)))
	finds(t, against(restored, saved+"\n"+intact(t, restored).Head), "rewritten link 10")

	fixture.Must(t, j.Save(t.Context(), ended(intent("e", 9*day)), intent("i", 0)))
	prune(t, j)
	if report := against(j, old); report.FaultCount > 0 || report.HeadsPruned != 1 || report.HeadsMatched != 0 {
		t.Errorf("after pruning: %+v", report)
	}
}

func TestConcurrentFirstUsersAndPruning(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.sqlite")
	var users sync.WaitGroup
	for user := range 6 {
		users.Go(func() {
			j := open(t, path)
			for i := range 10 {
				r := intent(fmt.Sprint("r", user, "-", i), 9*day)
				err := j.Save(t.Context(), r)
				if i%4 == 0 {
					err = errors.Join(err, j.Abandon(t.Context(), r.ID))
				} else {
					err = errors.Join(err, j.Save(t.Context(), ended(r)))
				}
				_, pruneErr := j.Prune(t.Context(), time.Now().Add(-day), func(string) bool { return true })
				report, verifyErr := j.Verify(t.Context(), Audit{})
				if err = errors.Join(err, pruneErr, verifyErr); err != nil || report.FaultCount > 0 {
					t.Errorf("%v, %+v", err, report.Faults)
				}
			}
		})
	}
	users.Wait()
	if report := intact(t, open(t, path)); report.Pruned == 0 || !strings.Contains(report.Head, ":120:") {
		t.Errorf("%+v", report)
	}
	if info, err := os.Stat(KeyFile(path)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key is %v, %v", info, err)
	}
}

func FuzzParseHead(f *testing.F) {
	seed := intact(f, busy(f)).Head
	if _, ok := ParseHead(seed); !ok {
		f.Fatal("the seed is no head")
	}
	for _, text := range []string{seed, seed[:200], strings.ToUpper(seed), strings.Replace(seed, ":9:", ":09:", 1), ":::::::"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if h, ok := ParseHead(text); ok && h.String() != text || !ok && !reflect.DeepEqual(h, Head{}) {
			t.Errorf("%q gave %v", text, h)
		}
	})
}
