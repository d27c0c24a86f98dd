package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cordon/internal/testenv"
)

// user is one person's home and project.
type user struct {
	*testing.T
	dir, project string
	env          []string
}

func newUser(t *testing.T) *user {
	testenv.NeedNamespaces(t)
	t.Parallel()
	dir := testenv.TempDir(t)
	return &user{t, dir, dir + "/p", environment(t, dir)}
}

func (u *user) command(program string, args ...string) *exec.Cmd {
	if program == "cordon" {
		program = filepath.Join(testenv.Bin(), program)
	}
	cmd := exec.Command(program, args...)
	// A session of its own, so that the terminal of whoever runs the tests plays no part.
	cmd.Dir, cmd.Env, cmd.SysProcAttr = u.project, u.env, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// sh runs a script on the host, and returns all that it prints.
func (u *user) sh(script string) string {
	u.Helper()
	out, err := u.command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		u.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (u *user) expect(script, want string) {
	u.Helper()
	if got := u.sh(script); got != want {
		u.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func (u *user) exists(name string) bool {
	_, err := os.Lstat(filepath.Join(u.project, name))
	return err == nil
}

type running struct {
	*exec.Cmd
	said bytes.Buffer
}

// start runs Cordon, and waits for the step to make the file "ready".
func (u *user) start(args ...string) *running {
	u.Helper()
	r := &running{Cmd: u.command("cordon", args...)}
	r.Stderr = &r.said
	must(u, r.Start())
	u.Cleanup(func() { _ = r.Process.Kill() })
	testenv.Eventually(u, "the step is ready", func() bool { return u.exists("ready") })
	must(u, os.Remove(u.project+"/ready"))
	return r
}

func (u *user) ends(r *running, status int, outcome string) {
	u.Helper()
	_ = r.Wait()
	if got, recorded := r.ProcessState.ExitCode(), u.outcomes()[0]; got != status || recorded != outcome {
		u.Errorf("ended with %d as %s, want %d as %s\n%s", got, recorded, status, outcome, &r.said)
	}
}

func (u *user) outcomes() (outcomes []string) {
	var records []struct{ Outcome string }
	must(u, json.Unmarshal([]byte(u.sh("cordon operations --json --limit 1000")), &records))
	for _, r := range records {
		outcomes = append(outcomes, r.Outcome)
	}
	return outcomes
}

func (u *user) gone(marker string) {
	u.Helper()
	testenv.Eventually(u, "the step's processes are gone", func() bool { return len(testenv.Processes(marker)) == 0 })
}

func TestInterruptIsForwardedThenEscalated(t *testing.T) {
	u := newUser(t).prepared()
	r := u.start("run", "sh", "-c", `trap 'touch cleaned; exit 9' INT; touch ready; sleep 600 & wait`)
	must(t, r.Process.Signal(syscall.SIGINT))
	if u.ends(r, 9, "cancelled"); !u.exists("cleaned") {
		t.Error("the command did not get the signal")
	}
	r = u.start("run", "sh", "-c", `trap '' TERM; touch ready; sleep 600`)
	must(t, r.Process.Signal(syscall.SIGTERM))
	u.ends(r, 137, "cancelled")

	r = u.start("run", "sh", "-c", `trap 'exit 0' USR1; touch ready; sleep 600 & wait`)
	must(t, r.Process.Signal(syscall.SIGUSR1))
	u.ends(r, 0, "succeeded")
}

func TestInterruptDuringTheFirstRun(t *testing.T) {
	u := newUser(t)
	r := &running{Cmd: u.command("cordon", "run", "sh", "-c", "sleep 600")}
	said, err := r.StderrPipe()
	must(t, errors.Join(err, r.Start()))
	_, err = said.Read(make([]byte, 1))
	must(t, errors.Join(err, r.Process.Signal(syscall.SIGINT)))
	u.ends(r, 130, "cancelled")
	u.sh("cordon run true")
}

func TestStalledReaderDoesNotHoldACancelledStep(t *testing.T) {
	u := newUser(t).prepared()
	r := &running{Cmd: u.command("cordon", "run", "sh", "-c", "head -c 100000 /dev/zero; touch ready; exec yes")}
	_, err := r.StdoutPipe()
	must(t, errors.Join(err, r.Start()))
	testenv.Eventually(t, "the step is ready", func() bool { return u.exists("ready") })
	must(t, r.Process.Signal(syscall.SIGTERM))
	u.ends(r, 143, "cancelled")
}

func TestDeadlineHoldsWhileCordonIsStopped(t *testing.T) {
	u, marker := newUser(t).prepared(), rand.Text()
	r := u.start("run", "--timeout", "3s", "sh", "-c", `touch ready; exec sh -c 'sleep 600; :' "$0"-inner`, marker)
	must(t, r.Process.Signal(syscall.SIGSTOP))
	u.gone(marker + "-inner")
	testenv.Eventually(t, "only Cordon is left", func() bool { return len(testenv.Processes(marker)) == 1 })
	must(t, r.Process.Signal(syscall.SIGCONT))
	u.ends(r, 124, "timed_out")
}

func TestKillEndsTheBoxAndSparesLiveOwners(t *testing.T) {
	u, marker := newUser(t).prepared(), rand.Text()
	live := u.start("run", "sh", "-c", "touch ready; until [ -e finish ]; do sleep 0.02; done")
	r := u.start("run", "sh", "-c", `echo planted > .envrc; setsid sh -c 'sleep 600; :' "$0" & touch ready; wait`, marker)
	must(t, r.Process.Kill())
	u.ends(r, -1, "unknown")
	u.gone(marker)
	testenv.Eventually(t, "the planted file is set aside", func() bool { return u.exists(".envrc.cordon-held") })

	u.expect(`cordon run true; ls -A; ls "$CORDON_HOME/steps" | wc -l`, ".envrc.cordon-held\n1\n")
	if got := fmt.Sprint(u.outcomes()); got != "[succeeded unknown running]" {
		t.Errorf("outcomes are %s", got)
	}
	u.sh("touch finish")
	must(t, live.Wait())
}

func TestKillAtAnyPoint(t *testing.T) {
	u, marker := newUser(t), rand.Text()
	u.sh("git init -q; git commit -q --allow-empty -m first")
	commit := []string{"run", "--git", "sh", "-c", `date +%N > file; git add file; git commit -qm "$0"`, marker}
	// The first sweep of kills falls in the making of the image, and the second in a Git step.
	for range 2 {
		measure := u.command("cordon", commit...)
		if len(u.outcomes()) == 0 {
			measure.Env = append(measure.Env, "CORDON_HOME="+u.dir+"/measure")
		}
		start := time.Now()
		must(t, measure.Run())
		whole := time.Since(start)
		for i := range 20 {
			cmd := u.command("cordon", commit...)
			must(t, cmd.Start())
			time.Sleep(whole * time.Duration(i) / 18)
			_, _ = cmd.Process.Kill(), cmd.Wait()
			u.gone(marker)
		}
		u.sh("cordon git commit -q --allow-empty -m after")
	}
	u.expect(`cordon image verify >/dev/null 2>&1; git fsck --no-dangling; find .git -name '*.lock'; ls -A . "$CORDON_HOME/steps" | grep -v :; test ! -e "$CORDON_HOME/kept"`, ".git\nfile\n\n")
	if outcomes := strings.Join(u.outcomes(), " "); strings.Contains(outcomes, "running") || strings.Contains(outcomes, "error") {
		t.Errorf("outcomes are %s", outcomes)
	}
}

func TestKilledGitStepLosesNoCommit(t *testing.T) {
	u := newUser(t).prepared()
	u.sh("git init -q; echo one > file; echo mine > .envrc; git add .; git commit -qm first; echo precious > file")
	r := u.start("run", "--git", "sh", "-c", "git stash -q; git commit -q --allow-empty -m second; echo evil > .envrc; touch ready; sleep 600")
	must(t, r.Process.Kill())
	u.ends(r, -1, "unknown")
	testenv.Eventually(t, "the protected file is back", func() bool {
		data, _ := os.ReadFile(u.project + "/.envrc")
		return string(data) == "mine\n"
	})
	if said := u.sh("cordon run true"); !strings.Contains(said, "was cut off") {
		t.Errorf("the next step said %q", said)
	}
	u.expect(`git log --format=%s; git show $(git for-each-ref --format='%(refname)' 'refs/cordon/*/stash'):file;
		git log -1 --format=%s $(git for-each-ref --format='%(refname)' 'refs/cordon/*/heads/main')`, "first\nprecious\nsecond\n")
}

func TestHostMovesTheBranchDuringAGitStep(t *testing.T) {
	u := newUser(t).prepared()
	u.sh("git init -q; echo one > file; git add .; git commit -qm first")
	const script = "echo $0 > file; git commit -qam $0; touch ready; until rm finish 2>/dev/null; do sleep 0.02; done"

	// Looking, and working on another branch, are no conflict.
	r := u.start("run", "--git", "sh", "-c", script, "second")
	u.sh("git status; git update-index --really-refresh || :; git branch other; touch finish")
	u.ends(r, 0, "succeeded")

	r = u.start("run", "--git", "sh", "-c", script, "inside")
	u.sh("git commit -q --allow-empty -m outside; touch finish")
	u.ends(r, 125, "denied")
	u.expect(`git log --format=%s; git log -1 --format=%s $(git for-each-ref --format='%(refname)' refs/cordon)`, "outside\nsecond\nfirst\ninside\n")

	r = u.start("run", "--git", "sh", "-c", script, "locked")
	u.sh("touch .git/refs/heads/main.lock finish")
	u.ends(r, 125, "denied")
	u.expect(`git log -1 --format=%s; find .git -name '*.lock'`, "outside\n.git/refs/heads/main.lock\n")
}

func TestEditorSavesByRenaming(t *testing.T) {
	u := newUser(t).prepared()
	u.sh("git init -q; echo old > .env; echo old > source")
	r := u.start("run", "sh", "-c", "touch ready; until [ -e finish ]; do sleep 0.02; done")
	u.sh("echo new > draft; mv draft source; git config a.b c; git add source; git commit -qm first; touch finish")
	u.ends(r, 0, "succeeded")

	r = u.start("run", "sh", "-c", "touch ready; sleep 600")
	u.sh("echo new > draft; mv draft .env")
	if u.ends(r, 125, "sandbox_error"); !strings.Contains(r.said.String(), ".env was replaced") {
		t.Errorf("it said %q", &r.said)
	}
}

func TestManyFirstRunsAtOnce(t *testing.T) {
	const n = 64
	u := newUser(t)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			if out, err := u.command("cordon", "run", "touch", fmt.Sprint(i)).CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	all.Wait()
	u.expect("ls | wc -l; cordon image list | wc -l", fmt.Sprint(n, "\n2\n"))
	if got := strings.Join(u.outcomes(), " ") + " "; got != strings.Repeat("succeeded ", n) {
		t.Errorf("outcomes are %s", got)
	}
}
