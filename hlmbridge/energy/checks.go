package energy

import (
	"fmt"
	"math"
	"slices"

	"cordon/hlmbridge"
	"cordon/internal/termtext"
)

const (
	maxChange = 0.1
	minCosine = 0.85
)

// measurement is Python's comparison of the baseline with the candidate, each as it was read from its file.
type measurement struct {
	Package        Package    `json:"package"`
	Before         sampled    `json:"before"`
	After          sampled    `json:"after"`
	NonFinite      int        `json:"non_finite"`
	RelativeChange *float64   `json:"relative_change"`
	OtherEntries   int        `json:"other_entries"`
	OthersChanged  []string   `json:"others_changed"`
	Cosines        []*float64 `json:"cosines"`
	Cases          []Reading  `json:"cases"`
}

// Package is the qriton-hlm that made an edit.
type Package struct {
	Version string `json:"version"`
	Digest  string `json:"digest"` // of its Python sources
}

// Report is every measurement of one edit.
type Report struct {
	Edit        Edit      `json:"edit"`
	Package     Package   `json:"package"`
	Structure   Structure `json:"structure"`
	Convergence struct {
		Before Convergence `json:"before"`
		After  Convergence `json:"after"`
	} `json:"convergence"`
	Behavior Behavior `json:"behavior"`
}

// Structure is the edited layer as the candidate stores it. Nil is not finite.
type Structure struct {
	Layer
	RelativeChange *float64 `json:"relative_change"`
	Seed           int      `json:"seed"` // of the starting states
	MaxSteps       int      `json:"max_steps"`
	// Cosines compare each starting state's two endpoints. One is 1 if both collapsed to zero, and 0 if one did.
	Cosines []*float64 `json:"cosines"`
}

func check(name string, ok bool, format string, args ...any) hlmbridge.Check {
	return hlmbridge.Check{Name: name, Passed: ok, Detail: fmt.Sprintf(format, args...)}
}

func passed(checks []hlmbridge.Check) bool {
	return !slices.ContainsFunc(checks, func(c hlmbridge.Check) bool { return !c.Passed })
}

// judge completes a report that has its edit and its suite, and decides.
func (r *Report) judge(m measurement) (checks []hlmbridge.Check, notes []string, err error) {
	cases := 0
	if r.Behavior.Suite != nil {
		cases = len(r.Behavior.Suite.Cases)
	}
	if len(m.Before.Endpoints) != samples || len(m.After.Endpoints) != samples || len(m.Cosines) != samples || len(m.Cases) != cases {
		return nil, nil, &hlmbridge.Failure{Code: hlmbridge.CodeFault, Message: "Python left out some measurements; check the image with `cordon energy doctor`"}
	}
	r.Package = m.Package
	r.Structure = Structure{m.After.Layer, m.RelativeChange, startSeed, maxSteps, m.agreement()}
	r.Convergence.Before, r.Convergence.After = m.Before.convergence(), m.After.convergence()
	checks = []hlmbridge.Check{m.checkFinite(), m.checkChange(), m.checkRest(), r.checkEndpoints()}
	notes = []string{
		fmt.Sprintf("edited by qriton-hlm %s (%.19s)", m.Package.Version, m.Package.Digest),
		fmt.Sprintf("convergence: before, %s; after, %s", r.Convergence.Before, r.Convergence.After),
	}
	behaves, remarks := r.Behavior.judge(m.Cases)
	return append(checks, behaves...), append(notes, remarks...), nil
}

func (m measurement) checkFinite() hlmbridge.Check {
	if m.NonFinite != 0 {
		return check("finite", false, "%d weights of %s are not finite in %s; use a smaller edit", m.NonFinite, m.After.Key, m.After.Dtype)
	}
	return check("finite", true, "%s is finite, as stored in %s", m.After.Key, m.After.Dtype)
}

func (m measurement) checkChange() hlmbridge.Check {
	change := value(m.RelativeChange)
	if change == 0 {
		return check("change", false, "no weight changed: the edit rounds away in %s, or found no basin; use a larger one, or another seed", m.After.Dtype)
	}
	return check("change", change > 0 && change <= maxChange, "the weights moved by %.6g%% of their norm, and the limit is %g%%", 100*change, 100*maxChange)
}

// checkRest also makes the candidate's other weights as finite as the baseline's were found to be.
func (m measurement) checkRest() hlmbridge.Check {
	switch before, after := m.Before.Layer, m.After.Layer; {
	case len(m.OthersChanged) > 0:
		return check("rest", false, "other entries changed: %s", termtext.List(m.OthersChanged))
	case before != after:
		return check("rest", false, "the layer was %+v, and is %+v", before, after)
	}
	return check("rest", true, "the layer keeps its shape and dtype, and the %d other entries are identical", m.OtherEntries)
}

// agreement has no use for the direction of a state that has decayed to nothing.
func (m measurement) agreement() []*float64 {
	cosines := slices.Clone(m.Cosines)
	for i := range cosines {
		if before, after := m.Before.Endpoints[i].collapsed(), m.After.Endpoints[i].collapsed(); before && after {
			cosines[i] = new(1.0)
		} else if before || after {
			cosines[i] = new(0.0)
		}
	}
	return cosines
}

func (r *Report) checkEndpoints() hlmbridge.Check {
	if r.Convergence.Before.Collapsed == samples {
		return check("endpoints", false, "all %d sampled states decay to zero in the baseline, so there is nothing to compare; `cordon energy inspect` shows which layers have basins", samples)
	}
	lowest, agreeing := math.Inf(1), 0
	for _, cosine := range r.Structure.Cosines {
		if lowest = min(lowest, value(cosine)); value(cosine) >= minCosine {
			agreeing++
		}
	}
	c := check("endpoints", agreeing == samples, "%d of %d agree with the baseline's at a cosine of %g or more, and the lowest is %.4f", agreeing, samples, minCosine, lowest)
	if collapsed := r.Convergence.Before.Collapsed; c.Passed && collapsed > 0 {
		c.Detail += fmt.Sprintf("; %d agree only in that they decay to zero", collapsed)
	} else if moving := r.Convergence.Before.Unsettled; !c.Passed && moving > 0 {
		c.Detail += fmt.Sprintf("; %d never settle in the baseline, and the least edit can send those elsewhere", moving)
	}
	return c
}
