package runner_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"cordon/internal/journal"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

func TestJobSeesOnlyItsOwnFiles(t *testing.T) {
	config := configure(t)
	t.Setenv("PASSED", "secret")
	t.Setenv("PATH", config.Dir+"/bin:"+os.Getenv("PATH"))
	config.Flags.PassEnv = []string{"PASSED"}
	dir := testenv.TempDir(t)
	fixture.Must(t, errors.Join(os.Mkdir(dir+"/model", 0o700), os.Mkdir(dir+"/out", 0o700), os.Mkdir(config.Dir+"/bin", 0o700),
		os.WriteFile(dir+"/model/weights", []byte("w"), 0o600), os.WriteFile(dir+"/single", []byte("s"), 0o600)))

	first := runner.New(config)
	defer first.Close()
	if _, err := first.ForJobs("hlm"); !errors.Is(err, runner.ErrNoImage) {
		t.Fatalf("without an image: %v", err)
	}
	_, err := first.Run(t.Context(), runner.Step{Args: []string{"true"}})
	fixture.Must(t, err)
	r, err := first.Renew()
	fixture.Must(t, err)
	r, err = r.ForJobs("hlm")
	fixture.Must(t, err)

	var out strings.Builder
	receipt, err := r.Run(t.Context(), runner.Step{
		Job: &runner.Job{Kind: "hlm", Inputs: map[string]string{"model": dir + "/model", "single": dir + "/single"}, Files: map[string][]byte{"code": []byte("c")}, Output: dir + "/out"},
		Args: []string{"sh", "-exc", `cd /run/cordon/in
			cat model/weights single code > ../out/copy
			for f in model/weights model/new single code new; do if (echo x > $f); then exit 1; fi; done
			test ! -e "$0"; test ! -e /run/cordon/cache; test -z "$PASSED"
			case $PATH in *"$0"*) exit 1; esac`, config.Dir},
		Stdout: &out, Stderr: &out,
	})
	if copied, _ := os.ReadFile(dir + "/out/copy"); err != nil || receipt.Outcome != journal.Succeeded || receipt.Kind != "hlm" || string(copied) != "wsc" {
		t.Errorf("%s as %s, %v, copied %q\n%s", receipt.Outcome, receipt.Kind, err, copied, &out)
	}
}

func TestJobNeverRunsOnTheHost(t *testing.T) {
	config := configure(t)
	config.Flags.Engine = "host"
	r := runner.New(config)
	defer r.Close()
	receipt, err := r.Run(t.Context(), runner.Step{Job: &runner.Job{Kind: "hlm"}, Args: []string{"touch", config.Dir + "/ran"}})
	fixture.Fails(t, err, "host mode has none")
	if _, err := os.Stat(config.Dir + "/ran"); err == nil || receipt.Outcome != journal.Denied {
		t.Errorf("it ended as %s; its file: %v", receipt.Outcome, err)
	}
}
