// Package confedit changes single values in another program's JSON or TOML file, and leaves every other byte alone.
package confedit

import (
	"errors"
	"strings"
	"unicode/utf8"

	"cordon/internal/tomltext"
)

// Document is a file's text. After an error it must be discarded.
// A path is a list of keys, and values are those of encoding/json.
type Document interface {
	// Get returns nil where there is no value.
	Get(path []string) (any, error)
	// Set makes the tables that lead to the value.
	Set(path []string, value any) error
	// Delete does nothing where there is no value.
	Delete(path []string) error
	Text() string
}

func checkEncoding(text string) error {
	if tomltext.IsWide(text) || !utf8.ValidString(text) {
		return errors.New("the file is not UTF-8; save it as UTF-8")
	}
	return nil
}

func lineEnd(text string) string {
	if first, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}

// indentAt returns the indentation of the line that holds an offset.
func indentAt(text string, offset int) string {
	line := text[strings.LastIndexByte(text[:offset], '\n')+1 : offset]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}
