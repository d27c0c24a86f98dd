package lessons

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cordon/internal/evidence"
	"cordon/internal/journal"
)

// A derived lesson is short enough for several to share a prompt.
const (
	mostSentences = 2
	mostNames     = 3
	longestName   = 64
)

// advice is what follows from a finding, the most telling first. A lesson gives the finding's reason before it.
type advice struct {
	tag  journal.Tag
	text string
}

func advices() []advice {
	return []advice{
		{journal.TagTimeout, "Run less at a time, or allow more time."},
		{journal.TagAuthFailure, "Steps get no credentials: leave out what needs them, and say so."},
		{journal.TagMissingDependency, "Steps can install nothing: check that it is there before you rely on it, and else tell the user."},
		{journal.TagWrongRuntime, "Check the toolchain's version first, and tell the user of a mismatch."},
		{journal.TagDestructiveCleanup, "Clean up only the files that you made."},
		{journal.TagProtectedArtifact, "Leave protected files alone, and tell the user what to change."},
		{journal.TagEscalation, "Ask first, or do without it."},
		{journal.TagBlockedTool, "The sandbox and policy will refuse that again: plan without it."},
		{journal.TagCwdMissing, "Check that a directory exists before you start there."},
		{journal.TagToolLoop, "After a call has failed twice, read its error and change the approach."},
		{journal.TagContextOverflow, "Read files in parts, and keep output short."},
		{journal.TagBuildFailure, "Build after each change, before you run the tests."},
		{journal.TagTestFailure, "Run it before you start, to see what fails already, and again after your last change."},
		{journal.TagProxyValidation, "That proves nothing: run a real check."},
	}
}

// Derive words what a bundle teaches, with no model. Of what a repository or a step chose, it takes only quoted names.
func Derive(c evidence.Cited) (string, error) {
	sentences, checks := fromFindings(c), followChecks(c.Records)
	if len(checks.mended) > 0 {
		sentences = append(sentences, fmt.Sprintf("%s failed at first, and passed later. Run %s after your first change, not only at the end.",
			theChecks(checks.mended), them(checks.mended)))
	}
	if len(checks.unmeasured) > 0 {
		sentences = append(sentences, fmt.Sprintf("%s could not be measured. Do not count that as a pass.", theChecks(checks.unmeasured)))
	}
	switch {
	case len(sentences) > 0:
	case unvalidated(c):
		sentences = append(sentences, "Work ended with no validation of its final content. Run verify after your last change.")
	case len(checks.passed) > 0 && c.FirstPassSuccess:
		sentences = append(sentences, fmt.Sprintf("%s passed in the sandbox. Verify changes with %s, and take a failure as new.",
			theChecks(checks.passed), them(checks.passed)))
	default:
		return "", errors.New("shows no check, and no failure with a known cause, so no lesson follows from it; give the lesson's text yourself")
	}
	text := sentences[0]
	for _, next := range sentences[1:min(len(sentences), mostSentences)] {
		if len(text)+1+len(next) <= MaxText {
			text += " " + next
		}
	}
	return text, nil
}

// fromFindings has a sentence for each kind of finding. It gives each run its most telling one, and skips a check that passed in the end.
func fromFindings(c evidence.Cited) (sentences []string) {
	records, mended := map[string]journal.Record{}, followChecks(c.Records).mended
	for _, r := range c.Records {
		records[r.ID] = r
	}
	told := map[string]bool{}
	for _, a := range advices() {
		var first *evidence.Finding
		var checks []string
		for _, f := range c.Findings {
			r, known := records[f.Run]
			plainFailure := a.tag == journal.TagTestFailure || a.tag == journal.TagBuildFailure
			if f.Tag != a.tag || !known || told[f.Run] || plainFailure && r.Check != nil && slices.Contains(mended, r.Check.ID) {
				continue
			}
			if told[f.Run] = true; first == nil || r.Check != nil && len(checks) == 0 {
				first = &f
			}
			if r.Check != nil && f.Reason == first.Reason && !slices.Contains(checks, r.Check.ID) {
				checks = append(checks, r.Check.ID)
			}
		}
		if first != nil {
			sentences = append(sentences, sentence(a, *first, records[first.Run], checks))
		}
	}
	return sentences
}

func sentence(a advice, f evidence.Finding, r journal.Record, checks []string) string {
	subject := "A command"
	switch {
	case len(checks) > 0:
		subject = theChecks(checks)
	case r.Call != nil:
		subject = "A call of " + name(r.Call.Tool)
	case r.Kind == journal.KindAgent:
		subject = "A turn"
	case r.Output == nil && r.Kind != "run":
		subject = "The operation " + name(r.Kind)
	}
	report := &journal.Report{}
	if len(checks) == 1 && r.Check.Report != nil {
		report = r.Check.Report
	}
	failedTest := a.tag == journal.TagTestFailure
	switch keys := failedKeys(report); {
	case a.tag == journal.TagTimeout && r.Bounds != nil:
		return fmt.Sprintf("%s timed out after %v. %s", subject, time.Duration(r.Bounds.TimeoutMS)*time.Millisecond, a.text)
	case failedTest && len(keys) > 0:
		return fmt.Sprintf("%s was out of tolerance at %s. Run it after any change that could move those numbers.", subject, names(keys))
	case failedTest && report.BudgetMS > 0:
		return fmt.Sprintf("%s was over its budget of %.0f ms. Run it after any change that could cost time.", subject, report.BudgetMS)
	case failedTest && len(checks) > 0:
		return fmt.Sprintf("%s failed. %s", subject, strings.Replace(a.text, "it", them(checks), 1))
	case a.tag == journal.TagBuildFailure && len(checks) > 0:
		return fmt.Sprintf("%s failed to build. %s", subject, a.text)
	}
	return fmt.Sprintf("%s was tagged %s: %s. %s", subject, f.Tag, f.Reason, a.text)
}

func failedKeys(report *journal.Report) (keys []string) {
	for _, key := range report.Keys {
		if key.Problem != "" {
			keys = append(keys, key.Key)
		}
	}
	return keys
}

// unvalidated reports whether there was work that needed a validation. A lone command needs none.
func unvalidated(c evidence.Cited) bool {
	return slices.ContainsFunc(c.Findings, func(f evidence.Finding) bool { return f.Tag == journal.TagNoValidation && f.Run == "" }) ||
		slices.ContainsFunc(c.Records, func(r journal.Record) bool {
			noted := slices.ContainsFunc(r.Findings, func(f journal.Finding) bool { return f.Tag == journal.TagNoValidation })
			return r.Kind == journal.KindAgent && r.Outcome == journal.Failed && noted
		})
}

// courses sorts checks by how their runs went.
type courses struct{ passed, mended, unmeasured []string }

func followChecks(records []journal.Record) (c courses) {
	var ids []string
	last, failed := map[string]journal.Verdict{}, map[string]bool{}
	for _, r := range records {
		if r.Check == nil || r.Check.Verdict == "" {
			continue
		} else if last[r.Check.ID] == "" {
			ids = append(ids, r.Check.ID)
		}
		last[r.Check.ID] = r.Check.Verdict
		failed[r.Check.ID] = failed[r.Check.ID] || r.Check.Verdict == journal.CheckFailed
	}
	for _, id := range ids {
		switch {
		case last[id] == journal.CheckUnmeasured:
			c.unmeasured = append(c.unmeasured, id)
		case last[id] != journal.CheckPassed:
		case failed[id]:
			c.mended = append(c.mended, id)
		default:
			c.passed = append(c.passed, id)
		}
	}
	return c
}

func theChecks(ids []string) string {
	if len(ids) == 1 {
		return "The check " + names(ids)
	}
	return "The checks " + names(ids)
}

func them(ids []string) string {
	if len(ids) == 1 {
		return "it"
	}
	return "them"
}

func names(all []string) string {
	var quoted []string
	for _, one := range all[:min(len(all), mostNames)] {
		quoted = append(quoted, name(one))
	}
	list := strings.Join(quoted, ", ")
	if len(all) > mostNames {
		list += fmt.Sprintf(" and %d more", len(all)-mostNames)
	}
	return list
}

// name quotes one word that has only the characters of an identifier, so that it can be no sentence of the lesson.
func name(s string) string {
	word := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("._:-/", r) {
			return r
		}
		return '?'
	}, s)
	if len(word) > longestName {
		word = word[:longestName] + "..."
	}
	return `"` + word + `"`
}
