// Package team is the tool with which an agent dispatches workers. No worker has it.
package team

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"cordon/internal/agent"
	"cordon/internal/dispatch"
	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/recipe"
	"cordon/internal/reason"
	"cordon/internal/tools"
	"cordon/policy"
)

// The room in a result for the details of all workers, and at least for each.
const allRoom, leastRoom = 20_000, 1024

var errSpent = errors.New("the workers have used the tokens that --max-tokens and agent.max_tokens allow")

// shown is the part of a plan that a model is told of.
type shown struct {
	Mode       string      `json:"mode,omitempty"`
	Tasks      []shownTask `json:"tasks" jsonschema:"only one for compete or council"`
	Briefing   string      `json:"briefing,omitempty" jsonschema:"what all should know; workers do not see this conversation"`
	Candidates int         `json:"candidates,omitempty"`
	Review     bool        `json:"review,omitempty" jsonschema:"a reviewer must pass each change"`
	Then       string      `json:"then,omitempty" jsonschema:"without it, changes stay in stages for the user"`
}

type shownTask struct {
	Task   string `json:"task"`
	Agent  string `json:"agent,omitempty"`
	Intent struct {
		ReadRoots       []string `json:"read_roots,omitempty"`
		WriteRoots      []string `json:"write_roots,omitempty"`
		ExpectedOutputs []string `json:"expected_outputs,omitempty"`
		Verification    []string `json:"verification,omitempty" jsonschema:"ids of verify's checks"`
	} `json:"intent,omitempty"`
}

type result struct {
	ID     string          `json:"id"`
	Status dispatch.Status `json:"status"`
	Reason reason.Code     `json:"reason,omitempty"`
	Report string          `json:"report"`
}

func (r result) Text() string { return r.Report }
func (r result) Failed() bool { return r.Status != dispatch.Succeeded }

// Tools returns the tool, if policy allows it.
func Tools(p *policy.Policy) []tools.Tool {
	if !p.Dispatch.Tools || p.Execution.Mode == "host" {
		return nil
	}
	// The plan's own parser reads the arguments, so that a refusal has its reason code.
	tool := tools.Define(tools.Spec{
		Name: "dispatch", Title: "Give work to other agents",
		Description: "Give large, separable work to other agents, each confined to its role. A pipeline passes results and files on. " +
			"In compete, checks pick the best of several attempts. A council answers and votes. Agents: " + agents(p) + ".",
	}, run)
	tool.Input = tools.Define(tools.Spec{Refine: func(properties map[string]*jsonschema.Schema) {
		properties["mode"].Enum = tools.Enum(string(plan.Parallel), string(plan.Sequential), string(plan.Pipeline), string(plan.Compete), string(plan.Council))
		properties["then"].Enum = tools.Enum(string(dispatch.Apply), string(dispatch.Commit))
	}}, func(context.Context, *tools.Call, shown) (result, error) { return result{}, nil }).Input
	singleTypes(tool.Input.Properties["tasks"].Items)
	return []tools.Tool{tool}
}

// singleTypes does for nested lists what Define does for the arguments: some providers refuse a list of types.
func singleTypes(schema *jsonschema.Schema) {
	for _, p := range schema.Properties {
		if singleTypes(p); len(p.Types) > 0 {
			p.Type, p.Types = p.Types[len(p.Types)-1], nil
		}
	}
}

func agents(p *policy.Policy) string {
	set, err := recipe.Load(p.Project)
	if err != nil {
		return "none, until the user mends a recipe"
	}
	var ids []string
	for _, r := range set.All() {
		ids = append(ids, r.ID)
	}
	return strings.Join(ids, ", ")
}

func request(c *tools.Call, arguments map[string]any) (q dispatch.Request, _ error) {
	if then, given := arguments["then"]; given && then != string(dispatch.Apply) && then != string(dispatch.Commit) {
		return q, plan.Malformed.Errorf(`then must be "apply" or "commit", or left out`)
	} else if given {
		q.Land = dispatch.Landing(then.(string))
	}
	if _, given := arguments["target"]; given {
		return q, plan.Malformed.Errorf("only the user can choose a target; leave it out")
	}
	delete(arguments, "then")
	data, _ := json.Marshal(arguments) // it came from JSON
	asked, err := plan.ParseJSON(data)
	if err != nil {
		return q, err
	}
	env, err := plan.EnvOf(c.Runner, false)
	if err != nil {
		return q, err
	}
	if q.Plan, err = asked.Resolve(env); err != nil {
		return q, err
	}
	q.Caller = dispatch.Caller{Session: c.Session(), Mode: c.Mode(), Stage: c.Stage()}
	return q, q.Check(c.Runner)
}

func run(ctx context.Context, c *tools.Call, arguments map[string]any) (out result, _ error) {
	if !c.Setting.Policy.Dispatch.Tools {
		return out, tools.Denied("dispatch.tools is off")
	}
	q, err := request(c, arguments)
	if err != nil {
		return out, err
	}
	action := tools.Action{Summary: fmt.Sprintf("dispatch %d workers (%s)", len(q.Plan.Tasks), q.Plan.Mode), Detail: q.Text()}
	if q.Land == dispatch.Commit {
		action.Effect = tools.WritesGit
	} else if slices.ContainsFunc(q.Plan.Tasks, plan.Task.Writes) {
		action.Effect = tools.Edits
	}
	err = c.Act(ctx, action, func() error {
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		var telling sync.Mutex
		report, err := dispatch.Start(ctx, dispatch.Options{
			Runner: c.Runner, User: c.User(),
			Notify: func(notice string) {
				telling.Lock()
				defer telling.Unlock()
				c.Progress(notice)
			},
			Emit: func(_ string, e agent.Event) {
				telling.Lock()
				defer telling.Unlock()
				if e.Usage != nil && c.Spend(*e.Usage) <= 0 {
					stop(errSpent)
				}
			},
		}, q)
		if err == nil {
			out = result{report.ID, report.Status, report.Reason, report.Text(max(leastRoom, allRoom/max(1, len(report.Workers)))) + report.Error}
		}
		return err
	})
	return out, err
}
