package native

import (
	"os"
	"path/filepath"
	"testing"

	"cordon/internal/testenv"
	"cordon/sandbox"
	"cordon/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	os.Exit(testenv.Main(m, "cordon/cmd/cordon-init", sandboxtest.ProbePackage))
}

func TestConformance(t *testing.T) {
	testenv.NeedNamespaces(t)
	sandboxtest.Run(t, Engine{Init: filepath.Join(testenv.Bin(), "cordon-init")}, sandbox.Container, filepath.Join(testenv.Bin(), "probe"))
}

func TestAsOrdinaryUser(t *testing.T) { testenv.RepeatAsOrdinaryUser(t) }
