package apparmor

import (
	"strings"
	"testing"
)

func TestAPathIsNeverAPattern(t *testing.T) {
	profile := Profile("/opt/a b/*\"{x}\n\x1b")
	for _, name := range []string{"cordon", "cordon-extra"} {
		if want := "\nprofile " + name + ` "/opt/a b/\*\"\{x\}\x0a\x1b/` + name + "\" flags=(unconfined) {\n  userns,\n"; !strings.Contains(profile, want) {
			t.Errorf("%s\nlacks %s", profile, want)
		}
	}
}
