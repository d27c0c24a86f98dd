package tools

import (
	"cmp"
	"context"
	"errors"
)

// AskUser returns the tool with which the built-in agent asks a question.
func AskUser() Tool {
	return Define(Spec{
		Name: "ask_user", Title: "Ask the user", ReadOnly: true,
		Description: "Ask the user one question that you cannot settle from the task or the files. An answer approves no other call.",
	}, func(ctx context.Context, c *Call, in question) (out answer, err error) {
		if err = sized("question", in.Question, 4096); err == nil && in.Key != "" {
			err = checkKey(in.Key)
		}
		if err != nil {
			return out, err
		} else if len(in.Options) > 10 {
			return out, errors.New("options may list at most ten answers")
		} else if c.unanswered = c.user.Answer == nil; c.unanswered {
			return out, Denied("there is nobody to ask; choose the safest reading, and say which you chose")
		}
		err = c.Act(ctx, Action{}, func() (err error) {
			if out.Answer, err = c.user.Answer(ctx, in.Question, in.Options); err == nil && in.Key != "" && out.Answer != "" {
				_, err = c.session.decide(Ruling{Decision{Key: in.Key, Value: out.Answer, Alternatives: in.Options, Rationale: in.Question}, true})
			}
			return err
		})
		return out, err
	})
}

type question struct {
	Question string   `json:"question"`
	Options  []string `json:"options,omitempty" jsonschema:"up to ten suggested answers"`
	Key      string   `json:"key,omitempty" jsonschema:"a kebab-case name under which the answer is kept as the user's decision"`
}

type answer struct {
	Answer string `json:"answer"`
}

func (a answer) Text() string { return cmp.Or(a.Answer, "The user gave no answer.") }
