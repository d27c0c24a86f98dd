package handoff

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"cordon/internal/journal"
	"cordon/internal/skills"
	"cordon/internal/termtext"
	"cordon/internal/workspace"
	"cordon/policy"
	"cordon/runner"
)

// worktree makes or finishes the worktree, and turns the gate to it.
func (h *Record) worktree(ctx context.Context, t Target, at func(root string) *runner.Runner) error {
	repo, err := h.repo()
	if err != nil {
		return err
	}
	name := "cordon-" + h.id
	if !t.Filled {
		if _, err := h.look(ctx, "prepare"); err != nil {
			return err
		} else if err := h.makeBranch(ctx, t.Branch, t.Base); err != nil {
			return err
		}
		op := runner.HostOperation{Kind: "worktree", Args: []string{t.Path, t.Branch}, Facts: journal.Facts{Session: h.Info().Session}}
		if _, err := h.source.Perform(ctx, h.setting, op, func(*journal.Record) error { return repo.AddWorktree(name, t.Path, heads+t.Branch) }); err != nil {
			return TargetUnready.Errorf("make the worktree %s: %w; mend that, and resume. The branch %s stays", t.Path, err, t.Branch)
		} else if err := h.inheritImage(t.Path); err != nil {
			return err
		}
	} else if !repo.HasWorktree(name, t.Path) {
		return TargetUnready.Errorf("the worktree %s is gone, or no longer this repository's; put it back, or start a new dispatch", t.Path)
	}
	r := at(t.Path)
	if !t.Filled {
		if err := h.fill(ctx, r, t.Path); err != nil {
			return TargetUnready.Errorf("check out the worktree %s: %w; mend that, and resume. It stays as it is", t.Path, err)
		} else if err := h.update(func(s *stored) error { s.Target.Filled = true; return nil }); err != nil {
			return err
		}
	}
	if !t.Ready {
		if err := h.inheritTrust(t.Path); err != nil {
			return err
		} else if err := skills.StoreOf(h.setting).Lend(ctx, t.Path); err != nil {
			return err
		}
	}
	if r, err = r.Renew(); err != nil {
		return err
	}
	if h.target, h.verdict = r, nil; t.Ready {
		return nil
	}
	want, err := h.observe(ctx)
	if err == nil {
		old := h.approved.Seen
		want.Ref, want.Commit, want.Documents = heads+t.Branch, t.Base, old.Documents
		err = h.finish(want)
	}
	if err != nil {
		h.target = h.source
	}
	return err
}

// fill checks out the files, and overwrites none that an earlier try, or the user, left different.
func (h *Record) fill(ctx context.Context, r *runner.Runner, root string) error {
	entries, err := os.ReadDir(root)
	if err != nil {
		return err
	}
	if len(entries) > 1 {
		if _, err := h.git(ctx, r, "reset", "--quiet"); err != nil {
			return err
		}
		out, err := h.git(ctx, r, "diff", "--name-only", "-z", "--diff-filter=d")
		if err != nil {
			return err
		} else if out != "" {
			return fmt.Errorf("these differ from the commit, so remove or restore them: %s", termtext.List(strings.Split(strings.TrimSuffix(out, "\x00"), "\x00")))
		}
	}
	_, err = h.git(ctx, r, "reset", "--quiet", "--hard")
	return err
}

// rulesCommitted foresees the usual refusal of inheritTrust, while nothing has been made.
func (h *Record) rulesCommitted(ctx context.Context) error {
	project := h.setting.Policy.Project
	if !project.RulesApply || len(project.Files) == 0 {
		return nil
	}
	args := []string{"--literal-pathspecs", "status", "--porcelain", "--ignored", "--untracked-files=all", "--"}
	for _, f := range project.Files {
		args = append(args, ".cordon/"+f.Name)
	}
	out, err := h.git(ctx, h.source, args...)
	if err == nil && out != "" {
		return BadTarget.Errorf("a worktree would lack the project's rules and checks, since .cordon/ is not committed as it is; commit it, or choose a branch")
	}
	return err
}

// inheritImage also drops what was decided for an earlier workspace at that path.
func (h *Record) inheritImage(root string) error {
	from, err := workspace.Load(h.setting.Home, h.setting.Workspace.Root) // a first step has pinned one by now
	if err != nil {
		return err
	}
	return workspace.Update(h.setting.Home, root, func(s *workspace.State) error {
		s.Image, s.AutoImage, s.Versions, s.Trusted, s.TrustedRules = from.Image, from.AutoImage, from.Versions, "", ""
		return nil
	})
}

// inheritTrust grants the worktree the very bytes that are trusted in the workspace. It refuses
// a worktree that lacks them, whose steps would escape the project's rules.
func (h *Record) inheritTrust(root string) error {
	from := h.setting.Policy.Project
	if !from.RulesApply {
		return nil
	}
	to, err := policy.ReadProject(root)
	if err != nil {
		return TargetUnready.Errorf("%w", err)
	}
	if !slices.EqualFunc(from.Files, to.Files, func(a, b policy.ProjectFile) bool { return a.Name == b.Name && bytes.Equal(a.Content, b.Content) }) {
		return TargetUnready.Errorf("the worktree %s lacks the project's rules and checks, since .cordon/ is not committed as it is; "+
			"copy that folder there and resume, or commit it and start a new dispatch", root)
	}
	return workspace.Update(h.setting.Home, root, func(s *workspace.State) error {
		// Where only the rules are trusted, so it is here.
		if s.Trusted, s.TrustedRules = to.RulesDigest, to.RulesDigest; from.State == policy.ProjectTrusted {
			s.Trusted = to.Digest
		}
		return nil
	})
}
