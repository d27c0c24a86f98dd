package runner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"cordon/internal/filetree"
	"cordon/internal/gitstep"
	"cordon/internal/journal"
	"cordon/internal/protect"
	"cordon/internal/reason"
	"cordon/internal/termtext"
	"cordon/policy"
	"cordon/sandbox/host"
)

// Confinement is the scope of a role: Read and Write hold roots from the top of the workspace, with "." for all.
// A nil Read is all, an empty Write is nothing, and the write roots can be read too.
type Confinement = protect.Confinement

// The reasons for which a confined Runner refuses.
const (
	Unenforceable reason.Code = "confinement_unenforceable"
	NeedsStage    reason.Code = "confinement_needs_stage"
)

// role is what the Runners that come from one call of Confine share.
type role struct {
	mu  sync.Mutex
	own *scratch // for its build cache and its views of Git; nil until it is needed
}

// Confine returns a Runner whose steps and files keep within both c and r's own confinement, and never change Git's state.
// It writes only in a stage. It shares r's journal, so only r is closed.
func (r *Runner) Confine(c Confinement) (*Runner, error) {
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	derived := *r
	if derived.confined, err = r.confined.Narrow(c); err == nil {
		err = derived.checkConfined(s.Policy, Step{ReadOnly: true})
	}
	if err != nil {
		return nil, refusal{err}
	}
	derived.role = &role{}
	return &derived, nil
}

// Confinement returns the Runner's, which the caller must not change, or nil. Its Read includes its Write.
func (r *Runner) Confinement() *Confinement { return r.confined }

// Release deletes a confined Runner's build cache, once its steps have ended. Close does so for all.
func (r *Runner) Release() {
	if r.role != nil {
		r.role.release()
		r.roles.Delete(r.role)
	}
}

func (ro *role) release() {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	if ro.own != nil {
		ro.own.remove()
		ro.own = nil
	}
}

// withRoleDir calls do with the role's directory, for one caller at a time.
func (b *Box) withRoleDir(do func(dir string) error) (err error) {
	ro := b.runner.role
	ro.mu.Lock()
	defer ro.mu.Unlock()
	if ro.own == nil {
		if ro.own, err = newScratch(b.Home, journal.NewID(time.Now())); err != nil {
			return err
		}
		b.runner.roles.Store(ro, nil)
	}
	return do(ro.own.dir)
}

func (r *Runner) checkConfined(p *policy.Policy, step Step) error {
	switch engine := p.Execution.Engine; {
	case r.confined == nil:
	case engine == host.Name || engine == "kube":
		return Unenforceable.Errorf("the %s engine cannot keep a role to its scope; choose a local container engine with --engine", engine)
	case step.Stage == "" && !readOnly(step):
		return errNeedsStage()
	}
	return nil
}

func errNeedsStage() error {
	return NeedsStage.Errorf("a role writes only in a stage of its own; fork one for it")
}

// confinementFact is what a record says of the Runner's confinement. Like arguments, paths are stored as hashes.
func (r *Runner) confinementFact() *journal.Confinement {
	if c := r.confined; c != nil {
		return &journal.Confinement{ReadHash: journal.Hash(c.Read...), WriteHash: journal.Hash(c.Write...), ReadOnly: c.ReadOnly()}
	}
	return nil
}

// confine narrows the read-only arrangement of a role's box to its read roots, and opens its write roots.
func (b *Box) confine(ctx context.Context, a *arrangement, files string) (err error) {
	c := *b.runner.confined
	if b.readOnly {
		c.Write = nil
	} else if !b.stage.Dispatch { // whose checks would share a cache
		return refusal{errNeedsStage()}
	} else if in, out := b.stage.LinkedAcross(c.Writes); in != "" {
		return refusal{Unenforceable.Errorf("in stage %s, %s is a hard link to %s, which is outside the role's write roots; remove one of them", b.stage.ID, in, out)}
	}
	if !c.Reads(filetree.Top) && len(a.layout.Repos) > 0 {
		if err := b.narrowGit(ctx, a, files); err != nil {
			return err
		}
	}
	b.fence = &protect.Fence{Confinement: &c, Root: b.Workspace.Root, Files: files, MountsOnLinks: b.MountsOnLinks}
	if a.mounts, err = b.fence.Mounts(a.mounts); reason.Of(err) != "" {
		return refusal{err}
	} else if err != nil {
		return fmt.Errorf("keep the step to its role's scope: %w", err)
	}
	return nil
}

// narrowGit replaces the repositories, whose objects hold every file, with one that knows only the read roots.
func (b *Box) narrowGit(ctx context.Context, a *arrangement, files string) error {
	view := gitstep.View{Layout: a.layout, Files: files, Roots: b.runner.confined.Read, Hidden: a.hidden}
	return b.withRoleDir(func(dir string) error {
		if dir = filepath.Join(dir, "git"); b.stage != nil && !b.stage.Automatic {
			dir += "-" + b.stage.ID
		}
		err := view.Make(ctx, b.runner.gitHost(b.Setting, b.venue, ""), a.mounts, dir)
		if errors.Is(err, gitstep.ErrNoHistory) {
			b.runner.config.Notify(err.Error())
		} else if err != nil {
			return err
		}
		a.mounts = view.Replace(a.mounts, dir)
		return nil
	})
}

// clearStrays takes back what the step made beside a write root that did not exist yet.
func (op *operation) clearStrays(b *Box) {
	if b.fence == nil {
		return
	}
	if undone := b.fence.Clear(); len(undone) > 0 {
		op.receipt.Note(journal.TagBlockedTool, "a change outside its role's write roots was taken back")
		op.config.Notify("took back the change to " + termtext.List(undone) + ": " + op.confined.WriteScope())
	}
}

// roleHint explains a write that the role's scope has stopped.
func (b *Box) roleHint(output string) cause {
	c, lower := b.runner.confined, strings.ToLower(output)
	if c == nil || strings.Contains(lower, "/run/cordon/deps") ||
		!slices.ContainsFunc([]string{"read-only file system", "erofs", "device or resource busy"}, func(phrase string) bool { return strings.Contains(lower, phrase) }) {
		return cause{}
	}
	advice := c.WriteScope() + "; use /tmp for scratch files, and report what else needs changing"
	if b.readOnly && !c.ReadOnly() {
		advice = "this step has a read-only workspace; " + advice
	} else if !b.readOnly && !c.Writes(filetree.Top) {
		advice += ". A root itself cannot be renamed or removed, so write such a file in place"
	}
	return seen(journal.TagBlockedTool, "a write outside its role's scope", advice)
}
