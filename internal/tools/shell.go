package tools

import (
	"context"
	"errors"
	"slices"
	"strings"

	"cordon/internal/gitstep"
	"cordon/internal/journal"
	"cordon/internal/termtext"
	"cordon/policy"
	"cordon/runner"
)

type shellArguments struct {
	Command string `json:"command" jsonschema:"a shell script, for bash if the image has it"`
	stepOptions
}

func shellTool() Tool {
	return Define(Spec{
		Name: "shell", Title: "Run a command in the sandbox", Destructive: true, Refine: refineTimeout,
		Description: "Run a shell command in a container with no network, where only the workspace, /tmp and the home directory can be written. " +
			"/tmp and background processes (`server >/tmp/log 2>&1 &`) last from call to call; the current directory and variables do not. " +
			"A command in which git writes runs in a box of its own, without them. There is no stdin. Long output loses its middle.",
	}, func(ctx context.Context, c *Call, in shellArguments) (stepResult, error) {
		if strings.TrimSpace(in.Command) == "" {
			return stepResult{}, errors.New("command is empty")
		}
		argv := []string{"sh", "-c", in.Command}
		a := Action{Effect: Edits, Summary: "run a command", Detail: in.Command}
		step := runner.Step{Shell: true, Args: argv[1:]}
		commands := policy.Commands(argv)
		switch gitOnly := len(commands) > 0 && !slices.ContainsFunc(commands, func(command []string) bool { return !usesGit(command) }); {
		case slices.ContainsFunc(commands, writesGit):
			a.Effect, step.Git = WritesGit, true
		case gitOnly && !policy.Redirects(argv) && !strings.Contains(in.Command, "--output"):
			a.Effect, step.Git, step.ReadOnly = Reads, true, true
		case c.session.mode == Plan, c.session.mode == Suggest && onlyLooks(commands) && !policy.Redirects(argv) && plainScript(in.Command) && !needsTheBox(in.Command):
			a.Effect, step.ReadOnly = Reads, true
		}
		result, err := c.step(ctx, a, step, in.stepOptions, argv)
		if err == nil && step.Git && result.Outcome != journal.Denied && needsTheBox(in.Command) {
			c.Notify("this was a Git step, whose /tmp, home and loopback are its own; hand it files through the workspace")
		}
		return result, err
	})
}

// needsTheBox guesses whether a script uses what earlier commands have left in the conversation's box.
func needsTheBox(script string) bool {
	return slices.ContainsFunc([]string{"/tmp", "/dev/shm", "~/", " ~", "HOME", "TMPDIR", "/proc", "localhost", "127.0.0.1"}, func(word string) bool { return strings.Contains(script, word) })
}

// onlyLooks guesses whether commands change nothing. They then get a read-only workspace, so a wrong guess only fails.
func onlyLooks(commands [][]string) bool {
	lookers := strings.Fields("cat cd cut diff du file find grep head ls nl pwd rg stat tail tree wc")
	return len(commands) > 0 && !slices.ContainsFunc(commands, func(command []string) bool {
		return !slices.Contains(lookers, command[0]) && !usesGit(command) ||
			slices.ContainsFunc(command, func(arg string) bool { return arg == "-delete" || strings.HasPrefix(arg, "--output") })
	})
}

func usesGit(command []string) bool { return gitstep.ParseCommand(command).Access() != gitstep.NotGit }

func writesGit(command []string) bool {
	return gitstep.ParseCommand(command).Access() > gitstep.Reads && !gitstep.Lists(command)
}

type gitArguments struct {
	Args []string `json:"args" jsonschema:"the words after git, such as [\"commit\", \"-am\", \"Fix the parser\"]"`
	stepOptions
}

func gitTool() Tool {
	return Define(Spec{
		Name: "git", Title: "Run Git in the sandbox", Destructive: true, Refine: refineTimeout,
		Description: "Run one Git command, with no shell and no network. Commits, branches and the index are kept; " +
			"changes to hooks and configuration are not. Commits get attribution trailers.",
	}, func(ctx context.Context, c *Call, in gitArguments) (stepResult, error) {
		argv := in.Args
		if len(argv) == 0 || argv[0] != "git" {
			argv = append([]string{"git"}, argv...)
		}
		if len(argv) == 1 {
			return stepResult{}, errors.New(`args is empty; give the words after git, such as ["status"]`)
		}
		var words []string
		for _, arg := range argv {
			words = append(words, termtext.Word(arg))
		}
		a, step := Action{Summary: "run Git", Detail: strings.Join(words, " ")}, runner.Step{Args: argv}
		if step.ReadOnly = usesGit(argv) && !writesGit(argv); !step.ReadOnly {
			a.Effect = WritesGit
		}
		return c.step(ctx, a, step, in.stepOptions, argv)
	})
}
