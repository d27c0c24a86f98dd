// Package hlmtest gives tests the workbenches' image and a real model, which `make hlm-test-env` prepares.
// Without them, each function skips the test.
//
//	func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/cordon-init")) }
//
//	r := hlmtest.Runner(t) // finds the image named hlm
//	hlmtest.Pytest(t, "test_memory.py")
package hlmtest

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

// The images. They differ only in the version of qriton-hlm.
const (
	Image    = "hlm" // the newest
	OldImage = "hlm-0.11.2"
)

// Dir is the prepared directory. Tests only read it.
func Dir(t testing.TB) string {
	t.Helper()
	dir := cmp.Or(os.Getenv(testenv.HLMVariable), "/var/cache/cordon-test-hlm")
	if info, err := os.Stat(filepath.Join(dir, "ready")); err != nil || info.Size() == 0 {
		t.Skipf("the workbenches' image is not in %s; `make hlm-test-env` prepares it", dir)
	}
	testenv.NeedNamespaces(t)
	return dir
}

// Model is a directory with distilbert/distilgpt2 in safetensors.
func Model(t testing.TB) string { return filepath.Join(Dir(t), "distilgpt2") }

// Python is the interpreter of Image, on the host.
func Python(t testing.TB) string { return filepath.Join(Dir(t), "env/bin/python3") }

// Vars are the variables for a testscript: CORDON_POLICY, by which it finds the images, and DISTILGPT2, which is Model.
func Vars(t testing.TB) []string {
	return []string{"CORDON_POLICY=" + managed(t), "DISTILGPT2=" + Model(t)}
}

// managed is the policy that names the system store with the images.
func managed(t testing.TB) string { return filepath.Join(Dir(t), "policy.toml") }

// Config has a new Home and an empty workspace, Dir. It sets CORDON_POLICY for the whole process,
// always to the same value, so that tests can still be parallel.
func Config(t testing.TB) runner.Config {
	dir := testenv.TempDir(t)
	config := runner.Config{Init: filepath.Join(testenv.Bin(), "cordon-init"), Home: dir + "/home", Dir: dir + "/p", Builder: fixture.Builder{}}
	fixture.Must(t, os.Setenv("CORDON_POLICY", managed(t)))
	fixture.Must(t, os.Mkdir(config.Home, 0o700))
	fixture.Must(t, os.Mkdir(config.Dir, 0o755))
	config.Workspace = config.Dir
	return config
}

// Runner is a Runner with a Config of its own. It is closed when the test ends.
func Runner(t testing.TB) *runner.Runner { return Open(t, Config(t)) }

// Open is Runner for a Config that the test has changed.
func Open(t testing.TB, config runner.Config) *runner.Runner {
	r := runner.New(config)
	t.Cleanup(func() { fixture.Must(t, r.Close()) })
	return r
}
