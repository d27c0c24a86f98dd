package chat

import (
	"cmp"
	"encoding/json"
	"strings"
	"sync"

	"cordon/internal/agent"
	"cordon/internal/agentrun"
	"cordon/internal/chat/screen"
	"cordon/internal/conversation"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/runner"
)

const waiting = "waiting for the model"

// events puts an agent's news on the screen.
type events struct {
	*display
	runner *runner.Runner
	told   sync.Map

	turn   sync.Mutex
	answer string      // the id of the reply that is arriving
	call   screen.Item // that is running; a model's own ids may repeat
}

// once leaves out a notice that each step repeats. The call's result still has it.
func (v *events) once(notice string) {
	if _, told := v.told.LoadOrStore(notice, true); !told {
		v.notify(notice)
	}
}

func (v *events) show(e agent.Event) {
	v.turn.Lock()
	defer v.turn.Unlock()
	if e.Usage != nil {
		v.update(func(s *screen.Status) { s.Tokens += e.Usage.Total() })
	}
	switch e.Type {
	case agent.Delta:
		if v.answer == "" {
			v.answer = v.newID()
			v.activity("the model is writing")
		}
		v.Stream(v.answer, e.Text)
	case agent.Reply:
		v.answer = ""
	case agent.ToolCall:
		v.call = screen.Item{ID: v.newID(), Kind: screen.Call, Title: callTitle(e.Tool, e.Arguments), State: screen.Running}
		v.Show(v.call)
		v.activity("running " + agentrun.Brief(e.Tool))
	case agent.Progress:
		if v.call.Text = e.Text; v.call.ID != "" {
			v.Show(v.call)
		}
	case agent.ToolResult:
		v.result(e)
	case agent.Retry:
		if v.answer != "" {
			v.Remove(v.answer)
		}
		v.answer = ""
		v.notify(e.Text)
	default:
		if e.Text != "" {
			v.notify(e.Text)
		}
	}
}

// begin leaves a reply that an interruption cut short as it is.
func (v *events) begin() {
	v.turn.Lock()
	defer v.turn.Unlock()
	v.answer = ""
	v.activity(waiting)
}

func (v *events) result(e agent.Event) {
	item := screen.Item{ID: v.call.ID, Kind: screen.Call, Title: cmp.Or(v.call.Title, agentrun.Brief(e.Tool)), Text: e.Result.Text, State: screen.Succeeded}
	if v.call = (screen.Item{}); e.Result.Outcome == journal.Denied {
		item.State = screen.Denied
	} else if e.Result.Failed {
		item.State = screen.Failed
	}
	v.Show(item)
	for _, notice := range e.Result.Notices {
		v.once(notice)
	}
	v.activity(waiting)
	if now, err := v.runner.Renew(); err == nil { // the first step pins an image
		setting, _ := now.Setting()
		v.update(func(s *screen.Status) { s.Image = setting.Policy.Execution.Image })
	}
}

// callTitle names a call by the arguments that say most about it. An approval shows all of one.
func callTitle(tool, arguments string) string {
	var fields map[string]any
	if json.Unmarshal([]byte(arguments), &fields) != nil {
		return agentrun.Brief(tool + " " + arguments)
	}
	words := []string{tool}
	for _, name := range strings.Fields("action command args ids pattern path url query question key scope text") {
		list, isList := fields[name].([]any)
		if !isList {
			list = []any{fields[name]}
		}
		for _, value := range list {
			if text, is := value.(string); is {
				words = append(words, text)
			}
		}
	}
	return agentrun.Brief(strings.Join(words, " "))
}

// transcript is a saved conversation, as it looked while it ran.
func transcript(entries []conversation.Entry) (items []screen.Item) {
	calls := map[string]int{}
	for _, e := range entries {
		m := e.Message
		switch {
		case e.Summary != nil:
			items = append(items, screen.Item{Kind: screen.Notice, Text: "the model has a summary in place of the older exchanges"})
		case m == nil || e.ByCordon:
		case e.IsTask():
			items = append(items, screen.Item{Kind: screen.Task, Text: m.Text})
		case m.Role == provider.Assistant:
			if strings.TrimSpace(m.Text) != "" {
				items = append(items, screen.Item{Kind: screen.Answer, Text: m.Text})
			}
			for _, call := range m.ToolCalls {
				calls[call.ID] = len(items)
				items = append(items, screen.Item{Kind: screen.Call, Title: callTitle(call.Name, call.Arguments), Text: "no result was saved", State: screen.Failed})
			}
		default:
			for _, result := range m.ToolResults {
				if i, known := calls[result.CallID]; known {
					items[i].Text, items[i].State = result.Text, savedState(result)
				}
			}
		}
	}
	return items
}

func savedState(result provider.ToolResult) screen.State {
	if !result.IsError {
		return screen.Succeeded
	} else if strings.HasPrefix(result.Text, "denied: ") {
		return screen.Denied
	}
	return screen.Failed
}
