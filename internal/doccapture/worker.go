package doccapture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"cordon/internal/agent"
	"cordon/internal/provider"
	"cordon/internal/tools"
)

const (
	maxCalls = 8    // in one reply
	reserve  = 4096 // bytes of a request that are kept for that many refusals, and one more reply
	envelope = 256  // bytes around a result: its call's id, and the budget
)

// worker stands between the agent's loop and both its model and its tools, and holds them to the budgets.
type worker struct {
	*capture
	*tools.Session
	model   agent.Model
	limit   int   // bytes in a request
	used    int   // of those, by the next one
	refusal error // why the last call failed
}

// Complete sends nothing that is over the limit. Sources must reach the model whole, so nothing is summarised either.
func (w *worker) Complete(ctx context.Context, request provider.Request, onDelta func(provider.Delta)) (provider.Reply, error) {
	if w.used = encoded(request); w.used > w.limit {
		return provider.Reply{}, codeBudget.Errorf("the request would take %d bytes of %d; raise docs.max_context_bytes, or choose a model with a larger context", w.used, w.limit)
	}
	w.result.Budget.Requests++
	w.result.Budget.FirstRequest = cmp.Or(w.result.Budget.FirstRequest, w.used)
	w.Progress(fmt.Sprintf("looking for what to document, turn %d", w.result.Budget.Requests))
	reply, err := w.model.Complete(ctx, request, onDelta)
	if errors.Is(err, provider.ErrContextOverflow) {
		err = codeBudget.Errorf("%s found a request of %d bytes too long; lower docs.max_context_bytes", w.model.Name, w.used)
	} else if n := len(reply.Message.ToolCalls); err == nil && n > maxCalls {
		err = codeCall.Errorf("the model made %d calls in one reply, and the limit is %d; %s", n, maxCalls, tryAgain)
	}
	w.used += encoded(reply.Message)
	return reply, err
}

// Call ends the work at the first call that fails.
func (w *worker) Call(ctx context.Context, request tools.Request) (tools.Result, error) {
	result, err := w.Session.Call(ctx, request)
	if w.used += encoded(result.Text) + envelope; err == nil && (result.Failed || result.Withheld) {
		err = cmp.Or(w.refusal, codeCall.Errorf("the model's call was refused: %.500s; %s", result.Text, tryAgain))
	}
	return result, err
}

type target struct {
	Path string `json:"path" jsonschema:"from the top of the workspace"`
}

type shown struct {
	Content string `json:"content"`
}

func (s shown) Text() string { return s.Content }

func (w *worker) tool(name, description string, inScope func(string) bool, do func(context.Context, reader, string) (string, error)) tools.Tool {
	spec := tools.Spec{Name: name, Description: description, ReadOnly: true}
	return tools.Define(spec, func(ctx context.Context, c *tools.Call, in target) (out shown, err error) {
		wanted := path.Clean(in.Path)
		if !inScope(wanted) || path.IsAbs(wanted) || within("..", wanted) {
			w.refusal = codeScope.Errorf("the model tried to %s %.200q, which is outside its scope; name that path too, or try again", name, in.Path)
			return out, tools.Denied("%w", w.refusal)
		}
		err = c.Act(ctx, tools.Action{}, func() error {
			r, err := w.reader(ctx, c.Runner.FilesToRead)
			if err != nil {
				return err
			}
			defer r.Close()
			if out.Content, err = do(ctx, r, wanted); err != nil {
				w.refusal = codeExcluded.Errorf("the model tried to %s %.200q: %w; %s", name, in.Path, err, tryAgain)
				return tools.Denied("%w", w.refusal)
			}
			out.Content += w.left(encoded(out.Content))
			return nil
		})
		return out, err
	})
}

func (w *worker) tools() []tools.Tool {
	return []tools.Tool{
		w.tool("list", "List a directory's readable files, with their sizes.", w.scope.lists, w.list),
		w.tool("read", "Read a whole file, so that you can cite or edit it.", w.scope.reads, w.read),
	}
}

func (w *worker) list(ctx context.Context, r reader, dir string) (string, error) {
	lines, err := r.list(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "There is no such directory.", nil
	}
	text := cmp.Or(strings.Join(lines, "\n"), "It has nothing that you may read.")
	return cmp.Or(w.refuse(w.lacks(text)), text), err
}

func (w *worker) read(ctx context.Context, r reader, name string) (string, error) {
	if _, has := w.sources[name]; has {
		return "You have been shown it already.", nil
	}
	text, err := r.load(ctx, name)
	if errors.Is(err, errTooLarge) {
		return w.refuse(fmt.Sprintf("it is larger than %d bytes", r.maxSize)), nil
	} else if err != nil {
		return "", err
	}
	s := source{name: name, text: text}
	return cmp.Or(w.refuse(w.admit(s, s.show())), s.show()), nil
}

// admit makes a file citable if there is room to show it, and otherwise says what is lacking.
func (w *worker) admit(s source, text string) (lack string) {
	if files := len(w.result.Read); int64(files) >= w.limits.MaxFiles {
		return fmt.Sprintf("you have %d files of %d", files, w.limits.MaxFiles)
	} else if lack = w.lacks(text); lack == "" {
		w.sources[s.name], w.result.Read = s, append(w.result.Read, s.name)
	}
	return lack
}

func (w *worker) lacks(text string) string {
	if size := encoded(text); size > w.room() {
		return fmt.Sprintf("it takes %d bytes, and %d of %d are left", size, w.room(), w.limit)
	}
	return ""
}

func (w *worker) room() int { return max(w.limit-w.used-reserve-envelope, 0) }

func (w *worker) refuse(lack string) string {
	if lack == "" {
		return ""
	}
	w.result.Budget.Refusals++
	return "Over capacity: " + lack + ". Answer from what you have."
}

// left is the budget after so many more bytes.
func (w *worker) left(bytes int) string {
	return fmt.Sprintf("\n[left: %d files, %d bytes, %d replies]",
		w.limits.MaxFiles-int64(len(w.result.Read)), max(w.room()-bytes, 0), w.limits.MaxTurns-int64(w.result.Budget.Requests))
}

// brief is the worker's task: its scope, the excerpts, and as many whole seeds as fit.
func (w *worker) brief(ctx context.Context, r reader) string {
	var task strings.Builder
	write := func(text string) {
		task.WriteString(text)
		w.used += encoded(text)
	}
	w.used = encoded(system(w.limits)) + 4*envelope // for the tools' schemas
	write(w.scope.describe())
	for _, s := range excerpts(w.entries, w.screen, min(maxExcerptBytes, w.limit/4)) {
		w.sources[s.name] = s // no eligible file has such a name
		write(s.show() + w.screen.Check(s.text).Notice)
	}
	// Seeds leave a third of both budgets for the pages, which must be read before they can be edited.
	files, kept := max(w.limits.MaxFiles*2/3, 1), w.room()/3
	w.used += kept
	for _, name := range w.scope.seeds {
		if int64(len(w.result.Read)) == files {
			break
		}
		text, err := r.load(ctx, name)
		s := source{name: name, text: text}
		if shown := s.show() + w.screen.Check(text).Notice; err == nil && w.admit(s, shown) == "" {
			write(shown)
		}
	}
	w.used -= kept
	w.result.Budget.Omitted = len(w.scope.seeds) - len(w.result.Read)
	if n := w.result.Budget.Omitted; n > 0 {
		write(fmt.Sprintf("\n%d more files did not fit.", n))
	}
	return task.String() + w.left(0)
}
