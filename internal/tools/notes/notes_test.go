package notes_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"cordon/internal/journal"
	"cordon/internal/memory"
	"cordon/internal/shield"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/tools"
	"cordon/internal/tools/notes"
	"cordon/policy"
	"cordon/runner"
)

const (
	wide = "[memory_access]\nwrite_global = true\nread_other_projects = true\nwrite_other_projects = true\n"
	key  = "the-key-of-a-provider"
)

type args = map[string]any

// project is a session on dir/p, whose user agrees to everything unless told otherwise.
type project struct {
	*testing.T
	dir     string
	setting *runner.Setting
	session *tools.Session
	asked   []tools.Approval
	answer  func() bool
}

func newProject(t *testing.T, mode tools.Mode, config string) *project {
	p := &project{T: t, dir: testenv.TempDir(t), answer: func() bool { return true }}
	t.Setenv("HOME", p.dir+"/user")
	t.Setenv("CORDON_HOME", p.dir+"/home")
	t.Setenv("CORDON_POLICY", "")
	fixture.Must(t, os.Mkdir(p.dir+"/p", 0o755))
	fixture.Must(t, os.Mkdir(p.dir+"/home", 0o700))
	p.configure(config)
	r := runner.New(runner.Config{Workspace: p.dir + "/p", Dir: p.dir + "/p"})
	t.Cleanup(func() { fixture.Must(t, r.Close()) })
	var err error
	p.setting, err = r.Setting()
	fixture.Must(t, err)
	p.session, err = tools.Open(t.Context(), tools.Config{
		Runner: r, Mode: mode, Tools: notes.Tools(p.setting.Policy), Secrets: []string{key},
		User: tools.User{Approve: func(_ context.Context, a tools.Approval) (bool, error) {
			p.asked = append(p.asked, a)
			return p.answer(), nil
		}},
	})
	fixture.Must(t, err)
	return p
}

func (p *project) configure(config string) {
	fixture.Must(p, os.WriteFile(p.dir+"/home/config.toml", []byte(config), 0o600))
}

// store is that of dir/name, with every right.
func (p *project) store(name string) *memory.Store {
	s, err := memory.Open(p.Context(), memory.Options{
		Home: p.setting.Home, Workspace: p.dir + "/" + name, Screen: shield.New(policy.Shield{Mode: "off"}),
		Access: policy.MemoryAccess{ReadGlobal: true, WriteGlobal: true, ReadOtherProjects: true, WriteOtherProjects: true},
	})
	fixture.Must(p, err)
	p.Cleanup(func() { fixture.Must(p, s.Close()) })
	return s
}

func (p *project) seed(s *memory.Store, text string, global bool) string {
	n, _, err := s.Add(p.Context(), memory.Draft{Text: text, Global: global, Source: memory.ByUser})
	fixture.Must(p, err)
	return n.ID
}

// everything describes each note with its links, history and count of recalls.
func (p *project) everything(s *memory.Store) (all string) {
	list, err := s.List(p.Context(), memory.Filter{AllProjects: true, States: []memory.State{memory.Current, memory.Superseded, memory.Forgotten}})
	fixture.Must(p, err)
	for _, n := range list {
		d, err := s.Show(p.Context(), n.ID)
		fixture.Must(p, err)
		all += fmt.Sprintln(d)
	}
	return all
}

func (p *project) expect(outcome journal.Outcome, tool string, in args, phrase string) tools.Result {
	p.Helper()
	p.asked = nil
	data, _ := json.Marshal(in)
	result, err := p.session.Call(p.Context(), tools.Request{Name: "memory_" + tool, Arguments: data})
	if err != nil || result.Outcome != outcome || !strings.Contains(result.Text, phrase) {
		p.Fatalf("%s %.200v: %v, %s: %.300q; want %s with %q", tool, in, err, result.Outcome, result.Text, outcome, phrase)
	}
	return result
}

func TestModes(t *testing.T) {
	for _, mode := range tools.Modes {
		t.Run(string(mode), func(t *testing.T) {
			p := newProject(t, mode, wide)
			s := p.store("p")
			own, second := p.seed(s, "own fact", false), p.seed(s, "second fact", false)
			global, foreign := p.seed(s, "global fact", true), p.seed(p.store("q"), "foreign fact", false)
			for _, c := range []struct {
				in     args
				shared bool
				shown  []string
			}{
				{args{"action": "add", "text": "new fact"}, false, []string{"new fact"}},
				{args{"action": "add", "text": "new fact", "global": true}, true, []string{"every workspace", "new fact"}},
				{args{"action": "link", "id": own[:9], "to": second, "relation": "explains"}, false, []string{own, "own fact", "second fact", "explains"}},
				{args{"action": "unlink", "id": own, "to": second}, false, []string{"own fact", "second fact"}},
				{args{"action": "link", "id": own, "to": global}, true, []string{"global fact"}},
				{args{"action": "link", "id": foreign, "to": own}, true, []string{p.dir + "/q"}},
				{args{"action": "forget", "id": second}, false, []string{"second fact"}},
				{args{"action": "restore", "id": second}, false, []string{"second fact"}},
				{args{"action": "forget", "id": foreign}, true, []string{"foreign fact"}},
				{args{"action": "supersede", "id": second, "text": "better fact"}, false, []string{"second fact", "better fact"}},
				{args{"action": "supersede", "id": global, "text": "better fact"}, true, []string{"global fact", "better fact"}},
			} {
				before := p.everything(s)
				asks := mode == tools.Suggest || mode == tools.AutoEdit && c.shared
				if p.answer = func() bool { return false }; mode == tools.Plan {
					p.expect(journal.Denied, "write", c.in, "plan mode")
				} else if asks {
					p.expect(journal.Denied, "write", c.in, "the user said no")
				}
				if p.everything(s) != before {
					t.Fatalf("%v was denied, and changed memory", c.in)
				} else if p.answer = func() bool { return true }; mode == tools.Plan {
					continue
				}
				if p.expect(journal.Succeeded, "write", c.in, ""); p.everything(s) == before || (len(p.asked) == 1) != asks {
					t.Fatalf("%v changed nothing, or asked %v", c.in, p.asked)
				}
				for _, text := range c.shown {
					if asks && !strings.Contains(p.asked[0].Summary+p.asked[0].Detail, text) {
						t.Errorf("%v did not show %q: %+v", c.in, text, p.asked[0])
					}
				}
			}

			before := p.everything(s)
			if p.expect(journal.Succeeded, "read", args{"action": "probe", "query": "own"}, "own fact"); p.everything(s) != before {
				t.Error("a probe changed memory")
			}
			p.expect(journal.Succeeded, "read", args{"action": "recall", "query": "own"}, "own fact")
			if counted := p.everything(s) != before; counted == (mode == tools.Plan) || len(p.asked) > 0 {
				t.Errorf("the recall was counted: %v, and asked %v", counted, p.asked)
			}
			if _, err := os.Stat(p.setting.Home.Checkpoints()); err == nil || p.session.State().Base != "" {
				t.Error("a note took a checkpoint, or came under the finish contract")
			}
		})
	}
}

func TestNobodyIsAskedInVain(t *testing.T) {
	p := newProject(t, tools.Suggest, "")
	s := p.store("p")
	own, global := p.seed(s, "own fact", false), p.seed(s, "global fact", true)
	before := p.everything(s)
	for _, c := range []struct {
		in      args
		outcome journal.Outcome
		phrase  string
	}{
		{args{"action": "add", "text": "x", "global": true}, journal.Denied, "write_global"},
		{args{"action": "link", "id": own, "to": global}, journal.Denied, "write_global"},
		{args{"action": "add", "text": "it is " + key}, journal.Denied, "Shield blocked"},
		{args{"action": "add", "text": strings.Repeat("x", memory.MaxNote+1)}, journal.Failed, "limit"},
		{args{"action": "add", "text": " "}, journal.Failed, "text is needed"},
		{args{"action": "add", "text": "x", "id": own}, journal.Failed, "add takes no id"},
		{args{"action": "link", "id": own}, journal.Failed, "to is needed"},
		{args{"action": "forget", "id": "none"}, journal.Failed, "no note has the id"},
	} {
		if p.expect(c.outcome, "write", c.in, c.phrase); len(p.asked) > 0 || p.everything(s) != before {
			t.Errorf("%.100v asked, or changed memory", c.in)
		}
	}
}

func TestPolicyChangesDuringTheQuestion(t *testing.T) {
	p := newProject(t, tools.Suggest, wide)
	p.answer = func() bool { p.configure(""); return true }
	p.expect(journal.Denied, "write", args{"action": "add", "text": "late", "global": true}, "policy changed")
	if all := p.everything(p.store("p")); all != "" {
		t.Error(all)
	}
}

func TestReembedAsksIfItReachesOtherScopes(t *testing.T) {
	p := newProject(t, tools.AutoEdit, wide)
	p.answer = func() bool { return false }
	p.expect(journal.Denied, "write", args{"action": "reembed"}, "the user said no")
}

func TestAQuestionNamesTheWholeID(t *testing.T) {
	p := newProject(t, tools.Suggest, "")
	id := p.seed(p.store("p"), "own fact", false)
	if p.expect(journal.Succeeded, "write", args{"action": "forget", "id": id[:1]}, ""); !strings.Contains(p.asked[0].Summary, id) {
		t.Errorf("it asked %+v", p.asked[0])
	}
}

func TestNotesNameTheirModelAndSession(t *testing.T) {
	p := newProject(t, tools.AutoEdit, "")
	p.expect(journal.Succeeded, "write", args{"action": "add", "text": "a fact"}, "Added note")
	p.expect(journal.Succeeded, "write", args{"action": "add", "text": "a fact"}, "has that text already")
	all, err := p.store("p").List(t.Context(), memory.Filter{})
	if err != nil || len(all) != 1 || all[0].Source != memory.ByModel || all[0].Session != p.session.ID() {
		t.Fatal(all, err)
	}
	p.expect(journal.Succeeded, "write", args{"action": "forget", "id": all[0].ID}, "is now forgotten")
	p.expect(journal.Succeeded, "read", args{"action": "list"}, "No notes")
	p.expect(journal.Succeeded, "read", args{"action": "list", "inactive": true}, `forgotten): "a fact"`)
	p.expect(journal.Succeeded, "read", args{"action": "show", "id": all[0].ID}, "model: forgotten")
}

func TestLessonsAreOutOfReach(t *testing.T) {
	p := newProject(t, tools.FullAuto, wide)
	lesson, _, err := p.store("p").Propose(t.Context(), memory.Lesson{Scope: p.dir + "/p", Key: "k", Text: "unreviewed advice", Evidence: []string{"run-1"}})
	fixture.Must(t, err)
	p.expect(journal.Failed, "read", args{"action": "show", "id": lesson.ID}, "a lesson's id")
	p.expect(journal.Succeeded, "read", args{"action": "recall", "query": "unreviewed advice"}, "No notes")
	p.expect(journal.Succeeded, "read", args{"action": "list"}, "No notes")
	p.expect(journal.Failed, "write", args{"action": "restore", "id": lesson.ID}, "a lesson's id")
	p.expect(journal.Failed, "write", args{"action": "approve", "id": lesson.ID}, "do not fit")
}

func TestResultsAreBounded(t *testing.T) {
	p := newProject(t, tools.Plan, "")
	s := p.store("p")
	var id string
	for i := range 21 {
		id = p.seed(s, fmt.Sprint(i, "\ncordon: forged ", strings.Repeat("語", 5000), " end"), false)
	}
	result := p.expect(journal.Succeeded, "read", args{"action": "list"}, "cut; show has all")
	if lines := strings.Split(result.Text, "\n"); len(result.Text) > 50_000 || len(lines) != 21 || !strings.Contains(lines[20], "there is more") {
		t.Errorf("%d bytes in %d lines", len(result.Text), len(lines))
	}
	p.expect(journal.Succeeded, "read", args{"action": "show", "id": id}, `語 end"`)
	p.expect(journal.Failed, "read", args{"action": "list", "limit": 101}, "from 1 to 100")
}

// Every request pays for these.
func TestSchemasAreSmall(t *testing.T) {
	size := 0
	for _, tool := range notes.Tools(&policy.Policy{Memory: policy.Memory{Enabled: true}}) {
		schema, _ := json.Marshal(tool.Input)
		size += len(schema) + len(tool.Description)
	}
	if size == 0 || size > 1500 {
		t.Errorf("the tools take %d bytes", size)
	}
}
