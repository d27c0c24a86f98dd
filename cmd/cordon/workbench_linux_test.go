package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"cordon/internal/testenv"
	"cordon/internal/testenv/hlmtest"
)

// TestWorkbenches runs the scripts that have the image named hlm, and distilgpt2 in $DISTILGPT2.
// PyTorch starts slowly, so only those named *_user.txtar run again as an ordinary user.
func TestWorkbenches(t *testing.T) {
	hlmtest.Dir(t)
	pattern := "*.txtar"
	if testenv.Repeating() {
		pattern = "*_user.txtar"
	}
	files, err := filepath.Glob("testdata/workbenches/" + pattern)
	must(t, err)
	examples, err := filepath.Abs("../../examples")
	must(t, err)
	runScripts(t, testscript.Params{Files: files, Setup: func(env *testscript.Env) error {
		env.Vars = append(env.Vars, hlmtest.Vars(t)...)
		configure(t, env.WorkDir, "")
		env.Setenv("EXAMPLES", examples) // an ordinary user's run may not reach them
		return nil
	}}, "")
}
