package notes

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"cordon/internal/memory"
	"cordon/internal/memory/recall"
	"cordon/internal/tools"
)

type writeInput struct {
	Action   string `json:"action"`
	Text     string `json:"text,omitempty" jsonschema:"one fact that stands by itself, for add and supersede"`
	ID       string `json:"id,omitempty" jsonschema:"the note to change, or to link from"`
	To       string `json:"to,omitempty" jsonschema:"the note to link to"`
	Relation string `json:"relation,omitempty"`
	Global   bool   `json:"global,omitempty" jsonschema:"add for every project"`
}

// written is what memory_write returns.
type written struct {
	Done    string `json:"done"`
	ID      string `json:"id,omitempty" jsonschema:"the note that was added or changed"`
	Receipt string `json:"receipt"`
}

func (w written) Text() string { return w.Done }

func writeTool(embeds bool) tools.Tool {
	return tools.Define(tools.Spec{
		Name: "memory_write", Title: "Keep or correct a note", Idempotent: true, OpenWorld: embeds,
		Refine: actions("add", "supersede", "link", "unlink", "forget", "restore", "reembed"),
		Description: "Keep a lasting fact, decision or preference for later conversations; no secrets, and no progress reports. " +
			"supersede a note that is wrong, and forget one that no longer applies.",
	}, func(ctx context.Context, c *tools.Call, in writeInput) (out written, err error) {
		err = using(ctx, c, false, func(m *recall.Memory) error {
			if err := in.check(m); err != nil {
				return err
			}
			action, err := in.plan(ctx, c, m)
			if err != nil {
				return err
			}
			return c.Act(ctx, action, func() (err error) {
				out, err = in.apply(ctx, c, m)
				return judged(err)
			})
		})
		out.Receipt = c.Receipt()
		return out, judged(err)
	})
}

// check spares the user a question about what the store would refuse.
func (in *writeInput) check(m *recall.Memory) error {
	text, id, to := in.Action == "add" || in.Action == "supersede", in.Action != "add" && in.Action != "reembed", in.Action == "link" || in.Action == "unlink"
	for _, a := range []struct {
		name, value   string
		taken, needed bool
	}{{"text", in.Text, text, text}, {"id", in.ID, id, id}, {"to", in.To, to, to}, {"relation", in.Relation, to, false}} {
		if given := strings.TrimSpace(a.value) != ""; given && !a.taken { // or a model could believe that add has replaced a note
			return fmt.Errorf("%s takes no %s; leave it out, or choose another action", in.Action, a.name)
		} else if !given && a.needed {
			return fmt.Errorf("%s is needed for %s", a.name, in.Action)
		}
	}
	if len(in.Relation) > memory.MaxLabel {
		return fmt.Errorf("relation is longer than the limit of %d bytes; give a few words", memory.MaxLabel)
	} else if words := strings.TrimSpace(in.Text + in.Relation); words != "" {
		return m.Vet(words)
	}
	return nil
}

// plan says what the call would do. It makes the ids whole, so that they stand for the notes that the user is shown.
func (in *writeInput) plan(ctx context.Context, c *tools.Call, m *recall.Memory) (a tools.Action, err error) {
	here := c.Setting.Workspace.Root
	var scopes, detail []string
	for _, id := range []*string{&in.ID, &in.To} {
		if strings.TrimSpace(*id) == "" {
			continue
		}
		d, err := m.Show(ctx, *id)
		if err != nil {
			return a, err
		}
		*id, scopes = d.ID, append(scopes, d.Scope)
		detail = append(detail, fmt.Sprintf("Note %s, %s:\n%s", d.ID, whose(d.Scope, here), indented(d.Text)))
	}
	a = tools.Action{Effect: tools.Remembers, Summary: in.Action + " note " + in.ID}
	switch in.Action {
	case "add":
		if scopes = []string{here}; in.Global {
			scopes[0] = memory.Global
		}
		a.Summary, detail = "add a note "+whose(scopes[0], here), []string{in.Text}
	case "supersede":
		detail = append(detail, "Its correction:\n"+indented(in.Text))
	case "link", "unlink":
		if a.Summary = fmt.Sprintf("%s notes %s and %s", in.Action, in.ID, in.To); in.Relation != "" {
			detail = append(detail, "Relation:\n"+indented(in.Relation))
		}
	case "reembed":
		p := c.Setting.Policy
		a.Summary, detail = "embed the notes that have no vector", []string{"They are sent to " + cmp.Or(p.Memory.EmbeddingModel, "no model, since none is chosen") + "."}
		if p.MemoryAccess.WriteGlobal || p.MemoryAccess.WriteOtherProjects {
			a.Effect = tools.Shares
		}
	}
	for _, scope := range scopes {
		if err := m.MayWrite(scope); err != nil {
			return a, err
		} else if scope != here {
			a.Effect = tools.Shares
		}
	}
	a.Detail = strings.Join(detail, "\n\n")
	return a, nil
}

func whose(scope, here string) string {
	switch scope {
	case here:
		return "for this workspace"
	case memory.Global:
		return "for every workspace"
	}
	return fmt.Sprintf("for the workspace %q", scope)
}

// indented keeps a text from passing for the headings of a question.
func indented(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

func (in *writeInput) apply(ctx context.Context, c *tools.Call, m *recall.Memory) (written, error) {
	draft := memory.Draft{Text: in.Text, Global: in.Global, Source: memory.ByModel, Session: c.Session()}
	switch in.Action {
	case "add":
		n, added, err := m.Remember(ctx, draft)
		if !added {
			return written{ID: n.ID, Done: "Note " + n.ID + " has that text already."}, err
		}
		return written{ID: n.ID, Done: "Added note " + n.ID + "."}, err
	case "supersede":
		n, err := m.Correct(ctx, in.ID, draft)
		return written{ID: n.ID, Done: fmt.Sprintf("Note %s supersedes %s.", n.ID, in.ID)}, err
	case "link":
		l, err := m.Link(ctx, in.ID, in.To, in.Relation, memory.ByModel)
		return written{Done: fmt.Sprintf("Linked %s %q %s.", l.From, l.Relation, l.To)}, err
	case "unlink":
		_, err := m.Unlink(ctx, in.ID, in.To, in.Relation, memory.ByModel)
		return written{Done: fmt.Sprintf("Unlinked %s and %s.", in.ID, in.To)}, err
	case "reembed":
		counts, err := m.Reembed(ctx, false, func(done, total int) { c.Progress(fmt.Sprintf("%d/%d notes", done, total)) })
		return written{Done: fmt.Sprintf("Embedded: %d. Withheld by Shield: %d. Refused by the model: %d.", counts.Embedded, counts.Withheld, counts.Failed)}, err
	}
	move := m.Forget
	if in.Action == "restore" {
		move = m.Restore
	}
	n, err := move(ctx, in.ID, memory.ByModel)
	return written{ID: n.ID, Done: fmt.Sprintf("Note %s is now %s.", n.ID, n.State)}, err
}
