package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cordon/internal/evidence"
	"cordon/internal/tomltext"
)

const (
	maxBytes   = 1 << 20
	maxBundles = 1000
)

// Resolver opens the bundle with this id, if it can be relied on.
type Resolver func(id string) (evidence.Cited, error)

// Bundle is what became of a reference.
type Bundle struct {
	ID               string `json:"id"`
	Resolved         bool   `json:"resolved"`
	FirstPassSuccess bool   `json:"first_pass_success"`

	err error
}

// Checked is a manifest as far as it could be read. It is valid if no problem is listed.
type Checked struct {
	Manifest
	Problems
	Bundles map[string]Bundle

	resolve Resolver
}

// Check reads a manifest, and finds all that is wrong with it. It resolves each reference once.
func Check(from io.Reader, resolve Resolver) *Checked {
	c := &Checked{Problems: Problems{Listed: []Problem{}}, Bundles: map[string]Bundle{}, resolve: resolve}
	var value any
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		c.add("$", ErrUnreadable, "cannot be read: %v", err)
	} else if len(data) > maxBytes {
		c.add("$", ErrTooLarge, "is larger than %d MiB; split it into iterations", maxBytes>>20)
	} else if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		c.add("$", ErrSyntax, "is not UTF-8 text; save it as that")
	} else if err := json.Unmarshal(data, &value); err != nil {
		c.add("$", ErrSyntax, "is not JSON%s", syntax(data, err))
	} else if top, ok := c.object("$", value); ok {
		c.top(top)
	}
	return c
}

func syntax(data []byte, err error) string {
	if len(bytes.TrimSpace(data)) == 0 {
		return ", but empty; `cordon manifest init` prints a template"
	} else if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(data[:min(int(bad.ByteOffset), len(data))], []byte("\n"))
		return fmt.Sprintf(" at line %d: %v; correct it there", line, bad.Err)
	}
	return fmt.Sprintf(": %.200s", err)
}

func (c *Checked) top(o *object) {
	if n, ok := required[float64](o, "version", "the number 1"); ok && n != version {
		c.add(o.at("version"), ErrVersion, "is %v, and this Cordon reads only %d; correct it, or upgrade Cordon", n, version)
		return
	}
	c.Manifest = Manifest{version, o.text("iterationId"), o.text("baseGitSha"), o.text("createdAt"), nil}
	changes, ok := required[[]any](o, "changes", "a list of objects")
	if ok && len(changes) == 0 {
		c.add(o.at("changes"), ErrInvalid, "must have at least one change")
	}
	o.end()
	seen := map[string]bool{}
	for i, value := range changes {
		if o, ok := c.object(fmt.Sprintf("$.changes[%d]", i), value); ok {
			change := c.change(o)
			if change.ID != "" && seen[change.ID] {
				c.add(o.at("id"), ErrInvalid, "is that of an earlier change; give each its own")
			}
			if seen[change.ID] = true; c.More == 0 { // a flood of faults keeps no memory
				c.Changes = append(c.Changes, change)
			}
		}
	}
}

func (c *Checked) change(o *object) Change {
	high := []string{"tool-implementation", "middleware", "runtime", "safety", "schema", "cli"}
	change := Change{
		ID: o.text("id"), ComponentIDs: o.texts("componentIds"), FilesChanged: o.texts("filesChanged"),
		AuthorityLevel: o.choice("authorityLevel", append([]string{"prompt", "tool-description", "memory"}, high...)...),
		EvidenceRefs:   o.texts("evidenceRefs"), RootCause: o.text("rootCause"), TargetedFix: o.text("targetedFix"),
		PredictedFixes: o.texts("predictedFixes"), PredictedRegressions: o.texts("predictedRegressions"),
		ValidationPlan: o.texts("validationPlan"), RollbackPlan: o.text("rollbackPlan"),
	}
	if name := "expectedBudgetImpact"; o.has(name) {
		if o, ok := c.object(o.at(name), o.fields[name]); ok {
			change.ExpectedBudgetImpact = &Budget{o.choice("risk", "lower", "same", "higher"), o.optionalNumber("tokenDelta"), o.optionalNumber("wallTimeDeltaMs")}
			o.end()
		}
	}
	o.end()

	empty := func(list []string) bool { return list != nil && len(list) == 0 } // nil has had its problem
	if empty(change.ComponentIDs) && empty(change.FilesChanged) {
		c.add(o.at("filesChanged"), ErrInvalid, "is empty, and so is componentIds; name a file or a component")
	}
	if empty(change.PredictedRegressions) && slices.Contains(high, change.AuthorityLevel) {
		c.add(o.at("predictedRegressions"), ErrInvalid, "is empty, but a change of the level %s must say what could get worse", change.AuthorityLevel)
	}
	if empty(change.EvidenceRefs) && c.IterationID != exploratory {
		c.add(o.at("evidenceRefs"), ErrInvalid, "may be empty only in the iteration %s; cite a bundle from `cordon evidence list`", exploratory)
	}
	for i, ref := range change.EvidenceRefs {
		if strings.TrimSpace(ref) != "" {
			c.cite(fmt.Sprintf("%s[%d]", o.at("evidenceRefs"), i), ref)
		}
	}
	return change
}

func (c *Checked) cite(path, ref string) {
	kind, id, _ := strings.Cut(ref, "-")
	if id == "" || !slices.Contains([]evidence.Kind{evidence.Run, evidence.Session, evidence.Stage}, evidence.Kind(kind)) {
		c.add(path, ErrInvalid, "is %s, and must be run-ID, session-ID or stage-ID", tomltext.Quote(ref))
		return
	}
	b, seen := c.Bundles[ref]
	if !seen && len(c.Bundles) == maxBundles {
		c.add(path, ErrTooLarge, "is past the limit of %d bundles; cite sessions in place of their runs", maxBundles)
		return
	} else if !seen {
		cited, err := c.resolve(ref)
		if err == nil && cited.ID != ref { // a later bundle could start the same way
			err = fmt.Errorf("the id is cut short; write %s", cited.ID)
		}
		b = Bundle{ID: ref, Resolved: err == nil, FirstPassSuccess: err == nil && cited.FirstPassSuccess, err: err}
		c.Bundles[ref] = b
	}
	if b.err != nil {
		c.add(path, ErrEvidence, "cannot be relied on: %.400s", b.err)
	}
}
