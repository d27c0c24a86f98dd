package doccapture

import (
	"encoding/json"
	"fmt"
	"strings"

	"cordon/internal/provider"
)

// source is the host's own copy of something that the worker was shown. Nothing else can be cited or edited.
type source struct {
	name, text string
	role       provider.Role // of an excerpt of the conversation; "" for a file
	cut        bool
}

func withLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

func (s source) lines() []string {
	return strings.Split(strings.TrimSuffix(withLF(strings.TrimPrefix(s.text, "\ufeff")), "\n"), "\n")
}

// show numbers every line, so that none can pass for the heading of another source.
func (s source) show() string {
	var out strings.Builder
	fmt.Fprintf(&out, "\nSource %q\n", s.name)
	for i, line := range s.lines() {
		fmt.Fprintf(&out, "%d\t%s\n", i+1, line)
	}
	if s.cut {
		out.WriteString("[the rest is left out]\n")
	}
	return out.String()
}

// encoded is the size of a text or a request as JSON, which is what the budgets count.
func encoded(value any) int {
	data, _ := json.Marshal(value)
	return len(data)
}
