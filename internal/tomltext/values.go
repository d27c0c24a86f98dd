package tomltext

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Version refuses any version of a format but the current one.
func Version(raw any, current int64) error {
	n, ok := raw.(int64)
	switch {
	case !ok:
		return WrongType(raw, fmt.Sprintf("version = %d", current))
	case n > current:
		return fmt.Errorf("%d is newer than this Cordon, which reads version %d; upgrade Cordon", n, current)
	case n < current:
		return fmt.Errorf("there is no version %d; write version = %d", n, current)
	}
	return nil
}

// OneOf reads a string that is among choices.
func OneOf(raw any, choices ...string) (string, error) {
	s, ok := raw.(string)
	if ok && slices.Contains(choices, s) {
		return s, nil
	}
	want := `one of "` + strings.Join(choices, `", "`) + `"`
	if !ok {
		return "", WrongType(raw, want)
	}
	return "", fmt.Errorf("%s is not a valid choice; write %s", Quote(s), want)
}

// Duration reads a duration from low to high. A message offers the examples.
func Duration(raw any, low, high time.Duration, examples string) (time.Duration, error) {
	want := "a duration with a unit, such as " + examples
	s, ok := raw.(string)
	if !ok {
		return 0, WrongType(raw, want)
	}
	d, err := time.ParseDuration(s)
	if err != nil {
		return 0, fmt.Errorf("%s is not a usable duration; write %s", Quote(s), want)
	}
	if d < low || d > high {
		return 0, fmt.Errorf("%s is out of range; choose from %s to %s", Quote(s), FormatDuration(low), FormatDuration(high))
	}
	return d, nil
}

// FormatDuration writes d as a person would.
func FormatDuration(d time.Duration) string {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// WrongType says what was found, and what to write instead.
func WrongType(raw any, want string) error {
	var found string
	switch v := raw.(type) {
	case string:
		found = "the string " + Quote(v)
	case bool:
		found = strconv.FormatBool(v)
	case int64:
		found = fmt.Sprintf("the number %d", v)
	case float64:
		found = fmt.Sprintf("the decimal number %v", v)
	case []any:
		found = "a list"
	case []map[string]any:
		found = "a list of tables"
	case map[string]any:
		found = "a table"
	default:
		found = "a date or time"
	}
	return fmt.Errorf("found %s; write %s", found, want)
}

// Quote makes input of any length fit a one-line message.
func Quote(s string) string { return strconv.Quote(Shorten(s)) }

// Shorten is Quote without the quotes and escapes.
func Shorten(s string) string {
	const limit = 160
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "") + "..."
	}
	return s
}
