package energy

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"cordon/hlmbridge"
	"cordon/internal/testenv/fixture"
)

// sound is a measurement that passes, with a suite of a target and a control.
func sound() (Report, measurement) {
	layer := Layer{Key: "blocks.0.hopfield.W", Size: 64, Dtype: "bfloat16", Beta: 7}
	endpoints := slices.Repeat([]endpoint{{Norm: new(8.0), Steps: 5, Stopped: true, Residual: new(0.001)}}, samples)
	reading := Reading{Tokens: 3, LossBefore: new(2.0), LossAfter: new(2.0), MaxLogitChange: new(0.5)}
	suite := &Suite{new(0.25), []Case{{"a", target, "one"}, {"b", control, "two"}}}
	return Report{Behavior: Behavior{Suite: suite}}, measurement{
		Before: sampled{layer, endpoints}, After: sampled{layer, slices.Clone(endpoints)},
		RelativeChange: new(0.01), Cosines: slices.Repeat([]*float64{new(0.99)}, samples), Cases: []Reading{reading, reading},
	}
}

func TestChecks(t *testing.T) {
	collapse := func(endpoints ...[]endpoint) {
		for _, e := range endpoints {
			for i := range e {
				e[i].Norm = new(1e-10)
			}
		}
	}
	for name, c := range map[string]struct {
		change func(*measurement)
		failed string
	}{
		"sound":            {func(*measurement) {}, ""},
		"overflow":         {func(m *measurement) { m.NonFinite, m.RelativeChange = 1, nil }, "finite change"},
		"rounded away":     {func(m *measurement) { m.RelativeChange = new(0.0) }, "change"},
		"at the limit":     {func(m *measurement) { m.RelativeChange = new(0.1) }, ""},
		"past the limit":   {func(m *measurement) { m.RelativeChange = new(0.1000001) }, "change"},
		"another entry":    {func(m *measurement) { m.OthersChanged = []string{"'step'"} }, "rest"},
		"another dtype":    {func(m *measurement) { m.After.Dtype = "float32" }, "rest"},
		"cosine at 0.85":   {func(m *measurement) { m.Cosines[31] = new(0.85) }, ""},
		"cosine below":     {func(m *measurement) { m.Cosines[31] = new(0.8499) }, "endpoints"},
		"mirror image":     {func(m *measurement) { m.Cosines[0] = new(-1.0) }, "endpoints"},
		"no cosine":        {func(m *measurement) { m.Cosines[0] = nil }, "endpoints"},
		"one side decays":  {func(m *measurement) { collapse(m.After.Endpoints[:1]) }, "endpoints"},
		"both sides decay": {func(m *measurement) { collapse(m.Before.Endpoints[:1], m.After.Endpoints[:1]); m.Cosines[0] = nil }, ""},
		"all decay":        {func(m *measurement) { collapse(m.Before.Endpoints, m.After.Endpoints) }, "endpoints"},
		"no convergence":   {func(m *measurement) { m.After.Endpoints[0].Stopped = false }, ""},
		"worse target":     {func(m *measurement) { m.Cases[0].LossAfter = new(9.0) }, ""},
		"broken target":    {func(m *measurement) { m.Cases[0].MaxLogitChange = nil }, "outputs"},
		"better control":   {func(m *measurement) { m.Cases[1].LossAfter = new(0.5) }, ""},
		"control at limit": {func(m *measurement) { m.Cases[1].LossAfter = new(2.25) }, ""},
		"worse control":    {func(m *measurement) { m.Cases[1].LossAfter = new(2.2501) }, "controls"},
		"broken control":   {func(m *measurement) { m.Cases[1].LossBefore = nil }, "outputs controls"},
	} {
		report, m := sound()
		c.change(&m)
		checks, _, err := report.judge(m)
		fixture.Must(t, err)
		var failed []string
		for _, check := range checks {
			if !check.Passed {
				failed = append(failed, check.Name)
			}
		}
		behaves := !strings.Contains(c.failed, "outputs") && !strings.Contains(c.failed, "controls")
		if strings.Join(failed, " ") != c.failed || (report.Behavior.Status == Passed) != behaves {
			t.Errorf("%s: behavior is %s, with\n%s", name, report.Behavior.Status, hlmbridge.ChecksText(checks))
		}
		_, err = json.Marshal(report)
		fixture.Must(t, err)
	}
}

func TestEndpointsThatProveLittleAreNamed(t *testing.T) {
	r := Report{Structure: Structure{Cosines: slices.Repeat([]*float64{new(1.0)}, samples)}}
	r.Convergence.Before = Convergence{Collapsed: 30, Unsettled: 2}
	if c := r.checkEndpoints(); !c.Passed || !strings.Contains(c.Detail, "30 agree only in that they decay") {
		t.Errorf("got %+v", c)
	}
	r.Structure.Cosines[0] = new(0.0)
	if c := r.checkEndpoints(); c.Passed || !strings.Contains(c.Detail, "2 never settle") {
		t.Errorf("got %+v", c)
	}
}

func TestConvergenceIsCounted(t *testing.T) {
	report, m := sound()
	report.Behavior.Suite, m.Cases = nil, nil
	m.After.Endpoints[0] = endpoint{Norm: new(0.0), Steps: 30, Stopped: true, Residual: new(1.0)}
	m.After.Endpoints[1] = endpoint{Norm: new(3.0), Steps: 100, Residual: new(0.4)}
	_, _, err := report.judge(m)
	fixture.Must(t, err)
	if got := report.Convergence.After; got != (Convergence{30, 1, 1, 100, 0.4}) || report.Behavior.Status != "not_run" {
		t.Errorf("got %+v and %q", got, report.Behavior.Status)
	}
}

func TestMissingMeasurementsAreNoVerdict(t *testing.T) {
	for _, drop := range []func(*measurement){
		func(m *measurement) { m.Cosines = m.Cosines[1:] },
		func(m *measurement) { m.Before.Endpoints = nil },
		func(m *measurement) { m.After.Endpoints = nil },
		func(m *measurement) { m.Cases = m.Cases[:1] },
	} {
		report, m := sound()
		drop(&m)
		_, _, err := report.judge(m)
		fixture.Fails(t, err, "left out some measurements")
	}
}
