// Package skill is the tool with which a model lists, loads and reads the installed skills.
// It installs nothing, and a skill changes neither the session's tools nor its mode.
package skill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"cordon/internal/shield"
	"cordon/internal/skills"
	"cordon/internal/tools"
	"cordon/runner"
)

// maxIndex is how much of each request the skills' descriptions may take.
const maxIndex = 8 << 10

// Grant is the user's word for some skills, given in advance.
type Grant struct {
	Names []string // these load unasked in every mode
	Only  bool     // and no others exist, as for a worker
}

// Task adds to a task that the model is to use the named skills.
func (g Grant) Task(task string) string {
	if len(g.Names) == 0 {
		return task
	}
	return strings.TrimSpace(task + "\n\nFirst load these skills with the skill tool, and follow them: " + strings.Join(g.Names, ", "))
}

// Check says why one of the named skills cannot be loaded.
func Check(s *runner.Setting, names []string) error {
	for _, name := range names {
		if _, err := open(context.Background(), s, name); err != nil {
			return err
		}
	}
	return nil
}

func open(ctx context.Context, s *runner.Setting, name string) (*skills.Package, error) {
	if err := skills.Enabled(s.Policy); err != nil {
		return nil, err
	}
	in := skills.StoreOf(s).Load(ctx, name)
	if in.Problem != nil {
		return nil, runner.Refuse(in.Problem)
	}
	return in.Package, nil
}

// shelf is one session's skills.
type shelf struct {
	Grant
	active sync.Map // the hashes of those that have been loaded
}

// Tools returns the tool, or none if there is no skill to load. It fails if a named one is not there.
func Tools(ctx context.Context, s *runner.Setting, g Grant, notify func(string), secrets ...string) ([]tools.Tool, error) {
	if err := Check(s, g.Names); err != nil || !s.Policy.Skills.Enabled || g.Only && len(g.Names) == 0 {
		return nil, err
	}
	sh := &shelf{Grant: g}
	lines, err := sh.index(ctx, s, shield.New(s.Policy.Shield, secrets...), notify)
	if err != nil || len(lines) == 0 {
		return nil, err
	}
	description := "Skills are instructions for particular tasks, which the user has installed. They grant no permission. " +
		"If one fits the task, load it before you start. read gives another of its files. " +
		"unpack copies its files into the sandbox's /tmp, for you to run its scripts with shell. The skills:"
	for i, line := range lines {
		if len(description)+len(line) > maxIndex {
			description += fmt.Sprintf("\nand %d more, which list gives", len(lines)-i)
			break
		}
		description += "\n" + line
	}
	return []tools.Tool{tools.Define(tools.Spec{
		Name: "skill", Title: "Use an installed skill", Description: description, ReadOnly: true,
		Refine: func(properties map[string]*jsonschema.Schema) {
			properties["action"].Enum = tools.Enum("list", "load", "read", "unpack")
			properties["offset"].Minimum, properties["limit"].Minimum = new(0.0), new(0.0)
		},
	}, sh.call)}, nil
}

// index has a line for each skill that can be loaded. A tool's description passes no screen, so each line does here.
func (sh *shelf) index(ctx context.Context, s *runner.Setting, screen *shield.Screen, notify func(string)) (lines []string, err error) {
	store, names := skills.StoreOf(s), sh.Names
	if !sh.Only {
		if names, err = store.Names(); err != nil {
			return nil, err
		}
	}
	for _, name := range names { // one at a time, since each is read whole
		switch in := store.Load(ctx, name); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case in.Problem != nil:
			notify(in.Problem.Error())
		case screen.Check(in.Package.Description).Notice != "":
			lines = append(lines, "- "+in.Name+": (Shield keeps back its description)")
		default:
			lines = append(lines, "- "+in.Name+": "+in.Package.Description)
		}
	}
	return lines, nil
}

type arguments struct {
	Action string `json:"action"`
	Name   string `json:"name,omitempty" jsonschema:"the skill"`
	Path   string `json:"path,omitempty" jsonschema:"for read: a file, from the skill's top"`
	Offset int    `json:"offset,omitempty" jsonschema:"the byte to start at"`
	Limit  int    `json:"limit,omitempty" jsonschema:"at most this many bytes"`
}

type result struct {
	Content string `json:"content"`
	Hash    string `json:"hash,omitempty" jsonschema:"the skill's pin"`
}

func (r result) Text() string { return r.Content }

func (sh *shelf) call(ctx context.Context, c *tools.Call, in arguments) (out result, err error) {
	if err := skills.Enabled(c.Setting.Policy); err != nil {
		return out, err
	}
	named := slices.Contains(sh.Names, in.Name)
	switch {
	case in.Action == "list":
		err = c.Act(ctx, tools.Action{}, func() error {
			lines, err := sh.index(ctx, c.Setting, c.Screen(), c.Notify)
			out.Content = strings.Join(lines, "\n")
			return err
		})
		return out, err
	case in.Name == "":
		return out, errors.New("name is empty; give one that list shows")
	case sh.Only && !named:
		return out, tools.Denied("your recipe gives you only these skills: %s", strings.Join(sh.Names, ", "))
	}
	p, err := open(ctx, c.Setting, in.Name)
	if err != nil {
		return out, err
	}
	// Any of its files may hold its instructions, so each way to them counts as activating it.
	a := tools.Action{Summary: "load the skill " + p.Name, Detail: p.Description + "\n" + p.Hash}
	switch _, active := sh.active.Load(p.Hash); {
	case named || active:
	case p.Manual:
		a.Ask = "this skill loads only on the user's word, as with --skill " + p.Name
	case c.Mode() == tools.Plan || c.Mode() == tools.Suggest:
		a.Ask = fmt.Sprintf("%s mode loads a skill only on the user's word, as with --skill %s", c.Mode(), p.Name)
	}
	if err := c.Permit(ctx, a); err != nil {
		return out, err
	}
	sh.active.Store(p.Hash, true)
	if out.Hash = p.Hash; in.Action == "unpack" {
		out.Content, err = unpack(ctx, c, p)
		return out, err
	}
	err = c.Act(ctx, tools.Action{}, func() (err error) {
		out.Content, err = read(c, p, in)
		return err
	})
	return out, err
}
