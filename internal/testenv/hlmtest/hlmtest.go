// Package hlmtest gives tests the workbenches' image and a real model, which `make hlm-test-env` prepares.
// Without them, each function skips the test.
//
//	func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/cordon-init")) }
//
//	r := hlmtest.Runner(t) // finds the image named hlm
//	hlmtest.Pytest(t, "test_memory.py")
package hlmtest

import (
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
	places := []string{os.Getenv(testenv.HLMVariable)}
	if places[0] == "" {
		cache, _ := os.UserCacheDir()
		places = []string{"/var/cache/cordon-test-hlm", filepath.Join(cache, "cordon-test-hlm")}
	}
	for _, dir := range places {
		if info, err := os.Stat(filepath.Join(dir, "ready")); err == nil && info.Size() > 0 {
			testenv.NeedNamespaces(t)
			return dir
		}
	}
	t.Skipf("the workbenches' image is not in %q; `make hlm-test-env` prepares it", places)
	return ""
}

// Model is a directory with distilbert/distilgpt2 in safetensors.
func Model(t testing.TB) string { return filepath.Join(Dir(t), "distilgpt2") }

// Python is the interpreter of Image, on the host.
func Python(t testing.TB) string { return filepath.Join(Dir(t), "env/bin/python3") }

// Vars lets the Cordon home at home use the images in place, and returns the variables for a testscript:
// CORDON_POLICY, and DISTILGPT2, which is Model.
func Vars(t testing.TB, home string) []string {
	return []string{"CORDON_POLICY=" + share(t, home), "DISTILGPT2=" + Model(t)}
}

// share returns the managed policy that names the system store, or "" if there is no such store.
func share(t testing.TB, home string) string {
	dir := Dir(t)
	fixture.Must(t, os.MkdirAll(home, 0o700))
	policy := filepath.Join(dir, "policy.toml")
	if _, err := os.Stat(policy); err == nil {
		return policy
	}
	fixture.Must(t, os.Symlink(filepath.Join(dir, "home/images"), filepath.Join(home, "images")))
	return ""
}

// Config has a new Home and an empty workspace, Dir. It sets CORDON_POLICY for the whole process,
// always to the same value, so that tests can still be parallel.
func Config(t testing.TB) runner.Config {
	dir := testenv.TempDir(t)
	config := runner.Config{Init: filepath.Join(testenv.Bin(), "cordon-init"), Home: dir + "/home", Dir: dir + "/p", Builder: fixture.Builder{}}
	fixture.Must(t, os.Setenv("CORDON_POLICY", share(t, config.Home)))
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
