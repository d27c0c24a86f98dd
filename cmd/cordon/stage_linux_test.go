package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cordon/internal/testenv"
)

// children returns the processes that pid has started.
func children(pid int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(data)) {
			child, _ := strconv.Atoi(word)
			pids = append(pids, child)
		}
	}
	return pids
}

func TestKilledApplyIsAllOrNothing(t *testing.T) {
	const state = `ls -A | wc -l; cat [0-9]* | sort | uniq -c; git log --format=%s; git status --short`
	const before, after = "1001\n   1000 old\nfirst\n", "1001\n   1000 new\nsecond\nfirst\n"
	for name, c := range map[string]struct {
		both bool
		want string
	}{"cordon": {false, after}, "both": {true, before}} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).prepared()
			u.sh(`git init -q; for i in $(seq 1000); do echo old > $i; done; git add .; git commit -qm first
				cordon run --stage -- sh -c 'for i in $(seq 1000); do echo new > $i; done; git commit -qam second'`)
			u.sh("touch .git/index.lock") // the transaction waits there for a while, with every file swapped
			apply := u.command("cordon", "stage", "apply")
			must(t, apply.Start())
			for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
				if data, _ := os.ReadFile(u.project + "/500"); string(data) == "new\n" {
					break
				} else if time.Now().After(deadline) {
					t.Fatal("no file was swapped")
				}
			}
			writers := children(apply.Process.Pid)
			must(t, syscall.Kill(-apply.Process.Pid, syscall.SIGKILL))
			for _, pid := range writers {
				if c.both {
					must(t, syscall.Kill(pid, syscall.SIGKILL))
				}
			}
			_ = apply.Wait()
			must(t, os.Remove(u.project+"/.git/index.lock"))
			if c.both {
				u.expect("cordon run -- cat 500", "cordon: applying or undoing a stage was cut off, and has been rolled back\nold\n")
			}
			testenv.Eventually(t, "the transaction is over", func() bool { return !strings.Contains(u.sh("ls ../home/stages/*"), "transaction") })
			if u.expect(state, c.want); c.both {
				u.sh("cordon stage apply")
				u.expect(state, after)
			}
			u.sh("cordon stage undo")
			u.expect(state, before)
		})
	}
}

func TestAStageInUseIsReadButNotApplied(t *testing.T) {
	u := newUser(t).prepared()
	step := u.startStaged("run", "--stage")
	u.expect("cordon stage diff --stat", "added     new\n")
	for _, verb := range []string{"apply", "discard"} {
		if said := u.sh("! cordon stage " + verb); !strings.Contains(said, "in use") || u.exists("new") {
			t.Errorf("%s said %q", verb, said)
		}
	}
	must(t, step.Process.Kill())
	_ = step.Wait()
	u.expect("cordon stage apply > /dev/null; cat new", "work\n")
}

func TestACutOffStepUnderAPathRuleIsKept(t *testing.T) {
	u := newUserOf(t, "paths.no_delete = ['src']").prepared()
	step := u.startStaged("run")
	must(t, step.Process.Kill())
	_ = step.Wait()
	if said := u.sh("cordon run true"); !strings.Contains(said, "cut off") || u.exists("new") {
		t.Errorf("the next step said %q", said)
	}
	u.expect(`cordon stage apply $(cordon stage list | awk '$2 == "refused" { print $1 }') > /dev/null; cat new`, "work\n")
}

// startStaged returns once a step has written the file "new" in its stage.
func (u *user) startStaged(args ...string) *exec.Cmd {
	step := u.command("cordon", append(args, "--", "sh", "-c", "echo work > new; echo ready; sleep 600")...)
	ready, err := step.StdoutPipe()
	must(u, errors.Join(err, step.Start()))
	u.Cleanup(func() { _ = step.Process.Kill() })
	_, err = ready.Read(make([]byte, 1))
	must(u, err)
	return step
}

func TestAMountPointIsNotMovedByAStage(t *testing.T) {
	u := newUser(t)
	self, err := os.Executable()
	must(t, err)
	u.env = append(u.env, "SELF="+self)
	said := u.inNamespace(`mkdir -p dir/mounted; MOUNT_TMPFS=dir/mounted "$SELF" || exit
		echo data > dir/mounted/file; cordon run --stage mv dir moved 2> /dev/null
		cordon stage apply 2>&1 | grep -c 'mount point'; ls -A; cordon run cat dir/mounted/file`)
	if said != "1\ndir\ndata\n" {
		t.Errorf("it said:\n%s", said)
	}
}
