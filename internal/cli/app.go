// Package cli is Cordon's command line. Commands parse; packages work.
//
// Package initialisation is paid at every start, so `cordon` links only what a native step needs.
// Its sibling `cordon-extra` is the same command line with the heavy parts added.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cordon/internal/console"
	"cordon/internal/progress"
	"cordon/internal/release"
	"cordon/internal/termtext"
	"cordon/runner"
)

// The programs of an installation, which share one directory.
const (
	mainProgram  = "cordon"
	initProgram  = "cordon-init"
	extraProgram = "cordon-extra"
)

// Extra is what only cordon-extra links.
type Extra struct {
	Commands map[string]func(app *App, cmd *cobra.Command) // each completes one of extraCommands
	Builder  func(app *App) runner.Builder
	Daemons  func(app *App) runner.Daemons
}

// extraCommands are the commands that cordon only lists, with their summaries.
var extraCommands = map[string]string{
	"agent":    "Give a model a task, which it works on in the sandbox",
	"chat":     "Work with a model in the terminal, and approve what it does",
	"memory":   "Keep, find and correct the notes and lessons that models draw on",
	"backup":   "Copy memory, conversations and the journal, or restore them to a new home",
	"reset":    "Delete what Cordon has stored, after a preview",
	"sessions": "List, show and delete the agent's saved conversations",
	"evidence": "Gather receipts and findings into bundles that can be handed on",
	"journal":  "Check that the journal has not been changed",
	"receipt":  "Show, export and check the signed record of a step",
	"trace":    "Query the journal with SQL",
	"image":    "Make, import and pin the images that steps run in",
	"deps":     "Fetch the packages that the lockfiles name, and execute nothing",
	"setup":    "Make Claude Code, Codex or another client work through the sandbox",
	"shield":   "Look for credentials and prompt injections in files",
	"stage":    "Review, apply, discard or undo what staged steps changed",

	"dispatch":  "Give work to a team of agents, whose roles the sandbox enforces",
	"approvals": "Record single-use approvals for a push, merge, deploy or publish",
	"manifest":  "Write and check change manifests",
	"docs":      "Have a model propose documentation that cites the code",
	"skills":    "Find and install skills for the agent",

	"checkpoint": "Show and undo what an agent's run changed",

	"auth":    "Store, remove and show the keys of model providers",
	"models":  "List the models that the agent can use",
	"servers": "Find Ollama servers, and choose one",

	"hlm":          "Run a local language model, and edit its facts under review",
	"energy":       "Edit a Hopfield checkpoint under review",
	"capabilities": "Show what is set up here, without starting or contacting anything",

	"eval":      "Run and grade an agent on tasks, each in a sandbox of its own",
	"mcp":       "Serve the sandbox to an MCP client, such as a coding agent",
	"verify":    "Run the project's checks in the sandbox, and judge them",
	"verifiers": "Find, add and edit the project's checks",
}

// App is one invocation.
type App struct {
	Args                  []string // without the program's name
	Stdin, Stdout, Stderr *os.File
	Extra                 *Extra // nil in cordon itself
	Programs              string // the directory of cordon-init, if it is not beside this program

	Host *Host // nil unless another command runs this one

	Meter     *progress.Meter
	workspace string
	last      func() // runs after the error is printed, and may end the process
}

// Exit is an exit status other than 1. Err, if set, is printed.
type Exit struct {
	Status int
	Err    error
}

func (e Exit) Error() string { return fmt.Sprintf("status %d: %v", e.Status, e.Err) }

// IsUsage reports whether the command line was wrong.
func (e Exit) IsUsage() bool { return e.Status == statusUsage }

// Statuses of the commands that do not run a step.
const (
	statusUsage  = 2
	StatusReview = 3 // something needs review, or could not be measured
)

// Usage is an error in the command line.
func Usage(cmd *cobra.Command, format string, args ...any) error {
	return Exit{statusUsage, fmt.Errorf("%s; see `%s --help`", fmt.Sprintf(format, args...), cmd.CommandPath())}
}

// flagError says what a flag takes, in place of the parser's own words about a bad value.
func flagError(cmd *cobra.Command, err error) error {
	if words := cmd.Flags().Args(); !cmd.HasParent() && len(words) > 0 {
		return unknownCommand(cmd, words[0]) // the flag is that command's, as in `cordon go test -race`
	} else if bad := new(pflag.InvalidValueError); errors.As(err, &bad) {
		_, usage := pflag.UnquoteUsage(bad.GetFlag())
		return Usage(cmd, "%q is no value for --%s, which is to %s", bad.GetValue(), bad.GetFlag().Name, usage)
	}
	return Usage(cmd, "%v", err)
}

// Main runs the command line and returns the exit status.
func (a *App) Main() int {
	a.Meter = progress.New(a.Stderr, console.IsTerminal(a.Stderr))
	root := a.Root()
	root.SetArgs(a.Args)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)

	var err error
	if a.Extra == nil && a.needsExtra(root) {
		err = a.handOver()
	} else {
		err = root.Execute()
	}
	a.Meter.Clear()
	exit := Exit{Status: 1, Err: err}
	if err == nil {
		return 0
	} else if errors.As(err, &exit); exit.Err != nil {
		a.Meter.Println("cordon: " + termtext.Lines(exit.Err.Error()))
	}
	if a.last != nil {
		a.last()
	}
	return exit.Status
}

// Root returns the tree of commands. It runs and reads nothing.
func (a *App) Root() *cobra.Command {
	root := Group(mainProgram, "Run commands in a rootless container with no network")
	root.Long = `Cordon runs a command in a digest-pinned, rootless container with no network.
The project around the current directory is the only thing of yours that it can write.`
	root.Example = "  cordon run -- make test\n  cordon git commit -am 'Fix the parser'\n  cordon shell"
	root.Version, root.SilenceErrors, root.SilenceUsage = release.Version, true, true
	root.PersistentPreRunE = refuseIfTooOld
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return flagError(cmd, err) })
	root.PersistentFlags().StringVar(&a.workspace, "workspace", a.workspace, "use `DIR` as the workspace, not the enclosing Git work tree")
	_ = root.MarkPersistentFlagDirname("workspace")

	for name, summary := range extraCommands {
		cmd := Group(name, summary)
		if a.Extra != nil {
			a.Extra.Commands[name](a, cmd)
		}
		root.AddCommand(cmd)
	}
	root.AddCommand(a.runCommand(), a.shellCommand(), a.gitCommand(), a.policyCommand(), a.trustCommand(),
		a.operationsCommand(), a.doctorCommand(), a.pathsCommand())
	arrange(root)
	return root
}

// Group returns a command that only holds others.
func Group(name, short string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2, DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.SetOut(cmd.ErrOrStderr())
				return Exit{statusUsage, cmd.Help()}
			}
			return unknownCommand(cmd, args[0])
		},
	}
}

// ChoiceFlag adds a flag whose help and completion list the choices.
func ChoiceFlag[T ~string](cmd *cobra.Command, value *string, name, usage string, choices []T) {
	var words []string
	for _, choice := range choices {
		words = append(words, string(choice))
	}
	cmd.Flags().StringVar(value, name, "", usage+": "+strings.Join(words, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// Arguments accepts from least to most arguments, or any number from least if most is negative.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least {
			return Usage(cmd, "an argument is missing: %s", cmd.UseLine())
		} else if most >= 0 && len(args) > most {
			return Usage(cmd, "unexpected argument %q", args[most])
		}
		return nil
	}
}

// needsExtra reports whether the command, or the one that help or completion is about, lives in cordon-extra.
func (a *App) needsExtra(root *cobra.Command) bool {
	args := a.Args
	if len(args) > 0 && slices.Contains([]string{"help", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}, args[0]) {
		args = args[1:]
	}
	cmd, _, _ := root.Find(args)
	return cmd != nil && cmd.Parent() == root && extraCommands[cmd.Name()] != ""
}

// handOver replaces this process with cordon-extra. It returns only if that fails.
func (a *App) handOver() error {
	path := program(extraProgram)
	err := syscall.Exec(path, append([]string{mainProgram}, a.Args...), os.Environ())
	return release.Incomplete("start "+path, err)
}

// program is the path of a sibling. PATH is not searched, since it may lead into a workspace.
func program(name string) string {
	self, err := os.Executable()
	if err != nil {
		return "/proc/self/exe/../" + name // cannot exist, and names what is missing
	}
	return filepath.Join(filepath.Dir(self), name)
}

// Program is the path of cordon itself.
func Program() string { return program(mainProgram) }

// GuestInit is the path of the cordon-init that runs in boxes.
func GuestInit() string {
	if runtime.GOOS != "linux" {
		return program(initProgram + "-linux")
	}
	return program(initProgram)
}

// Runner returns a runner for this invocation, after filling in the rest of config.
func (a *App) Runner(config runner.Config) *runner.Runner {
	config.Init, config.Programs = program(initProgram), []string{program(mainProgram), program(extraProgram)}
	if config.GuestInit = GuestInit(); config.GuestInit != config.Init {
		config.Programs = append(config.Programs, config.GuestInit)
	}
	if a.Programs != "" {
		config.Init, config.GuestInit = filepath.Join(a.Programs, initProgram), filepath.Join(a.Programs, filepath.Base(config.GuestInit))
	}
	if config.Workspace = cmp.Or(config.Workspace, a.workspace); config.Notify == nil {
		config.Notify = a.Notify
	}
	if a.Host != nil {
		config.Flags = a.Host.under(config.Flags)
	}
	if config.Progress == nil && a.Meter != nil {
		config.Progress = a.Meter.Update
	}
	if a.Extra != nil {
		config.Builder, config.Daemons = a.Extra.Builder(a), a.Extra.Daemons(a)
	}
	return runner.New(config)
}
