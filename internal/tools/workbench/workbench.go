// Package workbench is the tools for the HLM and Energy workbenches. A model can neither install a
// model nor name code to run, and what it may activate is one exact preview.
package workbench

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/google/jsonschema-go/jsonschema"

	"cordon/hlmbridge"
	"cordon/hlmbridge/energy"
	"cordon/hlmbridge/hlm"
	"cordon/internal/tools"
	"cordon/policy"
)

// Tools returns those that p switches on.
func Tools(p *policy.Policy) (all []tools.Tool) {
	if hlmBench.enabled(p) {
		all = append(all, hlmInspect(), hlmPreview(), hlmBench.apply("language model's overlay"))
	}
	if energyBench.enabled(p) {
		all = append(all, energyInspect(), energyPreview(), energyBench.apply("checkpoint"))
	}
	return all
}

type bench struct {
	hlmbridge.Kind
	enabled func(*policy.Policy) bool
}

var (
	hlmBench    = bench{hlm.Kind, func(p *policy.Policy) bool { return p.HLM.Tools }}
	energyBench = bench{energy.Kind, func(p *policy.Policy) bool { return p.Energy.Tools }}
)

// open obeys a policy that has changed since the tools were listed.
func (w bench) open(c *tools.Call) (*hlmbridge.Bench, error) {
	if !w.enabled(c.Setting.Policy) {
		return nil, tools.Denied("%s.tools has been switched off", w.Name)
	}
	var last atomic.Value
	return hlmbridge.Open(c.Runner, w.Kind, hlmbridge.Options{Session: c.Session(), Notify: c.Notify, Progress: func(what string, _, _ int64) {
		if last.Swap(what) != what {
			c.Progress(what)
		}
	}})
}

// report is the result of every tool here.
type report struct {
	Report   any    `json:"report" jsonschema:"what the command of the same name prints with --json"`
	Proposal string `json:"proposal,omitempty" jsonschema:"the id of a new proposal"`
	Receipt  string `json:"receipt"`

	output tools.Output
}

func (r report) Text() string { return r.output.Text() }

func (r report) Failed() bool { return tools.Failed(r.output) }

// read does work that changes neither the workspace nor an active revision, and so every mode allows.
func (w bench) read(ctx context.Context, c *tools.Call, do func(*hlmbridge.Bench) (tools.Output, error)) (out report, err error) {
	b, err := w.open(c)
	if err != nil {
		return out, err
	}
	err = c.Act(ctx, tools.Action{}, func() (err error) {
		out.output, err = do(b)
		return err
	})
	if p, made := out.output.(*hlmbridge.Proposal); made && err == nil {
		out.Proposal = p.ID
	}
	out.Report, out.Receipt = out.output, c.Receipt()
	return out, err
}

// look does the actions that both inspect tools have.
func look(ctx context.Context, b *hlmbridge.Bench, action, id string) (tools.Output, error) {
	if action == "show" {
		return b.Show(ctx, id)
	}
	status, err := b.Status()
	status.Events = nil // 500 of them would fill a model's context
	return status, err
}

func actions(values ...string) func(map[string]*jsonschema.Schema) {
	return func(p map[string]*jsonschema.Schema) { p["action"].Enum = tools.Enum(values...) }
}

type applyInput struct {
	Action string `json:"action"`
	ID     string `json:"id" jsonschema:"the proposal's whole id"`
}

func (w bench) apply(subject string) tools.Tool {
	return tools.Define(tools.Spec{
		Name: w.Name + "_apply", Title: "Activate or restore a " + subject, Destructive: true, Refine: actions("apply", "restore"),
		Description: "Make a proposal that passed the active revision of its " + subject + " (apply), or take back the active one (restore). " +
			"It changes no file of the workspace, and not the model that you are.",
	}, func(ctx context.Context, c *tools.Call, in applyInput) (out report, err error) {
		b, err := w.open(c)
		if err != nil {
			return out, err
		}
		plan, err := b.Plan(ctx, hlmbridge.Action(in.Action), in.ID)
		if err != nil {
			return out, err
		} else if plan.ID != in.ID { // a client's own question shows only the arguments
			return out, fmt.Errorf("id must be whole, so that it stands for one exact preview; give %s", plan.ID)
		}
		action := tools.Action{Effect: tools.Activates, Summary: fmt.Sprintf("%s %s proposal %s", in.Action, w.Name, plan.ID), Detail: plan.Text()}
		err = c.Act(ctx, action, func() (err error) {
			out.output, err = b.Commit(ctx, plan)
			return err
		})
		out.Report, out.Receipt = out.output, c.Receipt()
		return out, err
	})
}
