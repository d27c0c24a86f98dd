package gitconfig

import (
	"bytes"
	"fmt"
	"strings"
)

// Encode writes entries as a file that Git reads back as the same entries.
func Encode(entries []Entry) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var b bytes.Buffer
	var open Entry
	for _, e := range entries {
		if e.Section == "" {
			continue // Git ignores a setting outside any section
		}
		if e.Section != open.Section || e.Subsection != open.Subsection {
			if open = e; e.Subsection == "" {
				fmt.Fprintf(&b, "[%s]\n", e.Section)
			} else {
				fmt.Fprintf(&b, "[%s \"%s\"]\n", e.Section, quote.Replace(e.Subsection))
			}
		}
		switch {
		case e.Bare:
			fmt.Fprintf(&b, "\t%s\n", e.Name)
		case strings.ContainsAny(e.Value, " \t\r#;"):
			fmt.Fprintf(&b, "\t%s = \"%s\"\n", e.Name, quote.Replace(e.Value))
		default:
			fmt.Fprintf(&b, "\t%s = %s\n", e.Name, quote.Replace(e.Value))
		}
	}
	return b.Bytes()
}

// Replace removes the entries whose keys are in remove and appends add.
// Every other byte stays, apart from the header of a section that this empties.
func Replace(data []byte, remove map[string]bool, add []Entry) ([]byte, error) {
	items, err := scan(data)
	if err != nil {
		return nil, err
	}
	var out []byte
	pos := 0
	for i, it := range items {
		if it.Name == "" && emptied(items[i+1:], remove) || it.Name != "" && remove[it.Key()] {
			out = bytes.TrimRight(append(out, data[pos:it.start]...), " \t")
			pos = len(data) - len(bytes.TrimLeft(data[it.end:], "\r\n"))
			out = endLine(out)
		}
	}
	// A blank line keeps a final backslash from swallowing what is added.
	out = endLine(append(out, data[pos:]...))
	if bytes.HasSuffix(bytes.TrimRight(out, "\r\n"), []byte(`\`)) {
		out = append(out, '\n')
	}
	return append(out, Encode(add)...), nil
}

// emptied reports whether the section whose entries begin rest has some, and loses them all.
func emptied(rest []item, remove map[string]bool) bool {
	n := 0
	for ; n < len(rest) && rest[n].Name != ""; n++ {
		if !remove[rest[n].Key()] {
			return false
		}
	}
	return n > 0
}

func endLine(data []byte) []byte {
	if len(data) > 0 && data[len(data)-1] != '\n' {
		return append(data, '\n')
	}
	return data
}
