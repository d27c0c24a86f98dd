package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/policy"
)

var (
	imageA = "sha256:" + strings.Repeat("a", 64)
	imageB = "sha256:" + strings.Repeat("b", 64)
	imageC = "sha256:" + strings.Repeat("c", 64)
)

// failer is what *testing.T and *rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// site is a machine in a temporary directory.
type site struct {
	policy.Sources
	t    failer
	root string
}

func newSite(t testing.TB) *site {
	t.Helper()
	return siteIn(t, t.TempDir())
}

func siteIn(t failer, dir string) *site {
	t.Helper()
	root, err := filepath.EvalSymlinks(dir)
	must(t, err)
	s := &site{t: t, root: root}
	s.Sources = policy.Sources{
		ManagedDir: s.path("etc"), UserFile: s.path("home/config.toml"), Workspace: s.path("work"),
		MachineMemoryMB: 8192, MachineCPUs: 4,
	}
	must(t, os.MkdirAll(s.Workspace, 0o755))
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.root, name) }

func (s *site) write(name, text string) *site {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	must(s.t, os.WriteFile(s.path(name), []byte(text), 0o644))
	return s
}

func (s *site) link(name, target string) *site {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	must(s.t, os.Symlink(s.path(target), s.path(name)))
	return s
}

// managed writes etc/policy.d/0.toml, 1.toml and so on.
func (s *site) managed(texts ...string) *site {
	for i, text := range texts {
		s.write(fmt.Sprintf("etc/policy.d/%d.toml", i), text)
	}
	return s
}

func (s *site) user(text string) *site    { return s.write("home/config.toml", text) }
func (s *site) project(text string) *site { return s.write("work/.cordon/policy.toml", text) }

func (s *site) trust() *site {
	s.t.Helper()
	project, err := policy.ReadProject(s.Workspace)
	must(s.t, err)
	s.TrustedDigest, s.TrustedRules = project.Digest, project.RulesDigest
	return s
}

func (s *site) load() *policy.Policy {
	s.t.Helper()
	p, err := policy.Load(s.Sources)
	must(s.t, err)
	return p
}

// refused asserts that Load gives no policy and an error with each of the parts.
func (s *site) refused(parts ...string) {
	s.t.Helper()
	p, err := policy.Load(s.Sources)
	if err == nil || p != nil {
		s.t.Fatalf("Load returned a policy; want an error with %q", parts)
	}
	mentions(s.t, err.Error(), parts...)
}

func mentions(t failer, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q\nlacks %q", text, part)
		}
	}
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// equal compares printed forms, so that a table can spell any value as text.
func equal(t failer, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s is %v; want %v", what, got, want)
	}
}

func rule(decision, words string) string {
	return fmt.Sprintf("[[commands]]\nmatch = [\"%s\"]\ndecision = %q\n", strings.ReplaceAll(words, " ", `", "`), decision)
}
