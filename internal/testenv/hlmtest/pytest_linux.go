package hlmtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cordon/internal/journal"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

// Pytest runs files of hlmbridge/python/tests in one process in the sandbox. They can import cordon_bridge
// and each other, and find Model in the variable DISTILGPT2 and the examples in ../examples. A skip is a failure.
func Pytest(t *testing.T, files ...string) { t.Helper(); PytestIn(t, Image, files...) }

// PytestIn is Pytest in a chosen image.
func PytestIn(t *testing.T, image string, files ...string) {
	t.Helper()
	config, pytest := Config(t), filepath.Join(Dir(t), "pytest")
	config.Flags.Image = image
	fixture.Must(t, os.CopyFS(config.Dir, os.DirFS(filepath.Join(module(t), "hlmbridge/python"))))
	fixture.Must(t, os.CopyFS(config.Dir+"/examples", os.DirFS(filepath.Join(module(t), "examples"))))
	mounts := fmt.Sprintf("[execution]\nread_only_mounts = [%q, %q]\n", pytest, Model(t))
	fixture.Must(t, os.WriteFile(config.Home+"/config.toml", []byte(mounts), 0o600))

	var out strings.Builder
	receipt, err := Open(t, config).Run(t.Context(), runner.Step{
		Args: append([]string{"python3", "-m", "pytest", "-q", "-ra", "--tb=short", "--durations=5", "-p", "no:cacheprovider"}, files...),
		Env:  []string{"PYTHONPATH=" + config.Dir + ":" + pytest, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "HF_HUB_OFFLINE=1", "DISTILGPT2=" + Model(t)},
		Dir:  "tests", ReadOnly: true, Stdout: &out, Stderr: &out,
	})
	t.Log(out.String())
	if err != nil || receipt.Outcome != journal.Succeeded {
		t.Fatalf("pytest: %s, %v", receipt.Outcome, err)
	}
	if regexp.MustCompile(`(?m)^SKIPPED `).MatchString(out.String()) {
		t.Fatal("pytest skipped a test")
	}
}

// module is the top of the source tree.
func module(t testing.TB) string {
	dir, err := os.Getwd()
	fixture.Must(t, err)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the Python tests need the source tree; leave them out if testenv.Repeating")
	return ""
}
