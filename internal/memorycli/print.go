package memorycli

import (
	"fmt"
	"strings"
	"time"

	"cordon/internal/memory"
	"cordon/internal/termtext"
)

// excerptLength is in characters, and leaves a row of a list within a wide terminal.
const excerptLength = 60

// excerpt is the start of a note, on one line.
func excerpt(n memory.Note) string {
	if n.Withheld {
		return "(withheld by Shield)"
	}
	text := []rune(strings.Join(strings.Fields(n.Text), " "))
	if len(text) > excerptLength {
		return string(text[:excerptLength-1]) + "…"
	}
	return string(text)
}

func quoted(n memory.Note) string { return `"` + excerpt(n) + `"` }

func arrow(l memory.Link) string { return fmt.Sprintf("%s -[%s]-> %s", l.From, l.Relation, l.To) }

func plural(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprintf("%d %s", n, thing)
}

func day(t time.Time) string { return t.Local().Format(time.DateOnly) }

// printText indents every line, so that none can pass for a heading.
func (in call) printText(n memory.Note) {
	in.app.Meter.Clear()
	for line := range strings.SplitSeq(termtext.Prose(n.Text), "\n") {
		fmt.Fprintln(in.app.Stdout, strings.TrimRight("    "+line, " "))
	}
	in.warn(n)
}

func (in call) warn(n memory.Note) {
	if n.Warning != "" {
		in.app.Notify("note " + n.ID + ": " + n.Warning)
	}
}
