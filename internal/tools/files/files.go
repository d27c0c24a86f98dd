// Package files is the tools that read, search and write the workspace's files, or a stage's, under the rules that bind a step.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"cordon/internal/fileview"
	"cordon/internal/tools"
	"cordon/runner"
)

// maxResult bounds the text of a result, less its closing notes.
const maxResult = 50_000

// All returns read_file, write_file, edit_file and search.
func All() []tools.Tool { return []tools.Tool{readTool(), writeTool(), editTool(), searchTool()} }

// reading is Call.Act for a tool that only reads.
func reading(ctx context.Context, c *tools.Call, do func(*runner.Files) error) error {
	return c.Act(ctx, tools.Action{}, func() error {
		files, err := c.Runner.FilesToRead(ctx, c.Stage())
		if err != nil {
			return err
		}
		defer files.Close()
		return explain(do(files))
	})
}

// explain marks what a rule forbids as denied, and says what to do about the rest.
func explain(err error) error {
	switch {
	case errors.As(err, new(fileview.Refusal)):
		return tools.Denied("%w", err)
	case errors.Is(err, fileview.ErrChanged):
		return fmt.Errorf("%w, so nothing was done; read it again", err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w; paths count from the top of the workspace, and search finds files by glob", err)
	case errors.Is(err, fileview.ErrTooLarge):
		return fmt.Errorf("%w; use the shell for it", err)
	}
	return err
}

// paging is the part of a list that a call asks for, and that fits in a result.
type paging struct {
	offset, limit int // offset counts from 1
	seen, size    int
	next          int // the offset of the first that was left for another call, or 0
}

func newPaging(offset, limit, usual int) (paging, error) {
	if offset < 0 || limit < 0 {
		return paging{}, errors.New("offset and limit cannot be negative; offset counts from 1")
	}
	return paging{offset: max(offset, 1), limit: cmp.Or(limit, usual)}, nil
}

// takes reports whether the next item, of this size, is in the page. The first always fits.
func (p *paging) takes(size int) bool {
	if p.seen++; p.seen < p.offset || p.next != 0 {
		return false
	} else if p.size += size; p.seen-p.offset >= p.limit || p.size > maxResult && p.seen > p.offset {
		p.next = p.seen
	}
	return p.next == 0
}

// errFull ends a walk or a scan once the page is full.
var errFull = errors.New("the page is full")

func (p *paging) full() error {
	if p.next != 0 {
		return errFull
	}
	return nil
}

// withNotes puts each note in brackets, on a line after the text.
func withNotes(text string, notes []string) string {
	for _, note := range notes {
		text += "[" + note + "]\n"
	}
	return text
}
