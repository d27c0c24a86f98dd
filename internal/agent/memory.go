package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cordon/internal/conversation"
	"cordon/internal/memory"
	"cordon/internal/memory/lessons"
	"cordon/internal/memory/recall"
	"cordon/internal/provider"
	"cordon/runner"
)

const (
	notesPerTask = 5
	taskTokens   = 600  // of the notes for one task, and no more than a sixteenth of the context
	allTokens    = 4800 // of those for every task, and no more than an eighth
	queryBytes   = 2000 // of a task, for recall
)

// Memory says where an Agent finds lessons and notes.
type Memory struct {
	Runner  *runner.Runner // nil for no memory
	Capture bool
}

// recollection is what memory adds to the requests of a turn. It is never saved, and each turn reads it again.
//
// A provider caches the start of a request. So the lessons, which seldom change, end the system prompt,
// and a task's notes stay in front of that task for as long as they are current and readable.
type recollection struct {
	lessons string
	notes   map[int][]noteLine // by the task's place in the transcript
	said    map[string]bool    // the notices of the last turn, which are not repeated
}

type noteLine struct{ id, text string }

// before returns the message, if any, that goes in front of an entry.
func (r recollection) before(entry int) []provider.Message {
	var text strings.Builder
	for _, line := range r.notes[entry] {
		text.WriteString(line.text)
	}
	if text.Len() == 0 {
		return nil
	}
	return []provider.Message{{Role: provider.User, Text: fromCordon + recalledFrame + fenced("memory", text.String())}}
}

func (r recollection) weight() (sum int64) {
	for entry := range r.notes {
		for _, m := range r.before(entry) {
			sum += weight(&m)
		}
	}
	return sum
}

// recollect reads memory for the latest task. If that fails, the turn has none.
func (a *Agent) recollect(ctx context.Context) {
	if a.Memory.Runner == nil {
		return
	}
	earlier, said := a.recalled, map[string]bool{}
	notify := func(notice string) {
		if !earlier.said[notice] && !said[notice] && ctx.Err() == nil {
			a.Emit(Event{Type: Notice, Text: notice})
		}
		said[notice] = true
	}
	now, err := a.read(ctx, earlier.notes, notify)
	if err != nil {
		notify(fmt.Sprintf("the model gets no lessons or notes: %v", err))
		now = recollection{}
	}
	a.recalled, a.recalled.said = now, said
}

func (a *Agent) read(ctx context.Context, earlier map[int][]noteLine, notify func(string)) (now recollection, _ error) {
	r, s, err := a.Memory.renew()
	if err != nil || !s.Policy.Memory.Enabled {
		return now, err
	}
	mem, err := recall.Open(ctx, r, s, recall.Options{Notify: notify, Secrets: a.Secrets, ReadOnly: true})
	if err != nil {
		return now, err
	}
	defer mem.Close()

	all, err := mem.Lessons(ctx, memory.Reach{})
	if err != nil {
		return now, err
	}
	section := lessons.Select(all, s.Workspace.Root, time.Now())
	if section.Text != "" {
		now.lessons = lessonsFrame + fenced("lessons", section.Text)
	}
	for _, notice := range section.Notices {
		notify(notice)
	}

	entries := a.Conversation.Entries()
	task, lines := lastTask(entries), noteLines{notify}
	earlier = maps.Clone(earlier)
	maps.DeleteFunc(earlier, func(entry int, _ []noteLine) bool { return entry < lastSummary(entries).Entries && entry != task })
	if now.notes, err = lines.reread(ctx, mem.Store, earlier); err != nil || task < 0 || len(now.notes[task]) > 0 {
		return now, err
	}
	query := ends(strings.Trim(entries[task].Message.Text, "\ufeff"), queryBytes)
	if strings.TrimSpace(query) == "" {
		return now, nil
	}
	found, err := mem.Recall(ctx, recall.Query{Text: query, Limit: notesPerTask})
	if err != nil {
		return now, err
	}
	for _, notice := range found.Notices {
		notify(notice)
	}
	room := min(taskTokens, a.Model.ContextTokens/16)
	fresh := lines.fit(found.Hits, now.notes, room)
	if now.notes[task] = fresh; now.weight() > min(allTokens, a.Model.ContextTokens/8) {
		// All at once, since dropping the oldest at each turn would lose the cache at each.
		now.notes = map[int][]noteLine{task: lines.fit(found.Hits, nil, room)}
	}
	return now, nil
}

// renew gives the policy of this moment.
func (m Memory) renew() (*runner.Runner, *runner.Setting, error) {
	r, err := m.Runner.Renew()
	if err != nil {
		return nil, nil, err
	}
	s, err := r.Setting()
	return r, s, err
}

// noteLines words notes for a model, as the store has screened them.
type noteLines struct{ notify func(string) }

// line returns false for a note that the model may not see.
func (l noteLines) line(n memory.Note) (noteLine, bool) {
	if n.State != memory.Current {
		return noteLine{}, false
	} else if n.Withheld {
		l.notify(fmt.Sprintf("Shield keeps note %s out of the prompt; `cordon memory forget %[1]s` removes it", n.ID))
		return noteLine{}, false
	}
	scope := "this workspace"
	if n.Scope == memory.Global {
		scope = memory.Global
	}
	text := fmt.Sprintf("- note %s (%s, by %s, %s): %s\n", n.ID, scope, n.Source, n.Created.UTC().Format(time.DateOnly), strings.Join(strings.Fields(n.Text), " "))
	if n.Warning != "" {
		l.notify(fmt.Sprintf("note %s: %s", n.ID, n.Warning))
		text += "  " + n.Warning + "\n"
	}
	return noteLine{n.ID, text}, true
}

// reread keeps those of the earlier notes that the model may still see.
func (l noteLines) reread(ctx context.Context, store *memory.Store, earlier map[int][]noteLine) (map[int][]noteLine, error) {
	kept := map[int][]noteLine{}
	for entry, lines := range earlier {
		var ids []string
		for _, line := range lines {
			ids = append(ids, line.id)
		}
		notes, err := store.Notes(ctx, ids)
		if err != nil {
			return nil, err
		}
		for _, n := range notes {
			if line, ok := l.line(n); ok {
				kept[entry] = append(kept[entry], line)
			}
		}
	}
	return kept, nil
}

// fit takes the hits that are not shown already, as far as they fit in room tokens. Half a note could mislead, so none is cut.
func (l noteLines) fit(hits []recall.Hit, shown map[int][]noteLine, room int64) (lines []noteLine) {
	all, bytes := slices.Concat(slices.Collect(maps.Values(shown))...), int(room)*bytesPerToken
	for _, hit := range hits {
		if slices.ContainsFunc(all, func(line noteLine) bool { return line.id == hit.ID }) {
			continue
		} else if line, ok := l.line(hit.Note); ok && len(line.text) <= bytes {
			lines, bytes = append(lines, line), bytes-len(line.text)
		}
	}
	return lines
}

// lastTask returns -1 if there is none.
func lastTask(entries []conversation.Entry) int {
	for i, e := range slices.Backward(entries) {
		if e.IsTask() {
			return i
		}
	}
	return -1
}

// ends is clip with no words of its own, which a query would match.
func ends(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most/2]+"\n"+text[len(text)-most/2:], "")
}
