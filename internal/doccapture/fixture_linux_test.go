package doccapture_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"cordon/internal/doccapture"
	"cordon/internal/provider/providertest"
	"cordon/internal/reason"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
	"cordon/runner"
)

type (
	object = map[string]any
	reply  = providertest.Reply
)

// token is in two parts, so that no scanner takes this file for a leak.
const token = "ghp_" + "k3Jd8Zq1Lm9Xw4Tb7Rn2Vc6Hy5Pf0Gs8Ae1U"

const usualFiles = `git init -q; mkdir src docs other ../home
printf 'package src\n\nconst Retries = 5\n' > src/a.go
printf 'package src // sibling\n' > src/b.go
printf 'package other // apart\n' > other/c.go
printf '# Guide\n\nIt retries 3 times.\n' > docs/guide.md
printf '# Project\n' > README.md
`

// project is a repository, with a model that follows a script.
type project struct {
	*testing.T
	dir     string
	server  *providertest.Server
	options doccapture.Options
	mode    string
}

func newProject(t *testing.T, config, script string, replies ...reply) *project {
	p := &project{T: t, dir: testenv.TempDir(t), server: providertest.Start(t, replies...), mode: "auto-edit"}
	t.Setenv("HOME", p.dir+"/user")
	t.Setenv("CORDON_HOME", p.dir+"/home")
	t.Setenv("CORDON_POLICY", "")
	t.Setenv("OLLAMA_HOST", p.server.URL)
	fixture.Must(t, os.Mkdir(p.dir+"/p", 0o755))
	p.sh(usualFiles + script)
	fixture.Must(t, os.WriteFile(p.dir+"/home/config.toml", []byte("agent.context_tokens = 100000\n"+config), 0o600))
	p.options = doccapture.Options{Paths: []string{"src/a.go"}, Notify: func(string) {}, Progress: func(string) {}}
	return p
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

func (p *project) run() (doccapture.Result, error) {
	p.options.Runner = runner.New(runner.Config{Dir: p.dir + "/p", Flags: policy.Flags{Model: "ollama/scripted", Mode: p.mode}})
	defer p.options.Runner.Close()
	return doccapture.Run(p.Context(), p.options)
}

func (p *project) succeeds() doccapture.Result {
	p.Helper()
	result, err := p.run()
	fixture.Must(p, err)
	return result
}

func (p *project) state() string {
	return p.sh("find . -name .git -prune -o -print -type f -exec cksum {} ';' | sort")
}

// refuses also checks that the workspace is as it was.
func (p *project) refuses(code reason.Code, message string) {
	p.Helper()
	before := p.state()
	if result, err := p.run(); result.Reason != code || !strings.Contains(result.Error, message) {
		p.Errorf("wanted %s with %q, and got: %v", code, message, err)
	}
	p.equal(p.state(), before)
}

func (p *project) equal(got, want any) {
	p.Helper()
	if got != want {
		p.Errorf("got %#v, and wanted %#v", got, want)
	}
}

// sent is all that the provider got.
func (p *project) sent() (bodies string) {
	for _, request := range p.server.Requests() {
		bodies += request.Body
	}
	return bodies
}

func call(tool string, paths ...string) (r reply) {
	for _, path := range paths {
		r.Calls = append(r.Calls, providertest.Call{Name: tool, Arguments: object{"path": path}})
	}
	return r
}

func cite(source string, start, end int, quote string) object {
	citation := object{"source": source, "start_line": start, "end_line": end, "quote": quote}
	return object{"findings": []object{{"claim": "It retries five times.", "status": "observed", "citations": []object{citation}}}}
}

func edit(path, old, replacement string) object {
	return object{"edits": []object{{"path": path, "findings": []int{0}, "replacements": []object{{"old": old, "new": replacement}}}}}
}

func create(path, content string) object {
	return object{"creates": []object{{"path": path, "content": content, "findings": []int{0}}}}
}

// propose has a sound finding, unless a part replaces it.
func propose(parts ...object) reply {
	all := cite("src/a.go", 3, 3, "Retries = 5")
	for _, part := range parts {
		for key, value := range part {
			all[key] = value
		}
	}
	text, _ := json.Marshal(all)
	return reply{Text: string(text)}
}
