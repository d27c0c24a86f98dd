package evidence

import (
	"fmt"
	"strings"
	"time"

	"cordon/internal/journal"
	"cordon/internal/termtext"
)

// code shows a value from a record as a code span, in which Markdown finds no markup and no link.
func code(value any) string {
	text, fence := termtext.Line(fmt.Sprint(value)), "`"
	if strings.Contains(text, "`") || strings.TrimSpace(text) == "" {
		text = " " + text + " "
	}
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence + text + fence
}

func codes[T any](values []T) string {
	if len(values) == 0 {
		return "none"
	}
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = code(value)
	}
	return strings.Join(words, ", ")
}

// FirstPass says whether it was a first-pass success, and if not, why.
func (o Overview) FirstPass() string {
	if o.FirstPassSuccess {
		return "yes"
	}
	return "no: " + strings.Join(o.Obstacles, "; ")
}

func readable(r Report) []byte {
	text := fmt.Appendf(nil, "# Findings of %s\n\n- First-pass success: %s\n- Failure causes: %s\n- Tags: %s\n",
		code(r.ID), r.FirstPass(), codes(r.FailureCauses), codes(r.Tags))
	for i, f := range r.Findings {
		if i == 0 && f.Run == "" {
			text = append(text, "\n## The whole bundle\n\n"...)
		} else if i == 0 || f.Run != r.Findings[i-1].Run {
			text = fmt.Appendf(text, "\n## Run %s\n\n", code(f.Run))
		}
		text = fmt.Appendf(text, "- %s, by %s: %s\n", code(f.Tag), code(f.Basis), code(f.Reason))
	}
	return text
}

func transcript(o Overview, runs []journal.Sealed) []byte {
	text := fmt.Appendf(nil, "# Transcript of %s\n\nRecords hold the hashes of commands and their output, never their text.\n", code(o.ID))
	if len(o.Unverified) > 0 {
		text = fmt.Appendf(text, "\nLeft out, since they fail verification: %s\n", codes(o.Unverified))
	}
	item := func(name string, value string) {
		if value != "" {
			text = fmt.Appendf(text, "- %s: %s\n", name, code(value))
		}
	}
	for _, run := range runs {
		text = fmt.Appendf(text, "\n## Run %s\n\n", code(run.ID))
		item("Kind", run.Kind)
		item("Started", run.Started.Format(time.RFC3339Nano))
		if item("Outcome", string(run.Outcome)); run.ExitCode != nil {
			item("Status", fmt.Sprint(*run.ExitCode))
		}
		if c := run.Check; c != nil {
			item("Check", c.ID)
			item("Judged as", c.Kind)
			item("Verdict", string(c.Verdict))
		}
		if d := run.Decision; d != nil {
			item("Gate", d.Gate)
			item("Worker", d.Worker)
			item("Verdict", d.Verdict)
		}
		item("Session", run.Session)
		item("Stage", run.Stage)
		item("Engine", run.Engine)
		item("Image", run.Image)
		item("Policy", run.PolicyDigest)
		if item("Arguments", run.ArgsHash); run.Content != nil {
			item("Workspace content", run.Content.All)
		}
		for _, s := range streams(run.Output) {
			if text = fmt.Appendf(text, "- Output, %s: %d bytes, SHA-256 %s", s.name, s.Bytes, code(s.SHA256)); s.CutOff {
				text = append(text, ", cut off"...)
			}
			text = append(text, '\n')
		}
		if u := run.Usage; u != nil {
			if text = fmt.Appendf(text, "- Wall time: %.3f ms\n", u.WallMS); u.UserMS != nil && u.SystemMS != nil {
				text = fmt.Appendf(text, "- CPU time: %.3f ms user, %.3f ms system\n", *u.UserMS, *u.SystemMS)
			}
			if u.PeakRSS > 0 {
				text = fmt.Appendf(text, "- Largest process: %.1f MiB\n", float64(u.PeakRSS)/(1<<20))
			}
		}
	}
	return text
}
