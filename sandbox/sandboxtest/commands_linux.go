package sandboxtest

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"cordon/internal/testenv"
	"cordon/sandbox"
)

func testArguments(f *fixture) {
	args := []string{"", "a b", "$(x)", "\xff\n", strings.Repeat("long", 30000)}
	f.expect(fmt.Sprintf("%qok", args), append([]string{"args"}, args...)...)
	f.Setenv("HOST_ONLY", "1")
	f.expect("[PATH="+f.search+"]"+f.workspace+"ok", "env")
}

func testStatuses(f *fixture) {
	f.write("plain", "")
	check(f, os.WriteFile(f.path("script"), []byte("#!/bin/absent -x\n"), 0o755))
	for _, c := range []struct {
		args []string
		want sandbox.Result
	}{
		{[]string{"probe", "exit", "0"}, sandbox.Result{}},
		{[]string{"probe", "exit", "137"}, sandbox.Result{Status: 137}},
		{[]string{"absent"}, sandbox.Result{Cause: sandbox.NotFound, Status: 127, Detail: "absent"}},
		{[]string{"./script"}, sandbox.Result{Cause: sandbox.NotFound, Status: 127, Detail: "/bin/absent"}},
		{[]string{"./plain"}, sandbox.Result{Cause: sandbox.NotExecutable, Status: 126, Detail: "permission denied"}},
	} {
		cmd := f.command()
		cmd.Args = c.args
		if _, got := f.run(cmd); got != c.want {
			f.Errorf("%q: got %+v, want %+v", c.args, got, c.want)
		}
	}
	for _, dir := range []string{"absent", "plain"} {
		cmd := f.command("nothing")
		cmd.Dir = f.path(dir)
		if _, got := f.run(cmd); got.Cause != sandbox.NoDirectory || got.Status == 0 {
			f.Errorf("starting in %s gave %+v", dir, got)
		}
	}
}

func testStreams(f *fixture) {
	data := make([]byte, 9<<20)
	_, _ = rand.Read(data)
	for kind, input := range f.inputs(data) {
		cmd := f.command("cat")
		cmd.Stdin = input
		if out, _ := f.run(cmd); out != string(data)+"ok" {
			f.Errorf("from a %s, %d bytes came back as %d others", kind, len(data), len(out))
		}
	}
	f.expect("ok", "cat")
	f.expect(strings.Repeat("01", 50)+"ok", "alternate")
	f.expect("reopenedok", "write", "/dev/stdout", "reopened")

	var stdout, stderr bytes.Buffer
	cmd := f.command("alternate")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if f.run(cmd); stdout.String() != strings.Repeat("0", 50)+"ok" || stderr.String() != strings.Repeat("1", 50) {
		f.Errorf("got stdout %q and stderr %q", &stdout, &stderr)
	}
}

// inputs returns data as a regular file and as a pipe.
func (f *fixture) inputs(data []byte) map[string]*os.File {
	name := filepath.Join(f.outside, rand.Text())
	check(f, os.WriteFile(name, data, 0o666))
	file, err := os.Open(name)
	check(f, err)
	r, w, err := os.Pipe()
	check(f, err)
	go func() { _, _ = w.Write(data); _ = w.Close() }()
	f.Cleanup(func() { _, _ = file.Close(), r.Close() })
	return map[string]*os.File{"file": file, "pipe": r}
}

func testUnreadInput(f *fixture) {
	data := []byte(strings.Repeat("0123456789", 20000))
	for kind, input := range f.inputs(data) {
		for _, args := range [][]string{{"nothing"}, {"take", "3"}, {"take", "10000"}} {
			cmd := f.command(args...)
			cmd.Stdin = input
			f.run(cmd)
		}
		if rest, _ := io.ReadAll(input); !bytes.Equal(rest, data[10003:]) {
			f.Errorf("%d bytes are left in the %s, want %d", len(rest), kind, len(data)-10003)
		}
	}
	for kind, input := range f.inputs(nil) {
		cmd := f.command("write", "/proc/self/fd/0", "planted")
		cmd.Stdin = input
		f.run(cmd)
		if rest, _ := io.ReadAll(input); len(rest) > 0 {
			f.Errorf("the command wrote %q to the host's %s", rest, kind)
		}
	}
}

func testClosedOutput(f *fixture) {
	r, w, err := os.Pipe()
	check(f, err)
	defer w.Close()
	check(f, r.Close())
	cmd := f.command("flood")
	cmd.Stdout = w
	if _, result := f.run(cmd); result.Signal != syscall.SIGPIPE {
		f.Errorf("got %+v, want SIGPIPE", result)
	}
}

func testUmask(f *fixture) {
	defer syscall.Umask(syscall.Umask(0o027))
	f.expect("ok", "write", "new")
	if info, err := os.Stat(f.path("new")); err != nil || info.Mode() != 0o640 {
		f.Errorf("a new file has %v, %v", info, err)
	}
}

func testSignals(f *fixture) {
	p := f.background(f.command("trap"))
	check(f, p.Signal(syscall.SIGUSR1))
	if result := f.ends(p, sandbox.Exited); result.Status != 0 {
		f.Errorf("a trapped signal gave %+v", result)
	}
	stopped := make(chan struct{}, 1)
	cmd := f.command("sleep")
	cmd.Stopped = func() { stopped <- struct{}{} }
	p = f.background(cmd)
	check(f, p.Signal(syscall.SIGTSTP))
	<-stopped
	check(f, p.Signal(syscall.SIGCONT))
	check(f, p.Signal(syscall.SIGTERM))
	if result := f.ends(p, sandbox.Exited); result.Status != 143 || result.Signal != syscall.SIGTERM {
		f.Errorf("SIGTERM gave %+v", result)
	}
}

// onTerminal starts a command with a new terminal for its streams.
func (f *fixture) onTerminal(args ...string) (sandbox.Terminal, sandbox.Process) {
	terminal, err := f.open().Terminal(sandbox.TerminalOptions{})
	check(f, err)
	terminal.Resize(sandbox.Size{Rows: 31, Columns: 97})
	cmd := f.command(args...)
	cmd.Terminal, cmd.Stdin, cmd.Stdout = terminal, terminal, terminal
	p, err := f.box.Start(cmd)
	check(f, err)
	return terminal, p
}

func testTerminal(f *fixture) {
	shows := map[string]string{"size": "31x97 ok"}
	if f.boundary != sandbox.NoSandbox {
		shows["type"] = "EPERM"
	}
	if f.expectAny([]string{"ENXIO", "EIO"}, "terminal"); !f.emulated() { // older gVisors have no /dev/tty
		shows["terminal"] = "on the terminalok"
	}
	for op, want := range shows {
		terminal, p := f.onTerminal(op)
		f.ends(p, sandbox.Exited)
		terminal.Drain()
		if out, _ := io.ReadAll(terminal); string(out) != want {
			f.Errorf("%s: the terminal shows %q, want %q", op, out, want)
		}
		check(f, terminal.Close())
	}
}

func testKeys(f *fixture) {
	terminal, p := f.onTerminal("cat")
	defer terminal.Close()
	_, err := terminal.Write([]byte("typed\n"))
	check(f, err)
	screen := bufio.NewReader(terminal)
	for _, from := range []string{"the echo", "the command"} {
		if line, err := screen.ReadString('\n'); line != "typed\r\n" {
			f.Fatalf("from %s came %q, %v", from, line, err)
		}
	}
	state := terminal.State()
	if state != (sandbox.TerminalState{Interrupt: 3}) {
		f.Fatalf("the terminal's state is %+v", state)
	}
	_, err = terminal.Write([]byte{state.Interrupt})
	check(f, err)
	if result := f.ends(p, sandbox.Exited); result.Signal != syscall.SIGINT {
		f.Errorf("Ctrl-C gave %+v", result)
	}
}

// running asks from inside an open box, since the host cannot see into every kind.
func (f *fixture) running(marker string, want int) {
	f.Helper()
	cmd := f.command("count")
	cmd.Env, cmd.KeepOthers = append(cmd.Env, "MARKER="+marker), true
	if out, _ := f.run(cmd); out != fmt.Sprint(want, " ok") {
		f.Errorf("counting processes gave %q, want %d", out, want)
	}
}

// allGone is for a box that has ended.
func (f *fixture) allGone(marker string) {
	f.Helper()
	if pids := append(testenv.Processes(marker), f.hostProcesses()...); len(pids) > 0 {
		f.Errorf("processes %v are left", pids)
	}
}

func testEnd(f *fixture) {
	marker := rand.Text()
	f.expect("ok", "daemon", marker)
	f.running(marker, 0)

	cmd := f.command("daemon", marker, "sleep")
	cmd.Timeout = time.Second
	if _, result := f.run(cmd); result.Cause != sandbox.TimedOut {
		f.Errorf("got %+v, want a timeout", result)
	}
	f.running(marker, 0)

	p := f.background(f.command("daemon", marker, "sleep"))
	check(f, f.box.Close())
	f.allGone(marker)
	if result, err := p.Wait(); err == nil && result.Status == 0 {
		f.Error("a command that was cut off succeeded")
	}
}

func testOpenBox(f *fixture) {
	marker := rand.Text()
	kept := "/tmp/note"
	if f.boundary == sandbox.NoSandbox {
		kept = f.path("note")
	}
	cmd := f.command("daemon", marker, "write", kept, "still here ")
	cmd.KeepOthers = true
	f.run(cmd)

	var all sync.WaitGroup
	for status := range 16 {
		all.Go(func() {
			cmd := f.command("exit", fmt.Sprint(status))
			cmd.KeepOthers = true
			if _, result := f.run(cmd); result.Status != status {
				f.Errorf("got %+v, want status %d", result, status)
			}
		})
	}
	all.Wait()
	f.running(marker, 1)
	f.expect("still here ok", "read", kept)
	f.running(marker, 0)
}

func testBusy(f *fixture) {
	expect := func(want bool, when string) {
		f.Helper()
		if busy, err := f.open().Busy(); busy != want || err != nil {
			f.Errorf("%s, Busy gave %v, %v", when, busy, err)
		}
	}
	keeping := func(args ...string) {
		cmd := f.command(args...)
		cmd.KeepOthers = true
		f.run(cmd)
	}
	expect(false, "before any command")
	keeping("nothing")
	expect(false, "after a command that left nothing")
	f.box.Rest()
	keeping("daemon", rand.Text(), "nothing")
	expect(true, "with a daemon that began after Rest")
	f.expect("ok", "nothing")
	expect(false, "after every process was ended")
}

func testBoxDies(f *fixture) {
	marker := rand.Text()
	p := f.background(f.command("sleep", marker))
	// All are stopped first, so that nothing is left to report how the command ended.
	pids := f.hostProcesses()
	for _, sig := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, pid := range pids {
			_ = syscall.Kill(pid, sig) // it may have gone with an earlier one
		}
	}
	if result, err := p.Wait(); err == nil {
		f.Errorf("a dead box gave the result %+v", result)
	}
	if _, err := f.box.Busy(); err == nil {
		f.Error("Busy took a dead box for a live one")
	}
	check(f, f.box.Close())
	f.allGone(marker)
}
