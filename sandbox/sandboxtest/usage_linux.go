package sandboxtest

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"time"

	"cordon/sandbox"
)

func testTaps(f *fixture) {
	var seen map[sandbox.Route]*bytes.Buffer
	tapped := func(cmd sandbox.Command, stdout, stderr io.Writer) {
		seen = map[sandbox.Route]*bytes.Buffer{}
		cmd.Stdout, cmd.Stderr = stdout, stderr
		cmd.Tap = func(route sandbox.Route, to io.Writer) io.Writer {
			seen[route] = new(bytes.Buffer)
			return io.MultiWriter(seen[route], to)
		}
		f.run(cmd)
	}
	var stdout, stderr bytes.Buffer
	tapped(f.command("alternate"), &stdout, &stderr)
	if len(seen) != 2 || seen[sandbox.ToStdout].String() != stdout.String() || seen[sandbox.ToStderr].String() != stderr.String() || stderr.Len() != 50 {
		f.Errorf("the taps saw %v, for %q and %q", seen, &stdout, &stderr)
	}
	stdout.Reset()
	tapped(f.command("alternate"), &stdout, &stdout)
	if len(seen) != 1 || seen[sandbox.ToBoth].String() != stdout.String() || stdout.Len() != 102 {
		f.Errorf("the taps saw %v, for %q", seen, &stdout)
	}

	// Bulk output from pipe to pipe must not take a short cut.
	data := make([]byte, 24<<20)
	_, _ = rand.Read(data)
	r, w, err := os.Pipe()
	check(f, err)
	defer r.Close()
	received := make(chan []byte)
	go func() { all, _ := io.ReadAll(r); received <- all }()
	cmd := f.command("cat")
	cmd.Stdin = bytes.NewReader(data)
	tapped(cmd, w, nil)
	check(f, w.Close())
	if all := <-received; len(seen) != 1 || len(all) != len(data)+len("ok") || !bytes.Equal(all, seen[sandbox.ToStdout].Bytes()) {
		f.Errorf("%d bytes arrived, and the tap saw %d others", len(all), seen[sandbox.ToStdout].Len())
	}
}

// What the probe's "work" is asked to use. The bounds are on its own accounts, which a busy machine cannot break.
const (
	work     = "1s 96 "
	workTime = time.Second
	workRSS  = 96 << 20
)

func (f *fixture) start(cmd sandbox.Command) sandbox.Process {
	f.Helper()
	p, err := f.open().Start(cmd)
	check(f, err)
	return p
}

// worked checks whether the probe's "work" was charged to p, once.
func (f *fixture) worked(what string, p sandbox.Process, want bool) {
	f.Helper()
	used := p.Usage()
	cpu := used.User + used.System
	// gVisor counts a task that waits for a CPU as running, so there time has no upper bound.
	charged := cpu >= workTime && (cpu < 2*workTime || f.emulated()) && used.PeakRSS >= workRSS && used.PeakRSS < 2*workRSS
	spared := (cpu < workTime || f.emulated()) && used.PeakRSS > 0 && used.PeakRSS < workRSS
	if used.Wall <= 0 || want && !charged || !want && !spared {
		f.Errorf("%s: got %+v; the work should be in it: %v", what, used, want)
	}
}

func testUsage(f *fixture) {
	f.worked("its own", f.start(f.command("work", "1s", "96", "own")), true)
	f.worked("the next command", f.start(f.command("nothing")), false)
	f.worked("a killed child", f.start(f.command("spawn", "session", "work "+work+"child sleep", "await", "child")), true)

	began := time.Now()
	p := f.start(f.command("allocate", "1", "300ms"))
	if wall := p.Usage().Wall; wall < 300*time.Millisecond || wall > time.Since(began) {
		f.Errorf("a sleep of 300ms took %v", wall)
	}
	cmd := f.command()
	cmd.Args = []string{"absent"}
	if used := f.start(cmd).Usage(); used != (sandbox.Usage{}) {
		f.Errorf("a program that never started used %+v", used)
	}
}

func testSharedUsage(f *fixture) {
	shared := func(timeout time.Duration, args ...string) sandbox.Process {
		cmd := f.command(args...)
		cmd.KeepOthers, cmd.Timeout = true, timeout
		return f.start(cmd)
	}
	bystander := shared(time.Minute, "await", "over")
	f.worked("a command beside another", shared(time.Minute, "work", "1s", "96", "own"), true)
	f.worked("one that leaves work behind", shared(time.Minute, "spawn", "session", "await go work "+work+"left"), false)
	f.write("go", "")
	f.worked("one that is there when that ends", shared(time.Minute, "await", "left", "allocate", "1", "300ms"), false)

	// However slow the machine, some deadline lets the child finish its work.
	for timeout := 2 * time.Second; ; timeout *= 2 {
		p := shared(timeout, "spawn", "group", "work "+work+"child sleep", "sleep")
		f.ends(p, sandbox.TimedOut)
		if _, err := os.Stat(f.path("child")); err == nil || timeout > 10*time.Second {
			f.worked("a child killed at the deadline", p, true)
			break
		}
	}
	f.write("over", "")
	f.worked("the bystander", bystander, false)
}
