package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/signkey"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
)

func TestBadBackupIsRefused(t *testing.T) {
	u, stranger := newUser(t), newUser(t)
	good, foreign := u.create("good"), stranger.create("backup")
	const manifest, feedback, notes, records = "/" + manifestFile, "/data/feedback/one.json", "/data/memory.sqlite", "/data/journal.sqlite"
	type harm func(t *testing.T, dir string)
	listing := func(path string) harm {
		return func(t *testing.T, dir string) {
			relist(t, dir, func(all []entry) []entry { return append(all, entry{Path: path}) })
		}
	}
	relisted := func(change harm) harm { return func(t *testing.T, dir string) { change(t, dir); relist(t, dir, nil) } }
	editing := func(name, old, replacement string) harm {
		return func(t *testing.T, dir string) { edit(t, dir+name, old, replacement) }
	}
	writing := func(name, text string) harm { return func(t *testing.T, dir string) { write(t, dir+name, text) } }
	removing := func(name string) harm { return func(t *testing.T, dir string) { must(t, os.RemoveAll(dir+name)) } }
	linking := func(name string) harm {
		return func(t *testing.T, dir string) {
			must(t, errors.Join(os.RemoveAll(dir+name), os.Symlink(good.Path+name, dir+name)))
		}
	}
	sql := func(name, statements string) harm {
		return relisted(func(t *testing.T, dir string) { byHand(t, dir+name, statements) })
	}
	text := read(t, good.Path+manifest)
	for i, c := range []struct {
		want string
		harm harm
	}{
		{"one that was cut off", removing(manifest)},
		{"manifest was cut short", writing(manifest, "")},
		{"manifest was cut short", writing(manifest, text[:strings.Index(text, `{"end"`)])},
		{"cut short or altered", writing(manifest, text[:len(text)-20])},
		{"after its end", writing(manifest, text+text)},
		{"manifest was altered", editing(manifest, `"created":"2`, `"created":"1`)},
		{"does not start as", writing(manifest, "{}\n")},
		{"too long", writing(manifest, strings.Repeat(" ", maxLine+1))},
		{"upgrade Cordon", writing(manifest, `{"format":"cordon-backup","version":2,"created":0}`)},
		{"its signature", func(t *testing.T, dir string) {
			other := read(t, foreign.Path+manifest)
			write(t, dir+manifest, text[:strings.Index(text, `"signer"`)]+other[strings.Index(other, `"signer"`):])
		}},
		{"does not match its hash", writing(feedback, "[]")},
		{"has 1 bytes and not 2", writing(feedback, "{")},
		{"one.json is missing", removing(feedback)},
		{"is missing", removing("/data/sessions")},
		{"not in its manifest", writing(notes+"-wal", "")},
		{"not in its manifest", writing("/zzz", "")},
		{"a link or a special file", linking(feedback)},
		{"a link or a special file", linking("/data/feedback")},
		{"a link or a special file", linking(manifest)},
		{"a link or a special file", func(t *testing.T, dir string) { must(t, syscall.Mkfifo(dir+"/data/feedback/pipe", 0o600)) }},
		{"no place", listing("data/../../escaped")},
		{"no place", listing("data/sessions/../../head.json")},
		{"no place", listing(u.dir + "/escaped")},
		{"no place", relisted(writing("/data/config.toml", ""))},
		{"no place", relisted(writing("/data/signing.key", ""))},
		{"no place", relisted(writing("/data/workspaces/key/state.json", ""))},
		{"no place", relisted(writing(records+"-wal", ""))},
		{"twice", func(t *testing.T, dir string) {
			relist(t, dir, func(all []entry) []entry { return slices.Insert(all, 1, all[0]) })
		}},
		{"memory.sqlite is not sound", relisted(writing(notes, strings.Repeat("x", 9000)))},
		{"memory.sqlite is not sound", relisted(func(t *testing.T, dir string) { must(t, os.Truncate(dir+notes, 8192)) })},
		{"not Cordon's", sql(notes, "CREATE VIEW planted AS SELECT 1")},
		{"newer Cordon", sql(notes, "PRAGMA user_version = 99")},
		{"trigger planted was added", sql(records, "CREATE TRIGGER planted AFTER INSERT ON chain BEGIN DELETE FROM operations; END")},
		{"was edited", sql(records, "UPDATE operations SET outcome = 'failed'")},
		{"newer Cordon", sql(records, "PRAGMA user_version = 99")},
		{"not a signed journal", relisted(writing(records, read(t, "../journal/testdata/format1.sqlite")))},
		{"has changed since it was saved", relisted(editing("/data/"+u.talk+"/transcript.jsonl", "first", "worst"))},
		{"newer Cordon", relisted(editing("/data/"+u.talk+"/head.json", `"version": 1`, `"version": 99`))},
		{"findings.md was changed", relisted(writing("/data/"+u.bundle+"/findings.md", ""))},
		{"and the manifest by", func(t *testing.T, dir string) {
			key, err := signkey.Parse(signkey.Generate())
			must(t, errors.Join(err, writeManifest(t.Context(), &Summary{Path: dir}, key, Options{})))
		}},
	} {
		t.Run(fmt.Sprint(i, " ", c.want), func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir+"/backup", os.DirFS(good.Path)))
			c.harm(t, dir+"/backup")
			before := files(t, dir)
			_, err := Verify(t.Context(), dir+"/backup", Options{})
			fixture.Fails(t, err, c.want)
			_, err = Restore(t.Context(), dir+"/backup", dir+"/home", Options{})
			fixture.Fails(t, err, c.want)
			if absent(t, dir+"/home"); !maps.Equal(before, files(t, dir)) {
				t.Error("something was changed")
			}
		})
	}

	_, err := Restore(t.Context(), foreign.Path, u.dir+"/restored", Options{Key: good.Key})
	fixture.Fails(t, err, "signed by the key "+foreign.Key)
	// A true journal does not vouch for the files beside it.
	relisted(writing(feedback, "forged"))(t, good.Path)
	_, err = Restore(t.Context(), good.Path, u.dir+"/restored", Options{Key: good.Key})
	fixture.Fails(t, err, "not signed")
}

// TestMain's other role is to create or restore a backup, and be killed at the first report of a stage.
func TestMain(m *testing.M) {
	stage := os.Getenv("KILL_AT")
	if stage == "" {
		_ = os.Setenv("TMPDIR", testenv.Volatile()) // each backup flushes its whole file system
		os.Exit(m.Run())
	}
	h, err := home.Find()
	o := Options{Home: h, Progress: func(now string, _, _ int64) {
		if now == stage {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}}
	if err == nil && len(os.Args) == 2 {
		_, err = Create(context.Background(), os.Args[1], o)
	} else if err == nil {
		_, err = Restore(context.Background(), os.Args[1], os.Args[2], o)
	}
	fmt.Println("it ended with", err)
}

func TestKilledOrCancelledAtEveryStage(t *testing.T) {
	u := newUser(t).rest()
	var stages []string
	o := Options{Home: u.home, Progress: func(stage string, _, _ int64) { stages = append(stages, stage) }}
	killed := func(stage string, args ...string) {
		cmd := exec.Command(os.Args[0], args...)
		cmd.Env = []string{"KILL_AT=" + stage, "CORDON_HOME=" + u.home.Data}
		if out, err := cmd.CombinedOutput(); err == nil || len(out) > 0 {
			t.Fatalf("%s: %v\n%s", stage, err, out)
		}
	}
	cancelled := func(stage, dest string, do func(context.Context, Options) error) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := do(ctx, Options{Home: u.home, Progress: func(now string, _, _ int64) {
			if now == stage {
				cancel()
			}
		}})
		if absent(t, dest); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled at %s: %v", stage, err)
		}
	}

	made, err := Create(t.Context(), u.dir+"/backup", o)
	must(t, err)
	if len(stages) < 8 {
		t.Fatalf("the stages are %q", stages)
	}
	for i, stage := range slices.Compact(stages) {
		dest := fmt.Sprint(u.dir, "/cut", i)
		cancelled(stage, dest, func(ctx context.Context, o Options) error { _, err := Create(ctx, dest, o); return err })
		killed(stage, dest)
		_, err := Restore(t.Context(), dest, u.dir+"/restored", Options{})
		fixture.Fails(t, err, "cut off")
	}
	stages = nil
	_, err = Restore(t.Context(), made.Path, u.dir+"/restored", o)
	must(t, err)
	for i, stage := range slices.Compact(stages) {
		dest := fmt.Sprint(u.dir, "/half", i)
		cancelled(stage, dest, func(ctx context.Context, o Options) error { _, err := Restore(ctx, made.Path, dest, o); return err })
		killed(stage, made.Path, dest)
		if _, err := home.At(dest); !errors.Is(err, home.ErrIncomplete) {
			t.Errorf("killed at %s: %v", stage, err)
		}
	}
	_, err = Verify(t.Context(), made.Path, Options{})
	if usable(t, u.home.Data); err != nil || journal.EarlierKeys(t.Context(), u.home.Journal()) != nil {
		t.Errorf("the backup or the first home has changed: %v", err)
	}
}

func FuzzManifest(f *testing.F) {
	const start = `{"format":"cordon-backup","version":1}` + "\n"
	for _, path := range []string{"data/feedback/a", "data/../a", "/a", `data/feedback/\u0000`, "damaged/journal.sqlite-wal"} {
		f.Add(start + `{"file":{"path":"` + path + `","size":1,"sha256":""}}` + "\n" + `{"end":{"sha256":""}}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name := t.TempDir() + "/manifest"
		write(t, name, text)
		_ = new(Summary).readManifest(t.Context(), name, func(e entry) error {
			if parts := strings.Split(e.Path, "/"); slices.Contains(parts, "..") || parts[0] != dataDir && parts[0] != damagedDir || len(parts) > deepest+1 {
				t.Errorf("%q passed", e.Path)
			}
			return nil
		})
	})
}

func TestAManifestThatIsSwappedAfterItsKeyWasCheckedIsRefused(t *testing.T) {
	good := newUser(t).create("good")
	s, err := open(t.Context(), good.Path, Options{Key: good.Key})
	must(t, err)
	write(t, good.Path+"/data/feedback/one.json", "forged")
	relist(t, good.Path, nil)
	fixture.Fails(t, s.readFiles(t.Context(), "", Options{}), "changed while it was being read")
}
