package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"cordon/internal/deps"
	"cordon/internal/durable"
	"cordon/internal/gitrepo"
	"cordon/internal/gitstep"
	"cordon/internal/hold"
	"cordon/internal/linkpath"
	"cordon/internal/protect"
	"cordon/internal/termtext"
	"cordon/internal/workspace"
	"cordon/sandbox"
)

// Box is an open sandbox that keeps /tmp and background processes from one command to the next.
// Each command is still decided and recorded by itself.
type Box struct {
	*Setting
	venue
	runner   *Runner
	readOnly bool
	access   gitstep.Access
	command  gitstep.Command

	box      sandbox.Box
	plan     *protect.Plan
	git      *gitstep.Step // nil for an ordinary step
	supply   *deps.Supply
	stage    *staging // nil unless it shows a stage
	verifier bool

	own *scratch // for a box on the host, or with loose links
}

// Open opens a box for many commands. The caller closes it.
// Under a path rule that needs a stage, each command gets a box of its own instead.
func (r *Runner) Open(ctx context.Context, readOnly bool) (*Box, error) {
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	b, err := r.newBox(ctx, s, Step{ReadOnly: readOnly})
	if err != nil || stagedBy(s.Policy, Step{ReadOnly: readOnly}) != "" {
		return b, err
	}
	if err := b.open(ctx, b.engine, ""); err != nil {
		return nil, errors.Join(err, b.close())
	}
	return b, nil
}

// Run is Runner.Run in this box. A step that needs other mounts, as a Git step, a verifier or a staged one does, gets a box of its own.
func (b *Box) Run(ctx context.Context, step Step) (Receipt, error) {
	if step.ReadOnly = step.ReadOnly || b.readOnly; access(step) != gitstep.NotGit || step.ReadOnly != b.readOnly ||
		step.Check != nil || stagedBy(b.Policy, step) != "" {
		return b.runner.Run(ctx, step)
	}
	return b.runner.run(ctx, step, b)
}

// Close ends every process in the box, and sets aside what they left in protected places.
func (b *Box) Close() error {
	if b.plan == nil {
		return b.close()
	}
	defer func() { _ = b.close() }() // it has no other error than this one
	closeErr := b.box.Close()
	guard := b.plan.Guard
	var matchErr error
	guard.Areas, matchErr = b.plan.Areas()
	held, err := hold.Undo(guard)
	return errors.Join(closeErr, b.reportHeld(held, errors.Join(matchErr, err)))
}

// newBox checks that policy can be enforced, and takes the image. It opens nothing yet.
func (r *Runner) newBox(ctx context.Context, s *Setting, step Step) (*Box, error) {
	b := &Box{Setting: s, runner: r, readOnly: readOnly(step), access: access(step), command: gitstep.ParseCommand(step.Args), verifier: step.Check != nil}
	err := enforceable(s.Policy, step)
	if err != nil {
		return nil, refusal{fmt.Errorf("refused: %w", err)}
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

// open builds the Spec and opens the box. A Git step keeps its private directories in scratch.
func (b *Box) open(ctx context.Context, engine sandbox.Engine, scratch string) error {
	if b.onHost() {
		return b.openOnHost(ctx)
	} else if b.stage != nil {
		return b.openStaged(ctx, engine)
	}
	var layout *gitrepo.Layout
	var protected []sandbox.Mount
	err := b.withSteadyLinks(ctx, func() (err error) {
		if layout, err = gitrepo.Discover(b.Workspace.Root, b.Home.WorkspaceCache(b.Workspace.Root)); err == nil {
			protected, err = b.workspaceMounts(layout, scratch)
		}
		return err
	})
	if err != nil {
		return err
	}
	var hidden []string
	for _, path := range b.plan.Hidden {
		hidden = append(hidden, strings.TrimPrefix(path, layout.Root+"/"))
	}
	b.announce(layout, hidden)
	mounts, err := b.ownMounts(layout, b.Workspace.Root)
	if err == nil {
		err = b.listLinks(ctx)
	}
	if err == nil {
		b.box, err = b.runner.openSandbox(ctx, b.Setting, venue{b.Offer, engine, b.image}, append(mounts, protected...), b.plan.Guard)
	}
	return err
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
func (b *Box) ownMounts(layout *gitrepo.Layout, files string) ([]sandbox.Mount, error) {
	kind := "" // no kind of step can poison another's cache
	if b.stage != nil {
		kind += "-stage"
	}
	if b.verifier {
		kind += "-verify"
	}
	build := workspace.BuildCache(b.Home, b.Workspace.Root, kind, b.image.Digest)
	if err := errors.Join(b.Home.Create(), os.MkdirAll(build, 0o700)); err != nil {
		return nil, fmt.Errorf("make the build cache: %w", durable.Explain(err))
	}
	var err error
	b.supply, err = deps.Prepare(deps.Options{
		Root: files, Dir: files + b.Workspace.Dir[len(b.Workspace.Root):], Store: workspace.Dependencies(b.Home, b.Workspace.Root), Fetched: b.Home.Packages(),
		BuildCache: build, Notify: b.runner.config.Notify,
	})
	if err != nil {
		return nil, err
	}
	mounts := slices.Concat(baseMounts(b.image.RootFS, b.Offer, b.limits().MemoryBytes, layout),
		[]sandbox.Mount{{Kind: sandbox.Bind, Source: build, Target: cacheDir}}, b.supply.Mounts)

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

func (b *Box) reportHeld(held []hold.Held, err error) error {
	for i, h := range held {
		if i == termtext.Listed {
			b.runner.config.Notify(fmt.Sprintf("%d more files were set aside; their names end in %s", len(held)-i, hold.Suffix))
			break
		}
		b.runner.config.Notify(h.String())
	}
	if err != nil {
		return fmt.Errorf("check the workspace's protected files: %w; look at them yourself before you open the project", err)
	}
	return nil
}
