package handoff

import (
	"errors"
	"slices"
	"testing"

	"cordon/runner"
)

// work returns the apply of a stage in which the script ran.
func (s *site) work(h *Record, script string) (Move, func() error) {
	r := h.target
	id := s.step(r, runner.Step{Args: []string{"sh", "-ec", script}, Stage: runner.StageNew}).Stage
	saw, err := r.Sources(s.Context(), id)
	must(s, err)
	return Move{Name: "apply", Stage: id, Basis: h.Info().Basis, Saw: saw}, func() error {
		info, err := r.FindStage(s.Context(), id, true)
		if err == nil {
			_, err = r.ApplyStage(s.Context(), info, runner.Applying{})
		}
		return err
	}
}

func (s *site) commit(h *Record, paths []string) (Move, func() error) {
	return Move{Name: "commit", Paths: paths}, func() error {
		s.step(h.target, runner.Step{
			Args: append([]string{"sh", "-ec", `git add -- "$@"; git commit -qm work -- "$@"`, "sh"}, paths...),
			Git:  true, Trailers: []string{h.Trailer("commit")},
		})
		return nil
	}
}

// dies stops the coordinator right after do, before it can record anything.
func (s *site) dies(h *Record, m Move, do func() error) *Record {
	func() {
		defer func() { _ = recover() }()
		_, err := h.Advance(s.Context(), m, func() error { must(s, do()); panic("dead") })
		s.Fatalf("it did not begin: %v", err)
	}()
	return s.reopen(h)
}

func (s *site) never() error {
	s.Error("it was done, and should not have been")
	return nil
}

func testOwnMovesAreNoDrift(s *site) {
	s.sh("echo mine > mine; git add mine; echo x > old.log; echo x > kept.tmp")
	h := s.create(Spec{Documents: []string{"spec.md"}})
	m, apply := s.work(h, "rm -r src; echo new > src; chmod +x b; echo done > spec.md; echo '*.tmp' > .gitignore; echo x > built.tmp")
	h = s.dies(s.dies(h, m, func() error { return nil }), m, apply)
	applied, err := h.Advance(s.Context(), m, s.never)
	if must(s, err); !slices.Equal(applied.Paths, []string{".gitignore", "b", "spec.md", "src", "src/a"}) {
		s.Fatalf("it applied %q", applied.Paths)
	}
	must(s, h.Gate(s.Context()))

	m, commit := s.commit(h, applied.Paths)
	h = s.dies(h, m, commit)
	must(s, h.Gate(s.Context()))
	committed, err := s.reopen(h).Advance(s.Context(), m, s.never)
	must(s, err)
	s.prints("git rev-parse HEAD", committed.Commit)
	s.prints("git status --porcelain", "A  mine\n?? old.log")
}

func testOthersChangesStayDrift(s *site) {
	h := s.create(Spec{})
	m, apply := s.work(h, "echo new > b; echo new > c")
	h = s.dies(h, m, apply)
	s.sh("echo two > b; echo mine > mine")
	s.held(h.Gate(s.Context()), "file changed: b", "file added: mine")
	s.sh("echo new > b; rm mine")

	m, commit := s.commit(h, []string{"b", "c"})
	h = s.dies(h, m, func() error { return nil })
	s.sh("git add b c; git commit -qm 'the same, but by the user'")
	_, err := h.Advance(s.Context(), m, s.never)
	s.held(err, "HEAD")
	s.sh("git reset -q HEAD^")

	h = s.dies(h, m, commit)
	s.sh("git commit -q --allow-empty -m 'on top'")
	committed, err := h.Advance(s.Context(), m, s.never)
	must(s, err)
	s.prints("git rev-parse HEAD^", committed.Commit)
	s.held(h.Gate(s.Context()), "HEAD: "+committed.Commit[:12])
}

func testChecksCountForWhatTheySaw(s *site) {
	h := s.create(Spec{})
	m, _ := s.work(h, "echo new > b")
	s.sh("echo mine > src/a")
	_, err := h.Advance(s.Context(), m, s.never)
	must(s, h.Accept(s.drift(err, "file changed: src/a")))
	_, err = h.Advance(s.Context(), m, s.never)
	s.refused(err, CheckStale)

	m, apply := s.work(h, "echo new > b")
	s.step(h.target, runner.Step{Args: []string{"touch", "late"}, Stage: m.Stage})
	_, err = h.Advance(s.Context(), m, s.never)
	s.refused(err, CheckStale)

	s.step(h.target, runner.Step{Args: []string{"rm", "late"}, Stage: m.Stage})
	failure := errors.New("refused")
	if _, err := h.Advance(s.Context(), m, func() error { return failure }); !errors.Is(err, failure) || len(h.Info().Moves) > 0 {
		s.Fatalf("a failure gives %v", err)
	}
	_, err = h.Advance(s.Context(), m, apply)
	must(s, errors.Join(err, h.Gate(s.Context())))
	s.prints("cat b", "new")

	s.sh(`mkdir -p .git/hooks; printf '#!/bin/sh\necho formatted > b; git add b' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`)
	m, commit := s.commit(h, []string{"b"})
	committed, err := h.Advance(s.Context(), m, commit)
	s.held(err, "file changed: b")
	s.prints("git rev-parse HEAD", committed.Commit)
}

func testStagedCaller(s *site) {
	r := s.runner()
	id := s.step(r, runner.Step{Args: []string{"touch", "c"}, Stage: runner.StageNew}).Stage
	h := s.create(Spec{Stage: id})
	s.sh("echo mine > b")
	must(s, h.Gate(s.Context()))
	_, err := h.Advance(s.Context(), Move{Name: "apply", Stage: id}, s.never)
	s.refused(err, BadTarget)
	s.step(r, runner.Step{Args: []string{"rm", "c"}, Stage: id})
	s.held(h.Gate(s.Context()), "file removed: c")
}

func TestInBoxes(t *testing.T) {
	newSite := withBoxes(t)
	for name, test := range map[string]func(*site){
		"own moves": testOwnMovesAreNoDrift, "others' changes": testOthersChangesStayDrift, "checks": testChecksCountForWhatTheySaw,
		"staged caller": testStagedCaller, "bad targets": testBadTargets, "branch": testBranch, "worktree": testWorktree,
		"half a worktree": testHalfMadeWorktree, "untrusted worktree": testWorktreeGainsNoTrust,
	} {
		t.Run(name, func(t *testing.T) { test(newSite(t)) })
	}
}
