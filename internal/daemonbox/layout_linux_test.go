package daemonbox

import (
	"slices"
	"testing"

	"cordon/sandbox"
)

// Every Linux has /dev/pts mounted below /dev.
func TestMountsBelowAReadOnlyOneArePinned(t *testing.T) {
	for _, readOnly := range []bool{true, false} {
		mounts, err := sealed([]sandbox.Mount{{Kind: sandbox.Bind, Source: "/dev", Target: "/place", ReadOnly: readOnly}})
		pinned := slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return m.Kind == sandbox.Pin && m.Target == "/place/pts" && m.ReadOnly })
		if err != nil || pinned != readOnly {
			t.Errorf("read-only %v gave %+v, %v", readOnly, mounts, err)
		}
	}
}
