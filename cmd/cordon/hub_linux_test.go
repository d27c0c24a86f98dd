package main

import (
	"fmt"
	"os"

	"github.com/rogpeppe/go-internal/testscript"

	"cordon/internal/testenv/hubtest"
)

// serveHub serves the directory args[0] at $HF_ENDPOINT, in the commit $COMMIT, and allows no other network.
func serveHub(ts *testscript.TestScript, _ bool, args []string) {
	hub := hubtest.Serve(ts.MkAbs(args[0]))
	ts.Defer(hub.Close)
	ts.Setenv("HF_ENDPOINT", hub.URL)
	ts.Setenv("COMMIT", hubtest.Commit)
	config := fmt.Sprintf("[network]\nmode = 'allowlist'\nallowed_origins = [%q, %q]\nprivate_origins = [%[2]q]\n", hub.URL, hub.StorageURL)
	ts.Check(os.MkdirAll(ts.Getenv("CORDON_HOME"), 0o700))
	ts.Check(os.WriteFile(ts.Getenv("CORDON_HOME")+"/config.toml", []byte(config), 0o600))
}
