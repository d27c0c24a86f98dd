package hlm

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"cordon/hlmbridge"
	"cordon/hlmbridge/models"
	"cordon/internal/termtext"
)

// Description is what loading a model shows.
type Description struct {
	Architecture  string `json:"architecture"`
	DType         string `json:"dtype"`
	Parameters    int64  `json:"parameters"`
	Layers        int    `json:"layers"`
	Width         int    `json:"width"`
	Vocabulary    int    `json:"vocabulary"`
	Context       int    `json:"context"`        // the most tokens that a prompt may have
	InferenceOnly string `json:"inference_only"` // why it cannot be edited, or ""
}

// Examine loads the model in dir, which no step may be able to write, reads every weight, and runs one prompt.
// It is for a model that is yet to be installed, and so takes no lock and compares no hash.
func Examine(ctx context.Context, b *hlmbridge.Bench, m *models.Manifest, dir string) (d Description, err error) {
	_, err = b.Compute(ctx, computation("hlm.inspect", m, dir, request{}), &d)
	return d, err
}

// Inspection is a model, and what this workspace has made of it.
type Inspection struct {
	Model models.Summary `json:"model"`
	Description
	Revision string `json:"revision"` // the active one, or ""
	Facts    []Fact `json:"facts"`
	hlmbridge.Run
}

// Inspect is Examine for an installed model.
func (w Workbench) Inspect(ctx context.Context, model string) (Inspection, error) {
	s, err := w.open(ctx, model, hlmbridge.Wait)
	if err != nil {
		return Inspection{}, err
	}
	defer s.close()
	active, err := s.active()
	if err != nil {
		return Inspection{}, err
	}
	i := Inspection{Model: s.model.Summary(), Revision: active.id(), Facts: append([]Fact{}, active.report.Facts...)}
	i.Run, err = s.Compute(ctx, s.computation("inspect", request{}, map[string]revision{"active": active}), &i.Description)
	return i, err
}

// Text is the inspection for a person.
func (i Inspection) Text() string {
	var text strings.Builder
	row := func(name, format string, args ...any) {
		fmt.Fprintf(&text, "%-11s %s\n", name, termtext.Line(fmt.Sprintf(format, args...)))
	}
	row("model", "%s (%.19s)", i.Model.Name, i.Model.Digest)
	row("kind", "%s; layers: %d; width: %d", i.Architecture, i.Layers, i.Width)
	row("parameters", "%s, in %s", humanize.Comma(i.Parameters), i.DType)
	row("tokens", "%s in the vocabulary, up to %s in a prompt", humanize.Comma(int64(i.Vocabulary)), humanize.Comma(int64(i.Context)))
	if i.InferenceOnly != "" {
		row("edits", "none: %s", i.InferenceOnly)
		return text.String()
	}
	row("revision", "%s", cmp.Or(i.Revision, "the original"))
	row("facts", "%d of %d", len(i.Facts), MaxFacts)
	for _, fact := range i.Facts {
		fmt.Fprintf(&text, "  %q -> %q\n", fact.Prompt, fact.Target)
	}
	return text.String()
}
