package swap

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cordon/internal/filetree"
	"cordon/internal/locktx"
	"cordon/internal/nolink"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
)

var (
	oldFiles = map[string]string{"edited": "old", "gone/a": "a", "gone/deep/b": "b", "kind": "a file", "stays": "stays", "git/ref": "1", "git/removed": "1"}
	newFiles = map[string]string{"edited": "new", "kind/a": "a directory", "made/deep/c": "c", "stays": "stays", "git/ref": "2", "git/logs/added": "2"}
)

func write(t *testing.T, dir string, files map[string]string) {
	for name, data := range files {
		fixture.Must(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o755))
		fixture.Must(t, os.WriteFile(dir+"/"+name, []byte(data), 0o644))
	}
}

func read(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	fixture.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (!entry.IsDir() || strings.Contains(name, ".cordon-")) {
			data, _ := os.ReadFile(dir + "/" + name)
			files[name] = string(data)
		}
		return err
	}))
	return files
}

func scan(t *testing.T, path string) filetree.Tree {
	dir, err := nolink.Open(path)
	fixture.Must(t, err)
	defer dir.Close()
	tree, err := filetree.Scan(t.Context(), filetree.Place{Dir: dir, Name: filetree.Top})
	fixture.Must(t, err)
	return tree
}

// site is a workspace with the old files, and a transaction that has begun to give it the new ones.
type site struct {
	*testing.T
	root, source, dir, done string
}

func newSite(t *testing.T, home string) site {
	top, err := os.MkdirTemp(testenv.Volatile(), "cordon-test-")
	fixture.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(top) })
	if home == "" {
		home = top
	}
	s := site{t, top + "/root", home + "/source", home + "/transaction", home + "/done"}
	write(t, s.root, oldFiles)
	write(t, s.source, newFiles)
	p := &Plan{Root: s.root, Name: "test", Done: s.done}
	before, after := scan(t, s.root), scan(t, s.source)
	for _, name := range []string{"edited", "gone", "kind", "made"} {
		p.Items = append(p.Items, Item{Path: name, Old: before.Sub(name), New: after.Sub(name), Source: s.source, From: name})
	}
	one, git := locktx.VersionOf([]byte("1")), s.root+"/git"
	p.Git, err = locktx.Reverse([]locktx.Op{
		{Dir: git, Path: "logs/added", Action: locktx.Write, Data: []byte("2")},
		{Dir: git, Path: "ref", Expect: one, Action: locktx.Write, Data: []byte("2")},
		{Dir: git, Path: "removed", Expect: one, Action: locktx.Remove},
	})
	fixture.Must(t, errors.Join(err, Begin(s.dir, p)))
	return s
}

// run does the first n pieces of the work, and reports whether any are left.
func (s site) run(n int) (left bool) {
	tx, err := open(s.dir)
	fixture.Must(s, err)
	defer tx.close()
	steps := tx.steps()
	for _, step := range steps[:n] {
		fixture.Must(s, step())
	}
	return n < len(steps)
}

// runUntil does the work until the workspace has the file.
func runUntil(t *testing.T, name, data string) site {
	s := newSite(t, "")
	tx, err := open(s.dir)
	fixture.Must(t, err)
	defer tx.close()
	for steps := tx.steps(); read(t, s.root)[name] != data; steps = steps[1:] {
		fixture.Must(t, steps[0]())
	}
	return s
}

func (s site) holds(want map[string]string) {
	s.Helper()
	if got := read(s.T, s.root); !maps.Equal(got, want) {
		s.Fatalf("the workspace holds %v, want %v", got, want)
	}
}

func (s site) beginUndo() {
	p, err := Inverse(s.done, "undo")
	fixture.Must(s, err)
	fixture.Must(s, Begin(s.dir, p))
}

func with(files map[string]string, name, data string) map[string]string {
	files = maps.Clone(files)
	files[name] = data
	return files
}

func TestACutAnywhereLeavesAllOrNothing(t *testing.T) {
	for _, undoing := range []bool{false, true} {
		from, to := oldFiles, newFiles
		outcomes := map[bool]int{}
		for n := 0; ; n++ {
			s := newSite(t, "")
			if undoing {
				fixture.Must(t, Run(s.dir))
				s.beginUndo()
				from, to = newFiles, oldFiles
			}
			if !s.run(n) {
				s.holds(to)
				break
			}
			if read(t, s.root)["edited"] == "" {
				t.Fatalf("after %d pieces, a replaced file is missing", n)
			}
			r, err := Recover(s.dir)
			fixture.Must(t, err)
			s.holds(map[bool]map[string]string{false: from, true: to}[r.Finished])
			if outcomes[r.Finished]++; Reversible(s.done) != (r.Finished != undoing) || exists(s.dir, "") {
				t.Fatalf("after %d pieces, the records do not say what happened", n)
			}
		}
		if outcomes[true] == 0 || outcomes[false] < 20 {
			t.Errorf("the cuts ended as %v", outcomes)
		}
	}
}

func TestACutAmongGitsFilesIsFinished(t *testing.T) {
	s := runUntil(t, "git/ref", "2")
	write(t, s.root, map[string]string{"git/ref": "1", "git/ref.lock": "2", "git/removed": "1", "git/removed.lock": ""})
	for _, lock := range []string{"ref", "removed"} {
		fixture.Must(t, os.Chtimes(s.root+"/git/"+lock+".lock", time.Time{}, time.Now().Add(-time.Hour)))
	}
	_, err := Recover(s.dir)
	fixture.Must(t, err)
	s.holds(newFiles)
}

func TestNothingIsPulledFromUnderALaterCommit(t *testing.T) {
	s := runUntil(t, "git/ref", "2")
	write(t, s.root, map[string]string{"git/ref": "3"})
	_, err := Recover(s.dir)
	fixture.Must(t, err)
	s.holds(with(newFiles, "git/ref", "3"))
}

func TestWhatCannotBePutBackIsKept(t *testing.T) {
	s := runUntil(t, "edited", "new")
	fixture.Must(t, os.Remove(s.root+"/.cordon-test-0.old"))
	write(t, s.root, map[string]string{"edited": "mine"})
	r, err := Recover(s.dir)
	s.holds(with(oldFiles, "edited", "mine"))
	if kept := read(t, filepath.Dir(s.done)+"/saved-test"); err != nil || kept["0"] != "old" || !strings.Contains(r.Left, "edited (0)") {
		t.Fatal(r, err, kept)
	}
}

func TestWhatIsWrittenAfterACutIsKept(t *testing.T) {
	s := runUntil(t, "edited", "new")
	write(t, s.root, map[string]string{"edited": "mine"})
	r, err := Recover(s.dir)
	const held = "edited.test.cordon-held"
	if err != nil || !strings.Contains(r.Left, held) {
		t.Fatal(r, err)
	}
	s.holds(with(oldFiles, held, "mine"))
}

func TestTidyingAfterACutLosesNothing(t *testing.T) {
	s := runUntil(t, "edited", "new")
	leftovers, _ := filepath.Glob(s.root + "/.cordon-*")
	for _, name := range leftovers {
		fixture.Must(t, os.RemoveAll(name))
	}
	_, err := Recover(s.dir)
	fixture.Must(t, err)
	s.holds(oldFiles)
}

func TestRecoveryWaitsForAnAbsentWorkspace(t *testing.T) {
	s := runUntil(t, "edited", "new")
	fixture.Must(t, os.Rename(s.root, s.root+".away"))
	if _, err := Recover(s.dir); err == nil {
		t.Fatal("it was recovered without its workspace")
	}
	fixture.Must(t, os.Rename(s.root+".away", s.root))
	_, err := Recover(s.dir)
	fixture.Must(t, err)
	s.holds(oldFiles)
}

func TestAnEditAtAnyMomentIsNotLost(t *testing.T) {
	for _, name := range []string{"edited", "gone/new", "git/ref"} {
		for n := 0; ; n++ {
			s := newSite(t, "")
			tx, err := open(s.dir)
			fixture.Must(t, err)
			steps := tx.steps()
			for i := 0; i < len(steps) && err == nil; i++ {
				if i == n {
					write(t, s.root, map[string]string{name: "mine!"})
				}
				err = steps[i]()
			}
			if errors.Is(err, locktx.ErrConflict) {
				_, err = tx.rollBack(err)
			}
			tx.close()
			fixture.Must(t, err)
			if n == len(steps) {
				break
			} else if got := fmt.Sprint(read(t, s.root)); !strings.Contains(got, "mine!") || strings.Contains(got, ".cordon-test") {
				t.Fatalf("an edit of %s after %d pieces left %s", name, n, got)
			}
		}
	}
}

func TestAnAlteredSourceIsNotApplied(t *testing.T) {
	s := newSite(t, "")
	write(t, s.source, map[string]string{"made/deep/c": "swapped in", "made/extra": "unchecked"})
	if err := Run(s.dir); !errors.Is(err, locktx.ErrConflict) || !strings.Contains(err.Error(), "made/deep/c") {
		t.Fatal(err)
	}
	s.holds(oldFiles)
}

func TestUndoAcrossFileSystems(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	fixture.Must(t, err)
	s := newSite(t, home)
	before := scan(t, s.root)
	fixture.Must(t, Run(s.dir))
	s.holds(newFiles)
	s.beginUndo()
	fixture.Must(t, Run(s.dir))
	s.holds(oldFiles)
	for old, now := range filetree.Pairs(before.Sub("gone"), scan(t, s.root).Sub("gone")) {
		if old.Mode != now.Mode || old.ModTime != now.ModTime || old.IsFile() && old.Stamp == now.Stamp {
			t.Errorf("%+v came back as %+v", old, now)
		}
	}
}
