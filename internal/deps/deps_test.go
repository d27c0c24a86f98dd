package deps

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestCratesAreSuppliedByHashAndAsTheyArrive(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("CARGO_HOME", dir+"/cargo")
	write := func(name, content string) {
		name = filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(name), 0o755) != nil || os.WriteFile(name, []byte(content), 0o644) != nil {
			t.Fatal("cannot write", name)
		}
	}
	const cache = "cache/index.crates.io-1/"
	lock := func(names ...string) (text string) {
		for _, name := range names {
			text += fmt.Sprintf("[[package]]\nname = %q\nversion = \"1.0.0\"\nchecksum = \"%x\"\n", name, sha256.Sum256([]byte(name)))
		}
		return text
	}
	expect := func(want ...string) {
		t.Helper()
		supply, err := Prepare(Options{Root: dir + "/p", Dir: dir + "/p", Store: dir + "/store", BuildCache: dir + "/build", Notify: func(string) {}})
		if err != nil {
			t.Fatal(err)
		}
		defer supply.Close()
		got, _ := fs.Glob(os.DirFS(supply.Mounts[0].Source+"/"+cache), "*")
		if !slices.Equal(got, want) || !supply.Mounts[0].ReadOnly {
			t.Errorf("supplied %q, want %q", got, want)
		}
	}
	write("build/.keep", "")
	write("p/service/Cargo.lock", lock("named", "guessed", "later", "../../escape"))
	for name, content := range map[string]string{"named": "named", "guessed": "private", "unnamed": "unnamed"} {
		write("cargo/registry/"+cache+name+"-1.0.0.crate", content)
	}
	expect("named-1.0.0.crate")
	write("cargo/registry/"+cache+"later-1.0.0.crate", "later")
	expect("later-1.0.0.crate", "named-1.0.0.crate")

	for i := range 2 * treesKept {
		write("p/service/Cargo.lock", lock("later", fmt.Sprint("absent", i)))
		expect("later-1.0.0.crate")
	}
	if trees, _ := os.ReadDir(dir + "/store"); len(trees) > treesKept+1 {
		t.Errorf("%d trees are kept", len(trees))
	}
}
