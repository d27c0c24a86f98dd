package energy

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cordon/hlmbridge"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

// site has a workspace at projects/p, and model code at code. An entry "NAME -> TARGET" is a link.
func site(t *testing.T, config string, entries ...string) (Workbench, string) {
	dir := testenv.TempDir(t)
	for _, entry := range append(entries, "projects/p/model.pt", "user/.profile", "code/hlm3_model.py", "code/model.py", "code/data_utils.py", "tokenizer.json") {
		name, to, isLink := strings.Cut(entry, " -> ")
		fixture.Must(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o700))
		if isLink {
			fixture.Must(t, os.Symlink(dir+"/"+to, dir+"/"+name))
		} else {
			fixture.Must(t, os.WriteFile(dir+"/"+name, []byte(name), 0o600))
		}
	}
	config = strings.ReplaceAll(config, "DIR", dir)
	fixture.Must(t, errors.Join(os.Mkdir(dir+"/home", 0o700), os.WriteFile(dir+"/home/config.toml", []byte(config), 0o600)))
	t.Setenv("HOME", dir+"/user")
	t.Setenv("CORDON_POLICY", "")
	r := runner.New(runner.Config{Home: dir + "/home", Workspace: dir + "/projects/p", Dir: dir + "/projects/p"})
	t.Cleanup(func() { fixture.Must(t, r.Close()) })
	b, err := hlmbridge.Open(r, Kind, hlmbridge.Options{})
	fixture.Must(t, err)
	return Workbench{b}, dir
}

func TestACheckpointHasOneName(t *testing.T) {
	w, dir := site(t, "[paths]\nhidden = ['secret.pt']\n", "projects/p/a/b/m.pt", "projects/p/secret.pt", "projects/p/deep -> projects/p/a/b",
		"projects/p/peek.pt -> projects/p/secret.pt", "projects/p/out.pt -> tokenizer.json", "door -> projects/p")
	fixture.Must(t, syscall.Mkfifo(dir+"/projects/p/pipe.pt", 0o600))
	for _, name := range []string{"a/b/m.pt", "./a//b/m.pt", "deep/m.pt", "deep/../b/m.pt", "../p/a/b/m.pt", dir + "/door/deep/m.pt"} {
		src, err := w.source(t.Context(), nil, name)
		fixture.Must(t, err)
		if src.Close(); src.subject != "a/b/m.pt" {
			t.Errorf("%s is named %s", name, src.subject)
		}
	}
	for name, phrase := range map[string]string{
		"secret.pt": "hidden", "peek.pt": "hidden", "out.pt": "leads outside the workspace; copy it", "pipe.pt": "a pipe", "a": "a directory", "none.pt": "does not exist",
	} {
		_, err := w.source(t.Context(), nil, name)
		fixture.Fails(t, err, phrase)
	}
}

func TestASourceThatIsWrittenMeanwhileIsRefused(t *testing.T) {
	w, dir := site(t, "")
	turn, err := w.Lock(t.Context(), hlmbridge.Refuse)
	fixture.Must(t, err)
	defer turn.Close()
	src, err := w.source(t.Context(), turn, "model.pt")
	fixture.Must(t, err)
	defer src.Close()
	draft, err := turn.Draft()
	fixture.Must(t, err)
	fixture.Must(t, os.WriteFile(dir+"/projects/p/model.pt", []byte("the weights of the next step of training"), 0o600))
	_, err = src.snapshot(t.Context(), draft)
	fixture.Fails(t, err, "model.pt changed while it was copied")
}

func TestANameIsSpeltAsItsDirectoryHasIt(t *testing.T) {
	_, dir := site(t, "", "Models/Caf\u00e9.pt")
	if got := asStored(dir, "models/cafe\u0301.PT"); got != "Models/Caf\u00e9.pt" {
		t.Errorf("got %q", got)
	}
}

func TestCodeThatAStepCouldChooseIsRefused(t *testing.T) {
	w, dir := site(t, "", "projects/p/code/model.py", "projects/p/out -> code", "in -> projects/p/code", "through -> projects/p/out",
		"projects/p/t.json -> tokenizer.json", "linked/model.py -> projects/p/code/model.py", "bare/model.py")
	for name, phrase := range map[string]string{
		"projects/p/code": "in the workspace", "projects/p/out": "in the workspace", "in": "in the workspace", "through": "in the workspace",
		"linked": "model.py depends on", "projects": "holds the workspace", "user": "your home directory", "home": "Cordon's home",
		"bare": "lacks hlm3_model.py", "none": "does not exist", "tokenizer.json": "not a directory",
	} {
		_, err := packCode(t.Context(), w.Setting, dir+"/"+name)
		fixture.Fails(t, err, phrase)
	}
	for name, phrase := range map[string]string{
		"projects/p/model.pt": "in the workspace", "projects/p/t.json": "in the workspace", "home/config.toml": "Cordon's home", "code": "not a regular file",
	} {
		_, err := readTokenizer(w.Setting, dir+"/"+name)
		fixture.Fails(t, err, phrase)
	}
}

func TestOnlySourcesArePacked(t *testing.T) {
	w, dir := site(t, "", "code/model.pyc", "code/__pycache__/model.cpython-312.pyc", "code/weights.pt", "code/.git/x.py", "code/env/pyvenv.cfg",
		"code/env/site.py", "code/parts/a/one.py", "code/parts/two.py", "code/shared.py -> tokenizer.json", "code/project -> projects/p")
	packed, err := packCode(t.Context(), w.Setting, dir+"/code")
	fixture.Must(t, err)
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	fixture.Must(t, err)
	var names []string
	for _, file := range archive.File {
		names = append(names, file.Name)
	}
	want := []string{"data_utils.py", "hlm3_model.py", "model.py", "parts/", "parts/a/", "parts/a/one.py", "parts/two.py", "shared.py"}
	if !slices.Equal(names, want) {
		t.Errorf("got %q", names)
	}
}

func TestASuiteBindsItsCodeAndTokenizer(t *testing.T) {
	w, dir := site(t, "[energy]\nmodel_code = 'DIR/code'\ntokenizer = 'DIR/tokenizer.json'\n", "other.json")
	turn, err := w.Lock(t.Context(), hlmbridge.Refuse)
	fixture.Must(t, err)
	defer turn.Close()
	bound := func(text string, model Model) Inputs {
		suite, err := ParseSuite(text)
		fixture.Must(t, err)
		draft, err := turn.Draft()
		fixture.Must(t, err)
		var b Behavior
		_, err = w.addSuite(t.Context(), draft, &b, suite, model, nil)
		fixture.Must(t, err)
		return b.Inputs
	}
	first := bound(suiteOf(0), Model{})
	if again := bound(`{"max_control_loss_increase": 0.1, `+suiteOf(0)[1:], Model{}); again != first {
		t.Errorf("%v became %v", first, again)
	}
	fixture.Must(t, os.WriteFile(dir+"/code/model.py", []byte("changed"), 0o600))
	other := bound(suiteOf(1), Model{Tokenizer: dir + "/other.json"})
	if other.SuiteDigest == first.SuiteDigest || other.ModelCodeDigest == first.ModelCodeDigest || other.TokenizerDigest == first.TokenizerDigest {
		t.Errorf("%v shares a digest with %v", other, first)
	}
	_, err = w.addSuite(t.Context(), nil, nil, nil, Model{Code: dir + "/code"}, nil)
	fixture.Fails(t, err, "serve only to run a suite")
	_, err = w.addSuite(t.Context(), nil, nil, &Suite{}, Model{}, nil)
	fixture.Fails(t, err, "2 to 20 cases")
}
