package cli

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"cordon/internal/capture"
	"cordon/internal/console"
	"cordon/internal/journal"
	"cordon/internal/termtext"
	"cordon/policy"
	"cordon/runner"
)

// captured is how much of the start, and again of the end, of each stream --json keeps.
const captured = 512 << 10

const statuses = `

The exit status is the command's own, or 124 for a timeout, 125 for a refusal or a failure of the
sandbox, 126 for not executable, 127 for not found, and 128+n for signal n.`

// stepOptions are the flags of run, shell, git and policy explain.
type stepOptions struct {
	flags     policy.Flags
	step      runner.Step
	env       []string
	json, yes bool
}

func (a *App) addStepFlags(cmd *cobra.Command, o *stepOptions) {
	f := cmd.Flags()
	f.SetInterspersed(false)
	f.BoolVar(&o.json, "json", false, "print the result as one JSON object")
	a.AddBoxFlags(cmd, &o.flags)
	f.BoolVar(&o.step.ReadOnly, "read-only", false, "mount the workspace read-only")
	f.BoolVar(&o.step.Git, "git", false, "let the command change the Git repository")
	a.StageFlag(cmd, &o.step.Stage)
	f.StringArrayVarP(&o.env, "env", "e", nil, "set a variable as `NAME=VALUE`, or pass on NAME from here")
	f.BoolVarP(&o.yes, "yes", "y", false, "answer yes to an \"ask\" rule, and to a Git step's or a stage's own version of a protected file")
}

// check finishes parsing.
func (o *stepOptions) check(cmd *cobra.Command, args []string) ([]string, error) {
	args, err := SpacedStage(cmd, args)
	if err != nil {
		return nil, err
	} else if len(args) == 0 && !o.step.Shell {
		return nil, Arguments(1, -1)(cmd, args)
	}
	if err := CheckBoxFlags(cmd, o.flags); err != nil {
		return nil, err
	}
	for _, pair := range o.env {
		switch name, _, hasValue := strings.Cut(pair, "="); {
		case name == "":
			return nil, Usage(cmd, "-e %q has no name", pair)
		case hasValue:
			o.step.Env = append(o.step.Env, pair)
		default:
			o.flags.PassEnv = append(o.flags.PassEnv, name)
		}
	}
	return args, nil
}

func (a *App) runCommand() *cobra.Command {
	var o stepOptions
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run one command in the sandbox",
		Long: `Run one command with no network, a read-only image and the workspace at its own path.
The first run in a workspace makes that image from this machine's programs, and pins it.` + statuses,
		Example: "  cordon run -- go test ./...\n  cordon run --timeout 5m --memory 2048 -e DEBUG=1 -- npm test",
		Args:    Arguments(1, -1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.runStep(cmd, &o, args) },
	}
	a.addStepFlags(cmd, &o)
	return cmd
}

func (a *App) shellCommand() *cobra.Command {
	o := stepOptions{step: runner.Step{Shell: true}}
	cmd := &cobra.Command{
		Use:   "shell [flags] [-- ARG...]",
		Short: "Open an interactive shell in the sandbox",
		Long:  "Open the image's shell in the sandbox. With --git, its commits are published when it ends." + statuses,
		RunE:  func(cmd *cobra.Command, args []string) error { return a.runStep(cmd, &o, args) },
	}
	a.addStepFlags(cmd, &o)
	return cmd
}

func (a *App) gitCommand() *cobra.Command {
	var o stepOptions
	cmd := &cobra.Command{
		Use:   "git [flags] ARG...",
		Short: "Run Git, and its hooks, in the sandbox",
		Long: `Run Git on a private copy of the Git directory, and then publish its commits, refs and index.
Hooks, pointers and configuration are never published. Cordon's own flags come first.` + statuses,
		Example:            "  cordon git commit -am 'Fix the parser'\n  cordon git --timeout 1m rebase main",
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.Flags().AddFlagSet(cmd.InheritedFlags())
			own := leadingFlags(cmd, args)
			for own > 0 && own < len(args) && args[own-1] == "--stage" && namesStage(args[own]) {
				args = slices.Concat(args[:own-1], []string{"--stage=" + args[own]}, args[own+1:])
				own = leadingFlags(cmd, args)
			}
			if err := cmd.Flags().Parse(args[:own]); err != nil {
				return flagError(cmd, err)
			}
			if args = args[own:]; cmd.Flags().Changed("help") || len(args) == 1 && args[0] == "-h" {
				return cmd.Help()
			} else if len(args) > 0 && args[0] == "--" {
				args = args[1:]
			}
			if err := Arguments(1, -1)(cmd, args); err != nil {
				return err
			}
			return a.runStep(cmd, &o, append([]string{"git"}, args...))
		},
	}
	a.addStepFlags(cmd, &o)
	return cmd
}

// leadingFlags counts the words at the start that are Cordon's and not Git's.
func leadingFlags(cmd *cobra.Command, args []string) (n int) {
	for n < len(args) {
		word, long := strings.CutPrefix(args[n], "--")
		name, _, hasValue := strings.Cut(word, "=")
		flag := cmd.Flags().Lookup(name)
		if args[n] == "-e" || args[n] == "-y" {
			flag = cmd.Flags().ShorthandLookup(args[n][1:])
		} else if !long || flag == nil {
			break
		}
		if n++; !hasValue && flag.NoOptDefVal == "" {
			n++
		}
	}
	return min(n, len(args))
}

// stepResult is what --json prints.
type stepResult struct {
	runner.Receipt
	Stdout        string `json:"stdout"`
	Stderr        string `json:"stderr"`
	StdoutDropped int64  `json:"stdout_dropped"`
	StderrDropped int64  `json:"stderr_dropped"`
	Error         string `json:"error,omitempty"`
}

func (a *App) runStep(cmd *cobra.Command, o *stepOptions, args []string) error {
	args, err := o.check(cmd, args)
	if err != nil {
		return err
	}
	step := o.step
	step.Args, step.Stdin, step.Signals = args, a.Stdin, ForwardedSignals()
	if null, err := os.Stat(os.DevNull); err == nil {
		if in, err := a.Stdin.Stat(); err != nil || os.SameFile(in, null) {
			step.Stdin = nil
		}
	}
	stdout, stderr := capture.New(captured, captured), capture.New(captured, captured)
	var terminal *console.Console
	if o.json {
		step.Stdout, step.Stderr, terminal = stdout, stderr, console.New(a.Stdin, nil, nil, step.Shell)
	} else {
		step.Stdout, step.Stderr, terminal = a.Stdout, a.Stderr, console.New(a.Stdin, a.Stdout, a.Stderr, step.Shell)
		if console.SameFile(a.Stdout, a.Stderr) {
			step.Stderr = a.Stdout
		}
	}
	step.Terminal = terminal

	r := a.Runner(runner.Config{Flags: o.flags, Confirm: func(question string) bool {
		return o.yes || console.Confirm(a.Stdin, a.Stderr, termtext.Line(question))
	}})
	defer r.Wait()
	receipt, err := r.Run(cmd.Context(), step)
	if errors.Is(err, runner.ErrNotLinked) {
		return Exit{runner.StatusRefused, a.handOver()}
	}
	if o.json {
		result := stepResult{Receipt: receipt}
		result.Stdout, result.StdoutDropped = stdout.Text()
		result.Stderr, result.StderrDropped = stderr.Text()
		if err != nil {
			result.Error = err.Error()
		}
		if printErr := a.JSON(result); printErr != nil {
			return Exit{runner.StatusRefused, errors.Join(err, printErr)}
		}
	}
	if receipt.Outcome == journal.Cancelled && *receipt.ExitCode == 128+int(syscall.SIGINT) {
		a.last = terminal.PassInterrupt
	}
	return Exit{*receipt.ExitCode, err}
}
