package sandboxtest

import (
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
	f.expect("[PATH=/bin]"+f.workspace+"ok", "env")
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

func testTerminal(f *fixture) {
	f.expect("ENXIO", "terminal")
	for op, want := range map[string]string{"terminal": "on the terminalok", "type": "EPERM"} {
		control, device, err := f.open().Terminal()
		check(f, err)
		cmd := f.command(op)
		cmd.Terminal, cmd.Stdin, cmd.Stdout = device, device, device
		f.run(cmd)
		check(f, device.Close())
		if out, _ := io.ReadAll(control); string(out) != want {
			f.Errorf("%s: the terminal shows %q, want %q", op, out, want)
		}
		check(f, control.Close())
	}
}

func (f *fixture) gone(marker string) {
	f.Helper()
	if pids := testenv.Processes(marker); len(pids) > 0 {
		f.Errorf("processes %v are left", pids)
	}
}

func testEnd(f *fixture) {
	marker := rand.Text()
	f.expect("ok", "daemon", marker)
	f.gone(marker)

	cmd := f.command("daemon", marker, "sleep")
	cmd.Timeout = 300 * time.Millisecond
	if _, result := f.run(cmd); result.Cause != sandbox.TimedOut {
		f.Errorf("got %+v, want a timeout", result)
	}
	f.gone(marker)

	p := f.background(f.command("daemon", marker, "sleep"))
	check(f, f.box.Close())
	f.gone(marker)
	if result, err := p.Wait(); err == nil && result.Status == 0 {
		f.Error("a command that was cut off succeeded")
	}
}

func testOpenBox(f *fixture) {
	marker := rand.Text()
	cmd := f.command("daemon", marker, "write", "/tmp/kept", "still here ")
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
	f.only(marker)
	f.expect("still here ok", "read", "/tmp/kept")
	f.gone(marker)
}

func testBoxDies(f *fixture) {
	marker := rand.Text()
	p := f.background(f.command("sleep", marker))
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", f.only(marker)))
	check(f, err)
	var first int
	_, parent, _ := strings.Cut(string(status), "PPid:")
	_, err = fmt.Sscan(parent, &first)
	check(f, err)
	check(f, syscall.Kill(first, syscall.SIGKILL))
	if result, err := p.Wait(); err == nil {
		f.Errorf("a dead box gave the result %+v", result)
	}
	f.gone(marker)
}
