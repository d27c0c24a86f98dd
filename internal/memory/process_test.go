package memory

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cordon/internal/home"
	"cordon/internal/testenv/fixture"
)

const childHome = "CORDON_TEST_MEMORY_HOME"

// child adds and corrects notes as commands would, and prints each id that was acknowledged.
// Its job is "few", "endless", or the size that no file may pass, which to SQLite is a full disk.
func child(dir, job, name string) int {
	var limit syscall.Rlimit
	if _, err := fmt.Sscan(job, &limit.Cur); err == nil {
		limit.Max = limit.Cur
		_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)
	}
	ctx := context.Background()
	for i := 0; job != "few" || i < 4; i++ {
		text := fmt.Sprint(name, " ", i, strings.Repeat(" padding", 500))
		s, err := Open(ctx, Options{Home: homeAt(dir), Workspace: "/a", Screen: unshielded})
		var n Note
		if err == nil {
			n, _, err = s.Add(ctx, said("draft "+text))
		}
		if err == nil {
			fmt.Println(n.ID)
			n, err = s.Supersede(ctx, n.ID, said("final "+text))
		}
		if err == nil {
			fmt.Println(n.ID)
			err = s.Close()
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return 0
}

func childCommand(h home.Home, job string, name int) *exec.Cmd {
	cmd := exec.Command(got(os.Executable()), job, fmt.Sprint(name))
	cmd.Env, cmd.Stderr = []string{childHome + "=" + h.Data}, new(strings.Builder)
	return cmd
}

// intact checks that the acknowledged notes are there, and that no write was half made.
func intact(t *testing.T, h home.Home, acknowledged []string) Counts {
	t.Helper()
	s, ctx := open(t, h, "/a", usual), t.Context()
	same(t, len(got(s.Notes(ctx, acknowledged))), len(acknowledged))
	c := got(s.Counts(ctx))
	same(t, len(got(s.Search(ctx, "final", Reach{}, MaxLimit))), c.Superseded)
	same(t, len(got(s.Search(ctx, "padding", Reach{}, MaxLimit))), c.Current)
	fixture.Must(t, s.Close())
	return c
}

func TestManyProcessesStartAtOnce(t *testing.T) {
	h := newHome(t)
	printed := make([]string, 8)
	var all sync.WaitGroup
	for i := range printed {
		all.Go(func() {
			cmd := childCommand(h, "few", i)
			out, err := cmd.Output()
			if printed[i] = string(out); err != nil {
				t.Error(err, cmd.Stderr)
			}
		})
	}
	all.Wait()
	same(t, intact(t, h, strings.Fields(strings.Join(printed, ""))), Counts{Current: 32, Superseded: 32})
}

func TestManyGoroutinesShareAStore(t *testing.T) {
	s := open(t, newHome(t), "/a", usual)
	var all sync.WaitGroup
	for i := range 16 {
		all.Go(func() {
			if err := errors.Join(errOf(s.Counts(t.Context())), errOfAdd(s.Add(t.Context(), said(fmt.Sprint(i%4))))); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	same(t, got(s.Counts(t.Context())), Counts{Current: 4})
}

func TestAKillLosesNothingAcknowledged(t *testing.T) {
	h := newHome(t)
	var acknowledged []string
	for round := range 20 {
		cmd := childCommand(h, "endless", round)
		lines := bufio.NewScanner(got(cmd.StdoutPipe()))
		fixture.Must(t, cmd.Start())
		for n := 0; lines.Scan(); n++ {
			if acknowledged = append(acknowledged, lines.Text()); n == round%3 {
				time.Sleep(time.Duration(round) * 200 * time.Microsecond) // to die at different points of a write
				fixture.Must(t, cmd.Process.Kill())
			}
		}
		fixture.Fails(t, cmd.Wait(), "killed")
		fixture.Must(t, Check(t.Context(), h.Memory()))
	}
	intact(t, h, acknowledged)
}

func TestAFullDiskLosesNothing(t *testing.T) {
	h := newHome(t)
	var acknowledged []string
	for i, size := range []string{"1000", "300000", "1000", "40000"} {
		cmd := childCommand(h, size, i)
		out, err := cmd.Output()
		fixture.Fails(t, fmt.Errorf("%w: %s", err, cmd.Stderr), "status 1", h.Memory(), map[bool]string{true: "too large", false: "disk"}[i == 0])
		acknowledged = append(acknowledged, strings.Fields(string(out))...)
		if c := intact(t, h, acknowledged); c.Current+c.Superseded != len(acknowledged) || i > 0 && c.Current == 0 {
			t.Fatalf("%d notes were acknowledged, and there are %+v", len(acknowledged), c)
		}
	}
	add(t, open(t, h, "/a", usual), said("there is room again"))
	fixture.Must(t, Check(t.Context(), h.Memory()))
}
