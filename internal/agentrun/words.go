package agentrun

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cordon/internal/termtext"
	"cordon/internal/tools"
)

// briefLength is how much of a call or a failure its line shows.
const briefLength = 160

// NotVerified says what the outcome Unverified means.
const NotVerified = "the changes are not verified: no verifier has passed on them, and the model recorded no limitation"

// Brief is the start of a text, on one line.
func Brief(text string) string {
	start := fmt.Sprintf("%.*s", briefLength, text)
	if len(start) < len(text) {
		start += "..."
	}
	return strings.Join(strings.Fields(start), " ")
}

// Caveats says what the model's answer may leave out.
func Caveats(s tools.Standing) (lines []string) {
	if s.Limitation != "" {
		lines = append(lines, "the model could not verify its changes: "+Brief(s.Limitation))
	}
	if len(s.Failing) > 0 {
		lines = append(lines, "checks that did not pass when they last ran: "+termtext.List(s.Failing))
	}
	if len(s.NotRun) > 0 {
		lines = append(lines, "checks that have not run on these changes: "+termtext.List(s.NotRun))
	}
	return lines
}

// StageAdvice says what to do with the work in a stage.
func StageAdvice(id string) string {
	return fmt.Sprintf("the work is in stage %s; review it with `cordon stage diff %[1]s`, and take it with `cordon stage apply %[1]s`", id)
}

// UndoAdvice says what to do with a checkpoint.
func UndoAdvice(id string) string {
	return fmt.Sprintf("see the changes with `cordon checkpoint diff %s`, and take them back with `cordon checkpoint undo %[1]s`", id)
}

// Choose takes the user's number for the option that has it, unless it is itself one of them.
func Choose(answer string, options []string) string {
	if n, err := strconv.Atoi(answer); err == nil && n >= 1 && n <= len(options) && !slices.Contains(options, answer) {
		return options[n-1]
	}
	return answer
}
