package tools

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxDecisions = 100

// Decision is a design choice that commits cite.
type Decision struct {
	Key          string   `json:"key" jsonschema:"a stable kebab-case name, at most 64 bytes; using it again replaces your earlier decision"`
	Value        string   `json:"value" jsonschema:"the option chosen, at most 512 bytes"`
	Alternatives []string `json:"alternatives" jsonschema:"one to six rejected options, at most 256 bytes each"`
	Rationale    string   `json:"rationale" jsonschema:"why this one won, at most 1024 bytes"`
	Label        string   `json:"label,omitempty" jsonschema:"a short title, at most 128 bytes"`
}

type decided struct {
	Ref        string `json:"ref" jsonschema:"what commits cite"`
	Supersedes string `json:"supersedes,omitempty" jsonschema:"the earlier value"`
	Receipt    string `json:"receipt"`
}

func (d decided) Text() string { return "Recorded as " + d.Ref + "." }

func decideTool() Tool {
	return Define(Spec{
		Name: "decide", Title: "Record a design decision", ReadOnly: true, Idempotent: true,
		Description: "Record a design choice with the options that you rejected. Your later commits cite it in a trailer.",
	}, func(ctx context.Context, c *Call, in Decision) (out decided, err error) {
		if err := in.check(); err != nil {
			return out, err
		}
		err = c.Act(ctx, Action{}, func() (err error) {
			out = decided{Ref: c.Session() + "/" + in.Key, Receipt: c.Receipt()}
			out.Supersedes, err = c.session.decide(Ruling{Decision: in})
			return err
		})
		return out, err
	})
}

// Ruling is a decision and who made it.
type Ruling struct {
	Decision
	ByUser bool `json:"by_user,omitempty"` // it is an answer to ask_user
}

func checkKey(key string) error {
	if matched, _ := regexp.MatchString(`^[a-z0-9]+(-[a-z0-9]+)*$`, key); !matched || len(key) > 64 {
		return fmt.Errorf("key must be kebab-case, such as cache-key-shape, and at most 64 bytes")
	}
	return nil
}

func sized(name, text string, most int) error {
	if strings.TrimSpace(text) == "" || len(text) > most {
		return fmt.Errorf("%s must be text of 1 to %d bytes", name, most)
	}
	return nil
}

func (d Decision) check() error {
	errs := []error{checkKey(d.Key), sized("value", d.Value, 512), sized("rationale", d.Rationale, 1024)}
	if len(d.Alternatives) < 1 || len(d.Alternatives) > 6 {
		return errors.New("alternatives must list one to six rejected options")
	}
	for _, alternative := range d.Alternatives {
		errs = append(errs, sized("each alternative", alternative, 256))
	}
	if d.Label != "" {
		errs = append(errs, sized("label", d.Label, 128))
	}
	return errors.Join(errs...)
}

// decide returns the value that the ruling replaces.
func (s *Session) decide(ruling Ruling) (earlier string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	board := slices.Clone(s.state.Decisions) // State has handed out the old one
	if i := slices.IndexFunc(board, func(r Ruling) bool { return r.Key == ruling.Key }); i >= 0 {
		if board[i].ByUser && !ruling.ByUser {
			return "", Denied("the user has decided %s as %q, and only they can change that", ruling.Key, board[i].Value)
		}
		earlier = board[i].Value
		board = slices.Delete(board, i, i+1)
	} else if len(board) == maxDecisions {
		return "", fmt.Errorf("a conversation holds at most %d decisions; replace one by its key", maxDecisions)
	}
	s.state.Decisions = append(board, ruling)
	return earlier, nil
}
