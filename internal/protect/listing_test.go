package protect

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"cordon/internal/gitrepo"
	"cordon/internal/testenv"
	"cordon/policy"
)

func TestLargeDirectoryStillHidesANewSecret(t *testing.T) {
	root, cache := testenv.TempDir(t), t.TempDir()
	touch := func(name string) {
		if err := os.WriteFile(root+"/"+name, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	p, err := policy.Load(policy.Sources{})
	if err != nil {
		t.Fatal(err)
	}
	hidden := func() []string {
		plan, err := New(Options{Policy: p, Git: &gitrepo.Layout{Root: root}, CacheDir: cache})
		if err != nil {
			t.Fatal(err)
		}
		return plan.Hidden
	}
	for i := range largeDirectory {
		touch(fmt.Sprint(i))
	}
	touch(".env")
	testenv.Eventually(t, "the listing is kept", func() bool {
		hidden()
		entries, _ := os.ReadDir(cache)
		return len(entries) == 1
	})
	if got := hidden(); !slices.Equal(got, []string{root + "/.env"}) {
		t.Errorf("from the kept listing, hid %q", got)
	}
	touch(".env.new")
	if got := hidden(); !slices.Equal(got, []string{root + "/.env", root + "/.env.new"}) {
		t.Errorf("after a change, hid %q", got)
	}
}
