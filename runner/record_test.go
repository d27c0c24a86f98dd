package runner_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"cordon/internal/journal"
	"cordon/policy"
	"cordon/runner"
)

func recorder(t *testing.T) (*runner.Runner, *runner.Setting) {
	t.Setenv("CORDON_POLICY", "")
	r := runner.New(runner.Config{Home: t.TempDir() + "/home", Dir: t.TempDir()})
	t.Cleanup(func() { _ = r.Close() })
	s, err := r.Setting()
	if err != nil {
		t.Fatal(err)
	}
	return r, s
}

func TestRecord(t *testing.T) {
	r, s := recorder(t)
	newest := func() journal.Record {
		records, err := r.Operations(t.Context(), 1)
		if len(records) != 1 {
			t.Fatalf("no record: %v", err)
		}
		return records[0]
	}
	broken := errors.New("broken")
	for _, c := range []struct {
		want         journal.Outcome
		image        string
		refusal, err error
	}{
		{want: journal.Succeeded, image: "sha256:abc"},
		{want: journal.Failed, err: broken},
		{want: journal.Cancelled, err: broken},
		{want: journal.Denied, err: fmt.Errorf("pull: %w", policy.ErrNetworkRefused)},
		{want: journal.Denied, refusal: broken},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		var during journal.Outcome
		err := r.Record(ctx, s, runner.HostOperation{Kind: "pull", Args: []string{"a"}, Refusal: c.refusal}, func() (string, error) {
			if during = newest().Outcome; c.want == journal.Cancelled {
				cancel()
			}
			return c.image, c.err
		})
		cancel()
		if c.refusal != nil && (during != "" || !errors.Is(err, c.refusal)) || c.refusal == nil && (during != journal.Running || !errors.Is(err, c.err)) {
			t.Errorf("%+v: the journal showed %q meanwhile, and the error is %v", c, during, err)
		}
		if got := newest(); got.Outcome != c.want || got.Image != c.image || got.Kind != "pull" || got.ArgsHash != journal.Hash("a") || (*got.ExitCode == 0) != (err == nil) {
			t.Errorf("%+v: recorded %+v", c, got)
		}
	}
	if left, err := os.ReadDir(s.Home.Steps()); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestRecordDoesNothingWithoutAnIntent(t *testing.T) {
	r, s := recorder(t)
	if err := errors.Join(s.Home.Create(), os.Mkdir(s.Home.Journal(), 0o700)); err != nil {
		t.Fatal(err)
	}
	ran := false
	err := r.Record(t.Context(), s, runner.HostOperation{Kind: "deps"}, func() (string, error) { ran = true; return "", nil })
	if ran || err == nil {
		t.Errorf("ran: %v; error: %v", ran, err)
	}
}
