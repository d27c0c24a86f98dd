package memorycli

import (
	"slices"
	"strings"
	"time"

	"cordon/internal/memory"
	"cordon/internal/memory/lessons"
)

// shownLesson is a lesson with what becomes of it in this workspace.
type shownLesson struct {
	memory.Lesson
	Use     lessons.Use `json:"use"`
	Expires time.Time   `json:"expires"`
}

// standings needs every lesson that competes for the prompt.
func (in call) standings(all []memory.Lesson) []shownLesson {
	shown, uses := []shownLesson{}, lessons.Select(all, in.setting.Workspace.Root, time.Now()).Uses
	for _, l := range all {
		use := uses[l.ID]
		if use == lessons.InPrompt && !in.setting.Policy.Memory.Enabled {
			use = lessons.Disabled
		}
		shown = append(shown, shownLesson{l, use, lessons.Expires(l)})
	}
	return shown
}

func (in call) standing(l memory.Lesson) (shownLesson, error) {
	others, err := in.mem.Lessons(in.ctx, memory.Reach{})
	others = slices.DeleteFunc(others, func(other memory.Lesson) bool { return other.ID == l.ID })
	return in.standings(append(others, l))[len(others)], err
}

// status says whether a model gets the lesson, and if not, why.
func (l shownLesson) status() string {
	if l.Use == lessons.Unapproved {
		return string(l.Review)
	}
	return string(l.Review) + ", " + strings.ReplaceAll(string(l.Use), "_", " ")
}

func (l shownLesson) note() memory.Note { return memory.Note{Text: l.Text, Withheld: l.Withheld} }

func (in call) printLessons(all []shownLesson) error {
	if len(all) == 0 {
		return nil
	}
	rows := [][]string{{"ID", "STATUS", "SCOPE", "EXPIRES", "LESSON"}}
	for _, l := range all {
		rows = append(rows, []string{l.ID, l.status(), in.scope(l.Scope), day(l.Expires), excerpt(l.note())})
	}
	return in.app.Table(rows)
}

func (in call) showLesson(id string) error {
	found, err := in.mem.Lesson(in.ctx, id)
	if err != nil {
		return err
	}
	l, err := in.standing(found)
	if err != nil {
		return err
	} else if in.json {
		return in.app.JSON(l)
	}
	rows := [][]string{{"lesson", l.ID}, {"scope", l.Scope}, {"status", l.status()}, {"proposed", day(l.Created)}, {"expires", day(l.Expires)}, {"evidence", strings.Join(l.Evidence, ", ")}}
	if len(l.Regressions) > 0 {
		rows = append(rows, []string{"regressions", strings.Join(l.Regressions, ", ")})
	}
	if err := in.app.Table(append(rows, nil)); err != nil {
		return err
	}
	in.printLessonText(l)
	return nil
}

func (in call) printLessonText(l shownLesson) {
	if in.printText(l.note()); l.Warning != "" {
		in.app.Notify("lesson " + l.ID + ": " + l.Warning)
	}
}

// printOutcome gives the whole text, so that the user sees what a short id stood for, and what to do next.
func (in call) printOutcome(format string, l shownLesson) {
	in.app.Printf(format+"\n", l.ID)
	in.printLessonText(l)
	switch {
	case l.Review == memory.Proposed, l.Review == memory.Approved && (l.Use == lessons.Expired || l.Use == lessons.Suppressed):
		in.app.Notify("no model gets it until `cordon memory approve " + l.ID + "`")
	case l.Use == lessons.InPrompt:
		in.app.Notify("models get it until " + day(l.Expires))
	case l.Use == lessons.NoRoom:
		in.app.Notify("other lessons fill the prompt's budget, so models here do not get it; `cordon memory list` shows them")
	case l.Use == lessons.Disabled:
		in.app.Notify("no model gets it while memory.enabled is false")
	}
}
