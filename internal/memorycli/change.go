package memorycli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/memory"
)

func (c commands) add() *cobra.Command {
	var global bool
	cmd := c.command("add [flags] TEXT...", "Keep a note", cli.Arguments(1, -1), writes, func(in call) error {
		text, err := in.text(in.args)
		if err != nil {
			return err
		}
		n, added, err := in.mem.Remember(in.ctx, memory.Draft{Text: text, Global: global, Source: memory.ByUser})
		if err != nil {
			return err
		}
		in.warn(n)
		result := struct {
			memory.Note
			Added bool `json:"added"`
		}{n, added}
		if !added {
			return in.report(result, "note %s has that text already", n.ID)
		}
		return in.report(result, "added note %s", n.ID)
	})
	c.takesText(cmd, 0, "TEXT", "Models in this workspace can recall it.")
	cmd.Flags().BoolVar(&global, "global", false, "keep it for every workspace, if memory_access.write_global allows")
	return cmd
}

func (c commands) supersede() *cobra.Command {
	cmd := c.command("supersede [flags] ID TEXT...", "Correct a note, and keep the old one as history", cli.Arguments(2, -1), writes, func(in call) error {
		text, err := in.text(in.args[1:])
		if err != nil {
			return err
		}
		n, err := in.mem.Correct(in.ctx, in.args[0], memory.Draft{Text: text, Source: memory.ByUser})
		if err != nil {
			return err
		}
		in.warn(n)
		return in.report(n, "note %s supersedes %s", n.ID, in.args[0])
	})
	c.takesText(cmd, 1, "TEXT", "The correction is a new note in the same scope, which takes over the links.")
	return cmd
}

func (c commands) link() *cobra.Command {
	cmd := c.command("link [flags] FROM TO [RELATION...]", "Join two notes, so that recalling one brings up the other", cli.Arguments(2, -1), writes, func(in call) error {
		l, err := in.mem.Link(in.ctx, in.args[0], in.args[1], strings.Join(in.args[2:], " "), memory.ByUser)
		if err != nil {
			return err
		}
		return in.report(l, "linked %s", arrow(l))
	})
	cmd.Long = fmt.Sprintf("%s.\nRELATION is a few words, and %q unless you give one.", cmd.Short, memory.DefaultRelation)
	cmd.Example = "  cordon memory link 3f9a 71c0 depends on"
	return cmd
}

func (c commands) unlink() *cobra.Command {
	return c.command("unlink [flags] FROM TO [RELATION...]", "Remove a link, or all those between two notes", cli.Arguments(2, -1), writes, func(in call) error {
		links, err := in.mem.Unlink(in.ctx, in.args[0], in.args[1], strings.Join(in.args[2:], " "), memory.ByUser)
		if err != nil {
			return err
		} else if in.json {
			return c.JSON(links)
		}
		for _, l := range links {
			c.Printf("unlinked %s\n", arrow(l))
		}
		return nil
	})
}

func (c commands) forget() *cobra.Command {
	cmd := c.command("forget [flags] ID", "Keep a note out of recall until it is restored", cli.Arguments(1, 1), writes, func(in call) error {
		n, err := in.mem.Forget(in.ctx, in.args[0], memory.ByUser)
		if err != nil {
			return err
		}
		return in.report(n, "forgot note %s: %s; `cordon memory restore %[1]s` takes that back", n.ID, quoted(n))
	})
	cmd.Long = cmd.Short + ".\nIts text stays in the database, and `cordon memory list --state forgotten` shows it."
	return cmd
}

func (c commands) restore() *cobra.Command {
	return c.command("restore [flags] ID", "Bring back a forgotten or superseded note", cli.Arguments(1, 1), writes, func(in call) error {
		n, err := in.mem.Restore(in.ctx, in.args[0], memory.ByUser)
		if err != nil {
			return err
		} else if n.State == memory.Superseded {
			c.Notify(fmt.Sprintf("it is still superseded by %s; restore it once more to have recall find both", n.SupersededBy))
		}
		return in.report(n, "restored note %s: %s", n.ID, quoted(n))
	})
}

func (c commands) reembed() *cobra.Command {
	var all bool
	cmd := c.command("reembed [flags]", "Embed the notes that have no vector of memory.embedding_model", cli.Arguments(0, 0), writes, func(in call) error {
		counts, err := in.mem.Reembed(in.ctx, all, func(done, total int) { c.Meter.Count("notes", int64(done), int64(total), "") })
		if err != nil {
			return err
		} else if counts.Withheld > 0 {
			c.Notify(fmt.Sprintf("Shield kept %s from being sent", plural(counts.Withheld, "note")))
		}
		if err := in.report(counts, "embedded %s with %s", plural(counts.Embedded, "note"), counts.Model); err != nil || counts.Failed == 0 {
			return err
		}
		return cli.Exit{Status: cli.StatusReview, Err: fmt.Errorf("the model refused %s, which only keywords and links will find", plural(counts.Failed, "note"))}
	})
	cmd.Long = cmd.Short + ".\nIt sends that model each current note that this workspace may change. If it is cut off, running it again does the rest."
	cmd.Flags().BoolVar(&all, "all", false, "embed them all again, as after a model has changed under its name")
	return cmd
}
