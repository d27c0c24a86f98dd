package handoff

import (
	"errors"
	"path/filepath"

	"cordon/internal/journal"
	"cordon/internal/reason"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
	"cordon/runner"
)

const denyMkdir = `mkdir -p .cordon; printf '[[commands]]\nmatch = ["mkdir"]\ndecision = "deny"\n' > .cordon/policy.toml; `

func (s *site) prepare(h *Record) error {
	_, err := h.Prepare(s.Context(), s.at)
	return err
}

func testBadTargets(s *site) {
	s.sh(denyMkdir + "git branch packed; git pack-refs --all; mkdir ../taken; ln -s \"$PWD\" ../link")
	s.trust()
	for target, code := range map[Target]reason.Code{
		{}:                               BadTarget,
		{Kind: Checkout, Branch: "x"}:    BadTarget,
		{Kind: Branch}:                   BadTarget,
		{Kind: Branch, Branch: "../x"}:   BadTarget,
		{Kind: Branch, Branch: "-f"}:     BadTarget,
		{Kind: Branch, Branch: "packed"}: TargetExists,
		{Kind: Worktree, Branch: "x"}:    BadTarget, // the rules are not committed
		{Kind: Worktree, Branch: "x", Path: "../taken"}: TargetExists,
	} {
		_, err := Create(s.Context(), s.runner(), Spec{Target: target})
		s.refused(err, code)
	}
	for _, path := range []string{"inside", "../link/inside", s.home.Data + "/x"} {
		_, err := Create(s.Context(), s.runner(), Spec{Target: Target{Kind: Worktree, Branch: "x", Path: path}})
		fixture.Fails(s, err, "cannot be at")
	}
	if infos, err := List(s.runner()); err != nil || len(infos) > 0 {
		s.Errorf("refusals left %v, %v", infos, err)
	}
}

func testBranch(s *site) {
	s.sh("echo mine > b; echo staged > c; git add c")
	h := s.create(Spec{Target: Target{Kind: Branch, Branch: "fix/解析"}})
	s.refused(h.Gate(s.Context()), TargetUnready)
	s.sh("git branch fix/解析 $(git commit-tree -m other HEAD^{tree})")
	s.refused(s.prepare(h), TargetExists)
	s.prints("git branch --show-current", "main")
	s.sh("git branch -D fix/解析")
	must(s, errors.Join(s.prepare(h), h.Gate(s.Context())))
	s.prints("git status --porcelain --branch", "## fix/解析\n M b\nA  c")
	s.sh("git checkout -q -")
	h = s.reopen(h)
	s.refused(errors.Join(s.prepare(h), h.Gate(s.Context())), TargetUnready)

	for _, cutOff := range []string{"git branch half", "git checkout -qb half"} {
		h = s.create(Spec{Target: Target{Kind: Branch, Branch: "half"}})
		s.sh(cutOff)
		h = s.reopen(h)
		must(s, errors.Join(s.prepare(h), h.Gate(s.Context())))
		s.prints("git branch --show-current; git checkout -q main; git branch -qD half", "half")
	}
}

func testWorktree(s *site) {
	s.sh(denyMkdir + "echo x > Makefile; echo x > .envrc; echo KEY=1 > .env; git add .; git commit -qm rules; echo mine > b; echo plan > plan.md")
	s.trust()
	h := s.create(Spec{Target: Target{Kind: Worktree, Branch: "fix/it"}, Documents: []string{"plan.md"}})
	_, err := h.Prepare(s.Context(), nil)
	s.refused(err, BadTarget)
	must(s, s.prepare(h))
	tree := &site{s.T, s.home, s.root + "-fix-it"}
	tree.prints("git fsck --no-dangling; git worktree prune -v; git worktree repair; git status --porcelain --branch; cat b", "## fix/it\ntwo")

	h = s.reopen(h)
	s.refused(h.Gate(s.Context()), TargetUnready)
	r, err := h.Prepare(s.Context(), s.at)
	must(s, err)
	if receipt, _ := r.Run(s.Context(), runner.Step{Args: []string{"mkdir", "x"}}); receipt.Outcome != journal.Denied {
		s.Errorf("the project's rule is lost: %s", receipt.Outcome)
	}
	if setting, _ := r.Setting(); setting.State.Image != h.setting.State.Image || setting.Policy.Project.State != policy.ProjectTrusted {
		s.Errorf("the worktree has %+v", setting.State)
	}

	s.sh("echo more >> b") // the user works on
	m, apply := s.work(h, "echo new > src/a")
	applied, err := h.Advance(s.Context(), m, apply)
	must(s, err)
	m, commit := s.commit(h, applied.Paths)
	_, err = h.Advance(s.Context(), m, commit)
	must(s, errors.Join(err, h.Gate(s.Context())))
	s.prints("git branch --show-current; cat src/a; git show fix/it:src/a", "main\none\nnew")
	tree.sh("echo x > b")
	s.sh("echo other > plan.md")
	s.held(h.Gate(s.Context()), "document changed: plan.md", "file changed: b")

	s.sh("git worktree remove --force ../*-fix-it")
	s.refused(s.prepare(s.reopen(h)), TargetUnready)
}

func testHalfMadeWorktree(s *site) {
	h := s.create(Spec{Target: Target{Kind: Worktree, Branch: "half", Path: "../tree"}})
	s.sh("mkdir ../tree; echo mine > ../tree/b")
	s.refused(s.prepare(h), TargetUnready)
	s.prints("ls -A ../tree; rm ../tree/b; touch ../tree/.git", "b")

	repo, err := h.repo()
	must(s, errors.Join(err, repo.AddWorktree("cordon-"+h.id, filepath.Dir(s.root)+"/tree", heads+"half")))
	s.sh("echo mine > ../tree/b; cp spec.md ../tree")
	h = s.reopen(h)
	fixture.Fails(s, s.prepare(h), string(TargetUnready), "restore them: b;")
	s.prints("cat ../tree/b; rm ../tree/b", "mine")
	h = s.reopen(h)
	must(s, errors.Join(s.prepare(h), h.Gate(s.Context())))
	s.prints("cd ../tree; git status --porcelain; cat b src/a", "two\none")
}

func testWorktreeGainsNoTrust(s *site) {
	s.sh(denyMkdir + "echo > .cordon/more.toml; git add .; git commit -qm rules")
	h := s.create(Spec{Target: Target{Kind: Worktree, Branch: "untrusted"}})
	r, err := h.Prepare(s.Context(), s.at)
	must(s, err)
	if setting, _ := r.Setting(); setting.Policy.Project.State != policy.ProjectUntrusted {
		s.Errorf("the worktree is %s", setting.Policy.Project.State)
	}
	s.sh("rm .cordon/more.toml") // so the commit has a file that the user never trusted
	s.trust()
	fixture.Fails(s, s.prepare(s.create(Spec{Target: Target{Kind: Worktree, Branch: "other"}})), "lacks the project's rules")
}
