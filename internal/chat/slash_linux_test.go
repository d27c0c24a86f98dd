package chat_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cordon/internal/chat"
	"cordon/internal/chat/screen"
	"cordon/internal/provider/providertest"
	"cordon/internal/testenv"
	"cordon/policy"
)

func TestCommandsDescribeThemselves(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.do("/help")
	var paths []string
	for _, command := range s.chat.Commands() {
		s.shows(`^(?:output: )?/` + command.Name + `\b.*  ` + command.Summary[:10])
		paths = append(paths, command.Name)
		for _, sub := range command.Sub {
			if paths = append(paths, strings.TrimSpace(command.Name+" "+sub.Name+" "+sub.Usage)); sub.Summary == "" {
				t.Errorf("/%s %s has no summary", command.Name, sub.Name)
			}
		}
	}
	for _, want := range []string{"recall", "mode auto-edit", "servers scan", "stage apply [ID]", "hlm compare MODEL PROMPT", "memory probe QUERY..."} {
		if !slices.Contains(paths, want) {
			t.Errorf("/%s is not among %q", want, paths)
		}
	}
	s.do("/help stage apply")
	s.shows(`--no-ignored`)
	s.hides("--workspace")
	s.do("/mode --help")
	s.shows(`^/mode plan +Read and plan`)
}

func TestHelpRunsNothing(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.do("/help dispatch run -p")
	s.shows(`^ +cordon dispatch run`)
	s.equal(len(s.server.All()), 0)
	s.do("/help memory add -- Zebras")
	s.do("/clear")
	s.do("/memory list")
	s.hides("Zebras")
}

func TestCommandsHaveNoStdin(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	for _, command := range []string{"/memory add -", "/memory supersede a -", "/recall -", "/manifest validate -"} {
		s.keepsDraft(command, "stands for stdin")
	}
	s.do("/memory add Zebras - not horses")
}

func TestMissingKeyIsMentionedOnlyWithNothingToPick(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.do("/models", closed{})
	s.hides("no key")
	s.server.Models = nil
	s.fails("/models", "there is no model")
	s.shows(`^notice: anthropic: no key`)
}

func TestCommandOrTask(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.keepsDraft("/modles", "no command /modles", "/models")
	s.keepsDraft("/", "/help")
	s.keepsDraft("/stage aply", `there is "apply"`, "`/stage --help`")
	s.keepsDraft("/clear everything", "unexpected argument")
	s.keepsDraft("/quit now", "discard")
	s.keepsDraft(`/recall "open`, "not closed")
	s.keepsDraft("/memory list --workspace "+s.dir, "leave out --workspace")
	s.equal(len(s.server.All()), 0)
	for _, task := range []string{"/no/such/file.go fails", "/tmp is full", "/* why */ is this here", "/README.md"} {
		s.server.Add(says("Yes."))
		s.do(task)
		s.match(s.lastRequest(), strings.ReplaceAll(task, "*", `\*`))
	}
}

func TestCommandsRunUnderTheChatsFlagsAndStayFromTheModel(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{Flags: policy.Flags{MemoryMB: 321, Pids: 77}})
	s.do("/model openai/scripted")
	s.do("/POLICY")
	s.shows(`^execution.memory_mb +flag\w* +321`)
	s.do("/policy explain --memory 123 -- echo $HOME '$(id)' *")
	s.shows(`echo '\$HOME' '\$\(id\)' '\*'(?s:.*)123 MB, .* 77 processes`)
	s.do("/capabilities")
	s.shows(`^agent +openai/scripted`)
	s.do("/hlm")
	s.do("/energy")
	s.do("/memory add Don't feed the “tall giraffes”")
	s.do("/recall giraffe")
	s.shows(`^output: .*found by.*\n.*Don't feed the tall giraffes`)
	s.task(replies{{Reject: "memory_mb|processes,|found by", Text: "Hi."}})
}

func TestPlanModeBlocksChanges(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.do("/memory add Giraffes are tall")
	s.do("/mode plan")
	for _, command := range []string{
		"stage apply", "stage discard --all", "stage undo", "checkpoint undo", "checkpoint redo", "checkpoint discard --all",
		"verifiers author --yes", "verifiers rm a", "verifiers baseline a", "verify --junit=report.xml", "trust revoke", "sessions rm a",
		"hlm apply a", "hlm restore a", "hlm fetch a", "hlm import a b", "hlm remove a", "energy apply a", "energy discard --all",
		"memory add Zebras", "memory --global=false add Zebras", "memory forget a", "memory reembed", "server " + s.server.URL,
		"dispatch run -p a", "dispatch resume", "dispatch rm a", "approvals revoke a", "skills remove a", "docs capture", "manifest init",
	} {
		s.fails("/"+command, "plan mode changes nothing")
	}
	s.do("/memory list --json")
	before := s.items[len(s.items)-1].Text
	for _, command := range []string{"stage", "checkpoint", "policy", "hlm catalog", "stage apply --help", "recall giraffe", "memory probe giraffe", "memory list --json"} {
		s.do("/" + command)
	}
	s.equal(s.items[len(s.items)-1].Text, before)
	s.do("/mode suggest")
	s.do("/recall giraffe")
	if s.do("/memory list --json"); s.items[len(s.items)-1].Text == before {
		t.Error("a recall leaves no trace in the list, so this test is blind")
	}
}

func TestCommandAsksThroughTheScreen(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	const add = "/verifiers add unit -- make test"
	if _, err := s.try(add, screen.Reject); err == nil || s.read(".cordon/verifiers.toml") != "" {
		t.Fatalf("it was written, with %v", err)
	}
	s.do(add, screen.Once)
	a := s.approvals[1]
	s.equal([]any{a.Title, a.Reason, a.Diff, a.Always}, []any{"Write this change?", "/verifiers needs your word", true, ""})
	s.match(a.Detail, `^\+id = "unit"`)
	s.match(s.read(".cordon/verifiers.toml"), "unit")
}

func TestChoosingAModel(t *testing.T) {
	s := newWorld(t, usual+"network.mode = 'local-only'\n").open(chat.Config{})
	s.server.Models = append(s.server.Models, providertest.Model{Name: "other", ContextTokens: 65536})
	s.task(replies{says("About zebras.")})
	s.fails("/model ollama/missing", "not found")
	s.keepsDraft("/model other", "does not name a model")
	_, err := s.try("/models ollama", picked("ollama/relayed"))
	s.match(fmt.Sprint(err), "cloud model")
	s.equal(s.status.Model, "ollama/scripted")
	var offered []string
	for _, c := range s.pickers[0].Choices {
		offered = append(offered, fmt.Sprint(c.Value, " ", c.Current))
	}
	s.equal(offered, []string{"ollama/scripted true", "ollama/relayed false", "ollama/other false"})

	t.Setenv("OPENAI_API_KEY", "the-wrong-key-for-it")
	s.server.Key = "another"
	s.do("/models", picked("ollama/other"))
	s.shows(`^notice: .*refuses the key`)
	s.task(replies{{Expect: `"model":"other".*zebras`, Text: "Yes."}})
}

// finder answers a search for servers itself, which would reach addresses that are not the test's.
type finder struct {
	chat.CommandLine
	found    string
	searches *[]string
}

func (f finder) Run(ctx context.Context, in chat.Invocation) error {
	if in.Args[0] != "servers" || in.Args[1] == "use" {
		return f.CommandLine.Run(ctx, in)
	}
	*f.searches = append(*f.searches, in.Args[1])
	_, err := fmt.Fprintf(in.Stdout, `[{"url": %q, "version": "1", "models": ["other"]}]`, f.found)
	return err
}

func TestChoosingAServer(t *testing.T) {
	w, other := newWorld(t, usual), providertest.Start(t, providertest.Reply{Expect: "zebras", Text: "From the other."})
	other.Models = []providertest.Model{{Name: "other", ContextTokens: 65536}}
	var searches []string
	w.commands = finder{w.commands, other.URL, &searches}
	s := w.open(chat.Config{})
	s.task(replies{says("About zebras.")})
	s.do("/server")
	s.shows("requests go to " + w.server.URL)
	s.do("/servers", closed{})
	s.equal(searches, []string{})
	s.do("/servers", picked("scan"), closed{})
	s.equal([]any{searches, len(other.All())}, []any{[]string{"scan"}, 0})
	s.keepsDraft("/servers everywhere", "local, scan")
	if err := s.failure("/server "+other.URL+"/nothing", "nothing was changed"); errors.Is(err, screen.ErrKeepDraft) {
		t.Error("a server's failure was taken for a typing error")
	}

	s.do("/servers local", picked(other.URL), picked("ollama/other"))
	s.do("Go on")
	s.shows("^answer: From the other")
	w.server.Models = other.Models
	s.do("/servers", picked("use"), typed(" "+w.server.URL+"\n"))
	s.task(replies{says("From the first.")})
}

func TestCommandsWorkWhilePolicyBarsTheModel(t *testing.T) {
	w := newWorld(t, usual)
	first := w.open(chat.Config{})
	first.task(replies{says("Hello.")})
	// The user's own setting may name the allowed model, or be absent.
	for _, config := range []string{"", "agent.model = 'openai/scripted'\n"} {
		w.configure(config)
		w.write(w.dir+"/managed.toml", "agent.model = 'openai/scripted'\n")
		t.Setenv("CORDON_POLICY", w.dir+"/managed.toml")
		s, asked := w.open(chat.Config{Continue: true}), len(w.server.Requests())
		s.do("/policy")
		s.do("/memory")
		s.fails("Go on", "does not allow ollama/scripted", "/model openai/scripted")
		s.equal(len(w.server.Requests()), asked)
	}
	s := w.open(chat.Config{Continue: true})
	s.do("/model openai/scripted")
	s.task(replies{says("Hello again.")})
}

func TestAdviceNamesSlashCommandsButContentStays(t *testing.T) {
	testenv.NeedNamespaces(t)
	s := newWorld(t, usual).open(chat.Config{Flags: policy.Flags{Mode: "auto-edit"}})
	s.task(finishes(writes("notes", "run `cordon stage list`\n")))
	s.do("/checkpoint diff")
	s.shows("^\\+run `cordon stage list`")
	s.do("/checkpoint undo")
	s.shows("`/checkpoint redo`")
}

func TestDispatchFromTheChat(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.server.Add(providertest.Reply{Calls: []providertest.Call{{Name: "submit_result", Arguments: `{"summary": "Only zebras.", "findings": []}`}}})
	s.do("/dispatch run --agent scout -p 'What is here?'")
	s.shows(`\| Only zebras`)
	s.do("/mode plan")
	s.do("/dispatch")
	s.shows(`succeeded +parallel +1 +What is here`)
}
