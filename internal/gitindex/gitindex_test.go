package gitindex

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func sh(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func repository(t testing.TB, options, then string) (dir string, index []byte) {
	dir = t.TempDir()
	sh(t, dir, "git init -q "+options+`; mkdir dir; long=$(printf %0200d 1); mkdir $long; touch .env dir/a dir/ab $long/x z; ln -s z link
		git add .; git -c user.name=a -c user.email=a@example.test commit -qm x; `+then)
	index, err := os.ReadFile(filepath.Join(dir, ".git/index"))
	if err != nil {
		t.Fatal(err)
	}
	return dir, index
}

func TestAgreesWithGit(t *testing.T) {
	for _, c := range []struct {
		options, then string
		hashSize      int
	}{
		{"", "", 20}, {"", "touch new; git add -N new", 20}, {"", "git update-index --index-version 4", 20},
		{"--object-format=sha256", "git update-index --index-version 4", 32}, {"", "git sparse-checkout set --cone --sparse-index dir", 20},
	} {
		dir, data := repository(t, c.options, c.then)
		entries, err := Parse(data, c.hashSize)
		var got strings.Builder
		for _, e := range entries {
			fmt.Fprintf(&got, "%06o %s 0\t%s\n", e.Mode(), e.ID(), e.Path)
		}
		if want := sh(t, dir, "git ls-files --sparse --stage"); err != nil || got.String() != want {
			t.Fatalf("%+v: got %v\n%swant\n%s", c, err, &got, want)
		}
		status := sh(t, dir, "git status --short")
		entries[0].SetSkipped(true)
		if err := os.WriteFile(filepath.Join(dir, ".git/index"), Encode(entries, c.hashSize), 0o644); err != nil {
			t.Fatal(err)
		}
		if got := sh(t, dir, "rm .env; git fsck 2>&1; git status --short"); got != status {
			t.Errorf("%+v: with the encoded index, Git says %q, want %q", c, got, status)
		}
	}
}

func TestRefusals(t *testing.T) {
	if _, data := repository(t, "", "git update-index --split-index"); !errors.Is(second(Parse(data, 20)), ErrSplit) {
		t.Error("a split index was read")
	}
	for _, paths := range [][]string{{".git/hooks/x"}, {"a/.GIT/x"}, {"../x"}, {"/x"}, {"b", "a"}} {
		var entries []Entry
		for _, path := range paths {
			entries = append(entries, Entry{Path: path, id: strings.Repeat("x", 20)})
		}
		if second(Parse(Encode(entries, 20), 20)) == nil {
			t.Errorf("%q was accepted", paths)
		}
	}
}

func second(_ []Entry, err error) error { return err }

func FuzzRoundTrip(f *testing.F) {
	for _, then := range []string{"", "git update-index --index-version 4"} {
		_, data := repository(f, "", then)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := Parse(data, 20)
		if err != nil && entries != nil {
			t.Fatal("a failure returned entries")
		}
		if again, err := Parse(Encode(entries, 20), 20); err != nil || !Equal(again, entries) {
			t.Fatalf("the entries did not come back: %v", err)
		}
	})
}
