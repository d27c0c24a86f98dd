package energy

import (
	"os"
	"testing"

	"cordon/internal/testenv"
	"cordon/internal/testenv/hlmtest"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/cordon-init")) }

func TestPython(t *testing.T) {
	t.Parallel()
	hlmtest.Pytest(t, "test_energy.py", "test_checkpoint.py")
}

func TestEditsOnTheOlderPackage(t *testing.T) {
	t.Parallel()
	hlmtest.PytestIn(t, hlmtest.OldImage, "test_energy.py", "-k", "edit or package")
}
