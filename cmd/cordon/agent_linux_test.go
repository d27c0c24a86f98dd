package main

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"cordon/internal/provider/providertest"
)

func TestAgentAsksAtTheTerminal(t *testing.T) {
	type arguments = map[string]any
	call := func(name string, a arguments) providertest.Reply {
		return providertest.Reply{Calls: []providertest.Call{{Name: name, Arguments: a}}}
	}
	server := providertest.Start(t,
		call("shell", arguments{"command": "touch ahead # " + strings.Repeat("long ", 100) + "\x1b[2J\rend"}),
		call("write_file", arguments{"path": "agreed", "content": "the new line\n"}),
		call("ask_user", arguments{"question": "Which?\x1b[2J", "options": []string{"red", "blue"}}),
		call("shell", arguments{"command": "touch interrupted"}),
	)
	term := newTerminal(t)
	// The y is typed before there is a question.
	term.press(fmt.Sprintf("OLLAMA_HOST=%s cordon agent --model ollama/scripted -p task\ny\n", server.URL),
		"  | touch ahead", `long \x1b[2J\rend`, "suggest mode asks for each change", "[y/N] ")
	term.press("\n", "the user said no", "  | +the new line", "[y/N] ")
	term.press("y\n", `  | Which?\x1b[2J`, "  | 2. blue", "your answer: ")
	term.press("2\n", "touch interrupted", "[y/N] ")
	term.press("\x03", "host> ")
	term.press(`echo "status $?"`+"\n", "status 130")
	term.expect("ls", "agreed\n")
	if screen, _ := term.screen.Text(); strings.Contains(screen, "\x1b[2J") {
		t.Error("the model's escape reached the terminal")
	}
	if body := server.Requests()[3].Body; !strings.Contains(body, `"content":"blue"`) {
		t.Errorf("the model did not get the answer: %s", body)
	}
}

func TestAgentStopsWhenAnOutcomeCannotBeRecorded(t *testing.T) {
	server := providertest.Start(t, providertest.Reply{Calls: []providertest.Call{
		{Name: "shell", Arguments: `{"command": "touch ready; until [ -e go ]; do sleep 0.02; done"}`},
		{Name: "shell", Arguments: `{"command": "touch second"}`},
	}})
	u := newUser(t).prepared()
	u.env = append(u.env, "OLLAMA_HOST="+server.URL)
	r := u.start("agent", "--model", "ollama/scripted", "--mode", "auto-edit", "-p", "task")
	db, err := sql.Open("sqlite", u.dir+"/home/journal.sqlite?_pragma=busy_timeout(10000)")
	must(t, err)
	_, err = db.Exec("ALTER TABLE operations RENAME TO elsewhere")
	must(t, errors.Join(err, db.Close()))
	u.sh("touch go")
	_ = r.Wait()
	if r.ProcessState.ExitCode() != 1 || !strings.Contains(r.said.String(), "the outcome is uncertain") || u.exists("second") || len(server.Requests()) != 1 {
		t.Errorf("status %d after %d requests:\n%s", r.ProcessState.ExitCode(), len(server.Requests()), &r.said)
	}
	u.expect("cordon sessions | grep -c uncertain", "1\n")
}
