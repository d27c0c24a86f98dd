package skills

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"cordon/internal/home"
	"cordon/internal/reason"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
)

const sample = "---\nname: notes\ndescription: >\n  Draft 发布 notes:\n  briefly 🎉\ntriggers: [release notes]\nother: {a: 1}\nmetadata:\n  version: 1.0\n  triggers: what changed, since when\n---\nBody\n---\nMore\n"

func TestHeaderHoweverItIsSaved(t *testing.T) {
	want := Header{Name: "notes", Description: "Draft 发布 notes: briefly 🎉", Triggers: phrases{"release notes", "what changed", "since when"}}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for _, text := range []string{sample, "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), "\n" + strings.ReplaceAll(sample, "---\n", "--- \n"), wide} {
		if got, err := parse(File{Data: []byte(text)}, Main, "notes"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func TestBadHeaders(t *testing.T) {
	front := func(text string) string { return "---\n" + text + "\n---\n" }
	for text, want := range map[string]string{
		"":                                        "skill_malformed: SKILL.md has no front matter",
		"# Notes\n" + sample:                      "no front matter",
		"---\nname: notes\n":                      "no front matter",
		front("name: notes"):                      "lacks a name or a description",
		front("name: notes\nname: notes"):         "line 3",
		front("name: notes\ndescription: a: b"):   "line 3",
		front("name: notes\ndescription: \xe9"):   "not UTF-8",
		front("name: notes\ndescription:\u00a0a"): "no-break spaces",
		front("name: other\ndescription: a"):      "skill_name_invalid",
		front("name: notes\ndescription: " + strings.Repeat("语", maxDescription+1)): "skill_too_large",
		front("other: " + strings.Repeat("a", maxHeader)):                           "skill_too_large",
	} {
		_, err := parse(File{Data: []byte(text)}, Main, "notes")
		fixture.Fails(t, err, want)
	}
	for _, name := range []string{"", "..", "a/b", "Notes", "-a", "a-", "a--b", "a b", scratch, strings.Repeat("a", maxName+1)} {
		fixture.Fails(t, CheckName(name), string(BadName))
	}
	for _, name := range []string{"a", "pdf-2", "发布", "résumé"} {
		fixture.Must(t, CheckName(name))
	}
}

func TestWholeTriggersRankFirst(t *testing.T) {
	headers := []Header{
		{Name: "trigger", Triggers: phrases{"Release notes"}},
		{Name: "release-notes", Description: "Draft release notes"},
		{Name: "apart", Triggers: phrases{"notes release"}, Description: "Drafts"},
		{Name: "one-word", Description: "Keep notes"},
	}
	const query = "draft the RELEASE  notes!"
	for i := range headers[1:] {
		if a, b := Rank(headers[i], query), Rank(headers[i+1], query); slices.Compare(a, b) <= 0 || b == nil {
			t.Errorf("%s has %v, and %s %v", headers[i].Name, a, headers[i+1].Name, b)
		}
	}
	if rank := Rank(Header{Name: "x", Description: "The footnotes", Triggers: phrases{"lease", ""}}, query); rank != nil {
		t.Errorf("parts of words and filler match: %v", rank)
	}
	if rank := Rank(Header{Name: "x", Triggers: phrases{"发布"}}, "写发布说明"); rank == nil || rank[0] == 0 {
		t.Errorf("a trigger with no spaces around it has %v", rank)
	}
}

func write(t *testing.T, path, text string) {
	fixture.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	fixture.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

func newPackage(t *testing.T, extra string) (p *Package, dir string) {
	dir = testenv.TempDir(t)
	write(t, dir+"/SKILL.md", sample)
	write(t, dir+"/scripts/a", extra)
	write(t, dir+"/.git/config", "left out")
	p, err := read(t.Context(), walkHost, dir, "notes")
	if fixture.Must(t, err); len(p.Files) != 2 {
		t.Fatalf("it has %d files", len(p.Files))
	}
	return p, dir
}

func newStore(t *testing.T) Store {
	return Store{Home: home.Home{Data: testenv.TempDir(t)}, Root: "/project"}
}

func TestAnUnreadableFileIsNamed(t *testing.T) {
	_, err := entry{path: "a", kind: regular, read: func() ([]byte, error) { return nil, syscall.EACCES }}.content("/notes")
	fixture.Fails(t, err, "skill_unsafe_file: /notes/a may not be read")
}

func TestOnlyPlainFilesWithinTheLimits(t *testing.T) {
	many := func(count int, size int64) func(string) error {
		return func(path string) error {
			for i := range count {
				write(t, fmt.Sprint(path, i), "")
				fixture.Must(t, os.Truncate(fmt.Sprint(path, i), size))
			}
			return nil
		}
	}
	for want, add := range map[string]func(path string) error{
		"is a symbolic link":   func(path string) error { return os.Symlink("SKILL.md", path) },
		"is a pipe":            func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"is not plain UTF-8":   func(path string) error { return os.Mkdir(path+"\x1b[2J", 0o700) },
		"larger than 4 MiB":    many(1, maxFile+1),
		"larger than 32 MiB":   many(maxTotal/maxFile, maxFile),
		"more than 1000 files": many(maxEntries, 0),
	} {
		_, dir := newPackage(t, "")
		fixture.Must(t, add(dir+"/x"))
		_, err := read(t.Context(), walkHost, dir, "notes")
		fixture.Fails(t, err, want)
	}
}

func TestAChangedSkillIsNotLoaded(t *testing.T) {
	s, ctx := newStore(t), t.Context()
	p, _ := newPackage(t, "one")
	dir := s.dir(Workspace) + "/notes/"
	fixture.Must(t, s.Install(ctx, Global, p, "")) // which must not stand in
	for name, change := range map[string]func() error{
		"content": func() error { return os.WriteFile(dir+"files/scripts/a", []byte("two"), 0) },
		"mode":    func() error { return os.Chmod(dir+"files/scripts/a", 0o700) },
		"name":    func() error { return os.Rename(dir+"files/scripts/a", dir+"files/scripts/b") },
		"added":   func() error { return os.WriteFile(dir+"files/b", nil, 0o600) },
		"no pin":  func() error { return os.Remove(dir + pinFile) },
	} {
		fixture.Must(t, s.Install(ctx, Workspace, p, ""))
		fixture.Must(t, s.Load(ctx, "notes").Problem)
		fixture.Must(t, change())
		if in := s.Load(ctx, "notes"); in.Package != nil || reason.Of(in.Problem) != Changed {
			t.Errorf("%s: %+v", name, in)
		}
	}
	write(t, dir+pinFile, `{"version": 2}`)
	fixture.Fails(t, s.Load(ctx, "notes").Problem, string(NewerFormat))
	fixture.Fails(t, s.Install(ctx, Workspace, p, ""), string(NewerFormat))

	fixture.Fails(t, s.Remove(ctx, Workspace, "../global"), string(NotInstalled))
	fixture.Must(t, s.Remove(ctx, Workspace, "notes"))
	if in := s.Load(ctx, "notes"); in.Problem != nil || in.Scope != Global {
		t.Errorf("after the removal: %+v", in)
	}
}

func TestInstallsLeaveOneWholeVersion(t *testing.T) {
	s := newStore(t)
	write(t, filepath.Join(s.dir(Workspace), scratch, filesDir, "left-by-a-crash"), "")
	var installs sync.WaitGroup
	for i := range 4 {
		p, dir := newPackage(t, fmt.Sprint(i))
		write(t, dir+"/scripts/a", "changed after the review")
		installs.Go(func() {
			if err := s.Install(t.Context(), Workspace, p, dir); err != nil {
				t.Error(err)
			}
		})
	}
	installs.Wait()
	all, err := s.List(t.Context())
	if left, _ := os.ReadDir(s.dir(Workspace)); err != nil || len(left) != 1 || len(all) != 1 || all[0].Problem != nil {
		t.Errorf("%v is left, and the list is %+v, %v", left, all, err)
	}
	if others, err := (Store{Home: s.Home, Root: "/other"}).List(t.Context()); err != nil || len(others) > 0 {
		t.Errorf("another workspace has %+v, %v", others, err)
	}
	fixture.Must(t, s.Lend(t.Context(), "/other"))
	fixture.Must(t, Store{Home: s.Home, Root: "/other"}.Load(t.Context(), "notes").Problem)
}
