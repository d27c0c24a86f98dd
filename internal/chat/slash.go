package chat

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"cordon/internal/chat/screen"
	"cordon/internal/provider/models"
	"cordon/internal/tools"
)

const (
	anyNumber = -1
	feedback  = "feedback"
)

// slash is one slash command.
type slash struct {
	screen.Command
	most int // arguments
	do   func(ctx context.Context, args []string) error
	path []string // of the command of Cordon's that it is, if it is one
}

func (c *Chat) table() []slash {
	own := func(name, usage, summary string, most int, do func(context.Context, []string) error, sub ...screen.Command) slash {
		return slash{Command: screen.Command{Name: name, Usage: usage, Summary: summary, Sub: sub}, most: most, do: do}
	}
	// hosted runs usual if it is given no arguments.
	hosted := func(path string, usual ...string) slash {
		words := strings.Fields(path)
		return slash{Command: c.config.CommandLine.Describe(words...), most: anyNumber, path: words, do: func(ctx context.Context, args []string) error {
			if len(args) == 0 {
				args = usual
			}
			return c.run(ctx, slices.Concat(words, args))
		}}
	}
	var modes, providers []screen.Command
	for _, mode := range tools.Modes {
		modes = append(modes, screen.Command{Name: string(mode), Summary: aboutMode(mode)})
	}
	for _, name := range models.Names {
		providers = append(providers, screen.Command{Name: name, Summary: "Ask only this provider"})
	}
	describe := c.config.CommandLine.Describe
	return []slash{
		own("help", "[COMMAND]", "List the commands, or explain one", anyNumber, c.help),
		own("mode", "", "Choose what the model may do unasked", 1, c.chooseMode, modes...),
		own("model", "[PROVIDER/NAME]", "Show the model, or change to another", 1, c.chooseModel),
		own("models", "", "Pick a model from those that the providers offer", 1, c.pickModel, providers...),
		own("server", "[URL]", "Show Ollama's server, or check and use another", 1, c.chooseServer),
		own("servers", "", "Look for Ollama servers, and pick one", 2, c.pickServer, describe("servers").Sub...),
		own("sessions", "", "Pick a saved conversation", anyNumber, c.browse, describe("sessions").Sub...),
		own("resume", "[ID]", "Go on with a saved conversation", 1, c.resume),
		own("continue", "", "Carry on an interrupted turn", 0, c.carryOn),
		own("clear", "", "Start a new conversation, and keep this one saved", 0, c.clear),
		own(skillCommand, "NAME [TASK]", "Have the model use an installed skill", anyNumber, nil),
		own("save", "[FILE]", "Save the conversation now, or copy it to a new file", 1, c.saveNow),
		hosted("policy", "show"), hosted("trust", "show"), hosted("memory", "list"), hosted("memory recall"),
		hosted("stage", "list"), hosted("checkpoint", "list"), hosted("verify"), hosted("verifiers", "list"),
		hosted("hlm", "status"), hosted("energy", "status"), hosted("capabilities"),
		hosted("dispatch", "list"), hosted("approvals", "list"), hosted("skills", "list"), hosted("docs", "--help"), hosted("manifest", "--help"),
		own(feedback, "", "Write a remark, which stays on this machine", anyNumber, nil),
		own("quit", "", "Save and leave", 1, c.quit),
	}
}

// Commands implements screen.Chat.
func (c *Chat) Commands() (commands []screen.Command) {
	for _, s := range c.slashes {
		commands = append(commands, s.Command)
	}
	return commands
}

func (c *Chat) find(name string) (slash, bool) {
	i := slices.IndexFunc(c.slashes, func(s slash) bool { return strings.EqualFold(s.Name, name) })
	if i < 0 {
		return slash{}, false
	}
	return c.slashes[i], true
}

// command tells a slash command, known or not, from a task. A task may start with a path or a comment.
func (c *Chat) command(text string) (name, rest string, is bool) {
	if name, is = strings.CutPrefix(text, "/"); !is {
		return "", "", false
	}
	if end := strings.IndexFunc(name, unicode.IsSpace); end >= 0 {
		name, rest = name[:end], strings.TrimSpace(name[end:])
	}
	if _, known := c.find(name); known || name == "" {
		return name, rest, true
	}
	_, err := os.Lstat("/" + name)
	return name, rest, err != nil && !strings.ContainsAny(name, "/.*:,")
}

func (c *Chat) dispatch(ctx context.Context, text, name, rest string) error {
	s, known := c.find(name)
	if !known {
		return kept{c.unknown(name)}
	} else if s.Name == feedback { // its words belong in no transcript
		return c.takeFeedback(ctx, rest)
	} else if s.Name == skillCommand && rest != "--help" && rest != "-h" {
		return c.useSkill(ctx, rest)
	}
	args, err := split(rest)
	switch {
	case err != nil:
		return kept{err}
	case s.path == nil && len(args) == 1 && (args[0] == "--help" || args[0] == "-h"):
		s.do, args = c.help, []string{s.Name}
	case s.most != anyNumber && len(args) > s.most:
		return kept{fmt.Errorf("unexpected argument %.80q; see /help %s", args[s.most], s.Name)}
	}
	c.display.echo(text)
	return s.do(ctx, args)
}

func (c *Chat) unknown(name string) error {
	near := ""
	for _, s := range c.slashes {
		if len(name) >= 3 && strings.HasPrefix(s.Name, strings.ToLower(name[:3])) {
			near += " /" + s.Name
		}
	}
	if near != "" {
		return fmt.Errorf("there is no command /%.40s, but see%s", name, near)
	}
	return fmt.Errorf("there is no command /%.40s; /help lists them, and a task can start with any other word", name)
}

func (c *Chat) help(ctx context.Context, args []string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(start string, command screen.Command) {
		fmt.Fprintf(table, "%s\t%s\n", strings.TrimSpace(start+command.Name+" "+command.Usage), command.Summary)
	}
	if len(args) == 0 {
		for _, s := range c.slashes {
			row("/", s.Command)
		}
		fmt.Fprintln(table, "\nAnything else is a task for the model, which does not see what a command prints.")
	} else if s, known := c.find(strings.TrimPrefix(args[0], "/")); !known {
		return kept{c.unknown(strings.TrimPrefix(args[0], "/"))}
	} else if s.path != nil {
		// A flag would take --help for its value, and the command would run.
		if flag := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }); flag > 0 {
			args = args[:flag]
		}
		return c.run(ctx, slices.Concat(s.path, args[1:], []string{"--help"}))
	} else {
		row("/", s.Command)
		for _, sub := range s.Sub {
			row("/"+s.Name+" ", sub)
		}
	}
	err := table.Flush()
	c.display.Show(screen.Item{Kind: screen.Output, Text: strings.TrimSpace(text.String())})
	return err
}

// reworded is an error with other words.
type reworded struct {
	error
	text string
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.error }

// slashed has Cordon's advice name slash commands, where there are such.
func (c *Chat) slashed(advice string) string {
	var pairs []string
	for _, s := range c.slashes {
		pairs = append(pairs, "`cordon "+s.Name+" ", "`/"+s.Name+" ", "`cordon "+s.Name+"`", "`/"+s.Name+"`")
	}
	return strings.NewReplacer(pairs...).Replace(advice)
}

func (c *Chat) reword(err error) error {
	if err == nil {
		return nil
	}
	return reworded{err, c.slashed(err.Error())}
}
