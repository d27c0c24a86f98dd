// Package chat is a conversation with the agent, for a terminal that knows only package screen.
//
//	c, err := chat.Open(ctx, chat.Config{CommandLine: commands})
//	err = tui.Run(ctx, c, options)
//	err = c.Close(ctx, notify)
//
// Models and the box are opened by the first task that needs them, so a chat starts with neither.
package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"cordon/internal/agentrun"
	"cordon/internal/chat/screen"
	"cordon/internal/conversation"
	"cordon/internal/tools"
	"cordon/policy"
	"cordon/runner"
)

// Config describes a Chat. All but CommandLine are the flags of the same names.
type Config struct {
	CommandLine   CommandLine
	Flags         policy.Flags
	Stage, Resume string
	Continue      bool
}

// Chat implements screen.Chat. Only its display is used from more than one goroutine.
type Chat struct {
	config  Config
	display display
	slashes []slash
	working sync.Mutex // held by each call of the terminal's, which may give one up

	setting       *runner.Setting // as last read, without the chat's model and mode
	projectNotice string          // the last that was shown
	ruled, shed   bool            // the project's trusted rules have applied; and have since stopped applying
	mode          tools.Mode      // "" if policy allows only looser ones than was wanted
	model         string          // "" leaves it to policy
	barred        bool            // policy refuses that model
	stage         string          // an id, runner.StageNew for one that the next task makes, or ""

	conversation *conversation.Conversation
	named        agentrun.Named
	elsewhere    bool // another process was running its last turn
	discarded    bool // the user has given up what is unsaved
	always       map[grant]bool
	skills       []string // those that the user has named in this conversation
	captures     []string // the sessions in which /docs has written during it
	open         *open    // nil until a task needs it

	sessions, stages []string // those that this chat has worked in
	left             string   // the id of the last conversation before this one
	feedback         string   // what could not be saved
}

// Open reads policy and the conversation, and contacts nothing. The caller closes the Chat.
func Open(ctx context.Context, config Config) (*Chat, error) {
	c := &Chat{config: config, always: map[grant]bool{}}
	c.slashes = c.table()
	r := c.runner(config.Flags)
	defer r.Close()
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	first, err := agentrun.Conversation(r, config.Resume, config.Continue)
	if err != nil {
		return nil, err
	} else if err := c.chooseStage(ctx, r, first); err != nil {
		return nil, err
	}
	// This marks the home as in use. If it cannot be made, the first task says so.
	_ = s.Home.Create()
	c.mode = tools.Mode(s.Policy.Agent.Mode)
	c.adopt(first)
	if f := config.Flags; f.Model != "" {
		c.model, c.named.Model = f.Model, true
	}
	if config.Flags.Mode != "" {
		c.mode = tools.Mode(config.Flags.Mode)
	}
	return c, c.refresh(ctx)
}

// Start implements screen.Chat.
func (c *Chat) Start(_ context.Context, s screen.Screen) error {
	s.Reset(c.opening(c.conversation))
	c.display.attach(s)
	c.advise()
	return nil
}

// opening is what a conversation shows before its next task.
func (c *Chat) opening(v *conversation.Conversation) []screen.Item {
	p, state := c.setting.Policy, map[bool]string{true: "on", false: "off"}
	banner := fmt.Sprintf("Cordon in %s\nmemory is %s, and HLM tools are %s; /capabilities shows what is set up, and /help the commands",
		c.setting.Workspace.Root, state[p.Memory.Enabled], state[p.HLM.Tools])
	return append([]screen.Item{{Kind: screen.Notice, Text: banner}}, transcript(v.Entries())...)
}

// advise says what the user has to know before the next task.
func (c *Chat) advise() {
	switch v := c.conversation; {
	case c.elsewhere:
		c.display.notify(fmt.Sprintf("resumed conversation %s, which is still running in another process; a task here goes on in a copy", v.ID))
	case v.Stored() && !v.Outcome.Final():
		c.display.notify(fmt.Sprintf("resumed conversation %s; its last turn was interrupted, and /continue carries it on", v.ID))
	case v.Stored():
		c.display.notify("resumed conversation " + v.ID)
	}
	if err := c.ready(); err != nil {
		c.display.notify(err.Error())
	}
}

// Submit implements screen.Chat.
func (c *Chat) Submit(ctx context.Context, text string) (quit bool, err error) {
	defer c.work()()
	text = strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff")))
	if name, rest, is := c.command(text); is {
		err = c.dispatch(ctx, text, name, rest)
	} else if text != "" {
		err = c.turn(ctx, text)
	}
	if errors.Is(err, errQuit) {
		return true, nil
	}
	return false, c.reword(err)
}

// Quit implements screen.Chat.
func (c *Chat) Quit(context.Context) error {
	defer c.work()()
	return c.keep()
}

func (c *Chat) work() (done func()) {
	c.working.Lock()
	return func() {
		c.display.activity("")
		c.working.Unlock()
	}
}

// Close follows the terminal's end. It waits for notes that are being taken until ctx ends, closes the box,
// and tells notify how to go on. With an error, the conversation or a checkpoint is not whole on disk.
func (c *Chat) Close(ctx context.Context, notify, status func(string)) error {
	if !c.working.TryLock() { // the box ends with this process
		return nil
	}
	defer c.working.Unlock()
	c.display.detach(notify, status)
	_, err := c.release(ctx)
	if c.conversation.Unsaved() && !c.discarded {
		if saveErr := c.save(); saveErr != nil {
			err = errors.Join(err, fmt.Errorf("the end of the conversation is lost: %w", saveErr))
		}
	}
	r := c.runner(c.boxFlags())
	defer r.Close()
	for _, id := range c.stages {
		if agentrun.StageIsOpen(context.WithoutCancel(ctx), r, id) {
			notify(agentrun.StageAdvice(id))
		}
	}
	if ids := agentrun.Checkpoints(r, c.sessions...); len(ids) > 0 {
		if notify(agentrun.UndoAdvice(ids[0])); len(ids) > 1 {
			notify("earlier changes are in other checkpoints, to undo in this order: " + strings.Join(ids[1:], ", "))
		}
	}
	if c.conversation.Stored() {
		c.left = c.conversation.ID
	}
	if c.left != "" {
		notify(fmt.Sprintf("go on with `cordon chat --resume %s`", c.left))
	}
	return err
}

// showStatus brings the status line up to date.
func (c *Chat) showStatus() {
	p := c.setting.Policy
	c.display.update(func(s *screen.Status) {
		s.Engine, s.Image, s.Network, s.Mode = p.Execution.Engine, p.Execution.Image, p.Network.Mode, cmp.Or(string(c.mode), "no mode")
		s.Model, s.Stage, s.Unsaved = cmp.Or(c.model, p.Agent.Model), c.stage, c.conversation.Unsaved()
	})
}

// kept marks the error of a text that was not taken, and leaves its words alone.
type kept struct{ error }

func (k kept) Unwrap() []error { return []error{k.error, screen.ErrKeepDraft} }
