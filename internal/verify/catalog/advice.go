package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"cordon/internal/tomltext"
)

// otherNames are what other tools call a key, where spelling would lead to a wrong one or to none.
var otherNames = map[string]string{
	"atol": "absolute", "abstol": "absolute", "rtol": "relative", "reltol": "relative", "cmd": "command", "args": "command", "dir": "cwd",
}

func unknownKey(name string, valid []string) error {
	if name == "version" {
		return errors.New(`unknown key "version"; write it above the first [[checks]] header`)
	}
	key, known := otherNames[plainName(name)], true
	if !slices.Contains(valid, key) {
		key, known = nearest(name, valid)
	}
	if !known {
		return fmt.Errorf("unknown key %s; the valid keys are %s: write one of those, or remove it", tomltext.Quote(name), strings.Join(valid, ", "))
	}
	return fmt.Errorf("unknown key %s; the nearest valid key is %q: write that, or remove it", tomltext.Quote(name), key)
}

// plainName is the same for wall_time and wallTime.
func plainName(name string) string {
	return strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name))
}

// nearest prefers a choice that holds what was typed, or is held by it, as in timeout_ms.
// Any other is alike if at most a third of the letters differ.
func nearest(typed string, choices []string) (choice string, alike bool) {
	typed = strings.ToLower(tomltext.Shorten(typed))
	const contained = 3 // between one edit and two
	score := func(choice string) int {
		distance := 2 * levenshtein.ComputeDistance(typed, choice)
		if min(len(typed), len(choice)) > 2 && (strings.Contains(choice, typed) || strings.Contains(typed, choice)) {
			return min(distance, contained)
		}
		return distance
	}
	choice = slices.MinFunc(choices, func(a, b string) int { return score(a) - score(b) })
	return choice, score(choice) <= max(contained, 2*len(typed)/3)
}

// toleranceLine says what to write for a tolerance that is no table.
func toleranceLine(kind string, raw any) string {
	switch n, ok := number(raw); {
	case ok && kind == PerfBudget:
		return fmt.Sprintf("tolerance = { relative = %v }", n)
	case ok:
		return fmt.Sprintf("tolerance = { relative = %v } or { absolute = %[1]v }", n)
	case kind == PerfBudget:
		return "the headroom as a table, such as { relative = 0.25 }"
	}
	return "a table of bounds, such as { relative = 1e-6, absolute = 0, ulp = 4 }"
}

// budgetLine says what to write for a budget that is a table with one plain time in it, or returns "".
func budgetLine(raw any) string {
	table, _ := raw.(map[string]any)
	var lines []string
	for name, value := range table {
		text, _ := value.(string)
		if n, ok := number(value); ok && strings.HasSuffix(plainName(name), "ms") {
			text = fmt.Sprintf("%fms", n)
		} else if ok && slices.Contains([]string{"s", "sec", "secs", "seconds"}, strings.TrimPrefix(plainName(name), "walltime")) {
			text = fmt.Sprintf("%fs", n)
		}
		if d, err := time.ParseDuration(text); err == nil {
			lines = append(lines, fmt.Sprintf("budget = %q", tomltext.FormatDuration(d)))
		}
	}
	if len(lines) != 1 {
		return ""
	}
	bounds, _ := table["tolerance"].(map[string]any)
	if _, ok := number(bounds["relative"]); ok {
		return lines[0] + " and, on a line of its own, " + toleranceLine(PerfBudget, bounds["relative"])
	}
	return lines[0]
}
