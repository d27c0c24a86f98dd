package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"cordon/internal/fileview"
	"cordon/internal/termtext"
	"cordon/internal/tools"
	"cordon/policy"
	"cordon/runner"
)

const (
	usualMatches = 200
	maxPattern   = 4096 // bytes
	shownOfLine  = 400  // bytes
)

// searchTime ends a search that nobody is there to cancel.
var searchTime = 2 * time.Minute

var errTimeUp = errors.New("the time is up")

type searchArgs struct {
	Pattern        string `json:"pattern,omitempty" jsonschema:"a regular expression in RE2's syntax, matched against each line; without it, files are listed"`
	Path           string `json:"path,omitempty" jsonschema:"the directory or file to search; the whole workspace by default"`
	Glob           string `json:"glob,omitempty" jsonschema:"only files that match, such as *.go or src/**/*.{ts,tsx}; one without a slash matches at any depth, and a leading ! negates it"`
	IgnoreCase     bool   `json:"ignore_case,omitempty"`
	FilesOnly      bool   `json:"files_only,omitempty" jsonschema:"name the files that have a match, and show no lines"`
	IncludeIgnored bool   `json:"include_ignored,omitempty" jsonschema:"also search what Git ignores"`
	Offset         int    `json:"offset,omitempty" jsonschema:"the first result to show, counted from 1"`
	Limit          int    `json:"limit,omitempty" jsonschema:"the most results to show; 200 by default"`
}

type match struct {
	Path string `json:"path"`
	Line int    `json:"line,omitempty"`
	Text string `json:"text,omitempty"`
}

func (m match) String() string {
	if m.Line == 0 {
		return termtext.Line(m.Path) + "\n"
	}
	return fmt.Sprintf("%s:%d:%s\n", termtext.Line(m.Path), m.Line, m.Text)
}

type matches struct {
	Matches []match  `json:"matches"`
	Next    int      `json:"next_offset,omitempty" jsonschema:"where to go on, if there are more"`
	Notes   []string `json:"notes,omitempty"`
}

func (m matches) Text() string {
	var b strings.Builder
	for _, found := range m.Matches {
		b.WriteString(found.String())
	}
	return withNotes(b.String(), m.Notes)
}

func searchTool() tools.Tool {
	return tools.Define(tools.Spec{
		Name: "search", Title: "Search files", ReadOnly: true, Idempotent: true,
		Description: "Find the lines that match a regular expression in the workspace's files, as PATH:LINE:TEXT, or without a pattern list files by glob. " +
			"It passes over binary files and what Git ignores, and follows no link below path.",
	}, func(ctx context.Context, c *tools.Call, in searchArgs) (matches, error) {
		s := search{searchArgs: in, lines: lineReader{screen: c.Screen()}, found: []match{}}
		err := s.prepare(c.Setting.Workspace.Root)
		if err == nil {
			err = reading(ctx, c, func(files *runner.Files) error {
				ctx, cancel := context.WithTimeoutCause(ctx, searchTime, errTimeUp)
				defer cancel()
				err := files.Walk(ctx, in.Path, func(e *fileview.Entry) (bool, error) { return s.visit(ctx, e) })
				if s.timeUp = errors.Is(err, errTimeUp); s.timeUp || errors.Is(err, errFull) {
					return nil
				}
				return err
			})
		}
		return matches{s.found, s.window.next, s.notes()}, err
	})
}

// search is one in progress.
type search struct {
	searchArgs
	expression *pattern // nil to list files
	negated    bool
	start, at  string
	timeUp     bool
	window     paging
	lines      lineReader

	found           []match
	ignored, binary int
	unread, keys    []string
}

func (s *search) prepare(root string) (err error) {
	if s.window, err = newPaging(s.Offset, s.Limit, usualMatches); err != nil {
		return err
	}
	if s.Glob, s.negated = strings.CutPrefix(s.Glob, "!"); s.Glob != "" {
		anchored := strings.Contains(strings.TrimSuffix(s.Glob, "/"), "/")
		if s.Glob = strings.TrimPrefix(strings.TrimPrefix(s.Glob, root+"/"), "./"); !anchored {
			s.Glob = "**/" + s.Glob
		}
		if strings.HasSuffix(s.Glob, "/") {
			s.Glob += "**"
		}
		if _, err := policy.Pattern(s.Glob + "/x"); err != nil { // which also takes one that matches everything
			return fmt.Errorf("glob %.200q is not a pattern within the workspace, such as *.go or src/**/*.ts", s.Glob)
		}
	}
	if len(s.Pattern) > maxPattern {
		return fmt.Errorf("pattern is longer than the limit of %d bytes", maxPattern)
	} else if s.Pattern == "" {
		return nil
	} else if s.IgnoreCase {
		s.Pattern = "(?i)" + s.Pattern
	}
	if s.expression, err = compile(s.Pattern); err != nil {
		return fmt.Errorf("%w; RE2 has no lookaround or backreferences, and a literal ( [ or * needs a backslash; to find files by name, give glob instead", err)
	}
	return nil
}

// wants takes a glob from the top of the workspace, or from where the search starts.
func (s *search) wants(name string) bool {
	return s.Glob == "" || s.negated != (doublestar.MatchUnvalidated(s.Glob, name) || doublestar.MatchUnvalidated(s.Glob, strings.TrimPrefix(name, s.start+"/")))
}

func (s *search) visit(ctx context.Context, e *fileview.Entry) (enter bool, err error) {
	if s.at = e.Path; e.Depth == 0 {
		s.start = e.Path
	}
	switch {
	case e.Ignored && !s.IncludeIgnored:
		s.ignored++
	case e.IsDir() && !e.Opaque:
		return true, nil
	case path.Base(e.Path) == ".git" || !e.IsDir() && !s.wants(e.Path):
	case e.Opaque:
		s.unread = append(s.unread, e.Path)
	case s.expression == nil:
		err = s.add(match{Path: e.Path})
	case e.IsFile() || e.Depth == 0:
		switch err = s.file(ctx, e); {
		case err == nil || errors.Is(err, errFull) || ctx.Err() != nil:
		case errors.Is(err, errBinary):
			s.binary, err = s.binary+1, nil
		case e.Depth > 0:
			s.unread, err = append(s.unread, e.Path), nil
		}
	}
	return false, err
}

func (s *search) add(m match) error {
	if s.window.takes(len(m.String())) {
		s.found = append(s.found, m)
	}
	return s.window.full()
}

func (s *search) file(ctx context.Context, e *fileview.Entry) error {
	f, err := e.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	hasKey := false
	err = s.lines.each(ctx, f, func(l line) error {
		if hasKey = hasKey || l.secret; l.secret { // even whether it matches would spell it out
			return nil
		}
		at := s.expression.find(ctx, l.text)
		if at == nil {
			return context.Cause(ctx)
		} else if s.FilesOnly {
			return cmp.Or(s.add(match{Path: e.Path}), io.EOF)
		}
		text, safe := excerpt(s.lines.screen, l.text, max(at[0]-shownOfLine/4, 0), shownOfLine)
		if hasKey = hasKey || !safe; !safe {
			return nil
		}
		return s.add(match{e.Path, l.number, text})
	})
	if hasKey {
		s.keys = append(s.keys, e.Path)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *search) notes() (notes []string) {
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(s.timeUp, "the search stopped after %v, at %.1000s; narrow it with path or glob, or simplify the pattern", searchTime, termtext.Line(s.at))
	note(s.window.seen == 0 && !s.timeUp, "nothing matches")
	note(s.window.seen > 0 && s.window.seen < s.window.offset, "offset is past the last result, which is at %d", s.window.seen)
	note(s.window.next != 0, "there are more; narrow the search, or call again with offset %d", s.window.next)
	note(s.window.seen == 0 && s.ignored > 0, "what Git ignores was passed over; include_ignored adds it")
	note(s.window.seen == 0 && s.binary > 0, "binary files passed over: %d", s.binary)
	note(len(s.unread) > 0, "hidden or unreadable, and passed over: %.1000s", termtext.Line(termtext.List(s.unread)))
	note(len(s.keys) > 0, "Shield has withheld the lines of a credential in %.1000s", termtext.Line(termtext.List(s.keys)))
	return notes
}
