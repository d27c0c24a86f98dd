package policy_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"cordon/policy"
)

func TestProjectAppliesOnlyWhileTrusted(t *testing.T) {
	s := newSite(t)
	check := func(state policy.ProjectState, verdict policy.Verdict) {
		t.Helper()
		p := s.load()
		equal(t, "state", p.Project.State, state)
		equal(t, "verdict", p.Decide([]string{"curl"}).Verdict, verdict)
	}
	s.write("work/.cordon/notes.md", "")
	check(policy.ProjectAbsent, policy.Allow)
	s.project(rule("deny", "curl"))
	check(policy.ProjectUntrusted, policy.Allow)
	s.trust()
	check(policy.ProjectTrusted, policy.Deny)
	s.write("work/.cordon/verifiers.toml", "[unit]\ncommand = 'make'")
	check(policy.ProjectChanged, policy.Deny)
	s.project(rule("deny", "curl") + "\n# more")
	check(policy.ProjectChanged, policy.Allow)
	s.trust()
	check(policy.ProjectTrusted, policy.Deny)
	s.managed("allow_project_config = false").user("allow_project_config = true")
	check(policy.ProjectForbidden, policy.Allow)
}

func TestRulesOutliveTheCatalog(t *testing.T) {
	const catalog = "work/.cordon/verifiers.toml"
	for name, replace := range map[string]func(s *site){
		"edited":    func(s *site) { s.write(catalog, "# other") },
		"removed":   func(*site) {},
		"too large": func(s *site) { s.write(catalog, strings.Repeat("#", 256<<10+1)) },
		"link":      func(s *site) { s.link(catalog, "nowhere") },
		"directory": func(s *site) { s.write(catalog+"/x", "") },
		"FIFO":      func(s *site) { must(s.t, syscall.Mkfifo(s.path(catalog), 0o600)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t).project(rule("deny", "curl")).write(catalog, "# granted")
			for i := range 31 { // with these, the rules are at their limit
				s.write(fmt.Sprint("work/.cordon/", i, ".toml"), "")
			}
			must(t, os.Remove(s.trust().path(catalog)))
			replace(s)
			p := s.load()
			equal(t, "state", p.Project.State, policy.ProjectChanged)
			equal(t, "verdict", p.Decide([]string{"curl"}).Verdict, policy.Deny)
			equal(t, "verdict where projects are forbidden", s.user("allow_project_config = false").load().Decide([]string{"curl"}).Verdict, policy.Allow)
		})
	}
}

func TestProjectDigestBindsPlaceNamesAndBytes(t *testing.T) {
	s := newSite(t)
	seen := map[string]bool{}
	changed := func(what string) {
		t.Helper()
		if s.trust(); seen[s.TrustedDigest] {
			t.Errorf("the digest ignores %s", what)
		}
		seen[s.TrustedDigest] = true
	}
	s.project("# a")
	changed("a first file")
	s.project("# b")
	changed("content")
	must(t, os.Rename(s.path("work/.cordon/policy.toml"), s.path("work/.cordon/rules.toml")))
	changed("names")
	s.project("")
	changed("an empty file")
	must(t, os.Rename(s.Workspace, s.path("moved")))
	s.Workspace = s.path("moved")
	changed("the workspace")
}

func TestValidateChecksTheHashedBytes(t *testing.T) {
	s := newSite(t).project("not TOML")
	project, err := policy.ReadProject(s.Workspace)
	must(t, err)
	equal(t, "state", s.load().Project.State, policy.ProjectUntrusted)
	s.trust().refused("policy.toml:1")
	s.project("")
	mentions(t, fmt.Sprint(project.Validate()), ".cordon/policy.toml:1")
}

func TestProjectCannotGrantItselfAnything(t *testing.T) {
	for _, text := range []string{
		"execution.pids = 1", "network.mode = 'unrestricted'", "shield.mode = 'off'", "memory_access.write_global = true",
		"allowed_modes = ['full-auto']", "allow_project_config = true", "paths.visible = ['.env']",
	} {
		newSite(t).project("version = 1\n"+text).trust().refused("policy.toml:2", "a project may only")
	}
}

func TestOddProjectsAreJustUntrusted(t *testing.T) {
	many := func(n int, suffix string) func(*site) {
		return func(s *site) {
			for i := range n {
				s.write(fmt.Sprint("work/.cordon/", i, suffix), "")
			}
		}
	}
	for name, prepare := range map[string]func(s *site){
		"FIFO": func(s *site) { must(s.t, syscall.Mkfifo(s.project("").path("work/.cordon/a.toml"), 0o600)) },

		"FIFO for directory": func(s *site) { must(s.t, syscall.Mkfifo(s.path("work/.cordon"), 0o600)) },
		"directory for file": func(s *site) { s.write("work/.cordon/a.toml/x", "") },
		"linked file":        func(s *site) { s.write("secret", "").link("work/.cordon/a.toml", "secret") },
		"linked directory":   func(s *site) { s.write("work/other/a.toml", "").link("work/.cordon", "work/other") },
		"too large":          func(s *site) { s.project(strings.Repeat("#", 256<<10+1)) },
		"too many files":     many(33, ".toml"),
		"too many entries":   many(1025, ".txt"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			prepare(s)
			for _, s.TrustedDigest = range []string{"", imageA} {
				project := s.load().Project
				if project.State != policy.ProjectUntrusted || project.Digest != "" || project.Files != nil || project.Validate() == nil {
					t.Errorf("got %+v", project)
				}
			}
			if _, err := policy.ReadProject(s.Workspace); err == nil {
				t.Error("ReadProject gave no reason")
			}
		})
	}
}
