package stagediff

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"cordon/internal/filetree"
	"cordon/internal/gitstep"
	"cordon/internal/termtext"
)

// Style says how much of a report to write, and how.
type Style struct{ Lines, Colour bool }

// printer writes lines that cannot act on a terminal.
type printer struct {
	*bufio.Writer
	Style
}

const (
	plain = ""
	bold  = "1"
	red   = "31"
	green = "32"
	cyan  = "36"
)

func (p printer) line(colour, format string, args ...any) {
	cells := strings.Split(fmt.Sprintf(format, args...), "\t")
	for i := range cells {
		cells[i] = termtext.Line(cells[i])
	}
	if text := strings.Join(cells, "\t"); p.Colour && colour != plain {
		fmt.Fprintf(p, "\x1b[%sm%s\x1b[m\n", colour, text)
	} else {
		fmt.Fprintln(p, text)
	}
}

// Empty reports whether the stage has changed nothing.
func (r *Report) Empty() bool {
	return len(r.Changes)+len(r.Ignored)+len(r.Nested)+len(r.Git) == 0 && !r.Repository
}

// Text writes the report for a person: a line for each change, the changed lines, and last what speaks against applying it.
func (r *Report) Text(w io.Writer, style Style) error {
	p := printer{bufio.NewWriter(w), style}
	for _, item := range r.Changes {
		p.line(plain, "%-9s %s", item.Kind, termtext.Line(item.summary()))
	}
	for _, g := range r.Ignored {
		p.line(plain, "%-9s %s (%s)", "ignored", termtext.Line(g.Path), g.summary())
	}
	for _, g := range r.Nested {
		p.line(plain, "%-9s %s (%s)", "git data", termtext.Line(g.Path), g.summary())
	}
	if r.Repository {
		p.line(plain, "%-9s a new repository", "git")
	}
	for _, m := range r.Git {
		p.line(plain, "%-9s %s", "git", termtext.Line(moveSummary(m)))
	}
	for _, item := range r.Changes {
		if style.Lines && !item.Binary && rewritten(item.change) {
			r.writeLines(p, item.change)
		}
	}
	if len(r.Dropped)+len(r.Special)+len(r.Objections)+len(r.Conflicts)+len(r.GitConflict) > 0 && !r.Empty() {
		p.line(plain, "")
	}
	for _, name := range r.Dropped {
		p.line(bold, "%-9s %s: Git's data alone is published", "dropped", termtext.Line(name))
	}
	for _, name := range r.Special {
		p.line(bold, "%-9s %s: it is a pipe or a socket", "dropped", termtext.Line(name))
	}
	for _, o := range r.Objections {
		word := "protected"
		if o.Final {
			word = "forbidden"
		}
		p.line(red, "%-9s %s: %s", word, termtext.Line(o.Path), o.Reason)
	}
	for _, name := range r.Conflicts {
		p.line(red, "%-9s %s: it has changed in the workspace too", "conflict", termtext.Line(name))
	}
	if r.GitConflict != "" {
		p.line(red, "%-9s %s", "conflict", termtext.Line(r.GitConflict))
	}
	return p.Flush()
}

func (item Item) summary() string {
	name, before, after := item.Path, item.change.Before, item.change.After
	var notes []string
	switch {
	case item.Kind == Renamed:
		name = item.From + " -> " + name
	case item.Kind == Replaced:
		notes = append(notes, item.Before.Type+" -> "+item.After.Type)
	case cmp.Or(after, before).IsDir():
		name += "/"
	}
	if filetree.SameKind(before, after) && before.Perm() != after.Perm() {
		notes = append(notes, "mode "+item.Before.Mode+" -> "+item.After.Mode)
	} else if !filetree.SameKind(before, after) && (after.IsFile() && after.Perm()|0o020 != 0o664 || after.IsDir() && after.Perm()|0o020 != 0o775) {
		notes = append(notes, "mode "+item.After.Mode)
	}
	if after.IsLink() {
		notes = append(notes, "link to "+after.Sum)
	}
	if before.IsLink() {
		notes = append(notes, "was a link to "+before.Sum)
	}
	if item.Binary {
		var sizes []string
		for _, e := range []*filetree.Entry{before, after} {
			if e.IsFile() {
				sizes = append(sizes, humanize.IBytes(uint64(e.Size)))
			}
		}
		notes = append(notes, "binary, "+strings.Join(sizes, " -> "))
	}
	if len(notes) == 0 {
		return name
	}
	return name + " (" + strings.Join(notes, "; ") + ")"
}

func (g Group) summary() string {
	var parts []string
	for i, n := range []int{g.Added, g.Modified, g.Deleted} {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, []Kind{Added, Modified, Deleted}[i]))
		}
	}
	if g.Bytes > 0 {
		parts = append(parts, humanize.IBytes(uint64(g.Bytes)))
	}
	return strings.Join(parts, ", ")
}

func moveSummary(m gitstep.Move) string {
	short := func(value string) string {
		if name, symbolic := strings.CutPrefix(value, "ref: "); symbolic {
			return name
		}
		return cmp.Or(value[:min(len(value), 12)], "none")
	}
	text := m.Ref
	if m.From+m.To != "" {
		text += " (" + short(m.From) + " -> " + short(m.To) + ")"
	}
	if m.Repository != "." {
		text += " in " + m.Repository
	}
	return text
}

func (r *Report) writeLines(p printer, c filetree.Change) {
	names := []string{"/dev/null", "/dev/null"}
	for i, e := range []**filetree.Entry{&c.Before, &c.After} {
		if (*e).IsFile() {
			names[i] = "ab"[i:i+1] + "/" + c.Path
		} else {
			*e = nil
		}
	}
	before, after, err := r.contents(c)
	if len(before)+len(after) == 0 && err == nil {
		return
	}
	p.line(plain, "")
	p.line(bold, "--- %s", termtext.Line(names[0]))
	p.line(bold, "+++ %s", termtext.Line(names[1]))
	if err != nil {
		p.line(red, "%v", err)
	}
	fragments, _ := hunks(before, after) // its own edits always fit
	for _, f := range fragments {
		for line := range strings.Lines(f.String()) {
			p.line(map[byte]string{'+': green, '-': red, '@': cyan}[line[0]], "%s", strings.TrimSuffix(line, "\n"))
		}
	}
}
