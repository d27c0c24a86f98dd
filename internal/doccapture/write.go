package doccapture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"cordon/internal/checkpoint"
	"cordon/internal/fileview"
	"cordon/internal/journal"
	"cordon/internal/termtext"
	"cordon/internal/tools"
	"cordon/runner"
)

const writeTool = "write_docs"

func diff(pages []Page) (text string) {
	for _, page := range pages {
		name := page.Path
		if strings.Contains(name, " ") {
			name += "\t" // or patch ends the name at the space
		}
		from := "a/" + name
		if page.Created {
			from = "/dev/null"
		}
		text += udiff.Unified(from, "b/"+name, page.before, page.after)
	}
	return text
}

// recheck returns what each page would replace, if all is still as the worker saw it.
func (c *capture) recheck(ctx context.Context, r reader) (versions []fileview.Version, _ error) {
	for _, name := range c.result.Read {
		if text, err := r.load(ctx, name); err != nil || text != c.sources[name].text {
			return nil, cmp.Or(ctx.Err(), stale(name))
		}
	}
	for _, page := range c.result.Pages {
		ignored, _ := r.Ignores(page.Path) // Current has the same error
		switch was, err := r.Current(page.Path); {
		case err != nil:
			return nil, codeDestination.Errorf("%w", err)
		case page.Created && ignored:
			return nil, codeDestination.Errorf("Git ignores %s, so no diff would show it; stop ignoring it, or name another directory in docs.dirs", page.Path)
		case page.Created && (was.Exists || was.Path != page.Path):
			return nil, codeExists.Errorf("%s exists, and a new page replaces nothing; name it, so that the model can edit it", page.Path)
		case was.Path != page.Path || string(was.Data) != page.before:
			return nil, stale(page.Path)
		default:
			versions = append(versions, was)
		}
	}
	return versions, nil
}

func stale(name string) error {
	return codeStale.Errorf("%s has changed since the model saw it; run the capture again", name)
}

// write makes one call in a session that the worker has no part in. That applies the mode, and takes the checkpoint and the record.
func (c *capture) write(ctx context.Context) error {
	var names []string
	for _, page := range c.result.Pages {
		names = append(names, page.Path)
	}
	action := tools.Action{Effect: tools.Edits, Summary: "write " + termtext.List(names), Detail: c.result.Diff}
	var failure error
	code := NeedsWord
	tool := tools.Define(tools.Spec{Name: writeTool}, func(ctx context.Context, call *tools.Call, _ struct{ Diff string }) (shown, error) {
		failure = call.Act(ctx, action, func() error {
			code = codeDenied
			return c.put(ctx, call.Runner)
		})
		return shown{}, failure
	})
	session, err := c.session(ctx, tool)
	if err != nil {
		return err
	}
	// The record's hash of the arguments binds it to the diff.
	result, err := session.Call(ctx, tools.Request{Name: writeTool, Arguments: fmt.Appendf(nil, `{"Diff": %q}`, journal.Hash(c.result.Diff))})
	if err == nil && result.Outcome == journal.Denied {
		err = code.Errorf("no page was written: %s", result.Text)
	} else if err == nil && result.Failed {
		err = cmp.Or(failure, errors.New(result.Text))
	}
	undo, closeErr := session.Close()
	c.result.Receipt, c.result.Checkpoint = result.Receipt, undo
	return errors.Join(err, closeErr)
}

func (c *capture) put(ctx context.Context, run *runner.Runner) error {
	r, err := c.reader(ctx, run.Files)
	if err != nil {
		return err
	}
	defer r.Close()
	versions, err := c.recheck(ctx, r) // the user's answer may have taken hours
	for i, was := range versions {
		if c.result.Stage == "" {
			err = checkpoint.Replacing(run, was.Path, was.Changed)
		}
		if err == nil {
			err = r.Write(ctx, was.Path, was, []byte(c.result.Pages[i].after))
		}
		if errors.Is(err, fileview.ErrChanged) {
			return stale(was.Path)
		} else if err != nil {
			return err
		}
		c.result.Pages[i].Written = true
	}
	return err
}
