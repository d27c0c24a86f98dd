package contract_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"cordon/internal/dispatch/contract"
	"cordon/internal/reason"
)

func TestReports(t *testing.T) {
	read := func(path string) ([]byte, error) {
		if path != "a.go" {
			return nil, fs.ErrNotExist
		}
		return []byte("one\r\n\ttwo  2\r\nthree"), nil
	}
	scout := func(place string) string { return `{"summary": "s", "findings": [{"text": "t", ` + place + `}]}` }
	mutation := func(summary, message int) string {
		return fmt.Sprintf(`{"summary": %q, "changed_paths": [], "commit_message": %q}`, strings.Repeat("é", summary), strings.Repeat("m", message))
	}
	for _, c := range []struct {
		kind contract.Kind
		text string
		code reason.Code
		says string
	}{
		{contract.Mutation, mutation(8192, 1000), "", ""},
		{contract.Mutation, mutation(8193, 0), contract.TooLarge, "summary has 16386 bytes, and the bound is 16384"},
		{contract.Mutation, mutation(1, 1001), contract.TooLarge, "bound is 1000"},
		{contract.Mutation, mutation(200_000, 0)[:300_000], contract.TooLarge, "bound is 262144"},
		{contract.Mutation, mutation(0, 0), contract.Malformed, "summary is empty"},
		{contract.Mutation, `{"summary": "s", "changed_paths": null}`, contract.Malformed, "changed_paths is missing"},
		{contract.Mutation, `{"summary": "s", "changed_paths": ["a/../../b"]}`, contract.Malformed, "from the top"},
		{contract.Mutation, `{"summary": "s", "changed_paths": "a"}`, contract.Malformed, "/changed_paths"},
		{contract.Mutation, `{"summary": "s", "changed_paths": [], "commit_message": "\u001b[2J"}`, contract.Malformed, "control"},
		{contract.Answer, `{"summary": "s", "verdict": "pass"}`, contract.Malformed, "has no field"},
		{contract.Answer, `[]`, contract.Malformed, "not one JSON object"},
		{contract.Review, `{"summary": "s", "verdict": "pass", "findings": null}`, "", ""},
		{contract.Review, `{"summary": "s", "verdict": "fail", "verdict": "pass"}`, contract.Malformed, "duplicate"},
		{contract.Review, `{"summary": "s", "verdict": "revise"}`, contract.Malformed, "needs findings"},
		{contract.Review, `{"summary": "s", "verdict": "revise", "findings": [{"text": "add it", "path": "new.go"}]}`, "", ""},
		{contract.QA, `{"summary": "s", "verdict": "revise", "checks": []}`, contract.Malformed, "choose one of"},
		{contract.QA, `{"summary": "s", "verdict": "pass", "checks": [{"name": "n", "passed": false}]}`, contract.Malformed, "failed"},
		{contract.Plan, `{"summary": "s", "steps": []}`, contract.Malformed, "one step"},
		{contract.Ballot, `{"summary": "s", "choice": "a"}`, "", ""},
		{contract.Ballot, `{"summary": "s", "choice": "c"}`, contract.Malformed, "choose one of"},
		{contract.Scout, scout(`"path": "a.go", "line": 2, "end_line": 3, "quote": "two 2\nthree"`), "", ""},
		{contract.Scout, scout(`"path": "a.go", "line": 2, "quote": "one"`), contract.BadCitation, "not in lines 2 to 2"},
		{contract.Scout, scout(`"path": "a.go", "line": 4`), contract.BadCitation, "past its last, 3"},
		{contract.Scout, scout(`"path": "a.go"`), contract.BadCitation, "a line from 1"},
		{contract.Scout, scout(`"path": "b.go", "line": 1`), contract.BadCitation, "does not exist"},
	} {
		terms := contract.Contract{Kind: c.kind, Choices: []string{"a", "b"}}
		r, err := terms.Parse([]byte(c.text))
		if err == nil {
			err = terms.Cite(r, read)
		}
		if reason.Of(err) != c.code || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%s %.100s: %v", c.kind, c.text, err)
		}
		if schema := terms.Schema(); len(schema.Properties) != len(schema.PropertyOrder) {
			t.Errorf("the schema of %s has %v", c.kind, schema.Properties)
		}
	}
}
