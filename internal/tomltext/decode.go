// Package tomltext reads the TOML files that people write, and finds the lines and words for what is wrong in them.
package tomltext

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
)

const byteOrderMark = "\ufeff"

// Decode returns the values in text, and a mark for each key and header in the order of the file.
// On failure it returns the line. It decodes into a map, because a struct would match keys in any case.
func Decode(text string) (top map[string]any, marks []Mark, line int, err error) {
	return decode(text, maxKeySize)
}

// DecodeForeign is Decode for another program's file, whose keys may be paths.
func DecodeForeign(text string) (top map[string]any, marks []Mark, line int, err error) {
	return decode(text, 4096)
}

func decode(text string, longestKey int) (top map[string]any, marks []Mark, line int, err error) {
	body := strings.TrimPrefix(text, byteOrderMark)
	if IsWide(body) {
		return nil, nil, 1, errors.New("the file is UTF-16 or binary; save it as UTF-8")
	}
	if marks, line, err = scan(text, len(text)-len(body), longestKey); err != nil {
		return nil, nil, line, err
	}
	meta, err := toml.Decode(body, &top)
	if err != nil {
		line, err = syntaxError(text, marks, err)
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

// SyntaxError is a fault that keeps a text from being TOML.
type SyntaxError struct {
	Key string // the bare key that its line sets, or ""
	error
}

// assignment returns the bare key that a line sets, and the value as it is written.
func assignment(text string, marks []Mark, line int) (key, value string) {
	for _, m := range marks {
		if m.Line != line || m.Value == 0 || m.End < m.Value {
			continue
		}
		key = strings.Trim(text[m.Start:m.Value], " \t=")
		if strings.Trim(strings.ToLower(key), "abcdefghijklmnopqrstuvwxyz0123456789_-.") == "" {
			return key, text[m.Value:m.End]
		}
	}
	return "", ""
}

func syntaxError(whole string, marks []Mark, err error) (int, error) {
	text, line, message := strings.TrimPrefix(whole, byteOrderMark), 1, err.Error()
	if parseErr, ok := errors.AsType[toml.ParseError](err); ok {
		// The decoder's own line number is off by one when the fault is a line break.
		offset := min(max(parseErr.Position.Start, 0), len(text))
		line, message = 1+strings.Count(text[:offset], "\n"), parseErr.Message
	}
	key, value := assignment(whole, marks, line)
	if _, err := time.ParseDuration(value); err == nil && value != "0" && key != "" {
		return line, &SyntaxError{key, fmt.Errorf("invalid TOML: a duration needs quotes; write %s = %s", key, Quote(value))}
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
	return line, &SyntaxError{key, fmt.Errorf("invalid TOML: %s; %s", strings.TrimSuffix(Shorten(message), "."), fix)}
}
