package protect

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"cordon/internal/reason"
)

func TestFenceWithoutMountsOnLinks(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"kept", "gone", "replaced"} {
		must(os.Symlink("target", dir+"/"+name))
	}
	f := Fence{Confinement: &Confinement{[]string{"."}, []string{"new"}}, Root: "/w", Files: dir}
	_, err := f.Mounts(nil)
	must(err)
	must(os.Remove(dir + "/gone"))
	must(os.Remove(dir + "/replaced"))
	must(os.Mkdir(dir+"/replaced", 0o755))
	if undone := f.Clear(); !slices.Equal(undone, []string{"gone", "replaced"}) {
		t.Errorf("took back %q", undone)
	}
	for _, name := range []string{"kept", "gone", "replaced"} {
		if target, err := os.Readlink(dir + "/" + name); target != "target" {
			t.Errorf("%s: %q, %v", name, target, err)
		}
	}

	for i := range maxMatches {
		must(os.WriteFile(fmt.Sprint(dir, "/", i), nil, 0o644))
	}
	if _, err := (&Fence{Confinement: f.Confinement, Root: "/w", Files: dir}).Mounts(nil); reason.Of(err) != TooManyMounts {
		t.Errorf("got %v", err)
	}
}
