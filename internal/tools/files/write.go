package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"github.com/dustin/go-humanize/english"

	"cordon/internal/checkpoint"
	"cordon/internal/fileview"
	"cordon/internal/termtext"
	"cordon/internal/tools"
)

type writeArgs struct {
	Path    string `json:"path" jsonschema:"the file, from the top of the workspace or absolute"`
	Content string `json:"content" jsonschema:"all that the file is to hold"`
}

type written struct {
	Path     string `json:"path"`
	Created  bool   `json:"created"`
	Bytes    int    `json:"bytes"`
	Replaced int    `json:"replacements,omitempty"`
}

func (w written) Text() string {
	name := termtext.Line(w.Path)
	switch {
	case w.Replaced > 0:
		return fmt.Sprintf("Edited %s: %s.", name, english.Plural(w.Replaced, "replacement", ""))
	case w.Created:
		return fmt.Sprintf("Created %s with %s.", name, english.Plural(w.Bytes, "byte", ""))
	}
	return fmt.Sprintf("Replaced %s with %s.", name, english.Plural(w.Bytes, "byte", ""))
}

func writeTool() tools.Tool {
	return tools.Define(tools.Spec{
		Name: "write_file", Title: "Write a file", Destructive: true, Idempotent: true,
		Description: "Create a file in the workspace, with its directories, or replace all of one. To change a part, use edit_file.",
	}, func(ctx context.Context, c *tools.Call, in writeArgs) (written, error) {
		return write(ctx, c, in.Path, in.Content)
	})
}

func write(ctx context.Context, c *tools.Call, name, content string) (written, error) {
	return change(ctx, c, name, func(was fileview.Version) (string, error) {
		if !utf8.Valid(was.Data) && strings.Contains(content, "\ufffd") {
			return "", errors.New("it is not UTF-8, and each \ufffd in the content would destroy the byte that it stands for; change it with the shell")
		}
		return content, nil
	})
}

// change writes what next makes of a file, if the file is still the same once that has been approved.
func change(ctx context.Context, c *tools.Call, name string, next func(fileview.Version) (string, error)) (written, error) {
	was, release, err := claim(ctx, c, name)
	if err != nil {
		return written{}, explain(err)
	}
	defer release()
	content, err := next(was)
	if err == nil && len(content) > fileview.MaxSize {
		err = fileview.ErrTooLarge
	}
	if err != nil {
		return written{}, explain(fmt.Errorf("%s: %w", name, err))
	}
	err = c.Act(ctx, describe(was, content), func() error {
		files, err := c.Runner.Files(ctx, c.Stage()) // an answer may have taken hours
		if err != nil {
			return err
		}
		defer files.Close()
		if c.Stage() == "" {
			if err := checkpoint.Replacing(c.Runner, was.Path, was.Changed); err != nil {
				return err
			}
		}
		return explain(files.Write(ctx, name, was, []byte(content)))
	})
	return written{Path: was.Path, Created: !was.Exists, Bytes: len(content)}, err
}

// claimed holds a channel for each file that a call is changing, which is closed when it has done so.
var claimed sync.Map

// claim reads a file once no other call is changing it, so that concurrent edits build on each other.
func claim(ctx context.Context, c *tools.Call, name string) (was fileview.Version, release func(), err error) {
	files, err := c.Runner.Files(ctx, c.Stage())
	if err != nil {
		return was, nil, err
	}
	defer files.Close()
	resolved, err := files.Resolve(name)
	if err != nil {
		return was, nil, err
	}
	key, mine := [3]string{files.Git.Root, c.Stage(), resolved}, make(chan struct{})
	for other, taken := claimed.LoadOrStore(key, mine); taken; other, taken = claimed.LoadOrStore(key, mine) {
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return was, nil, context.Cause(ctx)
		}
	}
	release = func() {
		claimed.Delete(key)
		close(mine)
	}
	if was, err = files.Current(name); err != nil {
		release()
	}
	return was, release, err
}

func describe(was fileview.Version, content string) tools.Action {
	name := termtext.Line(was.Path)
	a := tools.Action{Effect: tools.Edits, Summary: "change " + name}
	from, old := "a/"+name, was.Data
	if !was.Exists {
		a.Summary, from = "create "+name, "/dev/null"
	} else if bytes.IndexByte(old, 0) >= 0 {
		a.Summary, old = fmt.Sprintf("replace %s, a binary file of %d bytes", name, len(old)), nil
	}
	a.Describe = func() string { return udiff.Unified(from, "b/"+name, string(old), content) }
	return a
}
