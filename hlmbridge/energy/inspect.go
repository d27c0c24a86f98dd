package energy

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"cordon/hlmbridge"
	"cordon/internal/termtext"
	"cordon/runner"
)

// Inspection describes the active revision of a checkpoint.
type Inspection struct {
	Subject      string `json:"subject"`
	Base         string `json:"base"`   // the source's digest
	Active       string `json:"active"` // a proposal's id, or "" for the original
	ActiveDigest string `json:"active_digest"`
	Contents
	Layers []Survey `json:"layers"`
	hlmbridge.Run
}

// Contents is what a checkpoint holds.
type Contents struct {
	State         string `json:"state"` // where its weights are: model_state, model or top
	Tensors       int    `json:"tensors"`
	LanguageModel bool   `json:"language_model"` // it has the config that a suite needs
}

// Survey is a layer, and where the sampled states end in it.
type Survey struct {
	Layer
	Norm        float64     `json:"norm"`
	Basins      int         `json:"basins"` // distinct endpoints
	Convergence Convergence `json:"convergence"`
}

// Inspect takes a checkpoint's path from the top of the workspace, or an absolute one. It keeps nothing.
func (w Workbench) Inspect(ctx context.Context, checkpoint string) (*Inspection, error) {
	turn, err := w.Lock(ctx, hlmbridge.Wait)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	src, err := w.source(ctx, turn, checkpoint)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	found := &Inspection{Subject: src.subject, Active: src.parent()}
	c := hlmbridge.Computation{Operation: "inspect", Weights: src.Size}
	if src.active != nil {
		found.ActiveDigest = src.active.Files[candidateFile]
		c.Request = map[string]string{"checkpoint": runner.JobInputs + "/" + candidateFile}
		c.Inputs = map[string]string{candidateFile: src.active.Path(candidateFile)}
		c.Verify = []hlmbridge.Verifier{src, src.active.File(candidateFile)}
	} else {
		draft, err := turn.Draft()
		if err != nil {
			return nil, err
		}
		c.Request = map[string]string{"checkpoint": inDraft(baselineFile)}
		c.Inputs = map[string]string{draftInput: draft.Dir()}
		c.Prepare = func(ctx context.Context) (err error) {
			found.ActiveDigest, err = src.snapshot(ctx, draft)
			return err
		}
	}
	var measured struct {
		Contents
		Layers []struct {
			sampled
			Norm   float64 `json:"norm"`
			Basins int     `json:"basins"`
		} `json:"layers"`
	}
	if found.Run, err = w.Compute(ctx, c, &measured); err != nil {
		return nil, err
	}
	found.Base, found.Contents = src.base, measured.Contents
	for _, l := range measured.Layers {
		found.Layers = append(found.Layers, Survey{l.Layer, l.Norm, l.Basins, l.convergence()})
	}
	return found, nil
}

// Text is the inspection for a person.
func (i *Inspection) Text() string {
	var text strings.Builder
	revision, place, kind := "the original", "under "+i.State, "a suite cannot run on it, as it has no config with vocabSize"
	if i.Active != "" {
		revision = "revision " + i.Active
	}
	if i.State == "top" {
		place = "at the top"
	}
	if i.LanguageModel {
		kind = "it has a language model's config"
	}
	fmt.Fprintf(&text, "%s: %s (%.19s)\n%d tensors %s; %s\n\n", termtext.Line(i.Subject), revision, i.ActiveDigest, i.Tensors, place, kind)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "LAYER\tKEY\tSIZE\tDTYPE\tBETA\tNORM\tBASINS\tSAMPLED STATES")
	for _, l := range i.Layers {
		beta := fmt.Sprintf("%.4g", l.Beta)
		if !l.BetaLearned {
			beta += " (default)"
		}
		fmt.Fprintf(table, "%d\t%s\t%d\t%s\t%s\t%.4g\t%d\t%s\n", l.Layer.Layer, l.Key, l.Size, l.Dtype, beta, l.Norm, l.Basins, l.Convergence)
	}
	_ = table.Flush()
	return text.String()
}
