package agentrun

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/conversation"
	"cordon/internal/provider/models"
	"cordon/internal/stage"
	"cordon/internal/tools"
	"cordon/runner"
)

// Conversation returns the workspace's last updated one, or the one whose id starts with prefix, or else a new one.
func Conversation(r *runner.Runner, prefix string, latest bool) (c *conversation.Conversation, _ error) {
	h, w, err := r.Locate()
	switch store := (conversation.Store{Home: h}); {
	case err != nil:
	case latest:
		c, err = store.Latest(w.Root)
	case prefix != "":
		c, err = store.Load(prefix)
	default:
		c = store.New(w.Root)
	}
	if err != nil {
		return nil, err
	} else if c.Worker != nil {
		return nil, fmt.Errorf("conversation %s is a worker's, and goes on only within its role; see `cordon dispatch resume`", c.ID)
	} else if c.Workspace != w.Root {
		return nil, fmt.Errorf("conversation %s belongs to %s; change to that directory, or name it with --workspace", c.ID, c.Workspace)
	}
	return c, nil
}

// Named says which models the user has just named, and so lets a saved conversation go to their servers.
type Named struct{ Model, Fast bool }

// MovedError is a model at a server that a saved conversation has not been sent to.
type MovedError struct {
	Model, Origin, Conversation string
	Fast                        bool
}

// Fact is the error without its remedy.
func (e *MovedError) Fact() string {
	return fmt.Sprintf("%s is now at %s, where conversation %s has not been sent before", e.Model, e.Origin, e.Conversation)
}

func (e *MovedError) Error() string {
	flag := "--model"
	if e.Fast {
		flag = "--fast-model"
	}
	return e.Fact() + "; restore the earlier setting, or name a model with " + flag
}

// keepServers lets no change of the configuration or the environment send a saved transcript to another machine. Only the user's word does.
func keepServers(c *conversation.Conversation, m *models.Model, fast bool, named Named) error {
	origin := m.Endpoint.Origin
	if slices.Contains(c.Origins, origin) {
		return nil
	} else if given := fast && named.Fast || !fast && named.Model; c.Stored() && !given && !m.Endpoint.Loopback() {
		return &MovedError{m.Name, origin, c.ID, fast}
	}
	c.Origins = append(c.Origins, origin)
	return nil
}

// StageIsOpen reports whether steps can still work in the workspace's stage with that id.
func StageIsOpen(ctx context.Context, r *runner.Runner, id string) bool {
	info, err := r.FindStage(ctx, id, true)
	return err == nil && info.State == stage.Open
}

// KeepStage holds a conversation to its stage. Only once that is closed may wanted, the value of --stage, name another.
// It returns what is left of wanted.
func KeepStage(ctx context.Context, r *runner.Runner, c *conversation.Conversation, wanted string) (string, error) {
	own := c.State.Stage
	if own == "" {
		return wanted, nil
	}
	other := wanted != runner.StageCurrent && !strings.HasPrefix(own, wanted)
	switch open := StageIsOpen(ctx, r, own); {
	case open && other:
		return "", fmt.Errorf("conversation %s works in stage %s, which is still open; leave out --stage, or apply or discard that one first", c.ID, own)
	case open:
		return "", nil
	case other:
		c.State = tools.State{Decisions: c.State.Decisions}
		return wanted, nil
	}
	return "", fmt.Errorf("conversation %s worked in stage %s, which is no longer open; go on in another with --stage=new", c.ID, own)
}
