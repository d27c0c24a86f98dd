package hlmbridge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cordon/internal/journal"
	"cordon/runner"
)

// Action is a change of the active revision.
type Action string

// The actions.
const (
	Apply      Action = "apply"
	Restore    Action = "restore"     // to the proposal's parent
	RestoreAll Action = "restore-all" // to the original, even past a damaged revision
)

// Plan is an action that was possible when it was made. It is for showing to whoever must approve it.
type Plan struct {
	Action   Action
	ID       string
	Subject  string
	Proposal *Proposal // nil if it is damaged, which does not keep it from being restored

	state state
	next  lineage
	path  string
	sum   string
}

// Activation is the outcome of an action.
type Activation struct {
	Action   Action `json:"action"`
	Proposal string `json:"proposal"`
	Subject  string `json:"subject"`
	Active   string `json:"active"` // "" for the original
	// ActivePath is a file that holds the active revision, with ActiveDigest. A model's original has none.
	ActivePath   string `json:"active_path,omitempty"`
	ActiveDigest string `json:"active_digest,omitempty"`
	Receipt      string `json:"receipt"`
}

// Text is the activation for a person.
func (a Activation) Text() string {
	text := fmt.Sprintf("restored %s to %s\n", a.Subject, revisionName(a.Active))
	if a.Action == Apply {
		text = fmt.Sprintf("applied %s to %s\n", a.Proposal, a.Subject)
	}
	if a.ActivePath != "" {
		text += "active: " + a.ActivePath + "\n"
	}
	return text
}

// Plan checks everything that the action depends on, and changes nothing.
func (b *Bench) Plan(ctx context.Context, action Action, id string) (*Plan, error) {
	s, err := b.load()
	if err == nil {
		id, err = b.resolve(s, id)
	}
	if err != nil {
		return nil, err
	}
	plan := &Plan{Action: action, ID: id, state: s}
	if plan.Proposal, err = b.read(id); action != Apply {
		return plan, b.planRestore(ctx, plan)
	} else if err != nil {
		return nil, err
	}
	return plan, b.planApply(ctx, plan)
}

func refuse(format string, args ...any) error {
	return runner.Refuse(fmt.Errorf("refused: "+format, args...))
}

func (b *Bench) planApply(ctx context.Context, plan *Plan) error {
	p := plan.Proposal
	line := plan.state.Subjects[p.Subject]
	stale := func(why string) error { return refuse("proposal %s is stale: %s; preview the edit again", p.ID, why) }
	switch {
	case !p.Passed:
		return refuse("proposal %s failed its checks, which `cordon %s show %[1]s` lists; preview another edit", p.ID, b.Name)
	case plan.state.applied(p.ID):
		return refuse("proposal %s is applied already; see `cordon %s status`", p.ID, b.Name)
	case p.Parent != line.active():
		return stale(fmt.Sprintf("it was measured on %s, and %s is active now", revisionName(p.Parent), revisionName(line.active())))
	}
	if now, err := b.Runtime(); err != nil && Code(err) != CodeNoRuntime {
		return err
	} else if now.Image != p.Runtime.Image {
		return refuse("proposal %s is stale: it was measured in an image that is not in use now; give --image %s, or preview the edit again", p.ID, p.Runtime.Image)
	} else if !now.Same(p.Runtime) {
		return stale("it was measured by another version of Cordon")
	}
	b.Progress("checking fingerprints", 0, 0)
	if base, err := b.Base(ctx, b, p.Subject); err != nil {
		return err
	} else if base != p.Base {
		return stale(p.Subject + " has changed since")
	}
	if p.Parent != "" { // or the edit could not be restored
		if _, err := b.intact(ctx, p.Parent, b.Revision); err != nil {
			return err
		}
	}
	plan.Subject, plan.next = p.Subject, lineage{p.Base, append(slices.Clip(line.Applied), p.ID)}
	plan.path, plan.sum = p.Path(b.Revision), p.Files[b.Revision]
	return p.Verify(ctx)
}

// planRestore needs only the revision that it returns to, so that a damaged one can be left.
func (b *Bench) planRestore(ctx context.Context, plan *Plan) error {
	subject, applied := plan.state.subjectOf(plan.ID)
	line := plan.state.Subjects[subject]
	if !applied {
		return refuse("proposal %s is not applied; `cordon %s status` lists those that are", plan.ID, b.Name)
	} else if plan.Subject = subject; plan.Action == RestoreAll {
		return nil
	} else if line.active() != plan.ID {
		return refuse("%s was applied after %s; restore the newest first, or every edit with --all", line.active(), plan.ID)
	}
	plan.next = lineage{line.Base, line.Applied[:len(line.Applied)-1]}
	holder, name := plan.next.active(), b.Revision
	if holder == "" {
		if holder, name = plan.ID, b.Original; name == "" {
			return nil
		}
	}
	b.Progress("checking fingerprints", 0, 0)
	p, err := b.intact(ctx, holder, name)
	if runner.IsRefusal(err) {
		return refuse("the parent's exact state is lost, since %s of proposal %s is altered or gone; `cordon %s restore --all %s` drops every edit", name, holder, b.Name, plan.ID)
	} else if err != nil {
		return err
	}
	plan.path, plan.sum = p.Path(name), p.Files[name]
	return nil
}

func (b *Bench) intact(ctx context.Context, id, name string) (*Proposal, error) {
	p, err := b.read(id)
	if err != nil {
		return nil, err
	}
	return p, p.verify(ctx, name)
}

// Text is what approving the plan would allow.
func (p *Plan) Text() string {
	text := fmt.Sprintf("The active revision of %s would change from %s to %s.\n", p.Subject, revisionName(p.state.Subjects[p.Subject].active()), revisionName(p.next.active()))
	if p.Proposal != nil {
		text += p.Proposal.Summary()
	}
	return text
}

// Activate does the action at once, for a user who has asked for it.
func (b *Bench) Activate(ctx context.Context, action Action, id string) (Activation, error) {
	return b.activate(ctx, action, id, nil)
}

// Commit does what was planned, unless anything that the plan showed or depended on has changed since.
func (b *Bench) Commit(ctx context.Context, approved *Plan) (Activation, error) {
	return b.activate(ctx, approved.Action, approved.ID, approved)
}

func (b *Bench) activate(ctx context.Context, action Action, id string, approved *Plan) (done Activation, err error) {
	record, err := b.Runner.Perform(ctx, b.Setting, b.operation(string(action), id), func(record *journal.Record) error {
		t, err := b.Lock(ctx, Refuse)
		if err != nil {
			return err
		}
		defer t.Close()
		plan, err := b.Plan(ctx, action, id)
		if plan != nil && plan.Proposal != nil {
			record.Proposal = plan.Proposal.Digest
		}
		if err != nil {
			return err
		} else if approved != nil && plan.state.Serial != approved.state.Serial {
			return refuse("an active revision changed after this was put up for approval; look at `cordon %s status`, and ask again", b.Name)
		}
		done = Activation{Action: action, Proposal: plan.ID, Subject: plan.Subject, Active: plan.next.active(), ActivePath: plan.path, ActiveDigest: plan.sum}
		return t.save(plan.state, plan.next, Event{time.Now().UTC(), action, done.Subject, done.Proposal, done.Active})
	})
	done.Receipt = record.ID
	return done, err
}
