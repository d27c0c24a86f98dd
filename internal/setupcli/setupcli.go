// Package setupcli is the `cordon setup` command. Only cordon-extra links it.
package setupcli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/gitrepo"
	"cordon/internal/home"
	"cordon/internal/linkpath"
	"cordon/internal/setup"
	"cordon/internal/termtext"
	"cordon/internal/workspace"
	"cordon/runner"
)

type options struct {
	scope       string
	yes, remove bool
	asJSON      *bool
}

// Complete gives the command its flags and its work.
func Complete(app *cli.App, cmd *cobra.Command) {
	for _, c := range setup.Clients {
		cmd.ValidArgs = append(cmd.ValidArgs, c.Name)
	}
	names := strings.Join(cmd.ValidArgs, ", ")
	cmd.Use, cmd.Args = "setup [flags] CLIENT", cli.Arguments(0, 1)
	cmd.Long = `Register "cordon mcp" with a client, and switch off the client's own shell and file tools where it allows that.
The clients are ` + names + `. It shows the change and asks first.
The exit status is 3 if a change was shown and not made.`
	cmd.Example = "  cordon setup claude\n  cordon setup codex --scope user --yes\n  cordon setup claude --remove"
	var o options
	cmd.Flags().StringVar(&o.scope, "scope", "project", "set it up for this `project`, or with user for all of yours")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "make the change without asking")
	cmd.Flags().BoolVar(&o.remove, "remove", false, "undo an earlier setup")
	o.asJSON = cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		i := slices.Index(cmd.ValidArgs, strings.Join(args, ""))
		if i < 0 {
			return cli.Usage(cmd, "name one of these clients: %s", names)
		} else if o.scope != "project" && o.scope != "user" {
			return cli.Usage(cmd, "%q is no value for --scope, which takes project or user", o.scope)
		} else if o.scope == "user" && cmd.Flags().Changed("workspace") {
			return cli.Usage(cmd, "--scope user is for every workspace, so it takes no --workspace")
		}
		return o.run(app, setup.Clients[i])
	}
}

func (o options) target(app *cli.App) (t setup.Target, h home.Home, err error) {
	t.Program = cli.Program()
	if t.Home, err = os.UserHomeDir(); err != nil {
		return t, h, fmt.Errorf("find the client's settings: %w; set HOME", err)
	}
	r := app.Runner(runner.Config{})
	defer r.Close()
	h, w, err := r.Locate()
	// Steps protect only the programs of the Cordon that runs them, and a build on the host obeys what a step wrote.
	if inside, _ := linkpath.Enters(w.Root, t.Program); err == nil && !o.remove && inside != "" {
		return t, h, fmt.Errorf("%s lies in the workspace, where it could be replaced, and the client would start it outside the sandbox; install Cordon elsewhere, and run that one", t.Program)
	}
	if o.scope == "user" {
		h, err = home.Find()
		return t, h, err
	}
	if errors.Is(err, workspace.ErrUnfit) {
		return t, h, fmt.Errorf("%w; or set the client up for all your projects, with --scope user", err)
	} else if err != nil {
		return t, h, err
	}
	around, err := workspace.Find(w.Root, "")
	if err == nil {
		err = h.Create() // for the cache
	}
	if err != nil {
		return t, h, err
	}
	t.Root, t.Main, t.Pinned = w.Root, around.Root, true
	if layout, err := gitrepo.Discover(around.Root, h.WorkspaceCache(around.Root)); err == nil && len(layout.Repos) > 0 {
		t.Pinned = around.Root != w.Root
		if common := layout.Repos[0].Common; filepath.Base(common) == ".git" {
			t.Main = filepath.Dir(common)
		}
	}
	return t, h, nil
}

type fileReport struct {
	Path   string `json:"path"`
	Action string `json:"action"`
	Diff   string `json:"diff"`
}

func (o options) run(app *cli.App, client setup.Client) error {
	target, h, err := o.target(app)
	if err != nil {
		return err
	}
	plan, err := setup.NewPlan(client, target, filepath.Join(h.Data, "setup"), o.remove)
	if err != nil {
		return err
	}
	files, notes := []fileReport{}, o.notes(client, plan)
	for _, c := range plan.Changes {
		files = append(files, fileReport{c.Path, c.Action, c.Diff()})
		if !*o.asJSON {
			fmt.Fprint(app.Stdout, termtext.Lines(files[len(files)-1].Diff))
		}
	}
	for _, note := range notes {
		app.Notify(note)
	}
	agreed := len(files) == 0 || o.yes || !*o.asJSON && console.Confirm(app.Stdin, app.Stderr, "make this change?")
	if agreed {
		if err := h.Create(); err != nil {
			return err
		}
		if err := plan.Apply(); err != nil {
			return err
		}
	}
	if *o.asJSON {
		err = app.JSON(map[string]any{"client": client.Name, "scope": o.scope, "files": files, "applied": agreed && len(files) > 0, "notes": notes})
	}
	switch {
	case err != nil:
		return err
	case !agreed:
		return cli.Exit{Status: cli.StatusReview, Err: errors.New("nothing was changed; to make this change, add --yes")}
	case o.remove && len(files) == 0:
		app.Notify(fmt.Sprintf("%s is not set up in the %s scope, so nothing was changed", client.Title, o.scope))
	case len(files) == 0:
		app.Notify(client.Title + " is set up already")
	case o.remove:
		app.Notify("removed from " + client.Title + "; restart it")
	default:
		app.Notify(client.Title + " is set up; restart it")
	}
	return nil
}

func (o options) notes(client setup.Client, plan *setup.Plan) []string {
	notes := []string{}
	for _, path := range plan.Kept {
		notes = append(notes, path+" still restricts the client's own tools, by settings that this setup did not make")
	}
	if !o.remove && client.Remaining != "" {
		notes = append(notes, client.Remaining)
	}
	if !o.remove && o.scope == "project" && client.ProjectNote != "" {
		notes = append(notes, client.ProjectNote)
	}
	return notes
}
