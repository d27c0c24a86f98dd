package chat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"cordon/internal/capture"
	"cordon/internal/chat/screen"
	"cordon/policy"
	"cordon/runner"
)

// How much of the start and of the end of a command's output is shown.
const keptHead, keptTail = 4 << 20, 1 << 20

// ErrUsage marks the error of a command line that was not understood.
var ErrUsage = errors.New("usage")

// CommandLine is Cordon's own commands, in the chat's workspace and away from the terminal.
type CommandLine interface {
	// Runner returns one that tells the Config's Notify and status all that it would print.
	Runner(config runner.Config, status func(string)) *runner.Runner
	// Describe gives the metadata of the command with that path.
	Describe(path ...string) screen.Command
	// Run returns once the command has written all its output.
	Run(context.Context, Invocation) error
}

// Invocation is one command to run.
type Invocation struct {
	Args           []string
	Flags          policy.Flags // stand in for those that Args leave out
	ReadOnly       bool         // checks cannot write to the workspace
	Stdout, Stderr io.Writer    // one writer for both keeps their order
	Status         func(string)
	Confirm        func(question, diff string) bool
	// Before sees the command once it is parsed, unless it only prints help. It returns the arguments to run it with.
	Before func(path string, flags Flags, args []string) ([]string, error)
}

// Flags are a parsed command's.
type Flags interface {
	Changed(name string) bool
	GetBool(name string) (bool, error)
	Set(name, value string) error
}

func (c *Chat) invocation(ctx context.Context, args []string, flags policy.Flags) Invocation {
	return Invocation{
		Args: args, Flags: flags, ReadOnly: c.planning(), Status: c.display.activity,
		Before: func(path string, flags Flags, args []string) ([]string, error) {
			return c.before(ctx, path, flags, args)
		},
		Confirm: func(question, diff string) bool {
			a := screen.Approval{Title: "/" + strings.Join(args, " "), Reason: "/" + args[0] + " needs your word", Detail: question}
			if diff != "" {
				a.Title, a.Detail, a.Diff = question, diff, true
			}
			verdict, err := c.display.Approve(ctx, a)
			return err == nil && verdict != screen.Reject
		},
	}
}

// run runs a command, and shows its output as it comes.
func (c *Chat) run(ctx context.Context, args []string) error {
	_ = c.refresh(ctx) // the command reports a policy that cannot be read, unless it is there to mend one
	in, output := c.invocation(ctx, args, c.flags()), capture.New(keptHead, keptTail)
	in.Stdout, in.Stderr = output, output
	item := screen.Item{ID: c.display.newID(), Kind: screen.Output}
	// These end with the next step. Others may print a file or a note, which must stay as it is.
	advises := len(args) > 1 && slices.Contains([]string{"apply", "undo", "redo", "preview"}, args[1])
	show := func() {
		text, _ := output.Marked()
		if text = strings.TrimRight(text, "\n"); advises {
			text = c.slashed(text)
		}
		if text != item.Text {
			item.Text = text
			c.display.Show(item)
		}
	}
	var showing sync.WaitGroup
	running, stop := context.WithCancel(context.Background())
	defer stop()
	showing.Go(func() {
		for ticks := time.Tick(250 * time.Millisecond); running.Err() == nil; show() {
			select {
			case <-ticks:
			case <-running.Done():
			}
		}
	})
	err := c.config.CommandLine.Run(ctx, in)
	stop()
	showing.Wait()
	if show(); args[0] == "docs" {
		c.noteCapture(item.Text)
	}
	_ = c.refresh(context.WithoutCancel(ctx))
	return keepIfMistyped(err)
}

// query runs a command for its JSON, which may come with an error. With result filled in, it gives notify each notice.
func (c *Chat) query(ctx context.Context, result any, args []string, notify func(string)) error {
	var stdout, stderr bytes.Buffer
	in := c.invocation(ctx, append(slices.Clone(args), "--json"), c.boxFlags())
	in.Stdout, in.Stderr = &stdout, &stderr
	err := c.config.CommandLine.Run(ctx, in)
	c.display.activity("")
	if jsonErr := json.Unmarshal(stdout.Bytes(), result); err == nil {
		err = jsonErr
	}
	for line := range strings.Lines(stderr.String()) {
		notify(strings.TrimPrefix(strings.TrimSpace(line), "cordon: "))
	}
	return keepIfMistyped(err)
}

func keepIfMistyped(err error) error {
	if errors.Is(err, ErrUsage) {
		return kept{err}
	}
	return err
}
