package main

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"cordon/internal/testenv/daemons"
)

// engineConfigs return the [execution] table that chooses each engine, after starting its daemon.
var engineConfigs = map[string]func(t *testing.T) string{
	"runc":       func(t *testing.T) string { return runtimeConfig(t, "runc") },
	"runsc":      func(t *testing.T) string { return runtimeConfig(t, "runsc") },
	"docker":     func(t *testing.T) string { return daemonConfig("docker", daemons.Docker(t)) },
	"podman":     func(t *testing.T) string { return daemonConfig("docker", daemons.Podman(t)) },
	"containerd": func(t *testing.T) string { return daemonConfig("containerd", daemons.Containerd(t)) },
}

func runtimeConfig(t *testing.T, runtime string) string {
	if _, err := exec.LookPath(runtime); err != nil {
		t.Skipf("engine oci: %v", err)
	}
	return fmt.Sprintf("[execution]\nengine = \"oci\"\nruntime = %q\n", runtime)
}

func daemonConfig(engine string, d *daemons.Daemon) string {
	return fmt.Sprintf("[execution]\nengine = %q\nsocket = %q\n", engine, d.Socket)
}

func TestExplore(t *testing.T) {
	for name, config := range engineConfigs {
		t.Run(name, func(t *testing.T) {
			runScripts(t, testscript.Params{Files: []string{"testdata/run.txtar", "testdata/git.txtar", "testdata/git_guards.txtar", "testdata/git_layouts.txtar", "testdata/protected.txtar", "testdata/workspace.txtar", "testdata/project_go.txtar"}}, config(t))
		})
	}
}
