package tools

import (
	"encoding/json"
	"fmt"
	"slices"

	"cordon/internal/shield"
)

const noticesField = "notices"

// screened checks both forms of a result, since a client may show its model either, and the texts that it was cut from.
func screened(screen *shield.Screen, r Result, uncut ...string) Result {
	verdict := screen.Check(r.Text)
	if !verdict.Withheld && r.Data != nil {
		if other := screen.Check(string(r.Data)); other.Withheld || verdict.Notice == "" {
			verdict = other
		}
	}
	for _, text := range uncut {
		if other := screen.Check(text); other.Withheld && !verdict.Withheld {
			verdict = other
		}
	}
	if verdict.Withheld {
		how := "succeeded"
		if r.Failed {
			how = "failed"
		}
		r.Text = fmt.Sprintf("The call %s, and what it did is not undone. Its receipt is %s.", how, r.Receipt)
		// Or a step could hide what Cordon says about it, such as a file set aside, by printing a token.
		r.Notices = slices.DeleteFunc(r.Notices, func(notice string) bool { return screen.Check(notice).Withheld })
		for _, notice := range r.Notices {
			r.Text = endLine(r.Text) + noticePrefix + notice
		}
		r.Data, r.Withheld = nil, true
	}
	if verdict.Notice != "" {
		r.Text, r.Notices = endLine(r.Text)+noticePrefix+verdict.Notice, append(r.Notices, verdict.Notice)
	}
	// Some clients show their model only the structured form.
	var fields map[string]json.RawMessage
	if len(r.Notices) > 0 && json.Unmarshal(r.Data, &fields) == nil {
		fields[noticesField], _ = json.Marshal(r.Notices)
		r.Data, _ = json.Marshal(fields)
	}
	return r
}
