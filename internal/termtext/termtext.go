// Package termtext keeps text from users, files and steps from acting on a terminal or a shell.
package termtext

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Line spells out every character that is not printable, line breaks included.
func Line(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// Lines is Line for text whose line breaks and tabs are meant.
func Lines(s string) string {
	lines := strings.Split(strings.ReplaceAll(s, "\r\n", "\n"), "\n")
	for i, line := range lines {
		lines[i] = Line(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}

// JSON escapes the controls that encoding/json leaves in a string and a terminal may obey. The value stays the same.
func JSON(text []byte) []byte {
	obeyed := func(r rune) bool {
		return r >= 0x7f && (r <= 0x9f || reorders(r))
	}
	var escaped []byte
	for i := bytes.IndexFunc(text, obeyed); i >= 0; i = bytes.IndexFunc(text, obeyed) {
		r, size := utf8.DecodeRune(text[i:])
		escaped, text = fmt.Appendf(append(escaped, text[:i]...), `\u%04x`, r), text[i+size:]
	}
	if escaped == nil {
		return text
	}
	return append(escaped, text...)
}

// Word quotes s, where needed, so that a suggested command is safe to paste into a shell.
func Word(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@"
	if s != "" && strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Listed is how many names a message gives.
const Listed = 20

// List joins the first few names, and counts the rest.
func List(names []string) string {
	if len(names) > Listed {
		return strings.Join(names[:Listed], ", ") + ", and " + strconv.Itoa(len(names)-Listed) + " more"
	}
	return strings.Join(names, ", ")
}
