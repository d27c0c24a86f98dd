package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/chat/screen"
	"cordon/internal/tools"
	"cordon/policy"
	"cordon/runner"
)

func (c *Chat) runner(flags policy.Flags) *runner.Runner {
	notify := func(text string) { c.display.notify(c.slashed(text)) }
	return c.config.CommandLine.Runner(runner.Config{Flags: flags, Notify: notify}, c.display.activity)
}

// boxFlags leaves out the model and the mode, so that a policy which has come to refuse one can still be read.
func (c *Chat) boxFlags() policy.Flags {
	flags := c.config.Flags
	flags.Model, flags.Mode = "", ""
	return flags
}

func (c *Chat) flags() policy.Flags {
	flags := c.config.Flags
	if flags.Model, flags.Mode = c.model, string(c.mode); c.barred {
		flags.Model = "" // no task starts, but the commands must still work
	}
	return flags
}

// barsModel reports whether managed policy allows only another model. Nothing else makes a name spoil a policy that could be read.
func (c *Chat) barsModel() bool {
	if only := c.setting.Policy.Agent.Model; only == "" || c.currentModel() == only {
		return false
	}
	flags := c.boxFlags()
	flags.Model = c.model
	r := c.runner(flags)
	defer r.Close()
	_, err := r.Setting()
	return err != nil
}

// refresh takes in what has changed outside the chat, or by a command: policy, the image and the stage.
func (c *Chat) refresh(ctx context.Context) error {
	r := c.runner(c.boxFlags())
	defer r.Close()
	s, err := r.Setting()
	if err != nil {
		return err
	}
	c.setting = s
	c.barred = c.barsModel()
	defer c.showStatus()

	if notice := s.ProjectNotice(); notice != c.projectNotice {
		if c.projectNotice = notice; notice != "" {
			c.display.notify(notice)
		}
	}
	// As within one turn, checking out another branch must be no way to shed the rules.
	project := s.Policy.Project
	if c.shed = c.ruled && !project.RulesApply && s.State.Trusted != ""; !c.shed {
		c.ruled = project.RulesApply && project.HasRules()
	}
	if c.mode != "" && c.mode.Check(s.Policy) != nil {
		was := c.mode
		c.mode = ""
		clear(c.always)
		for _, stricter := range tools.Modes[:max(0, slices.Index(tools.Modes, was))] {
			if stricter.Check(s.Policy) == nil {
				c.mode = stricter
			}
		}
		c.display.notify(fmt.Sprintf("policy does not allow %s mode any more", was))
	}
	if c.open != nil && c.open.stale() {
		c.display.notify("policy has changed, and the next task starts under the new one")
		if err := c.rest(ctx); err != nil {
			return err
		}
	}
	return c.checkStage(ctx, r)
}

// ready says why no task can start.
func (c *Chat) ready() error {
	switch p := c.setting.Policy; {
	case c.shed:
		return errors.New("the trusted rules in .cordon/ have changed; restore them, or review them with /trust show")
	case c.mode == "":
		return fmt.Errorf("policy does not allow the usual mode; choose %s with /mode", strings.Join(p.AllowedModes, " or "))
	case c.barred:
		return fmt.Errorf("managed policy does not allow %s; change to the only model that it does with /model %s", c.model, p.Agent.Model)
	case c.model == "" && p.Agent.Model == "" && !p.Network.AllowHostedFallback:
		return errors.New("no model is chosen; pick one with /models, or find an Ollama server with /servers")
	}
	return nil
}

func aboutMode(mode tools.Mode) string {
	switch mode {
	case tools.Plan:
		return "Read and plan, and change nothing"
	case tools.Suggest:
		return "Ask before each change"
	case tools.AutoEdit:
		return "Edit and run commands, and ask before Git writes"
	default:
		return "Do whatever policy allows"
	}
}

// CycleMode implements screen.Chat.
func (c *Chat) CycleMode(ctx context.Context) error {
	defer c.work()()
	if err := c.refresh(ctx); err != nil {
		return err
	}
	at := slices.Index(tools.Modes, c.mode)
	for i := range tools.Modes {
		if next := tools.Modes[(at+1+i)%len(tools.Modes)]; next != c.mode && next.Check(c.setting.Policy) == nil {
			return c.setMode(ctx, next)
		}
	}
	return errors.New("policy allows no other mode; /policy shows where allowed_modes comes from")
}

func (c *Chat) chooseMode(ctx context.Context, args []string) error {
	if err := c.refresh(ctx); err != nil {
		return err
	}
	if len(args) == 0 {
		picker := screen.Picker{Title: "Approval mode"}
		for _, mode := range tools.Modes {
			if mode.Check(c.setting.Policy) == nil {
				picker.Choices = append(picker.Choices, screen.Choice{Value: string(mode), Label: string(mode), Detail: aboutMode(mode), Current: mode == c.mode})
			}
		}
		value, chosen, err := c.display.Pick(ctx, picker)
		if !chosen {
			return err
		}
		args = []string{value}
	}
	mode := tools.Mode(strings.ToLower(args[0]))
	if err := mode.Check(c.setting.Policy); err != nil {
		return kept{err}
	}
	c.display.notify("the mode is " + string(mode))
	return c.setMode(ctx, mode)
}

// setMode ends the box at once, since its background processes could still write.
func (c *Chat) setMode(ctx context.Context, mode tools.Mode) error {
	if mode == c.mode {
		return nil
	}
	c.mode = mode
	clear(c.always)
	c.showStatus()
	return c.rest(ctx)
}
