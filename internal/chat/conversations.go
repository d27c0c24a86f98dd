package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"cordon/internal/agentrun"
	"cordon/internal/chat/screen"
	"cordon/internal/conversation"
	"cordon/internal/durable"
	"cordon/internal/tools"
)

const unsavedAdvice = "The conversation is still here. Mend the cause, and /save. Or copy it to another disk with /save FILE, and leave with /quit discard."

// errQuit is how /quit ends the terminal.
var errQuit = errors.New("quit")

// adopt makes v the chat's conversation. Its model and its stage come with it, and nothing that was allowed in the last.
func (c *Chat) adopt(v *conversation.Conversation) {
	c.conversation, c.elsewhere = v, v.Busy()
	clear(c.always)
	c.skills, c.captures = nil, nil
	c.named = agentrun.Named{Fast: c.config.Flags.FastModel != ""}
	c.model = cmp.Or(v.Model, c.model)
	if v.Stored() {
		c.sessions = append(c.sessions, v.Session)
		if v.State.Stage != "" || c.config.Stage == "" {
			c.stage = v.State.Stage
		}
		// An interrupted turn goes on in no looser a mode than it had.
		if at := slices.Index(tools.Modes, v.Mode); !v.Outcome.Final() && at >= 0 && at < slices.Index(tools.Modes, c.mode) {
			c.mode = v.Mode
		}
	}
	c.noteStage()
	c.display.update(func(s *screen.Status) { s.Tokens = v.Usage.Total() })
}

func (c *Chat) save() error {
	v := c.conversation
	id := v.ID
	err := v.Save()
	if v.ID != id {
		c.display.notify(fmt.Sprintf("warning: another writer changed or deleted conversation %s, so this one goes on as %s", id, v.ID))
	}
	c.showStatus()
	return err
}

// keep tries a failed save again. Nothing that would drop the conversation, or add to it, follows its error.
func (c *Chat) keep() error {
	if !c.conversation.Unsaved() || c.discarded {
		return nil
	} else if err := c.save(); err != nil {
		return fmt.Errorf("%w\n%s", err, unsavedAdvice)
	}
	c.display.notify("saved conversation " + c.conversation.ID)
	return nil
}

// saveNow is /save.
func (c *Chat) saveNow(_ context.Context, args []string) error {
	if len(c.conversation.Entries()) == 0 {
		return errors.New("there is nothing to save before the first task")
	} else if len(args) > 0 {
		return c.export(args[0])
	} else if err := c.save(); err != nil {
		return fmt.Errorf("%w\n%s", err, unsavedAdvice)
	}
	c.display.notify("saved conversation " + c.conversation.ID)
	return nil
}

// export writes what `cordon sessions show --json` would, to a new private file.
func (c *Chat) export(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return kept{fmt.Errorf("copy the conversation: %w; name a new file in a directory that you can write", err)}
	}
	encoder := json.NewEncoder(file)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := errors.Join(encoder.Encode(c.conversation.Whole()), file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
		return kept{fmt.Errorf("copy the conversation: %w", durable.Explain(err))}
	}
	c.display.notify("wrote a copy of the conversation to " + path)
	return nil
}

func (c *Chat) quit(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] != "discard" {
		return kept{errors.New("/quit takes nothing, or the word discard")}
	}
	err := c.keep()
	if err == nil {
		return errQuit
	} else if len(args) == 0 {
		return err
	}
	value, chosen, err := c.display.Pick(ctx, screen.Picker{Title: "The conversation is not saved", Choices: []screen.Choice{
		{Value: "stay", Label: "Stay", Detail: "/save tries again"},
		{Value: "discard", Label: "Quit without saving", Detail: "what came after the last save is lost; changes to files stay"},
	}})
	if c.discarded = chosen && value == "discard"; c.discarded {
		return errQuit
	}
	return err
}

func (c *Chat) clear(ctx context.Context, _ []string) error { return c.switchTo(ctx, "") }

// switchTo leaves the conversation for the saved one whose id starts with prefix, or with "" for a new one.
func (c *Chat) switchTo(ctx context.Context, prefix string) error {
	if err := c.keep(); err != nil {
		return err
	}
	r, last := c.runner(c.boxFlags()), c.conversation
	defer r.Close()
	next, err := agentrun.Conversation(r, prefix, false)
	if err != nil {
		return kept{err}
	}
	// What closing the agent has to say must outlast the old transcript.
	c.display.Reset(c.opening(next))
	err = c.rest(ctx)
	if next.ID == last.ID { // closing may have added to it
		if again, err := agentrun.Conversation(r, next.ID, false); err == nil {
			next = again
		}
	} else if last.Stored() {
		c.left = last.ID
		c.display.notify(fmt.Sprintf("/resume %s returns to the last conversation", last.ID))
	}
	c.adopt(next)
	err = errors.Join(err, c.refresh(ctx))
	c.advise()
	return err
}

// resume is /resume.
func (c *Chat) resume(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] != "" {
		return c.switchTo(ctx, args[0])
	}
	infos, err := conversation.Store{Home: c.setting.Home}.List(c.setting.Workspace.Root)
	if err != nil {
		return err
	} else if len(infos) == 0 {
		return errors.New("this workspace has no saved conversation yet")
	}
	picker, widest := screen.Picker{Title: "Conversations"}, 0
	for _, info := range infos {
		widest = max(widest, len(info.Outcome))
	}
	for _, info := range infos {
		picker.Choices = append(picker.Choices, screen.Choice{
			Value: info.ID, Label: cmp.Or(info.Title, info.ID), Current: info.ID == c.conversation.ID,
			Detail: fmt.Sprintf("%s  %-*s  %s  %s", info.Updated.Local().Format(time.DateTime[:16]), widest, info.Outcome, info.ID, info.Model),
		})
	}
	id, chosen, err := c.display.Pick(ctx, picker)
	if !chosen {
		return err
	}
	return c.switchTo(ctx, id)
}

// browse is /sessions.
func (c *Chat) browse(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return c.resume(ctx, nil)
	}
	return c.run(ctx, append([]string{"sessions"}, args...))
}
