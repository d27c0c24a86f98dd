package containerd

import (
	"os"
	"path/filepath"
	"testing"

	"cordon/internal/daemonbox"
	"cordon/internal/testenv"
	"cordon/internal/testenv/daemons"
	"cordon/sandbox"
	"cordon/sandbox/sandboxtest"
)

const lent = "CORDON_TEST_CONTAINERD"

func TestMain(m *testing.M) {
	os.Exit(testenv.Main(m, "cordon/cmd/cordon-init", sandboxtest.ProbePackage))
}

func TestConformance(t *testing.T) {
	e := Engine{
		Site:   daemonbox.Site{Init: filepath.Join(testenv.Bin(), "cordon-init"), Dir: testenv.TempDir(t)},
		Socket: daemons.Borrow(t, lent, daemons.Containerd),
	}
	sandboxtest.Run(t, e, sandbox.Container, filepath.Join(testenv.Bin(), "probe"))
	if left, err := e.Leftovers().List(t.Context()); len(left) > 0 || err != nil || e.Leftovers().Likely() {
		t.Errorf("closed boxes left %v, %v", left, err)
	}
}

func TestAsOrdinaryUser(t *testing.T) {
	testenv.RepeatAsOrdinaryUser(t, daemons.Lend(t, lent, daemons.Containerd))
}
