package reset

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cordon/internal/flock"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

var must = fixture.Must

const (
	key = "0123456789abcdef0123456789abcdef"
	id  = "019b75d2c3a1456789abcdef"
)

var (
	cordons = strings.Fields(strings.NewReplacer("KEY", key, "ID", id).Replace(`memory.sqlite memory.sqlite-wal sessions/KEY/ID/head.json
		artifacts/KEY/plan.md feedback/ID.json provider-dump.jsonl evidence/run-ID/signer.pem evidence/run-ID/overview.json checkpoints/KEY/latest
		dispatches/KEY/ID/record.json stages/KEY/ID/files/a kept/ID/git-step steps/ID/a workbenches/KEY/hlm/state.json models/m/manifest.json models/m/files/a
		skills/KEY/a/pin.json skills/global/a/pin.json
		workspaces/KEY/state.json cache/KEY/build/a cache/packages/a approvals/KEY/a images/cordon-version images/index.json images/roots/a/b`))
	others = strings.Fields(`config.toml logins.json setup/client.json boxes/cordon-a/daemon notes.txt .deleting-mine sessions/mine.txt artifacts/mine/a
		skills/mine/SKILL.md feedback/mine.json evidence/mine/a models/mine/manifest.json cache/mine/a images/cat.png steps/mine`)
)

func TestAsOrdinaryUser(t *testing.T) { testenv.RepeatAsOrdinaryUser(t) }

func write(t *testing.T, dir string, names ...string) {
	for _, name := range names {
		path := filepath.Join(dir, name)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("1"), 0o600)))
	}
}

func record(t *testing.T, h home.Home) {
	t.Helper()
	j, err := journal.Open(t.Context(), h.Journal(), journal.Hooks{})
	must(t, err)
	must(t, errors.Join(j.Save(t.Context(), journal.Record{ID: journal.NewID(time.Now()), Outcome: journal.Succeeded}), j.Close()))
}

func full(t *testing.T, managed string) Options {
	t.Setenv("TMPDIR", testenv.Volatile())
	dir := testenv.TempDir(t)
	h, err := home.At(dir + "/home")
	must(t, errors.Join(err, os.WriteFile(dir+"/managed.toml", []byte(strings.ReplaceAll(managed, "HOME", h.Data)), 0o644)))
	write(t, h.Data, slices.Concat(cordons, others)...)
	record(t, h)
	p, err := policy.Load(policy.Sources{ManagedDir: dir + "/none", ManagedFile: dir + "/managed.toml"})
	must(t, err)
	return Options{Home: h, Managed: p, Notify: func(string) {}, Progress: func(string, int64, int64) {}}
}

func run(t *testing.T, o Options) (Plan, error) {
	plan, err := Preview(t.Context(), o)
	if err != nil {
		return plan, err
	}
	return plan, Apply(t.Context(), o, plan)
}

// has expects these files, and no others.
func has(t *testing.T, dir string, names ...string) {
	t.Helper()
	var got []string
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != home.UseLock {
			got = append(got, strings.TrimPrefix(path, dir+"/"))
		}
		return err
	}))
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(names))) {
		t.Errorf("it has %q\nwant %q", got, slices.Sorted(slices.Values(names)))
	}
}

var withJournal = []string{"journal.sqlite", "signing.key"}

func TestOnlyWhatCordonMadeGoes(t *testing.T) {
	o := full(t, "")
	plan, err := Preview(t.Context(), o)
	if has(t, o.Home.Data, slices.Concat(cordons, others, withJournal)...); err != nil || len(plan.Parts) != len(Names()) || int(plan.Files) != len(cordons)+2 {
		t.Errorf("%+v, %v", plan, err)
	}
	must(t, errors.Join(os.Chmod(o.Home.Images()+"/roots/a", 0), os.Chmod(o.Home.Images()+"/roots", 0o500), os.Chmod(o.Home.Cache+"/"+key+"/build", 0o500)))
	must(t, Apply(t.Context(), o, plan))
	has(t, o.Home.Data, others...)
	if plan, err := Preview(t.Context(), o); err != nil || len(plan.Parts) > 0 {
		t.Errorf("%+v, %v", plan, err)
	}
}

func TestChoosingParts(t *testing.T) {
	o := full(t, "")
	o.Only, o.Keep = []string{"memory", "models"}, []string{"models"}
	_, err := run(t, o)
	must(t, err)
	has(t, o.Home.Data, slices.Concat(cordons[2:], others, withJournal)...)
}

func TestLinksAreNotFollowed(t *testing.T) {
	o, outside := full(t, ""), t.TempDir()
	write(t, outside, key+"/a")
	links := []string{"workbenches", "checkpoints/" + key, "journal.sqlite"}
	for _, name := range append(links, "stages/"+key+"/"+id+"/files") {
		must(t, errors.Join(os.RemoveAll(o.Home.Data+"/"+name), os.Symlink(outside, o.Home.Data+"/"+name)))
	}
	plan, err := run(t, o)
	must(t, err)
	has(t, outside, key+"/a")
	has(t, o.Home.Data, slices.Concat(others, links, []string{"signing.key"})...)
	if !slices.Contains(plan.Kept, Kept{o.Home.Workbenches(), "it is a link"}) {
		t.Errorf("%+v", plan.Kept)
	}
}

func TestManagedPolicyKeepsWhatItCovers(t *testing.T) {
	for _, managed := range []string{`journal.min_retention = "90d"`, `journal.retention = "forever"`} {
		o := full(t, managed)
		o.Only = []string{"memory", "journal"}
		_, err := run(t, o)
		fixture.Fails(t, err, "nothing was deleted", "retention")
		o.Only = nil
		_, err = run(t, o)
		must(t, err)
		has(t, o.Home.Data, slices.Concat(others, withJournal)...)
	}
	o := full(t, `execution.system_images = "HOME/images"`)
	_, err := run(t, o)
	must(t, err)
	has(t, o.Home.Data, slices.Concat(others, cordons[len(cordons)-3:])...)
}

func TestHomeInUseIsLeftWhole(t *testing.T) {
	for name, mode := range map[string]flock.Mode{home.UseLock: flock.Shared, "steps/" + id: flock.Exclusive, "boxes/cordon-a": flock.Exclusive, "stages/" + key: flock.Exclusive} {
		o := full(t, "")
		must(t, o.Home.Create())
		lock, err := flock.Lock(o.Home.Data+"/"+name, mode)
		must(t, err)
		if _, err = run(t, o); !errors.Is(err, home.ErrInUse) {
			t.Errorf("with a lock on %s: %v", name, err)
		}
		must(t, lock.Close())
		has(t, o.Home.Data, slices.Concat(cordons, others, withJournal)...)
	}
}

func TestWorkThatAppearsAfterThePreviewIsNotDeleted(t *testing.T) {
	o := full(t, "")
	plan, err := Preview(t.Context(), o)
	must(t, err)
	late := "kept/" + journal.NewID(time.Now()) + "/git-step"
	write(t, o.Home.Data, late)
	fixture.Fails(t, Apply(t.Context(), o, plan), "kept Git work", "since the preview")
	has(t, o.Home.Data, slices.Concat(cordons, others, withJournal, []string{late})...)
}

func TestResetThatEndsAnywhereLeavesAHomeThatWorks(t *testing.T) {
	for steps, ended := 0, false; !ended; steps++ {
		o := full(t, "")
		plan, err := Preview(t.Context(), o)
		must(t, err)
		dying, left := o, steps
		dying.Progress = func(stage string, _, _ int64) {
			if left--; left < 0 {
				ended = stage == "deleting"
				runtime.Goexit()
			}
		}
		var attempt sync.WaitGroup
		attempt.Go(func() { t.Errorf("it ended with %v", Apply(context.Background(), dying, plan)); ended = true })
		attempt.Wait()

		record(t, o.Home)
		if holds(o.Home.Images(), "index.json") && !holds(o.Home.Images(), "roots/a/b") || holds(o.Home.Workspaces(), key) && !holds(o.Home.Images(), "index.json") {
			t.Errorf("after %d steps, something refers to an image that is gone", steps)
		}
		_, err = run(t, o)
		must(t, err)
		has(t, o.Home.Data, others...)
	}
}

func TestHalfAppliedStageIsNotForgotten(t *testing.T) {
	o, plan := full(t, ""), "stages/"+key+"/transaction/plan"
	write(t, o.Home.Data, plan)
	_, err := run(t, o)
	fixture.Fails(t, err, "nothing was deleted", "could not be put in order")
	has(t, o.Home.Data, slices.Concat(cordons, others, withJournal, []string{plan})...)
}
