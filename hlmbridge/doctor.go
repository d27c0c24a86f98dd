package hlmbridge

import (
	"context"
	"fmt"
	"strings"
)

// Need is a Python package that a workbench imports.
type Need struct {
	Module string
	For    string // if set, the package is optional, and this is what needs it
}

// Diagnosis is whether a workbench can compute.
type Diagnosis struct {
	Ready bool `json:"ready"`
	Run
	Problems map[string]string `json:"problems,omitempty"` // by package
	Fix      string            `json:"fix,omitempty"`

	needs []Need
}

// Doctor loads the packages in the sandbox.
func (b *Bench) Doctor(ctx context.Context) (d Diagnosis, err error) {
	var modules []string
	for _, need := range b.Needs {
		modules = append(modules, need.Module)
	}
	var found struct{ Problems map[string]string }
	if d.Run, err = b.Compute(ctx, Computation{Operation: "doctor.examine", Request: map[string]any{"modules": modules}}, &found); err != nil {
		return d, err
	}
	d.Ready, d.Problems, d.needs = true, found.Problems, b.Needs
	for _, need := range b.Needs {
		if _, failed := d.Problems[need.Module]; failed {
			d.Ready, d.Fix = d.Ready && need.For != "", b.imageAdvice()
		}
	}
	return d, nil
}

// Failed reports whether a package that every operation needs is unusable.
func (d Diagnosis) Failed() bool { return !d.Ready }

// Text is the diagnosis for a person.
func (d Diagnosis) Text() string {
	var text strings.Builder
	row := func(state, name, detail string) { fmt.Fprintf(&text, "%-5s %-13s %s\n", state, name, detail) }
	row("ok", "image", d.Runtime.Image)
	row("ok", "python", d.Runtime.Python)
	for _, need := range d.needs {
		switch problem, failed := d.Problems[need.Module]; {
		case !failed:
			row("ok", need.Module, d.Runtime.Packages[need.Module])
		case need.For != "":
			row("note", need.Module, problem+"; it is needed only for "+need.For)
		default:
			row("FAIL", need.Module, problem)
		}
	}
	if d.Fix != "" {
		text.WriteString("To fix it, " + d.Fix + ".\n")
	}
	return text.String()
}
