package hlm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cordon/hlmbridge"
)

func numbered(count int) (facts []Fact, controls []string) {
	for i := range count {
		facts, controls = append(facts, Fact{fmt.Sprint("fact ", i), " t", i}), append(controls, fmt.Sprint("control ", i))
	}
	return facts, controls
}

func TestAdmit(t *testing.T) {
	facts, controls := numbered(MaxFacts)
	add, change := Edit{Memorize, "new", " t"}, Edit{Correct, "fact 0", " u"}
	for i, c := range []struct {
		edit     Edit
		controls []string
		facts    []Fact
		code     string
	}{
		{add, controls[:2], facts[:31], ""},
		{add, controls[:16], nil, ""},
		{change, controls[:2], facts, ""},
		{add, controls[:2], facts, CodeFull},
		{Edit{Memorize, "fact 0", " u"}, controls[:2], facts[:1], CodeDuplicate},
		{change, controls[:2], nil, CodeMissing},
		{Edit{Forget, "fact 0", ""}, controls[:2], nil, CodeMissing},
		{add, controls[:1], nil, CodeControls},
		{add, controls[:17], nil, CodeControls},
		{add, []string{"a", "a"}, nil, CodeControls},
		{add, []string{"a", ""}, nil, CodeControls},
		{add, []string{"a", "new"}, nil, CodeControls},
		{add, []string{"a", "fact 0"}, facts[:1], CodeControls},
	} {
		if err := admit(c.edit, c.controls, c.facts); hlmbridge.Code(err) != c.code || (err == nil) != (c.code == "") {
			t.Errorf("case %d: got %v, want %q", i, err, c.code)
		}
	}
}

// passing is a correction of the second of three facts, or the forgetting of a fact after the other two.
func passing(verb Verb) Report {
	facts, controls := numbered(3)
	same := Probe{Reading{Logits: "a"}, Reading{Logits: "a"}, Reading{Logits: "a"}}
	r := Report{Edit: Edit{Verb: verb}, Slot: 1, Facts: facts, Controls: controls[:2], Calibration: Calibration{SHA256: "c"}}
	r.Measured = Measured{same, "c", Survey{[]Reading{{TokenID: 0, Margin: 1}, {TokenID: 2, Margin: 1}}, []Probe{same, same}}}
	if verb == Forget {
		r.Facts = slices.Delete(facts, 1, 2)
	} else {
		r.Measured.Edit.Candidate = Reading{TokenID: 1, Margin: 1e-6, Logits: "b"}
	}
	return r
}

func TestEachCheckFailsForItsOwnCause(t *testing.T) {
	for i, c := range []struct {
		verb   Verb
		change func(*Measured)
		fails  string
	}{
		{Correct, func(*Measured) {}, ""},
		{Forget, func(*Measured) {}, ""},
		{Correct, func(m *Measured) { m.Edit.Candidate.TokenID = 2 }, "target"},
		{Correct, func(m *Measured) { m.Edit.Candidate.Margin = 0 }, "target"},
		{Forget, func(m *Measured) { m.Edit.Candidate.Logits = "b" }, "forgotten"},
		{Forget, func(m *Measured) { m.Edit = Probe{} }, "forgotten"},
		{Correct, func(m *Measured) { m.Facts[1].TokenID = 1 }, "other facts"},
		{Forget, func(m *Measured) { m.Facts[0].Margin = 0 }, "other facts"},
		{Correct, func(m *Measured) { m.Facts = m.Facts[:1] }, "other facts"},
		{Correct, func(m *Measured) { m.Controls[1].Base.Logits = "b" }, "controls"},
		{Correct, func(m *Measured) { m.Controls[1].Parent.Logits = "b" }, "controls"},
		{Correct, func(m *Measured) { m.Controls = m.Controls[:1] }, "controls"},
		{Correct, func(m *Measured) { m.Calibration = "d" }, "calibration"},
	} {
		r := passing(c.verb)
		c.change(&r.Measured)
		var names []string
		for _, check := range failures(r.judge(r.Measured)) {
			names = append(names, check.Name)
		}
		if got := strings.Join(names, ", "); got != c.fails {
			t.Errorf("case %d fails %q, want %q", i, got, c.fails)
		}
	}
}

func TestAnAuditCoversWhatWasForgotten(t *testing.T) {
	r := revision{&hlmbridge.Proposal{}, passing(Forget)}
	r.report.Edit.Prompt = "gone"
	audit := r.report.Measured.Survey
	audit.Controls = append(audit.Controls, r.report.Measured.Edit)
	if err := r.stillHolds(audit); err != nil {
		t.Error(err)
	}
	audit.Controls[2].Candidate.Logits = "b"
	if err := r.stillHolds(audit); err == nil || !strings.Contains(err.Error(), `"gone" has other logits`) {
		t.Error(err)
	}
}

func TestAnAnswerMustFitTheEdit(t *testing.T) {
	parent, certified := passing(Correct), func(slot int) proposed { return proposed{Slot: slot, TargetID: new(9), Certificate: &Certificate{}} }
	for i, c := range []struct {
		edit   Edit
		answer proposed
	}{
		{Edit{Memorize, "new", " t"}, certified(0)},
		{Edit{Memorize, "new", " t"}, proposed{Slot: 3}},
		{Edit{Correct, "fact 0", " t"}, certified(1)},
		{Edit{Correct, "new", " t"}, certified(3)},
		{Edit{Forget, "new", ""}, proposed{Slot: -1}},
	} {
		if _, err := parent.next(c.edit, nil, c.answer); hlmbridge.Code(err) != hlmbridge.CodeFault {
			t.Errorf("case %d: %v", i, err)
		}
	}
}
