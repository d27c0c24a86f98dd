package chat

import (
	"context"
	"errors"
	"slices"
	"strings"

	"cordon/internal/tools/skill"
)

const skillCommand = "skill"

// useSkill is /skill. What follows the name is a task, whose quotes are its own.
func (c *Chat) useSkill(ctx context.Context, rest string) error {
	if rest == "" {
		return kept{errors.New("name a skill, as in /skill NAME TASK; /skills lists them")}
	}
	name := strings.Fields(rest)[0]
	if err := c.refresh(ctx); err != nil {
		return kept{err}
	} else if err := skill.Check(c.setting, []string{name}); err != nil {
		return kept{err}
	}
	if !slices.Contains(c.skills, name) {
		if err := c.rest(ctx); err != nil { // the agent's tools are fixed when it opens
			return err
		}
		c.skills = append(c.skills, name)
	}
	return c.turn(ctx, skill.Grant{Names: []string{name}}.Task(strings.TrimPrefix(rest, name)))
}

// namedSkills is the user's word for those that are still there. One that has gone must not stop the chat.
func (c *Chat) namedSkills() skill.Grant {
	c.skills = slices.DeleteFunc(c.skills, func(name string) bool { return skill.Check(c.setting, []string{name}) != nil })
	return skill.Grant{Names: slices.Clone(c.skills)}
}
