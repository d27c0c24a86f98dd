package runner_test

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"cordon/internal/stagediff"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

func aForkHasTheChangesAndTheBase(t *testing.T, w team) {
	first, err := w.OpenStage(t.Context(), runner.StageNew)
	fixture.Must(t, err)
	w.sh(runner.Step{Stage: first}, "echo three > src/a; touch -r src/deep/b src/a; git commit -qam third; rm top; mkdir closed; echo c > closed/c; chmod 0 closed")
	second, err := w.ForkStage(t.Context(), first)
	fixture.Must(t, err)
	w.as(nil, []string{"docs"}).sh(runner.Step{Stage: second}, `test src/a -nt src/deep/b; echo new > docs/d; test "$(git log -1 --format=%s)" = third; test ! -s .env`)
	w.changed(first, "added closed/c, modified src/a, deleted top")
	w.changed(second, "added closed/c, modified docs/d, modified src/a, deleted top")
	w.stage()
	if current, err := w.FindStage(t.Context(), runner.StageCurrent, true); current.ID != first {
		t.Errorf("the current stage is %+v (%v), and not the user's %s", current, err, first)
	}
	fixture.Must(t, w.DiscardStage(t.Context(), first))
	_, err = w.FindStage(t.Context(), runner.StageCurrent, true)
	fixture.Fails(t, err, "those of dispatches")

	review, err := stagediff.Review(t.Context(), w.as([]string{"src"}, nil).Runner, second, 1000)
	if want := "modified  src/a\n\n--- a/src/a\n+++ b/src/a\n@@ -1,1 +1,1 @@\n-two\n+three\n[3 more changes lie outside this role's read roots]\n"; err != nil || review != want {
		t.Errorf("the review is %q, %v", review, err)
	}
	if review, _ = stagediff.Review(t.Context(), w.Runner, second, 40); review != "added     closed/ (mode 000)\n[the diff is cut at 40 bytes; read the files for the rest]\n" {
		t.Errorf("the short review is %q", review)
	}

	checked, err := w.Sources(t.Context(), second)
	fixture.Must(t, err)
	w.sh(runner.Step{Stage: second}, "chmod 755 closed; rm -r closed")
	info, _ := w.FindStage(t.Context(), second, true)
	if _, err = w.ApplyStage(t.Context(), info, runner.Applying{Sources: checked}); !errors.Is(err, runner.ErrStageChanged) {
		t.Errorf("applying other sources gave %v", err)
	}
	checked, _ = w.Sources(t.Context(), second)
	_, err = w.ApplyStage(t.Context(), info, runner.Applying{Sources: checked})
	fixture.Must(t, err)
	if got := w.host("git log -1 --format=%s; git status --short; cat .env"); got != "third\n M docs/d\n D top\n?? .env\nSECRET\n" {
		t.Errorf("the workspace has %q", got)
	}
}

func noRolePoisonsACache(t *testing.T, w team) {
	const (
		cache  = "cd $XDG_CACHE_HOME; "
		clean  = cache + `test ! -e mark; test ! -e go-build/00/cut-a; grep -q v1 go-build/00/x-a; grep -q built go-build/00/00-d; test "$(cat go-build/testexpire.txt)" -gt 1; `
		poison = clean + "denied 'echo bad > go-build/00/00-d'; rm go-build/00/00-d; echo bad | tee mark go-build/00/x-a go-build/00/00-d"
	)
	w.sh(runner.Step{Check: check()}, cache+"mkdir -p go-build/00; cd go-build/00; echo v1 x 00 6 1 > x-a; echo built > 00-d; echo v1 cut 001 6 1 > cut-a; echo b > 001-d")
	id := w.stage()
	writer := w.as(nil, []string{"src"})
	writer.sh(runner.Step{Stage: id}, poison)
	writer.sh(runner.Step{Stage: id}, cache+"test -e mark")
	writer.sh(runner.Step{Stage: id, Check: check()}, poison)
	w.as(nil, nil).sh(runner.Step{Stage: id}, poison)
	fork, err := w.ForkStage(t.Context(), id)
	fixture.Must(t, err)
	for _, stage := range []string{id, fork, id} {
		w.sh(runner.Step{Stage: stage, Check: check()}, poison)
	}
	w.sh(runner.Step{Check: check()}, cache+"test ! -e mark; grep -q v1 go-build/00/x-a; grep -q built go-build/00/00-d")
	reader := w.as(nil, nil)
	reader.sh(runner.Step{}, "true")
	w.sh(runner.Step{Check: check()}, cache+"rm go-build/00/00-d") // as when Go trims its cache
	reader.sh(runner.Step{}, clean)
	w.as([]string{"src"}, nil).sh(runner.Step{}, cache+"test ! -e go-build; test ! -e /run/cordon/seed")
	fixture.Must(t, w.Close())
	if left, err := os.ReadDir(w.config.Home + "/steps"); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func twentyRolesAtOnce(t *testing.T, w team) {
	var all sync.WaitGroup
	for i := range 20 {
		all.Go(func() {
			name := fmt.Sprint("src/", i)
			writer, id := w.as(nil, []string{name}), w.stage()
			writer.sh(runner.Step{Stage: id}, "echo x > "+name)
			w.changed(id, "added "+name)
			if err := w.DiscardStage(t.Context(), id); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}
