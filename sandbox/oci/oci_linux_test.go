package oci

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/testenv"
	"cordon/sandbox"
	"cordon/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	os.Exit(testenv.Main(m, "cordon/cmd/cordon-init", sandboxtest.ProbePackage))
}

func engine(runtime string) Engine {
	return Engine{Init: filepath.Join(testenv.Bin(), "cordon-init"), Runtime: runtime}
}

func TestConformance(t *testing.T) {
	for runtime, boundary := range map[string]sandbox.Boundary{"runc": sandbox.Container, "runsc": sandbox.GVisor} {
		t.Run(runtime, func(t *testing.T) {
			testenv.NeedNamespaces(t)
			if _, err := engine(runtime).program(); err != nil {
				t.Skipf("engine oci: %v", err)
			}
			sandboxtest.Run(t, engine(runtime), boundary, filepath.Join(testenv.Bin(), "probe"))
		})
	}
}

func TestAsOrdinaryUser(t *testing.T) { testenv.RepeatAsOrdinaryUser(t) }

func TestBrokenRuntimeIsNamed(t *testing.T) {
	testenv.NeedNamespaces(t)
	dir := testenv.TempDir(t)
	broken := filepath.Join(dir, "runc")
	if err := errors.Join(os.Chmod(dir, 0o755), os.WriteFile(broken, []byte("#!/bin/sh\necho 'the true cause' >&2\nexit 3\n"), 0o755)); err != nil {
		t.Fatal(err)
	}
	spec := sandbox.Spec{RootFS: dir, User: sandbox.StandIn(), Limits: sandbox.Limits{MemoryBytes: 256 << 20, CPUs: 1024, Pids: 64}}
	for runtime, want := range map[string]string{broken: broken + ": the true cause", broken + "-absent": "execution.runtime"} {
		if _, err := engine(runtime).Open(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q in it", runtime, err, want)
		}
	}
}
