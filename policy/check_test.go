package policy_test

import (
	"os"
	"path/filepath"
	"testing"

	"cordon/policy"
)

func TestCheckLowersAModeThatTheFileForbids(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.toml")
	must(t, os.WriteFile(path, []byte(`allowed_modes = ["plan"]`), 0o600))
	for _, layer := range []string{policy.LayerManaged, policy.LayerUser} {
		p, err := policy.Check(layer, path)
		if must(t, err); p.Agent.Mode != "plan" {
			t.Errorf("as a %s file, the mode is %q", layer, p.Agent.Mode)
		}
	}
}
