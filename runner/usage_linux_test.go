package runner_test

import (
	"strings"
	"testing"
	"time"

	"cordon/internal/journal"
	"cordon/runner"
)

func TestReceiptOfAStepWithNoStreams(t *testing.T) {
	r := runner.New(configure(t))
	defer r.Close()
	var judged time.Duration
	check := &runner.Check{Judge: func(_ journal.Record, took time.Duration, _ *journal.Check) { judged = took }}
	got, err := r.Run(t.Context(), runner.Step{Args: []string{"sh", "-c", "printf abc; echo >&2; sleep 0.1"}, Check: check})
	if err != nil {
		t.Fatal(err)
	}
	if out := got.Output; !strings.HasPrefix(out.Stdout.SHA256, "ba7816bf8f01cfea") || out.Stderr.Bytes != 1 || got.DirHash != journal.Hash(".") {
		t.Errorf("got %+v and %+v in %s", out.Stdout, out.Stderr, got.DirHash)
	}
	if wall := got.Usage.WallMS; wall < 100 || wall >= *got.DurationMS || wall != float64(judged.Microseconds())/1000 {
		t.Errorf("%v ms of %v were the command's, and the check was judged on %v", wall, *got.DurationMS, judged)
	}

	got, err = r.Run(t.Context(), runner.Step{Args: []string{"true"}, Dir: "absent"})
	if err == nil || got.Outcome != journal.SandboxError || len(got.Findings) != 1 || got.Findings[0].Tag != journal.TagCwdMissing {
		t.Errorf("in a missing directory: %s with %+v, %v", got.Outcome, got.Findings, err)
	}
}
