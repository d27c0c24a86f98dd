package files_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"cordon/internal/journal"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/tools"
	"cordon/internal/tools/files"
	"cordon/runner"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/...")) }

func TestAsOrdinaryUser(t *testing.T) { testenv.RepeatAsOrdinaryUser(t) }

type args = map[string]any

// project is a repository in dir/p, beside dir/outside, with a session on it.
type project struct {
	*testing.T
	dir     string
	session *tools.Session
}

func newProject(t *testing.T, config, script string) *project {
	p := &project{T: t, dir: testenv.TempDir(t)}
	t.Setenv("HOME", p.dir+"/user")
	t.Setenv("CORDON_HOME", p.dir+"/home")
	t.Setenv("CORDON_POLICY", "")
	t.Setenv("PATH", testenv.Bin()+":"+os.Getenv("PATH"))
	fixture.Must(t, os.Mkdir(p.dir+"/p", 0o755))
	p.sh("git init -q; mkdir ../home ../outside; echo SECRET > ../outside/f; " + script)
	fixture.Must(t, os.WriteFile(p.dir+"/home/config.toml", []byte(config), 0o600))
	p.open(tools.Config{Mode: tools.AutoEdit})
	return p
}

func (p *project) open(config tools.Config, role ...runner.Confinement) {
	r := runner.New(runner.Config{Init: testenv.Bin() + "/cordon-init", Programs: []string{p.dir + "/p/bin/cordon"}, Dir: p.dir + "/p", Builder: fixture.Builder{}})
	config.Runner, config.Tools = r, append(files.All(), files.Artifact())
	if len(role) > 0 {
		if config.Runner, _ = r.Confine(role[0]); config.Stage == "fork" {
			config.Stage, _ = r.ForkStage(p.Context(), "")
		}
	}
	s, err := tools.Open(p.Context(), config)
	fixture.Must(p, err)
	p.session = s
	p.Cleanup(func() {
		_, _ = s.Close() // checkpoints have tests of their own
		fixture.Must(p, r.Close())
	})
}

func (p *project) sh(script string) string {
	p.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = p.dir + "/p"
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (p *project) prints(script, want string) {
	p.Helper()
	if got := p.sh(script); got != want {
		p.Errorf("%s printed %q, want %q", script, got, want)
	}
}

func (p *project) callIn(ctx context.Context, tool string, in args) tools.Result {
	data, _ := json.Marshal(in)
	result, err := p.session.Call(ctx, tools.Request{Name: tool, Arguments: data})
	if err != nil {
		p.Error(err)
	}
	if strings.Contains(result.Text+string(result.Data), "SECRET") {
		p.Errorf("%s %v leaked: %s", tool, in, result.Text)
	}
	return result
}

func (p *project) call(tool string, in args) tools.Result { return p.callIn(p.Context(), tool, in) }

func (p *project) expect(outcome journal.Outcome, tool string, in args, phrase string) tools.Result {
	p.Helper()
	result := p.call(tool, in)
	if result.Outcome != outcome || !strings.Contains(result.Text, phrase) {
		p.Errorf("%s %.200v: %s: %.300q; want %s with %q", tool, in, result.Outcome, result.Text, outcome, phrase)
	}
	return result
}

func (p *project) says(tool string, in args, want string) {
	p.Helper()
	if got := p.expect(journal.Succeeded, tool, in, "").Text; got != want {
		p.Errorf("%s %v: %q, want %q", tool, in, got, want)
	}
}

func put(path string) args { return args{"path": path, "content": "new\n"} }

func TestReading(t *testing.T) {
	p := newProject(t, "", `mkdir d; printf 'a\nb\nc' > d/f; printf '\357\273\277a\r\nb\r\n' > dos; printf 'caf\351\n' > latin; printf 'a\0b' > bin
		: > empty; mkfifo pipe; seq -f %0100g 5000 > long; head -c 200000 /dev/zero | tr '\0' x > wide; ln -s d/f link; ln -s "$PWD/d" abs; ln -s p ../alias; ln -s loop loop`)
	for _, path := range []string{"d/f", "./d//f", "link", "abs/f", "abs/../d/f", "../p/d/f", p.dir + "/p/d/f", p.dir + "/alias/link"} {
		p.says("read_file", args{"path": path}, "     1\ta\n     2\tb\n     3\tc\n")
	}
	p.says("read_file", args{"path": "d/f", "offset": 2, "limit": 1}, "     2\tb\n[there is more; call again with offset 3]\n")
	p.says("read_file", args{"path": "d/f", "offset": 9}, "[offset is past the end, which is at 3]\n")
	p.says("read_file", args{"path": "dos"}, "     1\ta\n     2\tb\n[lines end in CRLF, which edit_file keeps]\n")
	p.says("read_file", args{"path": "empty"}, "[it is empty]\n")
	p.says("read_file", args{"path": ".", "limit": 4}, ".git/ (cannot be read)\nabs -> "+p.dir+"/p/d\nbin\nd/\n[there is more; call again with offset 5]\n")
	p.expect(journal.Succeeded, "read_file", args{"path": "latin"}, "not UTF-8")
	for path, phrase := range map[string]string{"bin": "binary", "pipe": "a pipe", "none": "no such file", "d/f/g": "not a directory", "loop": "too many levels", "a\x00": "zero byte"} {
		p.expect(journal.Failed, "read_file", args{"path": path}, phrase)
	}
	if text := p.expect(journal.Succeeded, "read_file", args{"path": "wide"}, "is cut").Text; len(text) > 51_000 {
		t.Errorf("one line gave %d bytes", len(text))
	}
	var all string
	for offset := 1; offset != 0; {
		var page struct {
			Content string
			Next    int `json:"next_offset"`
		}
		result := p.call("read_file", args{"path": "long", "offset": offset})
		if fixture.Must(t, json.Unmarshal(result.Data, &page)); len(result.Text) > 51_000 {
			t.Errorf("a page has %d bytes", len(result.Text))
		}
		all, offset = all+page.Content, page.Next
	}
	if all != p.sh("cat long") {
		t.Error("the pages do not add up to the file")
	}
}

func TestWriting(t *testing.T) {
	p := newProject(t, "", `echo old > run; chmod 750 run; ln ../outside/f hard; ln -s run link; ln -s made/later dangling; mkfifo pipe; mkdir d
		echo old > sealed; chmod 444 sealed; printf 'caf\351\n' > latin; printf 'a\0b' > bin; if [ "$(id -u)" = 0 ]; then chown -hR 1234:1234 .; fi`)
	for _, path := range []string{"a/b/c", "link", "hard", "dangling"} {
		p.expect(journal.Succeeded, "write_file", put(path), "4 bytes")
	}
	p.prints("cat a/b/c run hard made/later ../outside/f; stat -c %a run; readlink link", "new\nnew\nnew\nnew\nSECRET\n750\nrun\n")
	p.prints("stat -c %u:%g . a a/b/c run | sort -u | wc -l", "1\n")
	for path, phrase := range map[string]string{"pipe": "a pipe", "d": "a directory", "": "a directory", "e/": "slash", "sealed": "read-only", "run/x": "not a directory",
		"e/" + strings.Repeat("x", 300): "too long"} {
		p.expect(journal.Failed, "write_file", put(path), phrase)
	}
	p.expect(journal.Failed, "write_file", args{"path": "latin", "content": "caf\ufffd"}, "not UTF-8")
	for path, phrase := range map[string]string{"latin": "not UTF-8", "bin": "binary", "none": "no such file"} {
		p.expect(journal.Failed, "edit_file", args{"path": path, "old_string": "a", "new_string": "b"}, phrase)
	}
	p.prints("find . -name '.cordon*' -o -name e; cat latin bin", "caf\xe9\na\x00b")

	p.expect(journal.Succeeded, "write_file", args{"path": "big", "content": strings.Repeat("0123456789abcde\n", 1<<20)}, "16,777,216 bytes")
	p.expect(journal.Failed, "edit_file", args{"path": "big", "old_string": "0", "new_string": strings.Repeat("0", 100), "replace_all": true}, "limit of 64 MiB")
}

func TestSearching(t *testing.T) {
	p := newProject(t, "", `mkdir -p src/deep out/sub; printf 'out/\r\n*.log\r\n' > .gitignore; echo local > .git/info/exclude; echo '!keep.log' > src/.gitignore
		for f in a.go src/b.go src/deep/c.ts src/keep.log x.log tracked.log out/sub/o out/t local; do printf 'one\nNeedle(\n' > $f; done; git add -f tracked.log out/t
		printf 'Needle\0' > bin; mkfifo pipe; ln -s ../outside out.d; ln -s ../outside/f out.f; { head -c 100000 /dev/zero | tr '\0' x; echo pin; } > wide`)
	p.says("search", args{"pattern": "^Needle", "files_only": true}, "a.go\nout/t\nsrc/b.go\nsrc/deep/c.ts\nsrc/keep.log\ntracked.log\n")
	p.says("search", args{"pattern": `needle\($`, "ignore_case": true, "glob": "*.go"}, "a.go:2:Needle(\nsrc/b.go:2:Needle(\n")
	p.says("search", args{"pattern": "one", "path": "out"}, "out/sub/o:1:one\nout/t:1:one\n")
	p.says("search", args{"pattern": "one", "path": "x.log"}, "x.log:1:one\n")
	p.says("search", args{"glob": "*.log", "include_ignored": true}, "src/keep.log\ntracked.log\nx.log\n")
	p.says("search", args{"glob": "deep/*.{ts,js}", "path": "src"}, "src/deep/c.ts\n")
	p.says("search", args{"glob": "!*.{go,log}", "path": "src"}, "src/.gitignore\nsrc/deep/c.ts\n")
	p.says("search", args{"glob": "src/**", "offset": 2, "limit": 1}, "src/b.go\n[there are more; narrow the search, or call again with offset 3]\n")
	p.says("search", args{"pattern": "pin"}, "wide:1:…"+strings.Repeat("x", 100)+"pin\n")
	p.expect(journal.Succeeded, "search", args{"pattern": "SEC.ET", "include_ignored": true}, "nothing matches")
	p.expect(journal.Failed, "search", args{"pattern": "Needle("}, "backslash")
	p.expect(journal.Failed, "search", args{"glob": "../*"}, "within the workspace")
	p.expect(journal.Failed, "search", args{"pattern": "x", "path": "pipe"}, "a pipe")

	p.sh(`head -c 60000000 /dev/zero | tr '\0' x > wide`) // this search would take many minutes
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	slow := args{"pattern": "(x?){1000}[yz]|Needle"}
	if result := p.callIn(ctx, "search", slow); result.Outcome != journal.Cancelled {
		t.Errorf("%s: %s", result.Outcome, result.Text)
	}
	defer func(usual time.Duration) { *files.SearchTime = usual }(*files.SearchTime)
	*files.SearchTime = 2 * time.Second
	p.expect(journal.Succeeded, "search", slow, "tracked.log:2:Needle(\n[the search stopped after 2s, at wide;")
}

func TestPartOfAPrivateKey(t *testing.T) {
	body := make([]byte, 1200)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	key := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: body}))
	middle := strings.Split(key, "\n")[12]
	p := newProject(t, "", "")
	fixture.Must(t, os.WriteFile(p.dir+"/p/key", []byte("before\n"+key+"after\n"), 0o600))
	fixture.Must(t, os.WriteFile(p.dir+"/p/key.json", []byte(strconv.Quote(key)), 0o600))
	p.expect(journal.Denied, "read_file", args{"path": "key", "offset": 10, "limit": 8}, "lines 10 to 17")
	p.says("read_file", args{"path": "key", "offset": 29}, "    29\tafter\n")
	p.says("search", args{"pattern": regexp.QuoteMeta(middle[:20])}, "[nothing matches]\n[Shield has withheld the lines of a credential in key, key.json]\n")

	fixture.Must(t, os.WriteFile(p.dir+"/home/config.toml", []byte("[shield]\nblock_credentials = false\n"), 0o600))
	p.expect(journal.Succeeded, "read_file", args{"path": "key", "offset": 10, "limit": 8}, middle)
}

func TestUndoKeepsAnEditThatTheModelBuiltOn(t *testing.T) {
	p := newProject(t, "", "echo old | tee a > b")
	p.expect(journal.Succeeded, "write_file", put("a"), "")
	p.sh("sleep 0.05; echo mine >> b; sleep 0.2")
	for _, path := range []string{"a", "b"} {
		p.expect(journal.Succeeded, "edit_file", args{"path": path, "old_string": "\n", "new_string": "!\n", "replace_all": true}, "")
	}
	_, err := p.session.Close()
	fixture.Must(t, err)
	p.prints("cordon checkpoint undo --skip > /dev/null; cat a b", "cordon: left as they are: b\nold\nold!\nmine!\n")
}

func TestArtifact(t *testing.T) {
	p := newProject(t, "", "")
	p.expect(journal.Succeeded, "artifact", args{"kind": "report", "title": "Results", "content": "Fine.", "path": "docs/r.md"}, "Created docs/r.md")
	p.expect(journal.Denied, "artifact", args{"kind": "report", "content": "x", "path": ".claude/r.md"}, "protected")
	p.open(tools.Config{Mode: tools.Plan})
	p.expect(journal.Succeeded, "artifact", args{"kind": "plan", "title": "Unused", "content": "# Plan\n"}, p.dir+"/home/artifacts/")
	p.expect(journal.Denied, "artifact", args{"kind": "plan", "content": "x", "path": "PLAN.md"}, "plan mode")
	p.expect(journal.Failed, "artifact", args{"kind": "../x", "content": "x"}, "do not fit")
	p.prints("ls; cat docs/r.md ../home/artifacts/*/*-plan.md", "docs\n# Results\n\nFine.\n# Plan\n")
}
