package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/deps"
	"cordon/internal/gitrepo"
	"cordon/internal/gitstep"
	"cordon/internal/hold"
	"cordon/internal/linkpath"
	"cordon/internal/protect"
	"cordon/internal/termtext"
	"cordon/internal/workspace"
	"cordon/sandbox"
)

// Box is one step's sandbox, with what must be kept ready while that is open.
type Box struct {
	*Setting
	venue
	runner   *Runner
	readOnly bool
	access   gitstep.Access
	command  gitstep.Command
	trailers []string

	box      sandbox.Box
	plan     *protect.Plan
	fence    *protect.Fence // nil unless it is a role's
	git      *gitstep.Step  // nil for an ordinary step
	supply   *deps.Supply
	stage    *staging // nil unless it shows a stage
	verifier bool
	job      *Job
	hooks    string // the directory of hooks that add trailers, as the step sees it, or ""
	lease    *lease // nil unless the sandbox is a SharedBox's

	own *scratch // for a box on the host, or with loose links
}

// newBox checks that policy can be enforced, and takes the image. It opens nothing yet.
func (r *Runner) newBox(ctx context.Context, s *Setting, step Step) (*Box, error) {
	b := &Box{Setting: s, runner: r, readOnly: readOnly(step), access: access(step), command: gitstep.ParseCommand(step.Args), verifier: step.Check != nil, job: step.Job, trailers: step.Trailers}
	err := cmp.Or(r.checkConfined(s.Policy, step), enforceable(s.Policy, step))
	if err != nil {
		return nil, refusal{fmt.Errorf("refused: %w", err)}
	}
	if r.confined != nil {
		b.access = min(b.access, gitstep.Reads)
	}
	if b.venue, err = r.venue(ctx, s); err != nil {
		return nil, err
	} else if s.onHost() {
		return b, nil
	}
	if b.image, err = r.acquireImage(ctx, s); err != nil {
		return nil, err
	}
	return b, nil
}

// arrangement is what a box is opened with.
type arrangement struct {
	own []sandbox.Mount // all but the workspace
	protection
	layout *gitrepo.Layout
	hidden []string
}

// protection is how a box shows the workspace.
type protection struct {
	mounts []sandbox.Mount
	guard  sandbox.Guard
}

// open arranges the box and opens it. A Git step keeps its private directories in scratch.
func (b *Box) open(ctx context.Context, engine sandbox.Engine, scratch string) (err error) {
	if b.job != nil {
		b.box, err = b.runner.openSandbox(ctx, b.Setting, venue{b.Offer, engine, b.image}, b.jobMounts(), sandbox.Guard{})
		return err
	}
	a, err := b.arrange(ctx, scratch)
	if err != nil {
		return err
	}
	return b.openWith(ctx, engine, a)
}

func (b *Box) openWith(ctx context.Context, engine sandbox.Engine, a arrangement) (err error) {
	if !b.onHost() {
		b.announce(a.layout, a.hidden)
	}
	if err := b.listLinks(ctx); err != nil {
		return err
	}
	b.box, err = b.runner.openSandbox(ctx, b.Setting, venue{b.Offer, engine, b.image}, slices.Concat(a.own, a.mounts), a.guard)
	return err
}

func (b *Box) arrange(ctx context.Context, scratch string) (a arrangement, err error) {
	hooks, err := b.trailerHooks(scratch)
	if err != nil {
		return a, err
	} else if b.onHost() {
		return a, b.makeHostHome()
	}
	files := b.Workspace.Root
	if b.stage != nil { // it needs no guard, since nothing in it is the user's
		files, a.layout, a.hidden = b.stage.Files(), b.stage.scope.Git, b.stage.Hidden()
		gitReadOnly := b.readOnly && b.access != gitstep.Reads
		if b.runner.call != nil { // a mode has judged only the Git writes that it could see
			gitReadOnly = b.readOnly || b.access == gitstep.NotGit
		}
		confined := b.runner.confined != nil
		a.mounts, err = b.stage.Mounts(b.readOnly || confined, gitReadOnly || confined)
	} else {
		err = b.withSteadyLinks(ctx, func() (err error) { a, err = b.protect(scratch); return err })
	}
	if err == nil && b.runner.confined != nil {
		err = b.confine(ctx, &a, files)
	}
	if err != nil {
		return a, err
	}
	own, err := b.ownMounts(a.layout, files, scratch)
	a.own = append(own, hooks...)
	return a, err
}

// protect arranges the workspace itself.
func (b *Box) protect(scratch string) (a arrangement, err error) {
	if a.layout, err = gitrepo.Discover(b.Workspace.Root, b.Home.WorkspaceCache(b.Workspace.Root)); err != nil {
		return a, err
	}
	if a.mounts, err = b.workspaceMounts(a.layout, scratch); err != nil {
		return a, err
	}
	a.guard = b.plan.Guard
	for _, path := range b.plan.Hidden {
		a.hidden = append(a.hidden, strings.TrimPrefix(path, a.layout.Root+"/"))
	}
	return a, nil
}

// announce tells the user what about this box they may not expect.
func (b *Box) announce(layout *gitrepo.Layout, hidden []string) {
	notify := b.runner.config.Notify
	for _, notice := range append(layout.Notices, b.ProjectNotice(), b.versionsNotice(), b.hooksNotice(layout), b.command.Notice()) {
		if notice != "" {
			notify(notice)
		}
	}
	if len(hidden) > 0 {
		notify("hidden from the step, and read as empty: " + termtext.List(hidden))
	}
}

// ownMounts is everything but the workspace: scratch space, accounts, caches and the policy's read-only mounts.
// files is the host directory that the box shows as the workspace.
func (b *Box) ownMounts(layout *gitrepo.Layout, files, scratch string) ([]sandbox.Mount, error) {
	build, seed, err := b.buildCache(scratch)
	if err != nil {
		return nil, err
	}
	if b.supply != nil { // from an earlier arrangement
		b.supply.Close()
	}
	b.supply, err = deps.Prepare(deps.Options{
		Root: files, Dir: files + b.Workspace.Dir[len(b.Workspace.Root):], Store: workspace.Dependencies(b.Home, b.Workspace.Root), Fetched: b.Home.Packages(),
		BuildCache: build, Notify: b.runner.config.Notify,
	})
	if err != nil {
		return nil, err
	}
	mounts := slices.Concat(baseMounts(b.image.RootFS, b.Offer, b.limits().MemoryBytes, layout),
		[]sandbox.Mount{{Kind: sandbox.Bind, Source: build, Target: cacheDir}}, seed, b.supply.Mounts)

	for _, dir := range slices.Sorted(slices.Values(b.Policy.Execution.ReadOnlyMounts)) {
		if err := workspace.CheckMount(dir, b.Home, ManagedDir); err != nil {
			return nil, refusal{fmt.Errorf("refused: %s cannot be mounted: %w; take it out of execution.read_only_mounts in %s",
				dir, err, b.Policy.Setting("execution.read_only_mounts").Source)}
		}
		if !linkpath.Within(b.Workspace.Root, dir) { // steps see that already, less its hidden files
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Bind, Source: dir, Target: dir, ReadOnly: true})
		}
	}
	return mounts, nil
}

// workspaceMounts is the workspace, its protections, and its Git directories, real or private.
func (b *Box) workspaceMounts(layout *gitrepo.Layout, scratch string) (_ []sandbox.Mount, err error) {
	root := b.Workspace.Root
	options := protect.Options{
		Policy: b.Policy, Git: layout, Own: b.runner.programs(),
		CacheDir: b.Home.WorkspaceCache(root), ReadOnly: b.readOnly, MountsOnLinks: b.MountsOnLinks,
	}
	if b.access != gitstep.NotGit && len(layout.Repos) > 0 {
		if b.git, err = gitstep.Begin(scratch, layout, b.access, b.User); err != nil {
			return nil, err
		}
		if options.PrivateGit = true; b.access == gitstep.Checkout && !b.readOnly {
			options.Tracked = b.git.Tracked
		}
	}
	if b.plan, err = protect.New(options); err != nil {
		return nil, err
	}
	mounts := []sandbox.Mount{{Kind: sandbox.Bind, Source: root, Target: root, ReadOnly: b.readOnly}}
	if b.git != nil {
		var ignored []string
		if b.command.RemovesUntracked() { // it could not remove these, and would fail halfway
			ignored = slices.Concat(b.plan.Executed, b.plan.Ruled)
		}
		private, err := b.git.Prepare(b.plan.Hidden, ignored, b.image.Digest, b.readOnly)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, private...)
	}
	return b.plan.Mounts(mounts...), nil
}

func (b *Box) close() error {
	var err error
	if b.box != nil {
		err = b.box.Close()
	}
	if b.supply != nil {
		b.supply.Close()
	}
	if b.stage != nil {
		err = errors.Join(err, b.stage.close())
	}
	if b.own != nil {
		b.own.remove()
	}
	if b.image != nil {
		_ = b.image.Close() // it only holds a lock
	}
	return err
}

func reportHeld(notify func(string), held []hold.Held, err error) error {
	for i, h := range held {
		if i == termtext.Listed {
			notify(fmt.Sprintf("%d more files were set aside; their names end in %s", len(held)-i, hold.Suffix))
			break
		}
		notify(h.String())
	}
	if err != nil {
		return fmt.Errorf("check the workspace's protected files: %w; look at them yourself before you open the project", err)
	}
	return nil
}
