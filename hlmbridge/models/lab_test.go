package models

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cordon/internal/home"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

// files are contents by path.
type files map[string]string

func causal() files {
	return files{
		"config.json": "{}", "model.safetensors": "tensors", "tokenizer.json": "tokens", "LICENSE": "terms",
		"modeling.py": "code", "README.py": "code", "pytorch_model.bin": "pickle", "vocab.json": "spare", "onnx/model.onnx": "graph",
	}
}

const causalKept = "LICENSE config.json model.safetensors tokenizer.json"

func sharded(shard string) files {
	return files{
		"config.json": "{}", "tokenizer.json": "tokens", "a.safetensors": "one", "b.safetensors": "two", "unlisted.safetensors": "three",
		"model" + indexSuffix: fmt.Sprintf(`{"weight_map": {"x": "a.safetensors", "y": %q, "z": "a.safetensors"}}`, shard),
	}
}

// publish adds a release to the catalog, and returns its files.
func publish(t *testing.T) files {
	hash := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	r := trunk("tiny", "", "tiny.pt", hash("trunk"))
	r.SHA256[hlm5Tokenizer] = hash("tokens")
	was := releases
	releases = append(slices.Clone(was), r)
	t.Cleanup(func() { releases = was })
	return files{"tiny.pt": "trunk", "hybrid.pt": "other", "tokenizers/" + hlm5Tokenizer: "tokens", "hlm5_lm.py": "code"}
}

// lab is a home and a workspace. As the Inspector it stands in for Python, which the commands' tests run.
type lab struct {
	*testing.T
	Installer
	dir          string
	said         []string
	ready        error
	architecture string
	examine      func() error
}

func newLab(t *testing.T) *lab { return labIn(t, testenv.TempDir(t)) }

func labIn(t *testing.T, dir string) *lab {
	t.Setenv("CORDON_POLICY", "")
	l := &lab{T: t, dir: dir, architecture: "gpt2", examine: func() error { return nil }}
	h, err := home.At(dir + "/home")
	l.must(err)
	l.must(h.Create())
	l.must(os.MkdirAll(dir+"/work", 0o755))
	l.Installer = Installer{Store: In(h), Inspector: l, Progress: func(string, int64, int64) {}, Notify: func(s string) { l.said = append(l.said, s) }}
	return l
}

func (l *lab) Ready(context.Context, *Manifest) error { return l.ready }

func (l *lab) Examine(ctx context.Context, m *Manifest, dir string) (string, error) {
	l.must((&Model{Manifest: *m, Dir: dir}).Verify(ctx))
	return l.architecture, l.examine()
}

func (l *lab) must(err error) { l.Helper(); fixture.Must(l, err) }

func (l *lab) write(dir string, content files) string {
	for name, text := range content {
		path := filepath.Join(l.dir, dir, name)
		l.must(os.MkdirAll(filepath.Dir(path), 0o755))
		_ = os.Remove(path) // an installed file is read-only
		l.must(os.WriteFile(path, []byte(text), 0o644))
	}
	return filepath.Join(l.dir, dir)
}

func (l *lab) importFrom(name, dir string, choice Choice) (Installation, error) {
	r := runner.New(runner.Config{Init: "/bin/true", Home: l.dir + "/home", Dir: l.dir + "/work"})
	defer r.Close()
	workspace, err := r.FilesToRead(l.Context(), "")
	l.must(err)
	defer workspace.Close()
	return l.Import(l.Context(), name, Directory{dir, choice, workspace.View})
}

func (l *lab) names(dir string) string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

// holds checks that a model is sound, and has just these files.
func (l *lab) holds(name string, format Format, want string) {
	l.Helper()
	m, err := l.Store.Open(name)
	l.must(err)
	defer m.Close()
	l.must(m.Verify(l.Context()))
	if got := l.names(m.Dir); got != want || m.Format != format {
		l.Errorf("it is %s with %s, want %s with %s", m.Format, got, format, want)
	}
}

// refused checks the error, and that nothing is left.
func (l *lab) refused(err error, phrases ...string) {
	l.Helper()
	fixture.Fails(l, err, phrases...)
	if left := l.names(l.Store.dir) + l.names(l.Store.dir+"/"+workDir); left != workDir && left != "" {
		l.Errorf("the store holds %s", left)
	}
}
