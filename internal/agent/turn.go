package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"cordon/internal/conversation"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/tools"
)

const (
	maxReminders = 2 // of the finish contract, in a turn
	maxUnusable  = 2 // cut or empty replies in a row that get another try
	maxOverflows = 3 // compactions for one request
)

var (
	errUnverified = errors.New("the changes are not verified")
	errRefused    = errors.New("the model refused the task")
	errLimit      = errors.New("stopped at a limit")
)

// turn is one Turn in progress.
type turn struct {
	*Agent
	Result
	facts *journal.Facts

	reminders, unusable int
	failures            map[string]int // of each call, since one succeeded that may have changed something
}

func (t *turn) run(ctx context.Context, task string) error {
	t.closeCalls(t.Conversation.Busy())
	if t.Conversation.Outcome = conversation.Unfinished; task != "" {
		t.Conversation.Add(conversation.Entry{Message: &provider.Message{Role: provider.User, Text: task}})
	}
	recollect := sync.OnceFunc(func() { t.recollect(ctx) })
	for {
		if t.Role.ended() {
			t.Verification = &tools.Standing{}
			return nil
		}
		// What comes next follows from the transcript alone, so a resumed turn takes the same path.
		if last := lastMessage(t.Conversation.Entries()); last.Message != nil && last.Message.Role == provider.Assistant {
			if done, err := t.judge(ctx, last); done || err != nil {
				return err
			}
			continue // Cordon has had its say, which may have been a role's last reminder
		}
		if err := t.save(); err != nil {
			return err
		}
		recollect() // once the task is safe on disk
		reply, err := t.request(ctx)
		if err != nil {
			return err
		}
		t.Conversation.Add(conversation.Entry{Message: &reply.Message, Stop: reply.Stop})
		t.gauge = gauge{tokens: reply.Usage.Total(), entries: len(t.Conversation.Entries())}
		t.Emit(Event{Type: Reply, Stop: reply.Stop, Usage: &reply.Usage})
		for _, call := range reply.Message.ToolCalls {
			if t.Role.ended() {
				break
			}
			// The results of one reply must fit in the part of the context that compaction keeps.
			room := int(t.Model.ContextTokens) * 2 / 5 * bytesPerToken / len(reply.Message.ToolCalls)
			t.unusable = 0
			if err := t.call(ctx, call, max(room, minPartBytes)); err != nil {
				return err
			}
		}
	}
}

// judge takes a reply that has no tool calls as the answer, or tells the model why it is none.
func (t *turn) judge(ctx context.Context, reply conversation.Entry) (done bool, _ error) {
	switch {
	case reply.Stop == provider.StopRefusal:
		return false, errRefused
	case reply.Stop == provider.StopLength:
		return false, t.reject("was cut off at the limit on output tokens", cutReply)
	case strings.TrimSpace(reply.Message.Text) == "":
		return false, t.reject("was empty", emptyReply)
	case t.Role != nil:
		t.tell(t.Role.Reminder)
		return false, nil
	}
	t.unusable = 0
	standing, err := t.Tools.Standing(ctx)
	if err != nil {
		return false, err
	} else if standing.Status == tools.Unverified && t.reminders < maxReminders && t.withinLimits() == nil {
		t.reminders++
		t.tell(standing.Reminder())
		t.Emit(Event{Type: Notice, Text: "the changes are not verified yet, so the model is asked to go on"})
		return false, nil
	}
	t.Answer, t.Verification = reply.Message.Text, &standing
	return true, nil
}

func (t *turn) reject(fault, advice string) error {
	t.tell(advice)
	if t.unusable++; t.unusable > maxUnusable {
		return fmt.Errorf("the model's reply %s, and the %d before it were no use either; try a smaller task or another model", fault, maxUnusable)
	}
	t.Emit(Event{Type: Notice, Text: "the reply " + fault + ", so the model is asked again"})
	return nil
}

func (t *turn) tell(text string) {
	t.Conversation.Add(conversation.Entry{Message: &provider.Message{Role: provider.User, Text: fromCordon + text}, ByCordon: true})
}

func (t *turn) withinLimits() error {
	if t.Requests >= t.MaxRequests {
		return fmt.Errorf("%w: the model has had its %d turns, which --max-turns and agent.max_turns set", errLimit, t.MaxRequests)
	} else if used := t.Usage.Total(); used >= t.MaxTokens {
		return fmt.Errorf("%w: the model has used %d tokens of %d, which --max-tokens and agent.max_tokens set", errLimit, used, t.MaxTokens)
	} else if t.Role == nil {
		return nil
	} else if err := t.Role.Budget(t.Usage); err != nil {
		return fmt.Errorf("%w: %w", errLimit, err)
	}
	return nil
}

// request gets the next reply, and makes room for it first where that is needed.
func (t *turn) request(ctx context.Context) (reply provider.Reply, err error) {
	if size := t.Model.ContextTokens; t.size() > size*fullPercent/100 {
		// A context that is mostly the task gains too little from a summary to pay for one at each request.
		if _, err := t.compact(ctx, size, size/2, size/10); err != nil {
			return reply, err
		}
	}
	for overflows := 0; ; overflows++ {
		request := provider.Request{System: t.system(), Messages: t.view(), Tools: t.specs}
		reply, err = t.complete(ctx, t.Model, request, true)
		if err == nil {
			t.Requests++
		}
		if !errors.Is(err, provider.ErrContextOverflow) {
			return reply, err
		}
		t.facts.Note(journal.TagContextOverflow, "the provider found the conversation too long")
		if overflows < maxOverflows {
			t.Emit(Event{Type: Retry, Text: provider.ErrContextOverflow.Error()})
			if shrunk, err := t.compact(ctx, min(t.Model.ContextTokens, t.size()), 0, 1); err != nil {
				return reply, err
			} else if shrunk {
				continue
			}
		}
		return reply, fmt.Errorf("%w; summaries cannot make it fit, so give a shorter task, or choose a model with a larger context", err)
	}
}

// complete is the one place where a model is asked, so that every request is within the limits and counted.
func (t *turn) complete(ctx context.Context, m Model, request provider.Request, stream bool) (provider.Reply, error) {
	if err := errors.Join(ctx.Err(), t.withinLimits()); err != nil {
		return provider.Reply{}, err
	}
	const transient = "the provider failed in a way that may pass"
	reply, err := m.Complete(ctx, request, func(d provider.Delta) {
		if d.Retry != nil {
			t.facts.Note(journal.TagProviderTransient, transient)
			t.Emit(Event{Type: Retry, Text: fmt.Sprintf("attempt %d failed: %s; trying again in %v", d.Retry.Attempt, d.Retry.Cause, d.Retry.Wait.Round(time.Millisecond))})
		} else if stream && d.Text != "" {
			t.Emit(Event{Type: Delta, Text: d.Text})
		}
	})
	if errors.Is(err, provider.ErrUnavailable) {
		t.facts.Note(journal.TagProviderTransient, transient)
	}
	t.Usage, t.Conversation.Usage = t.Usage.Add(reply.Usage), t.Conversation.Usage.Add(reply.Usage)
	return reply, err
}

// end gives every call a result, and saves how the turn ended.
func (t *turn) end(ctx context.Context, err error) error {
	t.closeCalls(false)
	switch {
	case err == nil && t.Verification.Status != tools.Unverified:
		t.Outcome = conversation.Answered
	case err == nil:
		t.Outcome = conversation.Unverified
		t.facts.Note(journal.TagNoValidation, "it changed files, with neither a passing verifier nor a limitation")
		t.facts.Note(journal.TagUnknown, "it did not meet the finish contract, which has no tag of its own")
	case errors.Is(err, tools.ErrUncertain):
		t.Outcome = conversation.Uncertain
	case ctx.Err() != nil:
		t.Outcome = conversation.Cancelled
	case errors.Is(err, errRefused):
		t.Outcome = conversation.Refused
		t.facts.Note(journal.TagUnknown, "the model refused, which has no tag of its own")
	case errors.Is(err, errLimit):
		t.Outcome = conversation.Limited
		t.facts.Note(journal.TagUnknown, "it reached a limit on turns or tokens, which has no tag of its own")
	}
	t.Conversation.Outcome = t.Outcome
	saveErr := t.save()
	if saveErr == nil || errors.Is(err, ErrUnsaved) {
		return err
	} else if t.Outcome != conversation.Uncertain {
		t.Outcome = conversation.Failed
	}
	return errors.Join(err, saveErr)
}
