package handoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/gitrepo"
	"cordon/internal/journal"
	"cordon/internal/linkpath"
	"cordon/internal/termtext"
	"cordon/runner"
)

const heads = "refs/heads/"

// Kind says where the work goes.
type Kind string

// The kinds of target.
const (
	Checkout Kind = "checkout" // the workspace as it is
	Branch   Kind = "branch"   // a new branch in the workspace
	Worktree Kind = "worktree" // a new branch in a new linked worktree
)

// Target is where the work goes. It never changes, and no other stands in for it.
type Target struct {
	Kind   Kind   `json:"kind"`
	Branch string `json:"branch,omitempty"`
	// Path is a worktree's, from the current directory, and beside the workspace by default.
	// In a record it is the canonical top of any kind of target.
	Path string `json:"path,omitempty"`

	// The record fills these in.
	Base   string `json:"base,omitempty"`   // HEAD when the dispatch began
	Filled bool   `json:"filled,omitempty"` // a worktree has its files
	Ready  bool   `json:"ready"`
}

// choose completes a target, or says why it cannot be made.
func (h *Record) choose(ctx context.Context, asked Target, seen view) (t Target, err error) {
	t = Target{Kind: asked.Kind, Branch: asked.Branch, Path: h.setting.Workspace.Root, Base: seen.Commit, Ready: asked.Kind == Checkout}
	switch {
	case t.Kind != Checkout && t.Kind != Branch && t.Kind != Worktree:
		return t, BadTarget.Errorf("%q is no target; choose checkout, branch or worktree", t.Kind)
	case t.Kind != Worktree && asked.Path != "", t.Kind == Checkout && t.Branch != "":
		return t, BadTarget.Errorf("only a worktree takes a path, and the checkout takes no branch; leave that out, or choose another target")
	case t.Kind == Checkout:
		return t, nil
	case h.stored.Stage != "":
		return t, BadTarget.Errorf("work for a stage cannot make a %s; choose the checkout", t.Kind)
	case seen.Commit == "":
		return t, BadTarget.Errorf("a %s starts from a commit, and the workspace has none; commit first, or choose the checkout", t.Kind)
	}
	_, err = h.git(ctx, h.source, "check-ref-format", heads+t.Branch)
	if errors.Is(err, errGitFailed) || strings.HasPrefix(t.Branch, "-") || t.Branch == "HEAD" || t.Branch == "@" {
		return t, BadTarget.Errorf("Git allows no branch named %q; give a name such as fix-parser", t.Branch)
	} else if err != nil {
		return t, err
	}
	repo, err := h.repo()
	if err != nil {
		return t, err
	} else if repo.Commit(heads+t.Branch) != "" {
		return t, TargetExists.Errorf("the branch %s exists already; name a new one, or switch to it and choose the checkout", t.Branch)
	}
	if t.Kind == Worktree {
		if t.Path, err = h.place(cmp.Or(asked.Path, t.Path+"-"+strings.ReplaceAll(t.Branch, "/", "-")), repo); err == nil {
			err = h.rulesCommitted(ctx)
		}
	}
	return t, err
}

// place returns the canonical path for a new worktree.
func (h *Record) place(path string, repo *gitrepo.Repo) (string, error) {
	if !filepath.IsAbs(path) {
		path = h.setting.Workspace.Dir + "/" + path
	}
	path, _, err := linkpath.Resolve(path)
	if err != nil {
		return "", BadTarget.Errorf("resolve the worktree's path: %w; name another", err)
	}
	outer := append(h.setting.Home.Dirs(), h.setting.Workspace.Root, repo.Common)
	if slices.ContainsFunc(outer, func(dir string) bool { return linkpath.Within(dir, path) }) || strings.ContainsAny(path, "\r\n") {
		return "", BadTarget.Errorf("a worktree cannot be at %q; name a path of one line outside the workspace, its Git directory and Cordon's home", path)
	} else if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return "", TargetExists.Errorf("%s is taken; name a path for the worktree that does not exist yet", path)
	}
	return path, nil
}

func (h *Record) repo() (*gitrepo.Repo, error) {
	root := h.setting.Workspace.Root
	layout, err := gitrepo.Discover(root, h.setting.Home.WorkspaceCache(root))
	if err != nil {
		return nil, err
	} else if len(layout.Repos) == 0 {
		return nil, TargetUnready.Errorf("%s is no longer a Git repository; put it back, or start a new dispatch", root)
	}
	return layout.Repos[0], nil
}

func (h *Record) ready() error {
	if t := h.Info().Target; !t.Ready || t.Kind == Worktree && h.target == h.source {
		return TargetUnready.Errorf("the %s %s is not prepared; run `cordon dispatch resume`", t.Kind, t.Branch)
	}
	return nil
}

// Prepare makes the target, or finishes one that was cut off, and returns the Runner that works there.
// For a worktree it calls at once, for a Runner that the caller closes. A nil at refuses worktrees.
// It removes nothing, whatever fails.
func (h *Record) Prepare(ctx context.Context, at func(root string) *runner.Runner) (*runner.Runner, error) {
	h.looking.Lock()
	defer h.looking.Unlock()
	var err error
	switch t := h.Info().Target; {
	case t.Kind == Worktree && at == nil:
		err = BadTarget.Errorf("only `cordon dispatch` can work in a worktree; choose another target")
	case t.Kind == Worktree && h.target == h.source:
		err = h.worktree(ctx, t, at)
	case !t.Ready:
		err = h.branch(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	return h.target, nil
}

func (h *Record) branch(ctx context.Context, t Target) error {
	now, err := h.observe(ctx)
	if err != nil {
		return err
	}
	if now.Ref != heads+t.Branch {
		if now, err = h.look(ctx, "prepare"); err != nil {
			return err
		} else if err := h.makeBranch(ctx, t.Branch, now.Commit); err != nil {
			return err
		}
		// The commit is the same, so no file changes.
		if _, err := h.git(ctx, h.source, "symbolic-ref", "-m", "checkout: moving from "+branchName(now.Ref)+" to "+t.Branch, "HEAD", heads+t.Branch); err != nil {
			return TargetUnready.Errorf("switch to the new branch %s: %w; mend that, and resume", t.Branch, err)
		}
	}
	want := h.approved.Seen
	want.Ref = heads + t.Branch
	return h.finish(want)
}

func (h *Record) finish(want view) error {
	return h.approve(baseline{Seen: want}, func(i *Info) {
		i.Target.Ready = true
		i.decide("prepare", Passed, want, nil)
	})
}

// makeBranch moves no branch. One that is at the commit already is that of an earlier try.
func (h *Record) makeBranch(ctx context.Context, name, commit string) error {
	repo, err := h.repo()
	if err != nil {
		return err
	} else if at := repo.Commit(heads + name); at == commit {
		return nil
	} else if at != "" {
		return TargetExists.Errorf("the branch %s has appeared, and is not at %s; rename it and resume, or start a new dispatch", name, commitName(commit))
	}
	if _, err := h.git(ctx, h.source, "branch", "--no-track", name, commit); err != nil {
		return TargetUnready.Errorf("make the branch %s: %w; mend that and resume, or start a new dispatch", name, err)
	}
	return nil
}

var errGitFailed = errors.New("git failed")

// git runs a Git step without hooks, which could change what the gate has just seen.
func (h *Record) git(ctx context.Context, r *runner.Runner, args ...string) (string, error) {
	var out, complaint strings.Builder
	receipt, err := r.Run(ctx, runner.Step{
		Args: append([]string{"git", "-c", "core.hooksPath=" + os.DevNull}, args...),
		Dir:  ".", Session: h.Info().Session, Stdout: &out, Stderr: &complaint,
	})
	if err == nil && receipt.Outcome != journal.Succeeded {
		err = fmt.Errorf("%w: %s", errGitFailed, termtext.Line(cmp.Or(strings.TrimSpace(complaint.String()), string(receipt.Outcome))))
	}
	return out.String(), err
}
