package contract

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"cordon/internal/tomltext"
)

// fields returns those of a Report that the kind needs, and those that it may have too.
func (k Kind) fields() (required, optional []string) {
	switch k {
	case Scout:
		return []string{"summary", "findings"}, nil
	case Plan:
		return []string{"summary", "steps"}, nil
	case Mutation:
		return []string{"summary", "changed_paths"}, []string{"commit_message"}
	case QA:
		return []string{"summary", "verdict", "checks"}, []string{"findings"}
	case Review:
		return []string{"summary", "verdict"}, []string{"findings"}
	case Ballot:
		return []string{"summary", "choice"}, nil
	default:
		return []string{"summary"}, nil
	}
}

func (k Kind) verdicts() []Verdict {
	if k == QA {
		return []Verdict{Pass, Fail}
	}
	return []Verdict{Pass, Revise, Fail}
}

// Schema describes the report to a model.
func (c Contract) Schema() *jsonschema.Schema {
	s, err := jsonschema.For[Report](nil)
	if err != nil {
		panic(err) // the type is fixed
	}
	p := s.Properties
	p["summary"].Description = fmt.Sprintf("your answer, with whatever you could not do or check; at most %d bytes", c.summaryBound())
	for _, verdict := range c.Kind.verdicts() {
		p["verdict"].Enum = append(p["verdict"].Enum, string(verdict))
	}
	for _, choice := range c.Choices {
		p["choice"].Enum = append(p["choice"].Enum, choice)
	}
	if c.Kind == Scout {
		p["findings"].Items.Required = []string{"text", "path", "line"}
	}
	// Some providers refuse a list of types.
	for _, list := range []*jsonschema.Schema{p["findings"], p["steps"], p["changed_paths"], p["checks"], p["steps"].Items.Properties["paths"]} {
		list.Type, list.Types = "array", nil
	}
	required, optional := c.Kind.fields()
	s.Required, s.PropertyOrder = required, slices.Concat(required, optional)
	maps.DeleteFunc(p, func(name string, _ *jsonschema.Schema) bool { return !slices.Contains(s.PropertyOrder, name) })
	return s
}

// Parse checks a report's shape and size, and cleans its paths. It reads no file: see Cite.
func (c Contract) Parse(data []byte) (*Report, error) {
	if len(data) > MaxReport {
		return nil, TooLarge.Errorf("the result has %d bytes, and the bound is %d; shorten it", len(data), MaxReport)
	}
	var given map[string]jsontext.Value
	if err := json.Unmarshal(data, &given); err != nil {
		return nil, Malformed.Errorf("the result is not one JSON object: %.300w", err)
	}
	maps.DeleteFunc(given, func(_ string, v jsontext.Value) bool { return v.Kind() == 'n' })
	required, optional := c.Kind.fields()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if all := slices.Concat(required, optional); !slices.Contains(all, name) {
			return nil, Malformed.Errorf("a %s has no field %s; it takes %s", c.Kind, tomltext.Quote(name), strings.Join(all, ", "))
		}
	}
	for _, name := range required {
		if given[name] == nil {
			return nil, Malformed.Errorf("%s is missing; a %s needs %s", name, c.Kind, strings.Join(required, ", "))
		}
	}
	r := &Report{}
	err := json.Unmarshal(data, r, json.RejectUnknownMembers(true))
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.GoType != nil {
		return nil, misfit(wrong)
	} else if err != nil {
		return nil, Malformed.Errorf("%.300w", err)
	}
	if err := cmp.Or(c.bounds(r), c.sense(r)); err != nil {
		return nil, err
	}
	return r, nil
}

// misfit says what belongs at the place, since a model has few attempts.
func misfit(wrong *json.SemanticError) error {
	place := tomltext.Quote(string(wrong.JSONPointer))
	s, err := jsonschema.ForType(wrong.GoType, nil)
	switch {
	case err != nil:
		return Malformed.Errorf("%s does not follow the tool's schema", place)
	case errors.Is(wrong, json.ErrUnknownName):
		return Malformed.Errorf("there is no field %s; the fields there are %s", place, strings.Join(s.PropertyOrder, ", "))
	case s.Type == "object":
		return Malformed.Errorf("%s must be an object with %s", place, strings.Join(s.PropertyOrder, ", "))
	}
	return Malformed.Errorf("%s must be of the type %s", place, cmp.Or(s.Type, "array"))
}

func (c Contract) bounds(r *Report) (first error) {
	within := func(field string, size, bound int, unit string) {
		if size > bound && first == nil {
			first = TooLarge.Errorf("%s has %d %s, and the bound is %d; shorten it, and say what you left out", field, size, unit, bound)
		}
	}
	text := func(field, text string, bound int) {
		if within(field, len(text), bound, "bytes"); strings.TrimSpace(text) == "" && first == nil {
			first = Malformed.Errorf("%s is empty", field)
		}
	}
	text("summary", r.Summary, c.summaryBound())
	within("commit_message", len(r.CommitMessage), MaxCommitMessage, "bytes")
	within("changed_paths", len(r.ChangedPaths), maxPaths, "items")
	within("findings", len(r.Findings), maxItems, "items")
	within("steps", len(r.Steps), maxItems, "items")
	within("checks", len(r.Checks), maxItems, "items")
	for i, f := range r.Findings {
		text(fmt.Sprintf("findings[%d].text", i), f.Text, maxText)
		within(fmt.Sprintf("findings[%d].quote", i), len(f.Quote), maxText, "bytes")
	}
	for i, s := range r.Steps {
		text(fmt.Sprintf("steps[%d].text", i), s.Text, maxText)
	}
	for i, check := range r.Checks {
		text(fmt.Sprintf("checks[%d].name", i), check.Name, maxText)
		within(fmt.Sprintf("checks[%d].detail", i), len(check.Detail), maxText, "bytes")
	}
	return first
}

func (c Contract) sense(r *Report) error {
	for i, name := range r.ChangedPaths {
		if r.ChangedPaths[i] = path.Clean(name); name == "" || path.IsAbs(name) || strings.HasPrefix(r.ChangedPaths[i]+"/", "../") {
			return Malformed.Errorf("changed_paths has %s; give each path from the top of the workspace", tomltext.Quote(name))
		}
	}
	r.CommitMessage = strings.TrimSpace(strings.ReplaceAll(r.CommitMessage, "\r\n", "\n"))
	switch judged := c.Kind == QA || c.Kind == Review; {
	case strings.ContainsFunc(r.CommitMessage, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }):
		return Malformed.Errorf("commit_message has a control character")
	case judged && !slices.Contains(c.Kind.verdicts(), r.Verdict):
		return Malformed.Errorf("verdict is %s; choose one of %q", tomltext.Quote(string(r.Verdict)), c.Kind.verdicts())
	case r.Verdict == Revise && len(r.Findings) == 0:
		return Malformed.Errorf("the verdict revise needs findings that say what to change")
	case r.Verdict == Pass && slices.ContainsFunc(r.Checks, func(c Check) bool { return !c.Passed }):
		return Malformed.Errorf("the verdict is pass, but one of the checks failed")
	case c.Kind == Plan && len(r.Steps) == 0:
		return Malformed.Errorf("a plan needs at least one step")
	case c.Kind == Ballot && !slices.Contains(c.Choices, r.Choice):
		return Malformed.Errorf("choice is %s; choose one of %q", tomltext.Quote(r.Choice), c.Choices)
	}
	return nil
}
