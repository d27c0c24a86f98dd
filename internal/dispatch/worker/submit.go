package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"cordon/internal/tools"
)

// maxAttempts is how often a worker may hand in a result, or reply without one.
const maxAttempts = 3

type accepted struct{}

func (accepted) Text() string { return "The result is accepted." }

// submitTool tells the model what is wrong with a result. It keeps nothing, since the transcript does.
func (j *job) submitTool() tools.Tool {
	tool := tools.Define(tools.Spec{
		Name: SubmitTool, Title: "Hand in the result", ReadOnly: true,
		Description: fmt.Sprintf("Hand in your %s, once all your work is done. This ends your turn. If it is refused, mend it: you have %d attempts.", j.Task.Result.Kind, maxAttempts),
	}, func(ctx context.Context, c *tools.Call, in map[string]any) (accepted, error) {
		return accepted{}, c.Act(ctx, tools.Action{}, func() error {
			var r Result
			faults := []error{j.judge(ctx, encode(in), &r)}
			for _, v := range r.Violations {
				faults = append(faults, v.Reason.Errorf("%s", v.Detail))
			}
			return errors.Join(faults...)
		})
	})
	tool.Input = j.Task.Result.Schema() // the contract does the checking, with its reason codes
	return tool
}

// encode and respell give the tool and the final judgement the same bytes, so that what was accepted stays so.
func encode(fields map[string]any) []byte {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // which would count towards the bound
	_ = encoder.Encode(fields)   // they came from JSON
	return data.Bytes()
}

func respell(arguments string) []byte {
	var fields map[string]any
	if json.Unmarshal([]byte(arguments), &fields) != nil {
		return []byte(arguments)
	}
	return encode(fields)
}

// submission returns the result that counts, which is the one that was accepted or else the last, and whether there can be no other.
func (j *job) submission() (data []byte, final bool) {
	attempts, open := 0, map[string]string{}
	for _, e := range j.talk.Entries() {
		if e.Message == nil {
			continue
		} else if e.ByCordon && strings.HasSuffix(e.Message.Text, reminder) {
			attempts++
		}
		for _, call := range e.Message.ToolCalls {
			if delete(open, call.ID); call.Name == SubmitTool {
				open[call.ID] = call.Arguments
			}
		}
		for _, result := range e.Message.ToolResults {
			if arguments, is := open[result.CallID]; is {
				if data, attempts = respell(arguments), attempts+1; !result.IsError || attempts >= maxAttempts {
					return data, true
				}
			}
		}
	}
	return data, attempts >= maxAttempts
}

func (j *job) ended() bool {
	_, final := j.submission()
	return final
}
