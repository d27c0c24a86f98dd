// Package testenv builds Cordon's programs for tests, and repeats a package's tests as an ordinary user.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cordon/internal/durable"
)

const (
	binVariable = "CORDON_TEST_BIN"
	// HLMVariable names the directory that `make hlm-test-env` prepared.
	HLMVariable = "CORDON_TEST_HLM"
	// OrdinaryID is in no passwd file, which Cordon must not mind.
	OrdinaryID = 54321
)

// Bin is the directory of the programs that Main built.
func Bin() string { return os.Getenv(binVariable) }

// Main builds the packages unless there is a Bin, runs the tests, and returns the exit status.
func Main(m *testing.M, packages ...string) int {
	if Bin() != "" {
		return m.Run()
	}
	dir, err := Build(packages...)
	defer os.RemoveAll(dir)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

// Build makes Bin, also for the processes that this one starts. The caller removes it, even after an error.
func Build(packages ...string) (dir string, err error) {
	if dir, err = os.MkdirTemp("", "cordon-test-bin-"); err != nil {
		return "", err
	}
	// Debugging information would double the time to link. The ordinary user runs the same files.
	script := `CGO_ENABLED=0 go build -buildvcs=false -ldflags=-w -o "$0/" "$@" && chmod -R a+rX "$0"`
	if out, err := exec.Command("sh", append([]string{"-c", script, dir}, packages...)...).CombinedOutput(); err != nil {
		return dir, fmt.Errorf("build the programs under test: %w\n%s", err, out)
	}
	return dir, os.Setenv(binVariable, dir)
}

// TempDir is a canonical temporary directory with a short name, removed even if a step closed parts of it.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "cordon-test-")
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := durable.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// RepeatAsOrdinaryUser runs the package's other tests again without root, whose boxes are built differently.
// It passes at once for a caller who is an ordinary user already.
// That run also gets the variables in env.
func RepeatAsOrdinaryUser(t *testing.T, env ...string) {
	if os.Geteuid() != 0 {
		return
	}
	dir := TempDir(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	script := `cp "$1" test && { [ ! -d "$2" ] || cp -RL "$2" .; } && chown -R "$3:$3" .`
	data, _ := filepath.Abs("testdata")
	prepare := exec.Command("sh", "-c", script, "sh", self, data, strconv.Itoa(OrdinaryID))
	prepare.Dir = dir
	if out, err := prepare.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var search []string
	for _, entry := range filepath.SplitList(os.Getenv("PATH")) {
		if public(entry) {
			search = append(search, entry)
		}
	}
	cmd := exec.Command(filepath.Join(dir, "test"), "-test.v", "-test.skip", "^"+t.Name()+"$")
	cmd.Dir = dir
	cmd.Env = append(env, "HOME="+dir, "PATH="+strings.Join(search, ":"), binVariable+"="+Bin(), HLMVariable+"="+os.Getenv(HLMVariable))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: OrdinaryID, Gid: OrdinaryID}}
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("as uid %d: %v\n%s", OrdinaryID, err, out)
	}
	for line := range strings.Lines(string(out)) {
		if strings.Contains(line, "--- SKIP") {
			t.Log(strings.TrimSpace(line))
			defer t.SkipNow()
		}
	}
}

// Repeating reports whether this is RepeatAsOrdinaryUser's run, which may leave out what only root can test.
func Repeating() bool { return os.Geteuid() == OrdinaryID }

// public reports whether everyone can enter dir.
func public(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&0o001 != 0 && (dir == filepath.Dir(dir) || public(filepath.Dir(dir)))
}

// Eventually waits for a condition that another process brings about.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Processes lists the live processes that have marker in their command line.
func Processes(marker string) []int {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	var pids []int
	for _, name := range lines {
		if data, _ := os.ReadFile(name); strings.Contains(string(data), marker) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			pids = append(pids, pid)
		}
	}
	return pids
}
