package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"cordon/internal/memory"
	"cordon/internal/memory/capture"
	"cordon/internal/memory/recall"
	"cordon/internal/provider"
	"cordon/internal/shield"
)

const (
	captureTime   = 2 * time.Minute
	captureTokens = 2048    // of a reply, with room for reasoning, and no more than a quarter of the context
	exchangeBytes = 8 << 10 // of a task, and of an answer
)

var errNotAllowed = errors.New("policy allows no capture")

// noting is one job of capture.
type noting struct {
	*Agent
	session string
	room    int64 // the tokens that the turn has left
	used    provider.Usage
}

// takeNotes has the fast model read the turn that was just answered, in the background.
func (t *turn) takeNotes() {
	entries := t.Conversation.Entries()
	task := lastTask(entries)
	if !t.Memory.Capture || task < 0 {
		return
	}
	n := &noting{Agent: t.Agent, session: t.Conversation.Session, room: t.MaxTokens - t.Usage.Total()}
	exchange := capture.Exchange{User: entries[task].Message.Text, Answer: t.Answer}
	t.background.start(func(ctx, untilTurn context.Context) {
		ctx, cancel := context.WithTimeout(ctx, captureTime)
		defer cancel()
		notes, err := n.run(ctx, untilTurn, exchange)
		n.report(notes, err)
	})
}

func (n *noting) report(notes []memory.Note, err error) {
	n.background.count(n.used)
	if n.used.Total() > 0 || len(notes) > 0 {
		var taken []string
		for _, note := range notes {
			taken = append(taken, fmt.Sprintf("noted %s: %s", note.ID, note.Text))
		}
		n.Emit(Event{Type: Noted, Text: strings.Join(taken, "; "), Notes: notes, Usage: &n.used})
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s took more than %v; choose a faster one with --fast-model, or set memory.capture = false", n.Fast.Name, captureTime)
	}
	if err != nil && !errors.Is(err, errNotAllowed) && !errors.Is(err, context.Canceled) {
		n.notify(fmt.Sprintf("taking notes stopped: %v", err))
	}
}

func (n *noting) notify(notice string) { n.Emit(Event{Type: Notice, Text: notice}) }

// open gives do the memory under the policy of this moment, which may be another after the model has answered.
func (n *noting) open(ctx context.Context, readOnly bool, do func(*recall.Memory, *shield.Screen) error) error {
	r, s, err := n.Memory.renew()
	if err != nil {
		return err
	} else if !s.Policy.Memory.Capture {
		return errNotAllowed
	}
	mem, err := recall.Open(ctx, r, s, recall.Options{Notify: n.notify, Secrets: n.Secrets, ReadOnly: readOnly})
	if err != nil {
		return err
	}
	return errors.Join(do(mem, shield.New(s.Policy.Shield, n.Secrets...)), mem.Close())
}

func (n *noting) run(ctx, untilTurn context.Context, latest capture.Exchange) (notes []memory.Note, _ error) {
	var known []string
	err := n.open(ctx, true, func(mem *recall.Memory, screen *shield.Screen) (err error) {
		// A model could reword a credential, or an injected order, so that no pattern finds it.
		if screen.Check(latest.User).Withheld || screen.Check(latest.Answer).Withheld {
			return errors.New("the task or the answer has text that Shield withholds")
		}
		size := min(exchangeBytes, int(n.Fast.ContextTokens)*bytesPerToken/4/capture.MostExchanges)
		n.background.queue(nil, capture.Exchange{User: clip(latest.User, size), Answer: clip(latest.Answer, size)})
		known, err = capture.Known(ctx, mem.Store, ends(latest.User, queryBytes/2)+"\n"+ends(latest.Answer, queryBytes/2), size)
		return err
	})
	if err != nil {
		if errors.Is(err, errNotAllowed) {
			drain(&n.background, &n.background.waiting)
		}
		return nil, err
	}
	facts, err := n.ask(ctx, untilTurn, known)
	if err != nil || len(facts) == 0 {
		return nil, err
	}
	err = n.open(ctx, false, func(mem *recall.Memory, screen *shield.Screen) (err error) {
		notes, err = capture.Keep(ctx, mem, screen, facts, n.session, n.notify)
		return err
	})
	return notes, err
}

// ask has the model read the exchanges that wait. If a turn begins meanwhile, they wait for the next job.
func (n *noting) ask(ctx, untilTurn context.Context, known []string) ([]string, error) {
	if err := untilTurn.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(untilTurn, cancel)()

	exchanges := drain(&n.background, &n.background.waiting)
	request := capture.Request(exchanges, known, int(min(captureTokens, n.Fast.ContextTokens/4)))
	input := tokens(len(request.System)) + weight(&request.Messages[0])
	if input+int64(request.MaxOutputTokens) > n.room {
		return nil, fmt.Errorf("the turn has left too few of its %d tokens, which --max-tokens and agent.max_tokens set", n.MaxTokens)
	}
	reply, err := n.Fast.Complete(ctx, request, func(provider.Delta) {})
	if n.used = reply.Usage; err != nil && ctx.Err() != nil {
		n.used = provider.Usage{InputTokens: input, Estimated: true} // the provider may charge for it all the same
		if untilTurn.Err() != nil {
			n.background.queue(exchanges)
		}
		return nil, ctx.Err()
	}
	var facts []string
	if err == nil {
		facts, err = capture.Facts(reply)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n.Fast.Name, err)
	}
	return facts, nil
}
