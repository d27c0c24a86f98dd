package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cordon/internal/dispatch/contract"
	"cordon/internal/dispatch/recipe"
	"cordon/internal/reason"
	"cordon/internal/tomltext"
)

const (
	version  = 1
	maxTasks = 1000
	maxText  = 256 << 10 // of a task, or of a briefing

	defaultCandidates, maxCandidates = 3, 20
	defaultMembers, maxMembers       = 3, 5
	defaultCycles, maxCycles         = 2, 4
)

// Resolve checks all of the plan, and fills in what it leaves out. It does not change p.
func (p Plan) Resolve(env Env) (_ *Resolved, err error) {
	r := &Resolved{Mode: cmp.Or(p.Mode, Parallel)}
	items, err := p.items(r.Mode)
	if err != nil {
		return nil, err
	}
	if p.Intent, err = p.Intent.cleaned(); err != nil {
		return nil, err
	}
	_, checksErr := env.checks(p.Intent.Verification)
	_, timeoutErr := timeout(p.Timeout, 0)
	if err := cmp.Or(p.Intent.coherent(p.Intent.writable()), checksErr, timeoutErr, summaryBound(p.MaxSummaryBytes), p.destination(r)); err != nil {
		return nil, err
	}
	for i, item := range items {
		t, err := p.task(env, item)
		if t.ID == "" {
			t.ID = fmt.Sprintf("%.58s-%d", t.Recipe.ID, i+1)
		}
		if err != nil {
			return nil, at(fmt.Sprintf("task %d", i+1), err)
		} else if slices.ContainsFunc(r.Tasks, func(earlier Task) bool { return earlier.ID == t.ID }) {
			return nil, Malformed.Errorf("two tasks are called %s; give each its own id", t.ID)
		}
		r.Tasks = append(r.Tasks, t)
	}
	if err := p.fits(r); err != nil {
		return nil, err
	}
	if r.Review, err = p.gate(env, r); err != nil {
		return nil, at("review", err)
	}
	return r, nil
}

// at says where a refusal arose, and keeps its code in front.
func at(place string, err error) error {
	if coded, ok := errors.AsType[*reason.Error](err); ok {
		return coded.Code.Errorf("%s: %w", place, coded.Err)
	}
	return Malformed.Errorf("%s: %w", place, err)
}

// items returns one for each worker.
func (p Plan) items(mode Mode) ([]Item, error) {
	items := p.Tasks
	if p.Task != "" {
		items = []Item{{Task: p.Task}}
	}
	_, modeErr := tomltext.OneOf(string(mode), string(Parallel), string(Sequential), string(Pipeline), string(Compete), string(Council))
	switch {
	case p.Version != 0 && p.Version != version:
		return nil, unsupported(p.Version)
	case modeErr != nil:
		return nil, at("mode", modeErr)
	case p.Task != "" && len(p.Tasks) > 0:
		return nil, Malformed.Errorf("there are both task and tasks; keep one")
	case len(items) == 0:
		return nil, Malformed.Errorf("there is no task; give task or tasks, since a briefing is only context")
	case len(items) > maxTasks:
		return nil, TooLarge.Errorf("there are more than the limit of %d tasks; split the plan", maxTasks)
	case p.Candidates != 0 && mode != Compete:
		return nil, Malformed.Errorf("candidates is only for the mode compete")
	case len(p.Members) > 0 && mode != Council:
		return nil, Malformed.Errorf("members is only for the mode council")
	case mode != Compete && mode != Council:
		return items, nil
	case len(items) > 1:
		return nil, Malformed.Errorf("the mode %s takes one task, which all its workers get", mode)
	case mode == Compete:
		return p.candidates(items[0])
	}
	return p.members(items[0])
}

func unsupported(found any) error {
	return Unsupported.Errorf("the version is %.40s, and this Cordon reads %d; upgrade Cordon, or correct it", fmt.Sprint(found), version)
}

func (p Plan) candidates(item Item) (items []Item, _ error) {
	count, name := cmp.Or(p.Candidates, defaultCandidates), cmp.Or(item.ID, "candidate")
	if count < 2 || count > maxCandidates {
		return nil, Malformed.Errorf("candidates is %d; choose from 2 to %d", count, maxCandidates)
	}
	for i := range count {
		item.ID = fmt.Sprintf("%s-%d", name, i+1)
		items = append(items, item)
	}
	return items, nil
}

func (p Plan) members(item Item) (items []Item, _ error) {
	members := p.Members
	if len(members) == 0 {
		members = make([]Member, defaultMembers)
	} else if len(members) < 2 || len(members) > maxMembers {
		return nil, Malformed.Errorf("a council has from 2 to %d members, and this one has %d", maxMembers, len(members))
	}
	for i, m := range members {
		own := item
		own.ID, own.Agent, own.Model = cmp.Or(m.Label, fmt.Sprintf("member-%d", i+1)), cmp.Or(m.Agent, item.Agent, p.Agent, "scout"), cmp.Or(m.Model, item.Model)
		items = append(items, own)
	}
	return items, nil
}

func timeout(text string, otherwise time.Duration) (time.Duration, error) {
	if text == "" {
		return otherwise, nil
	}
	d, err := recipe.ParseTimeout(text)
	if err != nil {
		return 0, at("timeout", err)
	}
	return d, nil
}

func summaryBound(n int) error {
	if n < 0 || n > contract.MaxSummary {
		return Malformed.Errorf("max_summary_bytes is %d; choose from 1 to %d", n, contract.MaxSummary)
	}
	return nil
}

func (p Plan) task(env Env, item Item) (t Task, err error) {
	t = Task{ID: item.ID, Text: strings.TrimSpace(item.Task), Briefing: strings.TrimSpace(cmp.Or(item.Briefing, p.Briefing))}
	switch {
	case t.ID != "" && !recipe.IsName(t.ID):
		return t, Malformed.Errorf("%s cannot be an id or a label; write %s", tomltext.Quote(t.ID), recipe.NameRule)
	case t.Text == "":
		return t, Malformed.Errorf("its text is empty; say what to do")
	case strings.Contains(t.Text, "\x00"): // no commit message could hold it
		return t, Malformed.Errorf("its text has a NUL character; remove it")
	case max(len(t.Text), len(t.Briefing)) > maxText:
		return t, TooLarge.Errorf("its text or its briefing is larger than the limit of %d KiB; put the material in a file, and name that", maxText>>10)
	}
	if t.Recipe, err = env.Recipes.Get(cmp.Or(item.Agent, p.Agent, "implementer")); err != nil {
		return t, err
	}
	if len(t.Recipe.Skills) > 0 {
		if err := env.Skills(t.Recipe.Skills); err != nil {
			return t, err
		}
	}
	if t.Result = t.Recipe.Result; t.Result.Kind == contract.Mutation {
		t.Result.MaxSummary = cmp.Or(item.MaxSummaryBytes, p.MaxSummaryBytes, t.Result.MaxSummary)
	} else if item.MaxSummaryBytes != 0 {
		return t, Malformed.Errorf("max_summary_bytes is only for a writer, and %s is none", t.Recipe.ID)
	}
	if p.Mode == Council {
		t.Result = contract.Contract{Kind: contract.Answer}
	}
	own, err := item.Intent.cleaned()
	if err != nil {
		return t, err
	}
	for _, root := range slices.Concat(own.ReadRoots, p.Intent.ReadRoots) { // in a pipeline, an earlier step may make it
		if p.Mode != Pipeline && env.Absent != nil && env.Absent(root) && !Within(root, slices.Concat(own.WriteRoots, p.Intent.WriteRoots)) {
			return t, BadPath.Errorf("read_roots: there is no %s; name it from the top of the workspace", tomltext.Quote(root))
		}
	}
	var errs [4]error
	t.Intent, errs[0] = narrow(p.Intent, own, t.Recipe)
	t.Catalog, errs[1] = env.checks(t.Intent.Verification)
	t.Model, errs[2] = env.model(cmp.Or(item.Model, p.Model), t.Recipe.Model)
	t.Timeout, errs[3] = timeout(cmp.Or(item.Timeout, p.Timeout), t.Recipe.Timeout)
	return t, cmp.Or(cmp.Or(errs[:]...), summaryBound(item.MaxSummaryBytes))
}

// fits checks the tasks together, so that nothing which the plan asks for is dropped unseen.
func (p Plan) fits(r *Resolved) error {
	writer := slices.IndexFunc(r.Tasks, func(t Task) bool { return t.Recipe.Role == recipe.Writer })
	switch first := r.Tasks[0]; {
	case r.Mode == Council && writer >= 0:
		return WrongRole.Errorf("a council only reads, and %s is a writer; choose a read-only recipe, such as scout", r.Tasks[writer].Recipe.ID)
	case r.Mode == Compete && !first.Writes():
		return WrongRole.Errorf("candidates must write, and these cannot; choose a writer with write roots, or the mode council")
	case r.Mode == Compete && len(first.Intent.Verification) == 0:
		return Malformed.Errorf("checks pick the winner, and the plan has none; name one with --check, or in the intent's verification")
	case len(p.Intent.WriteRoots) > 0 && writer < 0:
		return ReadOnlyRole.Errorf("the plan has write_roots, but only read-only recipes; remove them, or choose a writer")
	case len(p.Intent.Verification) > 0 && !slices.ContainsFunc(r.Tasks, func(t Task) bool { return len(t.Intent.Verification) > 0 }):
		return WrongRole.Errorf("the plan's checks are for writers and testers, and no task would run them; remove them, or give them to a task")
	}
	for _, name := range p.Intent.ExpectedOutputs {
		if !slices.ContainsFunc(r.Tasks, func(t Task) bool { return Within(name, t.Intent.WriteRoots) }) {
			return OutputOutside.Errorf("no task can write the expected output %q; widen a task's write roots, or remove the output", name)
		}
	}
	return nil
}

func (p Plan) gate(env Env, r *Resolved) (*Gate, error) {
	if p.Review == nil {
		return nil, nil
	}
	t, err := p.task(env, Item{
		ID: "review", Agent: cmp.Or(p.Review.Agent, "reviewer"), Model: p.Review.Model,
		Task: "Review the change in your workspace against the task in your context.",
	})
	switch cycles := cmp.Or(p.Review.MaxCycles, defaultCycles); {
	case err != nil:
		return nil, err
	case !slices.ContainsFunc(r.Tasks, Task.Writes):
		return nil, WrongRole.Errorf("no task writes, so there is nothing to review")
	case t.Result.Kind != contract.Review:
		return nil, WrongRole.Errorf("%s does not hand back a review; choose a recipe that does, such as reviewer", t.Recipe.ID)
	case cycles < 1 || cycles > maxCycles:
		return nil, Malformed.Errorf("max_cycles is %d; choose from 1 to %d", cycles, maxCycles)
	default:
		return &Gate{Reviewer: t, MaxCycles: cycles}, nil
	}
}

// destination checks the form of the target and of the documents. Whether they exist is for the handoff to say.
func (p Plan) destination(r *Resolved) (err error) {
	if p.SpecDocument != "" {
		r.SpecDocument, err = cleanPath("spec", p.SpecDocument)
	}
	if p.PlanDocument != "" && err == nil {
		r.PlanDocument, err = cleanPath("plan", p.PlanDocument)
	}
	r.Target = p.Target
	r.Target.Kind = cmp.Or(p.Target.Kind, "checkout")
	if t := r.Target; err == nil && (t.Kind != "checkout" && t.Kind != "branch" && t.Kind != "worktree" ||
		(t.Branch == "") != (t.Kind == "checkout") || t.Path != "" && t.Kind != "worktree") {
		return Malformed.Errorf(`target: its kind is "checkout", or "branch" with a branch, or "worktree" with a branch and a path`)
	}
	return err
}
