package tools_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"cordon/internal/journal"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/tools"
	"cordon/internal/workspace"
	"cordon/runner"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/cordon-init")) }

// conversation is a session in a repository whose checks, which are trusted, look for the files "one" and "two".
type conversation struct {
	*testing.T
	*tools.Session
	runner *runner.Runner
	dir    string
}

func begin(t *testing.T, config tools.Config) conversation {
	testenv.NeedNamespaces(t)
	dir := testenv.TempDir(t)
	t.Setenv("HOME", dir+"/user")
	t.Setenv("CORDON_POLICY", "")
	setUp := exec.Command("sh", "-ec", `git init -q p; cd p; mkdir .cordon; echo ignored > .gitignore; echo 'version = 1' > .cordon/verifiers.toml
		for id in one two; do printf '[[checks]]\nid = "%s"\ncommand = ["cat", "%s"]\n' $id $id >> .cordon/verifiers.toml; done`)
	setUp.Dir = dir
	fixture.Must(t, setUp.Run())
	r := runner.New(runner.Config{Init: filepath.Join(testenv.Bin(), "cordon-init"), Home: dir + "/home", Dir: dir + "/p", Builder: fixture.Builder{}})
	s, err := r.Setting()
	fixture.Must(t, err)
	fixture.Must(t, workspace.Update(s.Home, s.Workspace.Root, func(state *workspace.State) error { state.Trusted = s.Policy.Project.Digest; return nil }))
	config.Runner, config.Mode, config.Tools = r, tools.FullAuto, append(config.Tools, append(tools.Steps(), tools.AskUser())...)
	session, err := tools.Open(t.Context(), config)
	fixture.Must(t, err)
	t.Cleanup(func() { _, _ = session.Close(); _ = r.Close() })
	return conversation{t, session, r, dir}
}

func (c conversation) call(want journal.Outcome, name, arguments string) tools.Result {
	c.Helper()
	result, err := c.Call(c.Context(), tools.Request{Name: name, Arguments: []byte(arguments)})
	if err != nil || result.Outcome != want {
		c.Fatalf("%s %s: %+v, %v", name, arguments, result, err)
	}
	return result
}

func (c conversation) shell(command string) tools.Result {
	c.Helper()
	return c.call(journal.Succeeded, "shell", `{"command": "`+command+`"}`)
}

func (c conversation) stands(want, when string) {
	c.Helper()
	if standing, err := c.Standing(c.Context()); err != nil || fmt.Sprint(standing) != want {
		c.Errorf("%s: the contract says %v (%v), want %s", when, standing, err, want)
	}
}

func TestFinishContract(t *testing.T) {
	for name, stage := range map[string]string{"workspace": "", "stage": runner.StageNew} {
		t.Run(name, func(t *testing.T) {
			c := begin(t, tools.Config{Stage: stage})
			c.shell("ls; touch ignored")
			c.stands("{unchanged [] [] }", "with no source changed")
			c.shell("touch one")
			c.stands("{unverified [] [] }", "after a change")
			c.call(journal.Failed, "limitation", `{"scope": " ", "reason": "other"}`)
			c.stands("{unverified [] [] }", "after a limitation that was rejected")
			c.call(journal.Failed, "verify", `{}`)
			c.call(journal.Succeeded, "verify", `{"ids": ["one"]}`)
			c.stands("{unverified [two] [] }", "with one check passed and one failed")
			c.shell("touch two")
			c.call(journal.Succeeded, "verify", `{}`)
			c.shell("echo late > two")
			c.stands("{unverified [] [] }", "after a change that followed the pass")
			c.call(journal.Succeeded, "limitation", `{"scope": "two", "reason": "other"}`)
			c.shell("echo later > two")
			c.stands("{unverified [] [] }", "after a change that followed the limitation")
			c.call(journal.Succeeded, "verify", `{}`)
			c.shell("git add . && git -c user.name=a -c user.email=a@example.test commit -qm all")
			c.stands("{passed [] [] }", "after a pass and a commit")
			fixture.Must(t, os.WriteFile(c.dir+"/p/users", nil, 0o644))
			c.shell("true")
			c.stands("{unchanged [] [] }", "after the user's own edit")
			c.shell("echo again > one")
			c.call(journal.Succeeded, "verify", `{"ids": ["one"]}`)
			c.stands("{passed [] [two] }", "after some of the checks")
			c.shell("rm two")
			c.call(journal.Failed, "verify", `{}`)
			c.call(journal.Succeeded, "limitation", `{"scope": "all", "reason": "other"}`)
			c.stands("{limitation [two] [] all}", "after a limitation over a failure")
		})
	}
}

func TestACutHidesNoCredential(t *testing.T) {
	c := begin(t, tools.Config{})
	token, filler := "gh"+"p_x7Kq2mVn9RtB4wLc8YhD3sZf6JpA1uGe5NiO", strings.Repeat("y\n", 60_000)
	for name, text := range map[string]string{
		"head": strings.Repeat("x", 8152) + " " + token + "\n" + filler, "tail": filler + token + "\n" + strings.Repeat("z", 24538),
	} {
		fixture.Must(t, os.WriteFile(c.dir+"/p/"+name, []byte(text), 0o644))
		if result := c.shell("cat " + name); !result.Withheld {
			t.Errorf("the %s was shown: %t", name, strings.Contains(result.Text, token[4:30]))
		}
	}
}

func TestGitWritesTakeTurns(t *testing.T) {
	c := begin(t, tools.Config{})
	var all sync.WaitGroup
	for i := range 4 {
		all.Go(func() {
			command := fmt.Sprintf(`{"command": "touch %d; git add %[1]d; git -c user.name=a -c user.email=a@example.test commit -qm x"}`, i)
			if result, err := c.Call(t.Context(), tools.Request{Name: "shell", Arguments: []byte(command)}); result.Failed || err != nil {
				t.Errorf("%s (%v)", result.Text, err)
			}
		})
	}
	if all.Wait(); !strings.HasPrefix(c.shell("git rev-list --count HEAD").Text, "4\n") {
		t.Error("a commit is missing")
	}
}

func TestAFileIsSetAsideOnce(t *testing.T) {
	c := begin(t, tools.Config{})
	c.shell("mkdir .vscode; echo x > .vscode/settings.json")
	if listed := c.shell("ls .vscode").Text; !strings.HasPrefix(listed, "settings.json.cordon-held\n") {
		t.Errorf("it has %s", listed)
	}
}

func TestAHeldNameSheltersNothing(t *testing.T) {
	c := begin(t, tools.Config{})
	c.shell("mkdir .idea; touch .idea/x")
	fixture.Must(t, os.RemoveAll(c.dir+"/p/.idea"))
	if told := c.shell("mkdir .idea; ln -s .. .idea/x.cordon-held").Text; !strings.Contains(told, "x.cordon-held appeared") {
		t.Errorf("a link took a held file's place: %s", told)
	}
	told := c.shell("mkdir -p .claude/skills/x.cordon-held; echo x | tee .claude/skills/x.cordon-held/SKILL.md > .claude/hook.cordon-held").Text
	if _, err := os.Stat(c.dir + "/p/.claude/skills/x.cordon-held/SKILL.md"); err == nil || !strings.Contains(told, "hook.cordon-held appeared") {
		t.Errorf("the skill stayed (%v), or the hook was not reported: %s", err, told)
	}
}

func TestAStagedSessionKeepsItsBox(t *testing.T) {
	c := begin(t, tools.Config{Stage: runner.StageNew})
	c.shell("touch staged /tmp/kept; sleep 600 & echo $! > /tmp/pid")
	c.shell("git add staged")
	if result := c.shell("ls staged /tmp/kept && kill -0 $(cat /tmp/pid)"); len(result.Notices) > 0 {
		t.Errorf("notices: %q", result.Notices)
	}
	if result := c.call(journal.Failed, "git", `{"args": ["log", "--all", "--output=.git/written"]}`); !strings.Contains(result.Text, "Read-only") {
		t.Errorf("a read wrote the stage's Git directory: %s", result.Text)
	}
	undo, err := c.Close()
	if _, absent := os.Stat(c.dir + "/p/staged"); err != nil || absent == nil || undo != "" {
		t.Fatalf("the workspace was written, or: %q, %v", undo, err)
	}
	info, err := c.runner.FindStage(t.Context(), c.State().Stage, true)
	fixture.Must(t, err)
	_, err = c.runner.ApplyStage(t.Context(), info, runner.Applying{})
	fixture.Must(t, err)
	_, err = os.Stat(c.dir + "/p/staged")
	fixture.Must(t, err)
	_, err = tools.Open(t.Context(), tools.Config{Runner: c.runner, Mode: tools.FullAuto, State: c.State()})
	fixture.Fails(t, err, "takes no more steps")
}

type nothing struct{}

func (nothing) Text() string { return "done" }

// probe is a tool whose effect is do.
func probe(do func()) tools.Tool {
	return tools.Define(tools.Spec{Name: "probe"}, func(ctx context.Context, c *tools.Call, _ struct{}) (nothing, error) {
		return nothing{}, c.Act(ctx, tools.Action{}, func() error { do(); return nil })
	})
}

func TestEveryCallIsRecordedFirst(t *testing.T) {
	var c conversation
	newest := func() journal.Record {
		records, err := c.runner.Operations(t.Context(), 1)
		fixture.Must(t, err)
		return records[0]
	}
	var during journal.Record
	c = begin(t, tools.Config{Tools: []tools.Tool{probe(func() { during = newest() })}})
	if result := c.call(journal.Succeeded, "probe", ""); during.ID != result.Receipt || during.Outcome != journal.Running || during.Session != c.ID() {
		t.Errorf("during the call, the journal had %+v", during)
	}
	for name, arguments := range map[string]string{"made up by a model": "{}", "shell": `{"command": "tr`, "git": `["status"]`} {
		if result := c.call(journal.Failed, name, arguments); !result.Failed || newest().ID != result.Receipt || strings.Contains(newest().Kind, "model") {
			t.Errorf("%s gave %+v, and the record %+v", name, result, newest())
		}
	}
}

func TestWhatCannotBeRecordedIsUncertain(t *testing.T) {
	var c conversation
	effects := 0
	c = begin(t, tools.Config{Tools: []tools.Tool{probe(func() {
		effects++
		db, err := sql.Open("sqlite", c.dir+"/home/journal.sqlite")
		fixture.Must(t, err)
		_, err = db.Exec("ALTER TABLE operations RENAME TO gone")
		fixture.Must(t, errors.Join(err, db.Close()))
	})}})
	for _, request := range []tools.Request{
		{Name: "probe"}, {Name: "probe"}, {Name: "verify"}, {Name: "shell", Arguments: []byte(`{"command": "touch ran"}`)}, {Name: "shell"},
	} {
		result, err := c.Call(t.Context(), request)
		if !errors.Is(err, tools.ErrUncertain) || !result.Failed || !strings.Contains(result.Text, "uncertain") {
			t.Errorf("%s gave %+v, %v", request.Name, result, err)
		}
	}
	if _, err := os.Stat(c.dir + "/p/ran"); effects != 1 || err == nil {
		t.Errorf("a call took effect with no record")
	}
}

func TestAStepWithNoRoomInTheHomeIsUncertain(t *testing.T) {
	c := begin(t, tools.Config{})
	c.shell("git status")
	fixture.Must(t, errors.Join(c.runner.Close(), os.RemoveAll(c.dir+"/home/steps"), os.WriteFile(c.dir+"/home/steps", nil, 0o600),
		os.WriteFile(c.dir+"/home/journal.sqlite", []byte("damaged"), 0o600)))
	if result, err := c.Call(t.Context(), tools.Request{Name: "git", Arguments: []byte(`{"args": ["status"]}`)}); !errors.Is(err, tools.ErrUncertain) {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAnAnswerDoesNotOutlastItsPolicy(t *testing.T) {
	var c conversation
	rule := func(decision string) error {
		return os.WriteFile(c.dir+"/home/config.toml", []byte("[[commands]]\nmatch = ['touch']\ndecision = '"+decision+"'"), 0o600)
	}
	c = begin(t, tools.Config{User: tools.User{Approve: func(context.Context, tools.Approval) (bool, error) { return true, rule("deny") }}})
	fixture.Must(t, rule("ask"))
	c.call(journal.Denied, "shell", `{"command": "touch ran"}`)
}

func TestTheUsersDecisionStands(t *testing.T) {
	const question = `{"question": "Which?", "options": ["tabs", "spaces"], "key": "indent"}`
	begin(t, tools.Config{}).call(journal.Denied, "ask_user", question)
	c := begin(t, tools.Config{User: tools.User{Answer: func(_ context.Context, _ string, options []string) (string, error) { return options[0], nil }}})
	if result := c.call(journal.Succeeded, "ask_user", question); result.Text != "tabs" {
		t.Errorf("the answer was %q", result.Text)
	}
	c.call(journal.Denied, "decide", `{"key": "indent", "value": "spaces", "alternatives": ["tabs"], "rationale": "taste"}`)
	message := c.shell("git -c user.name=a -c user.email=a@example.test commit -qm x --allow-empty && git log --format=%B").Text
	if !strings.Contains(message, "Cordon-Decision: "+c.ID()+"/indent\n") {
		t.Errorf("the commit says %q", message)
	}
}

// No mode need ask about what the kernel will refuse.
func TestARoleIsNotAskedAboutWhatItCannotDo(t *testing.T) {
	c := begin(t, tools.Config{})
	own, err := c.runner.ForkStage(t.Context(), "")
	fixture.Must(t, err)
	for _, role := range []struct {
		mode    tools.Mode
		stage   string
		write   []string
		command string
	}{{tools.Suggest, "", nil, "touch one"}, {tools.AutoEdit, own, []string{"."}, "git add .gitignore"}} {
		confined, err := c.runner.Confine(runner.Confinement{Write: role.write})
		fixture.Must(t, err)
		session, err := tools.Open(t.Context(), tools.Config{Runner: confined, Mode: role.mode, Stage: role.stage, Tools: tools.Steps()})
		fixture.Must(t, err)
		result := conversation{T: t, Session: session}.call(journal.Failed, "shell", `{"command": "`+role.command+`"}`)
		if !strings.Contains(result.Text, "Read-only file system") || !strings.Contains(result.Text, "this role can") {
			t.Errorf("%s: %s", role.command, result.Text)
		}
		_, err = session.Close()
		fixture.Must(t, err)
	}
}
