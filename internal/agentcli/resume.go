package agentcli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/agent"
	"cordon/internal/conversation"
	"cordon/internal/provider/models"
	"cordon/internal/stage"
	"cordon/internal/tools"
	"cordon/runner"
)

// conversation returns a new one or the one to resume, whose choices then stand in for missing flags.
func (j *job) conversation(ctx context.Context) (c *conversation.Conversation, _ error) {
	r := j.Runner(runner.Config{})
	defer r.Close()
	h, w, err := r.Locate()
	switch store := (conversation.Store{Home: h}); {
	case err != nil:
	case j.continueLast:
		c, err = store.Latest(w.Root)
	case j.resume != "":
		c, err = store.Load(j.resume)
	default:
		return store.New(w.Root), nil
	}
	switch {
	case err != nil:
		return nil, err
	case c.Workspace != w.Root:
		return nil, fmt.Errorf("conversation %s belongs to %s; change to that directory, or name it with --workspace", c.ID, c.Workspace)
	case j.task == "" && c.Outcome.Final():
		return nil, fmt.Errorf("conversation %s %w; give it a task with -p", c.ID, agent.ErrNothingToDo)
	case j.task == "" && c.Busy():
		return nil, fmt.Errorf("conversation %s is still running in another process; let it finish, or end it", c.ID)
	case j.task == "": // a mode was chosen for one task, so it does not pass to the next
		j.flags.Mode = cmp.Or(j.flags.Mode, string(c.Mode))
	}
	j.flags.Model = cmp.Or(j.flags.Model, c.Model)
	return c, j.keepStage(ctx, r, c)
}

// keepServers lets no change of the configuration or the environment send a saved transcript to another machine. Only a flag does.
func (j *job) keepServers(c *conversation.Conversation, m *models.Model, flag string) error {
	origin := m.Endpoint.Origin
	if slices.Contains(c.Origins, origin) {
		return nil
	} else if c.Stored() && !j.given(flag) && !m.Endpoint.Loopback() {
		return fmt.Errorf("%s is now at %s, where conversation %s has not been sent before; restore the earlier setting, or name a model with --%s",
			m.Name, origin, c.ID, flag)
	}
	c.Origins = append(c.Origins, origin)
	return nil
}

// keepStage holds a conversation to its stage. Only once that is closed may --stage name another.
func (j *job) keepStage(ctx context.Context, r *runner.Runner, c *conversation.Conversation) error {
	own := c.State.Stage
	if own == "" {
		return nil
	}
	info, err := r.FindStage(ctx, own, true)
	other := j.stage != runner.StageCurrent && !strings.HasPrefix(own, j.stage)
	switch open := err == nil && info.State == stage.Open; {
	case open && other:
		return fmt.Errorf("conversation %s works in stage %s, which is still open; leave out --stage, or apply or discard that one first", c.ID, own)
	case open:
		j.stage = ""
	case other:
		c.State = tools.State{Decisions: c.State.Decisions}
	default:
		return fmt.Errorf("conversation %s worked in stage %s, which is no longer open; go on in another with --stage=new", c.ID, own)
	}
	return nil
}
