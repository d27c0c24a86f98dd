package fileview

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/gitrepo"
	"cordon/internal/protect"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

func open(t *testing.T, config string) (v *View, dir string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	fixture.Must(t, errors.Join(err, os.MkdirAll(dir+"/p/d", 0o755), os.WriteFile(dir+"/p/d/f", []byte("old"), 0o644), os.WriteFile(dir+"/config.toml", []byte(config), 0o600)))
	p, err := policy.Load(policy.Sources{ManagedDir: dir + "/none", UserFile: dir + "/config.toml", Workspace: dir + "/p", MachineMemoryMB: 1024, MachineCPUs: 1})
	fixture.Must(t, err)
	layout := &gitrepo.Layout{Root: dir + "/p"}
	rules, err := protect.NewRules(protect.Options{Policy: p, Git: layout, CacheDir: dir})
	fixture.Must(t, err)
	v, err = Open(Options{Git: layout, Rules: rules, Lock: dir + "/lock"})
	fixture.Must(t, err)
	t.Cleanup(v.Close)
	return v, dir
}

func TestRulesWhereCaseIsIgnored(t *testing.T) {
	v, _ := open(t, "[paths]\nhidden = ['**/*.pem']\nread_only = ['Docs']\nno_write = ['café']\n")
	v.Rules.Fold(fold)
	for _, name := range []string{"a/KEY.PEM", "dOCS/a", "CAFE\u0301", ".MCP.json", ".hu\u017fky/x", ".pre-commit-con\ufb01g.yaml", ".CONFIG/Lefthook.yml"} {
		if _, err := v.Current(name); !errors.As(err, new(Refusal)) {
			t.Errorf("%s: %v", name, err)
		}
	}
	_, err := v.Current("Other")
	fixture.Must(t, err)
}

func TestSecretMadeAfterTheRules(t *testing.T) {
	v, dir := open(t, "")
	fixture.Must(t, os.WriteFile(dir+"/p/.env", nil, 0o600))
	if _, err := v.Read(".env"); !errors.As(err, new(Refusal)) {
		t.Error(err)
	}
}

func TestChangedOnceJudged(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile   func(dir string) error
		place, left string
	}{
		"moved outside": {func(dir string) error { return os.Rename(dir+"/p/d", dir+"/out") }, "/out", "old"},
		"protected":     {func(dir string) error { return os.Rename(dir+"/p/d", dir+"/p/.vscode") }, "/p/.vscode", "old"},
		"written":       {func(dir string) error { return os.WriteFile(dir+"/p/d/f", []byte("mine"), 0o644) }, "/p/d", "mine"},
	} {
		v, dir := open(t, "")
		r, err := v.locate("d/f")
		fixture.Must(t, err)
		_, old, err := r.current()
		fixture.Must(t, errors.Join(err, c.meanwhile(dir)))
		err = r.write(old, []byte("new"))
		left, _ := os.ReadFile(dir + c.place + "/f")
		if entries, _ := os.ReadDir(dir + c.place); !errors.Is(err, ErrChanged) || string(left) != c.left || len(entries) != 1 {
			t.Errorf("%s: %v, and it left %q in %v", name, err, left, entries)
		}
		old.Close()
		r.close()
	}
}

func TestWalkDownKeepsToItsWay(t *testing.T) {
	v, dir := open(t, "")
	down := func(name, want string) {
		t.Helper()
		var met []string
		fixture.Must(t, v.WalkDown(t.Context(), name, func(e *Entry) (bool, error) {
			met = append(met, e.Path)
			return true, nil
		}))
		if got := strings.Join(met, " "); got != want {
			t.Errorf("to %s: met %q, want %q", name, got, want)
		}
	}
	for _, name := range []string{"a/b/c", "a/beside", "other"} {
		fixture.Must(t, os.MkdirAll(dir+"/p/"+name, 0o700))
	}
	down("a/b", ". a a/b a/b/c")
	down("a/new", ". a")
	fixture.Must(t, errors.Join(os.Symlink("b", dir+"/p/a/new"), os.Remove(dir+"/p/a/beside")))
	down("a/new/c", ". a a/new")
	down("a/beside", ". a")
}
