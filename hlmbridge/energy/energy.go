// Package energy is the workbench for polynomial Hopfield checkpoints: it inspects one, and previews and evaluates
// one Energy Language edit. Package hlmbridge applies and restores the proposals.
//
// Whoever can write the workspace chooses the checkpoint, the script and the suite, all of which a proposal shows.
// They choose nothing that runs, and cannot change a file once it is being measured.
package energy

import (
	"context"
	"io"

	"cordon/hlmbridge"
)

// A proposal's files.
const (
	baselineFile  = "baseline.pt"
	candidateFile = "candidate.pt"
	codeFile      = "model-code.zip"
	tokenizerFile = "tokenizer.json"
)

// Kind describes the workbench to hlmbridge.Open.
var Kind = hlmbridge.Kind{
	Name:     "energy",
	Needs:    []hlmbridge.Need{{Module: "torch"}, {Module: "numpy"}, {Module: "qriton_hlm"}},
	Revision: candidateFile,
	Original: baselineFile,
	Base:     base,
}

// Workbench adds its own operations to a Bench of that Kind.
type Workbench struct{ *hlmbridge.Bench }

// On returns the workbench of b.
func On(b *hlmbridge.Bench) Workbench { return Workbench{b} }

func base(ctx context.Context, b *hlmbridge.Bench, subject string) (string, error) {
	file, err := Workbench{b}.open(ctx, subject)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return hlmbridge.Fingerprint(ctx, io.Discard, file.Reader(), nil)
}
