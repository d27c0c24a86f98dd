package imagebuild

import (
	"strings"

	"cordon/internal/dockerapi"
	"cordon/internal/termtext"
)

const maxLine = 16 << 10

// output joins a build's messages, which may end anywhere, into lines.
type output struct {
	print   func(line string)
	pending string
}

func (o *output) show(m dockerapi.Message) error {
	if m.Status != "" && m.Progress == "" {
		m.Stream = strings.TrimSpace(m.ID+" "+m.Status) + "\n"
	}
	// Docker itself colours what a command writes to stderr.
	if text, red := strings.CutPrefix(m.Stream, "\x1b[91m"); red {
		m.Stream = strings.TrimSuffix(text, "\x1b[0m")
	}
	for piece := range strings.Lines(strings.ReplaceAll(m.Stream, "\r", "\n")) {
		if o.pending += piece; strings.HasSuffix(piece, "\n") || len(o.pending) > maxLine {
			o.flush()
		}
	}
	return nil
}

// flush indents the line, so that a build cannot pass for Cordon.
func (o *output) flush() {
	if line := strings.TrimSuffix(o.pending, "\n"); line != "" {
		o.print("  " + termtext.Lines(line))
	}
	o.pending = ""
}
