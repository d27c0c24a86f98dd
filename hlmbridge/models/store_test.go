package models

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"cordon/internal/testenv/fixture"
)

func (l *lab) installed(name string) string {
	_, err := l.importFrom(name, l.write("source", causal()), Choice{})
	l.must(err)
	return filepath.Join(l.Store.dir, name)
}

func TestVerifyNoticesEveryChange(t *testing.T) {
	const dir = "home/models/m/files"
	for title, change := range map[string]func(*lab){
		"altered": func(l *lab) { l.write(dir, files{"model.safetensors": "Tensors"}) },
		"longer":  func(l *lab) { l.write(dir, files{"model.safetensors": "tensors!"}) },
		"added":   func(l *lab) { l.write(dir, files{"adapter_config.json": "{}"}) },
		"missing": func(l *lab) { l.must(os.Remove(l.dir + "/" + dir + "/config.json")) },
		"linked": func(l *lab) {
			at := l.dir + "/" + dir + "/config.json"
			l.must(errors.Join(os.Remove(at), os.Symlink(l.dir+"/source/config.json", at)))
		},
	} {
		l := newLab(t)
		l.installed("m")
		change(l)
		m, err := l.Store.Open("m")
		l.must(err)
		if err := m.Verify(t.Context()); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: %v", title, err)
		}
		l.must(m.Close())
	}
}

func TestListReadsOnlyManifests(t *testing.T) {
	l := newLab(t)
	l.must(os.RemoveAll(l.installed("a") + "/files"))
	l.must(os.Rename(l.installed("b"), l.Store.dir+"/hlm5-1b"))
	l.write("home/models", files{"broken/manifest.json": "{", "later/manifest.json": `{"version": 2, "files": {}}`})
	list, err := l.Store.List()
	l.must(err)
	wanted := []string{"a: transformers, 20 B", "cannot be read", "not those of the release hlm5-1b", "upgrade Cordon"}
	if len(list) != len(wanted) {
		t.Fatalf("%+v", list)
	}
	for i, want := range wanted {
		if !strings.Contains(list[i].line(), want) {
			t.Errorf("%q lacks %q", list[i].line(), want)
		}
	}
	_, err = l.importFrom("later", l.dir+"/source", Choice{})
	fixture.Fails(t, err, "upgrade Cordon")
	_, err = l.Remove(t.Context(), "broken")
	l.must(err)
}

func TestRemoveSparesAModelInUse(t *testing.T) {
	l := newLab(t)
	l.installed("m")
	m, err := l.Store.Open("m")
	l.must(err)
	_, err = l.Remove(t.Context(), "m")
	fixture.Fails(t, err, "an operation is using")
	l.must(errors.Join(m.Verify(t.Context()), m.Close()))
	_, err = l.Remove(t.Context(), "m")
	l.must(err)
	_, err = l.Remove(t.Context(), "m")
	l.refused(err, "not installed")
}

func TestModelThatFailsInspectionIsNotInstalled(t *testing.T) {
	l := newLab(t)
	l.examine = func() error { return errors.New("truncated") }
	_, err := l.importFrom("m", l.write("source", causal()), Choice{})
	l.refused(err, "truncated")
}

func TestKilledInstallationIsClearedUp(t *testing.T) {
	const variable = "CORDON_TEST_KILL_IN"
	if dir := os.Getenv(variable); dir != "" {
		l := labIn(t, dir)
		l.examine = func() error { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL); select {} }
		l.installed("m")
	}
	l := newLab(t)
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+l.dir)
	fixture.Fails(t, child.Run(), "killed")
	work := filepath.Join(l.Store.dir, workDir)
	if _, err := l.Store.Open("m"); !errors.Is(err, ErrNotInstalled) || l.names(work+"/m/new/files") != causalKept {
		t.Fatalf("%v, with %q left", err, l.names(work+"/m/new/files"))
	}
	if l.installed("other"); l.names(work) != "" {
		t.Errorf("%s is left", l.names(work))
	}
}

func TestSimultaneousInstallationsTakeTurns(t *testing.T) {
	l := newLab(t)
	waiting, done := make(chan struct{}), make(chan Installation)
	second := labIn(t, l.dir)
	second.Notify = func(string) { close(waiting) }
	l.examine = func() error {
		go func() {
			got, _ := second.importFrom("m", l.dir+"/source", Choice{})
			done <- got
		}()
		<-waiting
		return nil
	}
	if l.installed("m"); !(<-done).Reused {
		t.Error("the second did not find the first's model")
	}
	l.holds("m", Transformers, causalKept)
}

func beside(name string) bool {
	return filepath.IsLocal(name) && filepath.Base(name) == name && name != "."
}

// FuzzDocuments gives the same bytes to all three parsers. Whatever one accepts names no file elsewhere.
func FuzzDocuments(f *testing.F) {
	hash := strings.Repeat("ab", 32)
	for _, name := range []string{"a.safetensors", "../a.safetensors", "/a.safetensors"} {
		f.Add(`{"version": 1, "format": "hlm5", "weights": "` + name + `", "files": [{"name": "` + name + `", "size": 1, "sha256": "` + hash + `"}]}`)
		f.Add("\ufeff" + `{"weight_map": {"x": "` + name + `"}}`)
		f.Add(`[{"type": "file", "path": "` + name + `", "size": 1, "lfs": {"oid": "` + hash + `"}}]`)
	}
	f.Add(`[{"type": "file", "path": "a", "size": 1, "lfs": {"oid": "***"}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		names, _ := parseIndex([]byte(text))
		if m, err := parseManifest([]byte(text)); err == nil {
			data, _ := json.Marshal(m)
			if again, err := parseManifest(data); err == nil && !reflect.DeepEqual(again.Summary(), m.Summary()) {
				t.Errorf("%+v became %+v", m, again)
			}
			names = append(names, m.Weights)
			for _, file := range m.Files {
				names = append(names, file.Name)
			}
		}
		for _, name := range names {
			if !beside(name) {
				t.Errorf("%q was accepted", name)
			}
		}
		offers, _ := parseListing([]byte(text))
		for path, o := range offers {
			if !filepath.IsLocal(path) || o.size < 0 || len(o.sha256) != 64 && len(o.blob) != 40 {
				t.Errorf("%+v was accepted", o)
			}
		}
	})
}
