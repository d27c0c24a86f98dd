package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"cordon/internal/evidence"
	"cordon/internal/testenv/fixture"
)

// filled is the template with its prompts answered.
func filled(commit string) Manifest {
	m := Template(commit, time.Unix(0, 0))
	c := &m.Changes[0]
	c.FilesChanged, c.RootCause, c.TargetedFix, c.PredictedFixes, c.RollbackPlan = []string{"AGENTS.md"}, "Say", "a", []string{"b"}, "c"
	return m
}

func TestTheTemplateNeedsFillingIn(t *testing.T) {
	data, err := json.Marshal(Template("", time.Now()))
	fixture.Must(t, err)
	if got := check(string(data)).Listed; len(got) != 5 || !strings.Contains(got[0].Message, "fill it in") {
		t.Errorf("its problems are %v", got)
	}
}

func template(t *testing.T, replacements ...string) string {
	data, err := json.Marshal(filled(""))
	fixture.Must(t, err)
	return strings.NewReplacer(replacements...).Replace(string(data))
}

func check(text string) *Checked {
	return Check(strings.NewReader(text), func(id string) (c evidence.Cited, err error) {
		if c.ID = "run-abc"; !strings.HasPrefix(c.ID, id) {
			err = errors.New("absent")
		}
		return c, err
	})
}

func TestEachProblemHasItsPathAndReason(t *testing.T) {
	const refs, first = `"evidenceRefs":[]`, "$.changes[0]."
	for _, c := range []struct{ text, want string }{
		{template(t), ""},
		{template(t, exploratory, "2", refs, `"evidenceRefs":["run-abc"]`), ""},
		{template(t, `,"expectedBudgetImpact":{"risk":"same"}`, "", `"prompt"`, `"memory"`), ""},
		{template(t, exploratory, "2"), first + "evidenceRefs field_invalid"},
		{template(t, refs, `"evidenceRefs":["run-x","run-a","abc",7]`), first + "evidenceRefs[3] field_invalid " + first + "evidenceRefs[0] evidence_unresolved " +
			first + "evidenceRefs[1] evidence_unresolved " + first + "evidenceRefs[2] field_invalid"},
		{template(t, `"prompt"`, `"safety"`), first + "predictedRegressions field_invalid"},
		{template(t, `"prompt"`, `"root"`, `"change-1"`, `" "`), first + "id field_invalid " + first + "authorityLevel field_invalid"},
		{template(t, `["AGENTS.md"]`, "[]"), first + "filesChanged field_invalid"},
		{template(t, `["AGENTS.md"]`, "null"), first + "filesChanged field_invalid"},
		{template(t, "rootCause", "rootcause"), first + "rootCause field_missing " + first + "rootcause field_unknown"},
		{template(t, `"risk":"same"`, `"tokenDelta":"5"`), first + "expectedBudgetImpact.risk field_missing " + first + "expectedBudgetImpact.tokenDelta field_invalid"},
		{template(t, `"changes":[`, `"changes":[],"x":[`), "$.changes field_invalid $.x field_unknown"},
		{template(t, `"version":1`, `"version":2,"x":1`), "$.version version"},
		{template(t, `"version":1`, `"version":1,"version":1`), "$ syntax"},
		{template(t) + "{}", "$ syntax"},
		{template(t, "Say", "\xe9"), "$ syntax"},
		{template(t) + strings.Repeat(" ", maxBytes), "$ too_large"},
		{strings.Repeat("[", maxBytes), "$ syntax"},
		{"", "$ syntax"},
		{"[]", "$ field_invalid"},
	} {
		var got []string
		for _, p := range check(c.text).Listed {
			got = append(got, p.Path, strings.TrimPrefix(string(p.Reason), "manifest_"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%.700s\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestEveryFieldIsReadHoweverItWasSaved(t *testing.T) {
	want, delta := filled("abc"), -5.0
	want.Changes[0].RootCause, want.Changes[0].ExpectedBudgetImpact = "解析 🙂", &Budget{"lower", &delta, &delta}
	data, err := json.MarshalIndent(want, "", "\t")
	fixture.Must(t, err)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(string(data))
	fixture.Must(t, err)
	for _, text := range []string{string(data), "\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n"), wide} {
		if got := check(text); len(got.Listed) > 0 || !reflect.DeepEqual(got.Manifest, want) {
			t.Errorf("%q: %+v", text, got)
		}
	}
	if got := check(strings.Replace(string(data), `"abc",`, `"abc"`, 1)).Listed; !strings.Contains(got[0].Message, "line 5") {
		t.Errorf("a lost comma: %v", got)
	}
}

func TestSummary(t *testing.T) {
	m := filled("abc")
	m.Changes[0].EvidenceRefs = []string{"run-abc", "stage-x"}
	m.Changes = append(m.Changes, m.Changes[0])
	summarize := func() *Summary {
		data, err := json.Marshal(m)
		fixture.Must(t, err)
		return check(string(data)).Summary()
	}
	if s := summarize(); s != nil {
		t.Errorf("with a repeated id: %+v", s)
	}
	second := &m.Changes[1]
	second.ID, second.AuthorityLevel, second.PredictedRegressions = "2", "cli", []string{"slower"}
	const want = "{exploratory-1 abc 2 [cli prompt] [] [AGENTS.md] [slower] 2 [{run-abc true false <nil>} {stage-x false false "
	if got := fmt.Sprint(*summarize()); !strings.HasPrefix(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestLimits(t *testing.T) {
	var refs []string
	for i := range 2 * maxBundles {
		refs = append(refs, fmt.Sprintf(`"run-%d"`, i/3*2), fmt.Sprintf(`"stage-%d"`, i))
	}
	asked := map[string]bool{}
	c := Check(strings.NewReader(template(t, `"evidenceRefs":[`, `"evidenceRefs":[`+strings.Join(refs, ","))), func(id string) (c evidence.Cited, _ error) {
		if c.ID = id; asked[id] {
			t.Errorf("%s was opened twice", id)
		}
		asked[id] = true
		return c, nil
	})
	if len(asked) != maxBundles || len(c.Listed) != maxProblems || c.More == 0 || c.Listed[0].Reason != ErrTooLarge {
		t.Errorf("%d bundles, %d and %d problems", len(asked), len(c.Listed), c.More)
	}
}
