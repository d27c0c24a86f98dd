package skill_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"cordon/internal/skills"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/tools"
	"cordon/internal/tools/skill"
	"cordon/runner"
)

const key = "the-key-of-a-provider"

// project has the skills one, two and manual installed.
type project struct {
	*testing.T
	runner  *runner.Runner
	setting *runner.Setting
	session *tools.Session
	asked   int
	agrees  bool
}

func newProject(t *testing.T) *project {
	dir := testenv.TempDir(t)
	t.Setenv("HOME", dir+"/user")
	t.Setenv("CORDON_HOME", dir+"/home")
	t.Setenv("CORDON_POLICY", "")
	fixture.Must(t, os.Mkdir(dir+"/p", 0o755))
	p := &project{T: t, runner: runner.New(runner.Config{Workspace: dir + "/p", Dir: dir + "/p"})}
	t.Cleanup(func() { fixture.Must(t, p.runner.Close()) })
	var err error
	p.setting, err = p.runner.Setting()
	fixture.Must(t, err)
	p.install("one", "description: First", "BODY")
	p.install("two", "description: Uses "+key, "BODY")
	p.install("manual", "description: Third\ndisable-model-invocation: true", "BODY")
	return p
}

func (p *project) install(name, front, body string) {
	dir := testenv.TempDir(p.T) + "/" + name
	fixture.Must(p, os.Mkdir(dir, 0o700))
	for file, text := range map[string]string{"SKILL.md": fmt.Sprintf("---\nname: %s\n%s\n---\n%s", name, front, body), "wide": "a语b", "yaml": "  - a\r\n  - b\r\n", "secret": "a " + key, "binary": "\x00"} {
		fixture.Must(p, os.WriteFile(dir+"/"+file, []byte(text), 0o600))
	}
	catalog, err := skills.OpenCatalog(p.Context(), p.runner, p.setting, dir)
	fixture.Must(p, err)
	found, _, err := catalog.Read(p.Context(), name)
	fixture.Must(p, err)
	fixture.Must(p, skills.StoreOf(p.setting).Install(p.Context(), skills.Workspace, found, dir))
}

func (p *project) open(mode tools.Mode, g skill.Grant) (description string) {
	all, err := skill.Tools(p.Context(), p.setting, g, func(string) {}, key)
	fixture.Must(p, err)
	p.asked = 0
	p.session, err = tools.Open(p.Context(), tools.Config{
		Runner: p.runner, Mode: mode, Tools: all, Secrets: []string{key},
		User: tools.User{Approve: func(context.Context, tools.Approval) (bool, error) {
			p.asked++
			return p.agrees, nil
		}},
	})
	fixture.Must(p, err)
	return all[0].Description
}

func (p *project) expect(action, name, more, phrase string) string {
	p.Helper()
	result, err := p.session.Call(p.Context(), tools.Request{Name: "skill", Arguments: fmt.Appendf(nil, `{"action": %q, "name": %q%s}`, action, name, more)})
	if err != nil || !strings.Contains(result.Text, phrase) {
		p.Fatalf("%s %s gives %q, %v; want %q", action, name, result.Text, err, phrase)
	}
	return result.Text
}

func TestActivationFollowsTheMode(t *testing.T) {
	p := newProject(t)
	for mode, want := range map[tools.Mode]string{tools.Plan: "said no", tools.Suggest: "said no", tools.AutoEdit: "BODY", tools.FullAuto: "BODY"} {
		p.open(mode, skill.Grant{})
		p.expect("list", "", "", "- one: First")
		p.expect("read", "one", `, "path": "SKILL.md"`, want)
		p.expect("load", "one", "", want)
		p.expect("load", "manual", "", "said no")
		p.expect("unpack", "manual", "", "said no")

		p.open(mode, skill.Grant{Names: []string{"one", "manual"}})
		p.expect("load", "one", "", "BODY")
		p.expect("load", "manual", "", "BODY")
	}

	// One yes covers that content, and no other.
	p.open(tools.Suggest, skill.Grant{})
	p.agrees = true
	p.expect("load", "one", "", "BODY")
	p.agrees = false
	p.expect("read", "one", `, "path": "wide"`, "a语b")
	p.install("one", "description: First", "NEW")
	if p.expect("load", "one", "", "said no"); p.asked != 2 {
		t.Errorf("the user was asked %d times", p.asked)
	}
}

func TestAWorkerHasOnlyItsRecipesSkills(t *testing.T) {
	p := newProject(t)
	description := p.open(tools.FullAuto, skill.Grant{Names: []string{"one"}, Only: true})
	if shown := description + p.expect("list", "", "", "one"); strings.Contains(shown, "manual") {
		t.Errorf("it sees another: %s", shown)
	}
	p.expect("load", "two", "", "your recipe gives you only these skills: one")
	p.expect("unpack", "one", "", "needs the shell tool")
	if all, err := skill.Tools(t.Context(), p.setting, skill.Grant{Only: true}, nil); err != nil || len(all) > 0 {
		t.Errorf("with no skills in its recipe, it gets %d tools, %v", len(all), err)
	}
}

func TestReading(t *testing.T) {
	p := newProject(t)
	if description := p.open(tools.AutoEdit, skill.Grant{}); strings.Contains(description, key) || !strings.Contains(description, "- two:") {
		t.Errorf("the description is %s", description)
	}
	p.expect("load", "one", "", "Its files: SKILL.md, binary, secret, wide, yaml")
	p.expect("read", "one", `, "path": "yaml"`, "  - a\n  - b\n")
	p.expect("read", "one", `, "path": "./wide", "limit": 2`, "a语\n\n[1 more bytes; go on with offset 4]")
	p.expect("read", "one", `, "path": "wide", "offset": 9`, "past the end")
	p.expect("read", "one", `, "path": "wide", "offset": -1`, "do not fit")
	p.expect("read", "one", `, "path": "binary"`, "not text")
	p.expect("read", "one", `, "path": "secret", "limit": 9`, "denied: secret")
	p.expect("read", "one", `, "path": "../pin.json"`, "skill_not_found")
	p.expect("load", "absent", "", "skill_not_installed")
	p.expect("install", "one", "", "do not fit")
}
