package handoff

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/reason"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/workspace"
	"cordon/policy"
	"cordon/runner"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/cordon-init")) }

func TestAsOrdinaryUser(t *testing.T) { testenv.RepeatAsOrdinaryUser(t) }

var must = fixture.Must

// site is a repository with one commit, and a home.
type site struct {
	*testing.T
	home home.Home
	root string
}

func newSite(t *testing.T) *site {
	dir := testenv.TempDir(t)
	t.Setenv("HOME", dir+"/user")
	t.Setenv("CORDON_POLICY", "")
	h, err := home.At(dir + "/home")
	must(t, errors.Join(err, h.Create()))
	return (&site{home: h}).another(t)
}

// another is a new repository with the same home.
func (s *site) another(t *testing.T) *site {
	next := &site{t, s.home, testenv.TempDir(t) + "/my project"}
	must(t, os.Mkdir(next.root, 0o755))
	next.sh(`git init -qb main; git config user.name A; git config user.email a@example.invalid
		mkdir src; echo one > src/a; echo two > b; echo spec > spec.md; echo '*.log' > .gitignore; git add .; git commit -qm first`)
	return next
}

// withBoxes returns a maker of sites that share one image, which each has pinned.
func withBoxes(t *testing.T) func(*testing.T) *site {
	testenv.NeedNamespaces(t)
	first := newSite(t)
	first.step(first.runner(), runner.Step{Args: []string{"true"}})
	state, err := workspace.Load(first.home, first.root)
	must(t, err)
	return func(t *testing.T) *site {
		s := first.another(t)
		must(t, workspace.Update(s.home, s.root, func(s *workspace.State) error { s.Image = state.AutoImage; return nil }))
		return s
	}
}

// sh runs on the host, as the user would.
func (s *site) sh(script string) string {
	s.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = s.root
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *site) prints(script, want string) {
	s.Helper()
	if got := s.sh(script); got != want {
		s.Fatalf("%s prints %q, not %q", script, got, want)
	}
}

func (s *site) at(root string) *runner.Runner {
	r := runner.New(runner.Config{Init: filepath.Join(testenv.Bin(), "cordon-init"), Home: s.home.Data, Dir: root, Builder: fixture.Builder{}})
	s.Cleanup(func() { _ = r.Close() })
	return r
}

func (s *site) runner() *runner.Runner { return s.at(s.root) }

func (s *site) step(r *runner.Runner, step runner.Step) runner.Receipt {
	s.Helper()
	var out strings.Builder
	step.Stdout, step.Stderr = &out, &out
	receipt, err := r.Run(s.Context(), step)
	if err != nil || receipt.Outcome != journal.Succeeded {
		s.Fatalf("%q: %v\n%s", step.Args, err, &out)
	}
	return receipt
}

func (s *site) configure(text string) {
	must(s, os.WriteFile(s.home.ConfigFile(), []byte(text), 0o600))
}

func (s *site) trust() {
	p, err := policy.ReadProject(s.root)
	must(s, errors.Join(err, workspace.Update(s.home, s.root, func(s *workspace.State) error {
		s.Trusted, s.TrustedRules = p.Digest, p.RulesDigest
		return nil
	})))
}

func (s *site) create(spec Spec) *Record {
	s.Helper()
	if spec.Target.Kind == "" {
		spec.Target.Kind = Checkout
	}
	h, err := Create(s.Context(), s.runner(), spec)
	must(s, err)
	s.Cleanup(func() { _ = h.Close() })
	return h
}

// reopen is a crash and a resume, since Close writes nothing.
func (s *site) reopen(h *Record) *Record {
	s.Helper()
	_ = h.Close()
	h, err := Open(s.Context(), s.runner(), h.id)
	must(s, err)
	s.Cleanup(func() { _ = h.Close() })
	return h
}

func (s *site) refused(err error, code reason.Code) {
	s.Helper()
	if reason.Of(err) != code {
		s.Fatalf("want %s, got %v", code, err)
	}
}

func (s *site) held(err error, want ...string) { s.Helper(); _ = s.drift(err, want...) }

// drift checks that exactly this has moved. A line is matched by its start.
func (s *site) drift(err error, want ...string) *Drift {
	s.Helper()
	s.refused(err, Drifted)
	d, _ := errors.AsType[*Drift](err)
	if !slices.EqualFunc(d.Moved, want, strings.HasPrefix) {
		s.Fatalf("moved: %q, not %q", d.Moved, want)
	}
	return d
}
