package skillscli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/skills"
	"cordon/internal/termtext"
)

const quickScan = 1 << 20 // bytes, which need no sign of progress

// review is all that the user needs to judge a package.
type review struct {
	*skills.Package
	State    string       `json:"state"`
	Scope    skills.Scope `json:"scope,omitempty"`
	Source   string       `json:"source"`
	Findings int          `json:"finding_count"`
	Replaces string       `json:"replaces,omitempty"` // the hash of the installed version
	Text     string       `json:"text,omitempty"`     // of the file that is shown
	problem
}

func (c *call) offered(ctx context.Context, name string) (review, error) {
	catalog, err := c.catalog(ctx)
	if err != nil {
		return review{}, err
	}
	p, dir, err := catalog.Read(ctx, name)
	if err != nil {
		return review{}, err
	}
	return review{Package: p, State: available, Source: dir}, nil
}

func (c *call) scan(r *review) {
	r.Findings = r.Scan(func(done, total int64) {
		if total > quickScan {
			c.Meter.Update("scanning "+r.Name, done, total)
		}
	})
}

func (r review) String() string {
	var text strings.Builder
	field := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%-14s %s\n", label, termtext.Line(value))
		}
	}
	field("name", r.Name)
	field("description", r.Description)
	field("triggers", strings.Join(r.Triggers, ", "))
	field("license", r.License)
	field("compatibility", r.Compatibility)
	if len(r.AllowedTools) > 0 {
		field("allowed-tools", strings.Join(r.AllowedTools, " ")+" (this grants nothing)")
	}
	field("source", r.Source)
	if r.State == installed {
		field("installed", string(r.Scope))
	}
	field("hash", r.Hash)
	field("replaces", r.Replaces)
	for _, f := range r.Files {
		about := fmt.Sprintf("%d bytes", f.Bytes)
		if f.Executable {
			about += ", executable"
		}
		field("file", f.Path+" ("+about+")")
	}
	for _, f := range r.Files {
		for _, finding := range f.Findings {
			field("Shield", f.Path+": "+finding.String())
		}
	}
	if r.Findings == 0 {
		field("Shield", "no findings")
	}
	return text.String()
}

func showCommand(app *cli.App) *cobra.Command {
	c, cmd := &call{App: app}, &cobra.Command{
		Use: "show NAME [FILE]", Short: "Show a skill's hash, files and Shield's findings, with its text", Args: cli.Arguments(1, 2),
		Long: "Show a skill's hash, files and Shield's findings, and its SKILL.md. With FILE, show only that.\nIt is the installed skill if there is one, unless you give --catalog.",
	}
	c.catalogFlag(cmd)
	return c.command(cmd, func(ctx context.Context, args []string) error {
		in := c.store.Load(ctx, args[0])
		r, err := review{Package: in.Package, State: installed, Scope: in.Scope, Source: in.Source}, in.Problem
		if in.Scope == "" || c.catalogDir != "" {
			r, err = c.offered(ctx, args[0])
		}
		if err != nil {
			return err
		}
		f, err := r.File(append(args, skills.Main)[1])
		if err != nil {
			return err
		} else if r.Text, err = f.Text(); err != nil {
			return fmt.Errorf("%s is not text; look at it in %s", f.Path, r.Source)
		}
		if c.scan(&r); c.json {
			return c.report(r)
		}
		text := termtext.Lines(strings.TrimSuffix(r.Text, "\n"))
		if len(args) == 1 {
			text = r.String() + "\n" + text
		}
		c.Meter.Clear()
		_, err = fmt.Fprintln(c.Stdout, text)
		return err
	})
}
