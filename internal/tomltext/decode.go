// Package tomltext reads the TOML files that people write, and finds the lines and words for what is wrong in them.
package tomltext

import (
	"errors"
	"fmt"
	"strings"

	"github.com/BurntSushi/toml"
)

const byteOrderMark = "\ufeff"

// Decode returns the values in text, and a mark for each key and header in the order of the file.
// On failure it returns the line. It decodes into a map, because a struct would match keys in any case.
func Decode(text string) (top map[string]any, marks []Mark, line int, err error) {
	body := strings.TrimPrefix(text, byteOrderMark)
	if IsWide(body) {
		return nil, nil, 1, errors.New("the file is UTF-16 or binary; save it as UTF-8")
	}
	if marks, line, err = scan(text, len(text)-len(body)); err != nil {
		return nil, nil, line, err
	}
	meta, err := toml.Decode(body, &top)
	if err != nil {
		line, err = syntaxError(body, err)
		return nil, nil, line, err
	}
	keys := meta.Keys()
	if len(keys) != len(marks) {
		return nil, nil, 1, errors.New("invalid TOML: cannot tell the keys from the values; look for a stray quote or bracket")
	}
	for i, key := range keys {
		marks[i].Key = key
	}
	return top, marks, 0, nil
}

// IsWide reports whether text starts as UTF-16 or UTF-32 does.
func IsWide(text string) bool {
	return strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") || strings.Contains(text[:min(len(text), 4)], "\x00")
}

func syntaxError(text string, err error) (int, error) {
	line, message := 1, err.Error()
	if parseErr, ok := errors.AsType[toml.ParseError](err); ok {
		// The decoder's own line number is off by one when the fault is a line break.
		offset := min(max(parseErr.Position.Start, 0), len(text))
		line, message = 1+strings.Count(text[:offset], "\n"), parseErr.Message
	}
	fix := "correct that line"
	switch lines := strings.Split(text, "\n"); {
	case strings.ContainsAny(lines[line-1], "“”‘’"):
		fix = `replace the curly quotes with plain ones (")`
	case strings.Contains(lines[line-1], "\u00a0"):
		fix = "replace the non-breaking spaces with plain ones"
	case strings.Contains(strings.TrimSuffix(lines[line-1], "\r"), "\r"):
		fix = "save the file with LF or CRLF line endings"
	case strings.Contains(message, "UTF-8"):
		fix = "save the file as UTF-8"
	case strings.HasPrefix(message, "expected value"):
		fix = "put text in quotes, and write true and false in lower case"
	}
	return line, fmt.Errorf("invalid TOML: %s; %s", strings.TrimSuffix(Shorten(message), "."), fix)
}
