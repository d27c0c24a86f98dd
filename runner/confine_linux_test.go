package runner_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"cordon/internal/journal"
	"cordon/internal/reason"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

// team is a repository with two commits, in which all that lies outside src/ says SECRET.
type team struct {
	*testing.T
	*runner.Runner
	config  runner.Config
	notices *sync.Map
}

func newTeam(t *testing.T) team {
	w := team{T: t, config: configure(t), notices: &sync.Map{}}
	w.config.Notify = func(notice string) { w.notices.Store(notice, nil) }
	w.host(`: > ../home/config.toml; git config user.name A; git config user.email a@example.com; mkdir -p src/deep docs
		echo one > src/a; echo b > src/deep/b; echo SECRET > docs/d; echo SECRET > top; echo '*.o' > .gitignore; ln -s ../docs src/out; ln -s docs alias
		git add .; git commit -qm first; echo two > src/a; echo SECRET2 > top; git commit -qam second; echo SECRET > .env`)
	w.Runner = runner.New(w.config)
	t.Cleanup(func() { fixture.Must(t, w.Close()) })
	return w
}

func (w team) host(script string) string {
	w.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = w.config.Dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (w team) as(read, write []string) team {
	w.Helper()
	var err error
	w.Runner, err = w.Confine(runner.Confinement{Read: read, Write: write})
	fixture.Must(w, err)
	return w
}

func (w team) stage() string {
	w.Helper()
	id, err := w.ForkStage(w.Context(), "")
	fixture.Must(w, err)
	return id
}

// sh runs a script that must succeed. In it, `denied` needs the kernel to refuse a command.
func (w team) sh(step runner.Step, script string) string {
	w.Helper()
	var out strings.Builder
	const denied = `denied() { if (eval "$1") 2>/tmp/why || ! grep -Eq 'Read-only file|cross-device|busy' /tmp/why; then echo "not denied: $1"; cat /tmp/why; exit 1; fi; }; `
	step.Args, step.Stdout, step.Stderr = []string{"sh", "-ec", denied + script}, &out, &out
	if receipt, err := w.Runner.Run(w.Context(), step); err != nil || receipt.Outcome != journal.Succeeded {
		w.Errorf("%s: %s, %v\n%s", script, receipt.Outcome, err, &out)
	}
	return out.String()
}

func (w team) changed(id, want string) {
	w.Helper()
	changes, err := w.StageChanges(w.Context(), id)
	var got []string
	for _, c := range changes {
		got = append(got, string(c.Kind)+" "+c.Path+map[bool]string{true: "!"}[c.Ignored])
	}
	if err != nil || strings.Join(got, ", ") != want {
		w.Errorf("the stage has %q (%v), want %s", got, err, want)
	}
}

func (w team) told(phrase string) {
	w.Helper()
	for notice := range w.notices.Range {
		if strings.Contains(notice.(string), phrase) {
			return
		}
	}
	w.Errorf("no notice has %q", phrase)
}

func check() *runner.Check {
	return &runner.Check{Judge: func(journal.Record, time.Duration, *journal.Check) {}}
}

// kinds returns a step of each kind.
func (w team) kinds(stage string) []runner.Step {
	box := w.Share()
	w.Cleanup(func() { fixture.Must(w, box.Close()) })
	return []runner.Step{{Stage: stage}, {Stage: stage, Shared: box}, {Stage: stage, Git: true}, {Stage: stage, Check: check()}}
}

// They share one workspace, and so one snapshot. The last one changes it.
func TestRoles(t *testing.T) { roles(t, newTeam(t)) }

func roles(t *testing.T, w team) {
	for _, c := range []struct {
		name string
		test func(*testing.T, team)
	}{
		{"reviewer", aReviewerCannotWrite}, {"writer", aWriterKeepsToItsRoots}, {"new roots", rootsThatDoNotExistYet},
		{"nested", aNestedRepositoryStaysAsItIs},
		{"read roots", whatLiesOutsideTheReadRoots}, {"caches", noRolePoisonsACache}, {"twenty", twentyRolesAtOnce}, {"fork", aForkHasTheChangesAndTheBase},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, team{t, w.Runner, w.config, w.notices}) })
	}
}

const gitStaysAsItIs = `git status --short >/dev/null; git diff >/dev/null; git log -p >/dev/null
	denied 'git commit --allow-empty -m x'; denied 'git tag t'; denied 'touch .git/x'; denied 'mv .git moved'; `

func aReviewerCannotWrite(t *testing.T, w team) {
	reviewer, id := w.as(nil, nil), w.stage()
	for _, step := range append(reviewer.kinds(""), reviewer.kinds(id)...) {
		reviewer.sh(step, gitStaysAsItIs+`denied 'echo x > src/a'; denied 'touch new'; denied 'rm top'; grep -q SECRET top; test ! -s .env; touch /tmp/free`)
	}
	w.changed(id, "")
	receipt, _ := reviewer.Runner.Run(t.Context(), runner.Step{Args: []string{"touch", "new"}})
	if c := receipt.Confinement; c == nil || *c != (journal.Confinement{ReadHash: journal.Hash("."), WriteHash: journal.Hash(), ReadOnly: true}) {
		t.Errorf("the receipt has %+v", c)
	}
	w.told("this role cannot change the workspace")
	info, _ := w.FindStage(t.Context(), id, true)
	_, err := reviewer.ApplyStage(t.Context(), info, runner.Applying{})
	fixture.Fails(t, err, "a role cannot apply")
}

func aWriterKeepsToItsRoots(t *testing.T, w team) {
	writer, id := w.as(nil, []string{"src", "top", "alias", "alias/d"}), w.stage()
	for _, step := range writer.kinds(id) {
		writer.sh(step, gitStaysAsItIs+`echo x >> src/a; echo x >> top; touch src/n.o; denied 'touch new'; denied 'echo x > docs/d'
			denied 'echo x > src/out/d'; denied 'echo x > alias/d'; denied 'ln docs/d src/hard'; denied 'mv src other'; denied 'chmod 700 .'`)
	}
	w.changed(id, "modified src/a, added src/n.o!, modified top")
	all := w.as(nil, []string{"."})
	for _, step := range all.kinds(id) {
		all.sh(step, gitStaysAsItIs+"ln -f docs/d src/hard")
	}
	_, err := writer.Runner.Run(t.Context(), runner.Step{Stage: id, Args: []string{"true"}})
	fixture.Fails(t, err, "confinement_unenforceable", "src/hard is a hard link to docs/d")
	for _, stage := range []string{"", runner.StageNew} {
		_, err = writer.Runner.Run(t.Context(), runner.Step{Stage: stage, Args: []string{"true"}})
		fixture.Fails(t, err, "confinement_needs_stage")
	}
}

func rootsThatDoNotExistYet(_ *testing.T, w team) {
	writer, id := w.as(nil, []string{"NEWS", "out/x/y", "src/deep/new"}), w.stage()
	step := writer.kinds(id)[1]
	writer.sh(step, "true")
	w.changed(id, "")
	writer.sh(step, gitStaysAsItIs+`denied 'echo x > top'; denied 'rm top'; denied 'rm alias'; denied 'mv src s'; denied 'touch src/n'; denied 'rm src/deep/b'
		denied 'ln top NEWS'; echo x > NEWS; mkdir -p out/x/y src/deep/new; touch out/x/y/f src/deep/new/f stray out/x/stray src/deep/stray`)
	w.told("took back the change to out/x/stray, src/deep/stray")
	writer.sh(step, `denied 'touch stray'; denied 'touch out/x/stray'; echo x >> NEWS`)
	w.changed(id, "added NEWS, added out/x/y/f, added src/deep/new/f")
}

func whatLiesOutsideTheReadRoots(t *testing.T, w team) {
	const unread = gitStaysAsItIs + `git cat-file --batch-all-objects --batch > /tmp/all; git log -p >> /tmp/all
		find . -type f -exec cat {} + >> /tmp/all; cat src/out/d alias/d >> /tmp/all 2>&1 || true; test ! -e /run/cordon/git/objects-0
		if grep -a SECRET /tmp/all; then exit 1; fi; git log --format=%s; git show HEAD~:src/a; git status --short`
	scout := w.as([]string{"src"}, nil)
	for _, step := range scout.kinds("") {
		if out := scout.sh(step, unread); out != "second\nfirst\none\n" {
			t.Errorf("the scout got %q", out)
		}
	}
	writer := w.as([]string{"src/a"}, []string{"src/deep", "new"})
	if out := writer.sh(runner.Step{Stage: w.stage()}, "touch new src/deep/c; rm src/deep/b; "+unread); out != "second\nfirst\none\n D src/deep/b\n?? new\n?? src/deep/c\n" {
		t.Errorf("the writer got %q", out)
	}

	// A linked worktree has its repository elsewhere.
	w.host("git worktree add -q --detach ../linked")
	w.config.Dir += "/../linked"
	now, err := w.Renew()
	fixture.Must(t, err)
	s, _ := now.Setting()
	w.config.Flags.Image = s.Policy.Execution.Image
	linked := team{t, runner.New(w.config), w.config, w.notices}
	defer linked.Close()
	for _, stage := range []string{"", linked.stage()} {
		if out := linked.as([]string{"src"}, nil).sh(runner.Step{Stage: stage}, "test ! -e ../p/.git; "+strings.Replace(unread, "touch .git/x", "echo > .git", 1)); out != "second\nfirst\none\n" {
			t.Errorf("the worktree's scout got %q", out)
		}
	}
}

func aNestedRepositoryStaysAsItIs(_ *testing.T, w team) {
	w.host("git init -q src/inner; git -C src/inner -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m inner")
	defer w.host("rm -rf src/inner")
	for _, roots := range [][]string{{"."}, {"src"}, {"src/inner/new"}} {
		id := w.stage()
		w.as(roots, roots).sh(runner.Step{Stage: id}, `cd src/inner; touch new; denied 'touch .git/x'; denied 'mv .git moved'`)
		w.changed(id, "added src/inner/new")
	}
	mover, step := w.as(nil, []string{"src"}), runner.Step{Stage: w.stage()}
	mover.sh(step, "mv src/inner src/moved")
	mover.sh(step, "denied 'touch src/moved/.git/x'")
}

func TestConfinementOnlyNarrows(t *testing.T) {
	w := newTeam(t)
	renewed, err := w.as([]string{"docs"}, []string{"src/deep/"}).For(runner.Caller{}).Renew()
	fixture.Must(t, err)
	w.Runner = renewed
	if got := fmt.Sprint(*w.as(nil, []string{"src", "docs"}).Confinement()); got != "{[docs src/deep] [src/deep]}" {
		t.Errorf("got %s", got)
	}
	for _, root := range []string{"", "/etc", "../p", "a/../b", ".git", "a/.GIT/hooks", "a\x00"} {
		if _, err := w.Confine(runner.Confinement{Write: []string{root}}); reason.Of(err) != "confinement_root_invalid" {
			t.Errorf("%q: %v", root, err)
		}
	}
	fixture.Must(t, os.WriteFile(w.config.Home+"/config.toml", []byte("[execution]\nmode = \"host\""), 0o600))
	onHost, err := w.Renew()
	fixture.Must(t, err)
	_, err = onHost.Run(t.Context(), runner.Step{Args: []string{"true"}})
	fixture.Fails(t, err, "confinement_unenforceable")
	_, err = runner.New(w.config).Confine(runner.Confinement{})
	fixture.Fails(t, err, "confinement_unenforceable")
}
