package ignore

import (
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"cordon/internal/testenv/fixture"
)

func unignored(t *testing.T, top, dir string, p *Patterns) (files []string) {
	text, _ := os.ReadFile(path.Join(top, dir, ".gitignore"))
	p = p.With(dir, text)
	entries, err := os.ReadDir(path.Join(top, dir))
	fixture.Must(t, err)
	for _, e := range entries {
		switch name := path.Join(dir, e.Name()); {
		case name == ".git" || p.Cover(name, e.IsDir()):
		case e.IsDir():
			files = append(files, unignored(t, top, name, p)...)
		default:
			files = append(files, name)
		}
	}
	return files
}

func TestAgreesWithGit(t *testing.T) {
	top, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	git := func(args ...string) string {
		cmd := exec.Command("git", append([]string{"-C", top}, args...)...)
		cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + top}
		out, err := cmd.Output()
		fixture.Must(t, err)
		return string(out)
	}
	git("init", "-q")
	for _, dir := range []string{"", "/a", "/b", "/a/a", "/a/b", "/a/b/a", "/a/b/b"} {
		fixture.Must(t, errors.Join(os.MkdirAll(top+dir, 0o755), os.WriteFile(top+dir+"/f", nil, 0o644), os.WriteFile(top+dir+"/g.o", nil, 0o644)))
	}
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 200 {
		var texts []string
		for _, file := range []string{".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore"} {
			text := pick("", "\ufeff")
			for range random.IntN(3) {
				text += pick("", "!") + pick("", "", "", "/", "**/", "a/", "*/") + pick("a", "b", "b", "f", "*", "*.o", "**", "[bf]") + pick("", "", "/", " ") + pick("\n", "\r\n")
			}
			texts = append(texts, text)
			fixture.Must(t, errors.Join(os.MkdirAll(path.Dir(top+"/"+file), 0o755), os.WriteFile(top+"/"+file, []byte(text), 0o644)))
		}
		got, want := unignored(t, top, ".", (*Patterns)(nil).With(".", []byte(texts[0]))), strings.Fields(git("ls-files", "-o", "--exclude-standard"))
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("with %q:\n%q, want\n%q", texts, got, want)
		}
	}
}
