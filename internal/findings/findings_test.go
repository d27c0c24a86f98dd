package findings

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cordon/internal/journal"
)

func shell(script string) []string { return []string{"sh", "-c", script} }

// describe lists each tag with its basis, and then first-pass success.
func describe(r journal.Record) string {
	var words []string
	for _, f := range r.Findings {
		words = append(words, fmt.Sprint(f.Tag, ":", f.Basis))
	}
	if slices.Sort(words); r.Summary.FirstPassSuccess {
		words = append(words, "first-pass:"+string(r.Summary.Validation))
	}
	return strings.Join(words, " ")
}

func TestConclude(t *testing.T) {
	check := func(verdict journal.Verdict, tags ...string) *journal.Check {
		return &journal.Check{Verdict: verdict, Tags: tags}
	}
	const ok, failed = journal.Succeeded, journal.Failed
	for _, c := range []struct {
		outcome        journal.Outcome
		check          *journal.Check
		script, output string
		want           string
	}{
		{ok, nil, "go test ./...", "timeout: timed out, authentication failed, no module named x", "first-pass:keyword"},
		{ok, nil, "cd a && make test 2>&1", "", "first-pass:keyword"},
		{ok, nil, "make test | tail", "", "no-validation:keyword"},
		{ok, nil, "pytest || true", "", "no-validation:keyword"},
		{ok, nil, "test -f out", "", "no-validation:keyword proxy-validation:keyword"},
		{failed, nil, "pytest", "FAILED test_author test_timeout test_invalid_api_key: want 401 Unauthorized", "test-failure:keyword"},
		{failed, nil, "pytest", "ModuleNotFoundError: No module named 'x'", "missing-dependency:keyword test-failure:keyword"},
		{failed, nil, "go test", "FAIL x [build failed]", "build-failure:keyword test-failure:keyword"},
		{failed, nil, "make", "", "build-failure:keyword"},
		{failed, nil, "./deploy", "error: 401 Unauthorized.", "auth-failure:keyword"},
		{failed, nil, "./deploy", "go.mod requires go >= 9", "wrong-runtime:keyword"},
		{failed, nil, "cat test", "the author set a timeout", "unknown:fact"},
		{journal.TimedOut, check(journal.CheckFailed), "pytest", "invalid API key", "timeout:fact"},
		{journal.Denied, nil, "make test", "", "blocked-tool:fact"},
		{journal.OutOfMemory, nil, "make test", "", "unknown:fact"},
		{journal.Cancelled, nil, "make test", "", ""},
		{ok, check(journal.CheckPassed), "./model", "", "first-pass:fact"},
		{ok, check(journal.CheckPassed), "ls out", "", "proxy-validation:keyword first-pass:fact"},
		{ok, check(journal.CheckUnmeasured), "go test", "", "no-validation:fact"},
		{ok, check(journal.CheckFailed), "make", "missing package", "test-failure:fact"},
		{failed, check(journal.CheckFailed), "./model", "", "test-failure:fact"},
		{failed, check(journal.CheckFailed), "make simulate", "", "test-failure:fact"},
		{failed, check(journal.CheckFailed, "build"), "pytest", "", "build-failure:fact"},
		{failed, check(journal.CheckFailed, "fast", "lint"), "make", "", "test-failure:fact"},
	} {
		r := journal.Record{Outcome: c.outcome, Facts: journal.Facts{Check: c.check}}
		if Conclude(&r, Text{shell(c.script), c.output}); describe(r) != c.want || r.Summary.FindingCount != len(r.Findings) {
			t.Errorf("%s %q printing %q: got %q and %+v, want %q", c.outcome, c.script, c.output, describe(r), r.Summary, c.want)
		}
	}
}

func TestOnlyAStatusThatTellsValidates(t *testing.T) {
	for want, commands := range map[bool][][]string{
		true: {
			{"make", "-j4", "-Ctests", "-k", "test"}, {"make", "--no-print-directory", "--directory=int", "test"}, {"go", "test", "-v", "-run", "A|B"},
			{"timeout", "5", "bash", "-eo", "pipefail", "-c", "export A=b && make test &> log"}, {"bash", "ci/test.sh"},
			shell("cd 'a b' && A=b exec pytest -q -k 'a; b';"), shell("bash ci/test.sh"),
		},
		false: {
			shell("echo $(make test)"), shell("echo `make test`"), shell("! make test"), shell("make test &"), shell("make test &> log"),
			shell("make test; true"), shell("if make test; then :; fi"), shell("f() { make test; }"), shell("exit 0 && make test"),
			shell("exec true && make test"), shell("sh -c '! make test'"), shell("eval ! make test"), shell("MAKEFLAGS=i make test"),
			shell("cd a && make '-n' test"), {"env", "bash", "-c", "cat <(make test)"}, {"sh", "-nc", "pytest"}, {"xargs", "-r", "pytest"},
			{"make", "-n", "test"}, {"make", "test", "-i"}, {"make", "-q"}, {"make", "-t"}, {"make", "-v"}, {"gmake", "-kij4", "test"},
			{"make", "--ignore", "test"}, {"make", "--just-print"}, {"uv", "run", "make", "-n", "test"},
		},
	} {
		for _, args := range commands {
			r := journal.Record{Outcome: journal.Succeeded}
			if Conclude(&r, Text{Args: args}); r.Summary.FirstPassSuccess != want {
				t.Errorf("%q comes to %s", args, describe(r))
			}
		}
	}
}

func TestFactLeavesNoRoomForKeywords(t *testing.T) {
	r := journal.Record{Outcome: journal.Failed}
	r.Note(journal.TagMissingDependency, "no such program")
	if Conclude(&r, Text{[]string{"pytest"}, "authentication failed"}); describe(r) != "missing-dependency:fact" {
		t.Errorf("got %q", describe(r))
	}
}

func TestSummaryHasOnlyCausesInOrder(t *testing.T) {
	r := journal.Record{Outcome: journal.Succeeded}
	for _, tag := range journal.Tags {
		r.Note(tag, "given")
	}
	Conclude(&r, Text{Args: []string{"pytest"}})
	const want = "[timeout auth-failure missing-dependency build-failure test-failure blocked-tool]"
	if fmt.Sprint(r.Summary.Tags) != want || r.Summary.FirstPassSuccess || r.Summary.FindingCount != 25 {
		t.Errorf("got %+v", r.Summary)
	}
}

func TestPurpose(t *testing.T) {
	for want, scripts := range map[purpose][]string{
		checking: {
			"go -C a test", "go vet", "cargo clippy", "npm run test:unit", "npx jest", "uv run python -m pytest", "python3.12 -m unittest", "node --test",
			"make -j 4 -C build all check", "timeout 5 env A=b .venv/bin/pytest", "./run_tests.sh", "bash ci/lint.sh", "golangci-lint run", "make && ctest",
		},
		building:  {"make -j4 CC=test", "make -C test", "go build ./test", "cargo build --bin test", "cmake --build test", "gcc-12 test.c", "npm run build"},
		buildTool: {"make clean", "cargo run test", "cmake -B build"},
		other: {
			"echo test", "rm -r build", "git checkout test", "npm install jest", "go run ./test", "pytest --version", "./latest", "python contest.py", "ls && cat a",
		},
		looking: {"[ -f a ] && ls b"},
	} {
		for _, script := range scripts {
			if got := purposeOf(shell(script)); got != want {
				t.Errorf("%q has purpose %d, want %d", script, got, want)
			}
		}
	}
}

// Whatever a step is given or prints, its record gets only known tags and fixed reasons, and only an outcome makes a timeout.
func FuzzConclude(f *testing.F) {
	f.Add("make test", "Error: cannot find module 'x'", true)
	f.Add("uv run uv run '' -C", "timed out\x00\xff", false)
	f.Fuzz(func(t *testing.T, script, output string, failed bool) {
		const secret = "s3cr3t"
		r := journal.Record{Outcome: map[bool]journal.Outcome{false: journal.Succeeded, true: journal.Failed}[failed]}
		Conclude(&r, Text{shell(script + " " + secret), output + " " + secret})
		for _, found := range r.Findings {
			if !slices.Contains(journal.Tags, found.Tag) || found.Tag == journal.TagTimeout || strings.Contains(found.Reason, secret) {
				t.Errorf("found %+v", found)
			}
		}
		if failed && (r.Summary.FirstPassSuccess || len(r.Findings) == 0) || !failed && len(r.Summary.Tags) > 0 {
			t.Errorf("%s came to %+v", r.Outcome, r.Summary)
		}
	})
}
