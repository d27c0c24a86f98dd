package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"cordon/internal/fileview"
	"cordon/internal/shield"
	"cordon/internal/termtext"
	"cordon/internal/tools"
	"cordon/runner"
)

const usualLines = 2000

type readArgs struct {
	Path   string `json:"path" jsonschema:"a file or a directory, from the top of the workspace or absolute"`
	Offset int    `json:"offset,omitempty" jsonschema:"the first line to show, counted from 1"`
	Limit  int    `json:"limit,omitempty" jsonschema:"the most lines to show; 2000 by default"`
}

type page struct {
	Path      string   `json:"path"`
	Directory bool     `json:"directory,omitempty"`
	Content   string   `json:"content" jsonschema:"the lines, or one for each entry of a directory"`
	Offset    int      `json:"offset"`
	Next      int      `json:"next_offset,omitempty" jsonschema:"where to go on, if there is more"`
	Notes     []string `json:"notes,omitempty"`
}

const numberWidth = len("123456\t")

func (p page) Text() string {
	if p.Directory {
		return withNotes(p.Content, p.Notes)
	}
	var b strings.Builder
	number := p.Offset
	for text := range strings.Lines(p.Content) {
		fmt.Fprintf(&b, "%6d\t%s", number, text)
		number++
	}
	return withNotes(b.String(), p.Notes)
}

func (p *page) note(text string) {
	if !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

func readTool() tools.Tool {
	return tools.Define(tools.Spec{
		Name: "read_file", Title: "Read a file", ReadOnly: true, Idempotent: true,
		Description: "Read a text file of the workspace, or list a directory. Each line follows its number and a tab, which are not in the file. " +
			"A result holds up to 50 KB, and says how to get the rest.",
	}, func(ctx context.Context, c *tools.Call, in readArgs) (out page, err error) {
		window, err := newPaging(in.Offset, in.Limit, usualLines)
		if err != nil {
			return out, err
		}
		out.Offset = window.offset
		err = reading(ctx, c, func(files *runner.Files) error {
			f, err := files.Open(in.Path)
			if errors.Is(err, fileview.ErrDirectory) {
				return out.list(ctx, files, in.Path, &window)
			} else if err != nil {
				return err
			}
			defer f.Close()
			return out.read(ctx, c.Screen(), f, &window)
		})
		switch out.Next = window.next; {
		case out.Next != 0:
			out.note(fmt.Sprintf("there is more; call again with offset %d", out.Next))
		case window.seen == 0:
			out.note("it is empty")
		case window.seen < window.offset:
			out.note(fmt.Sprintf("offset is past the end, which is at %d", window.seen))
		}
		return out, err
	})
}

func (p *page) read(ctx context.Context, screen *shield.Screen, f *fileview.File, window *paging) error {
	var content strings.Builder
	var first, last int // of the lines that are withheld
	err := (&lineReader{screen: screen}).each(ctx, f, func(l line) error {
		if !window.takes(len(l.text) + numberWidth + 1) {
			return window.full()
		}
		text, safe := excerpt(screen, l.text, 0, maxResult)
		if l.secret || !safe {
			first, last = cmp.Or(first, l.number), l.number
		}
		if content.WriteString(text + "\n"); len(l.text) > maxResult {
			p.note(fmt.Sprintf("line %d has %d bytes and is cut; use search or the shell for the rest of it", l.number, len(l.text)))
		}
		if !utf8.Valid(l.text) {
			p.note("the file is not UTF-8, so some bytes show as \ufffd; change it with the shell")
		}
		if l.crlf {
			p.note("lines end in CRLF, which edit_file keeps")
		}
		return nil
	})
	switch p.Path, p.Content = f.Path, content.String(); {
	case errors.Is(err, errBinary):
		return fmt.Errorf("%s (%d bytes): %w; look at it with the shell", f.Path, f.Size, err)
	case err != nil && !errors.Is(err, errFull):
		return fmt.Errorf("%s: %w", f.Path, err)
	case first != 0:
		return tools.Denied("%s: Shield has withheld the text, since lines %d to %d hold a private key or another credential; read around them with offset and limit", f.Path, first, last)
	}
	return nil
}

func (p *page) list(ctx context.Context, files *runner.Files, name string, window *paging) error {
	var content strings.Builder
	err := files.Walk(ctx, name, func(e *fileview.Entry) (bool, error) {
		if e.Depth == 0 {
			p.Path, p.Directory = e.Path, true
			return true, nil
		}
		text := termtext.Line(path.Base(e.Path))
		if e.IsDir() {
			text += "/"
		}
		if e.Opaque {
			text += " (cannot be read)"
		} else if e.IsLink() {
			text += " -> " + termtext.Line(e.Sum)
		}
		if window.takes(len(text) + 1) {
			content.WriteString(text + "\n")
		}
		return false, window.full()
	})
	if p.Content = content.String(); errors.Is(err, errFull) {
		return nil
	}
	return err
}
