package policy_test

import (
	"strings"
	"syscall"
	"testing"
)

func TestEveryManagedFileApplies(t *testing.T) {
	s := newSite(t).write("etc/policy.toml", "execution.pids = 7").managed("execution.cpus = 1").
		write("etc/policy.d/README", "not TOML").link("etc/policy.d/.#0.toml", "editor-lock").
		write("launcher.toml", "execution.memory_mb = 64").link("current.toml", "launcher.toml")
	s.ManagedFile = s.path("current.toml")
	p := s.load()
	equal(t, "limits", []any{p.Managed(), p.Execution.Pids, p.Execution.CPUs, p.Execution.MemoryMB}, "[true 7 1 64]")
}

func TestUnusableFilesStopEverything(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(s *site)
		want    string
	}{
		"relative":           {func(s *site) { s.ManagedFile = "policy.toml" }, "absolute"},
		"missing":            {func(s *site) { s.ManagedFile = s.path("gone.toml") }, "CORDON_POLICY"},
		"malformed":          {func(s *site) { s.managed("", "[") }, "1.toml:1"},
		"dangling file":      {func(s *site) { s.link("etc/policy.toml", "gone") }, "leads nowhere"},
		"dangling drop-in":   {func(s *site) { s.link("etc/policy.d/a.toml", "gone") }, "leads nowhere"},
		"dangling policy.d":  {func(s *site) { s.link("etc/policy.d", "gone") }, "leads nowhere"},
		"dangling directory": {func(s *site) { s.link("etc", "gone") }, "leads nowhere"},
		"dangling user file": {func(s *site) { s.link("home/config.toml", "gone") }, "leads nowhere"},
		"link loop":          {func(s *site) { s.link("etc", "etc") }, "symbolic links"},
		"file for directory": {func(s *site) { s.write("etc/policy.d", "") }, "not a directory"},
		"directory for file": {func(s *site) { s.write("etc/policy.toml/x", "") }, "not a regular file"},
		"too large":          {func(s *site) { s.managed(strings.Repeat("#", 256<<10+1)) }, "256 KiB"},
		"FIFO": {func(s *site) {
			s.ManagedFile = s.path("fifo")
			must(s.t, syscall.Mkfifo(s.ManagedFile, 0o600))
		}, "not a regular file"},
		"in the workspace":        {func(s *site) { s.write("work/p.toml", "").ManagedFile = s.path("work/p.toml") }, "inside the workspace"},
		"linked to the workspace": {func(s *site) { s.write("work/p.toml", "").link("etc/policy.toml", "work/p.toml") }, "inside the workspace"},
		"through the workspace": {func(s *site) {
			s.write("safe/p.toml", "").link("work/hop", "safe").link("etc/policy.toml", "work/hop/p.toml")
		}, "inside the workspace"},
		"creatable by a step":        {func(s *site) { s.ManagedDir = s.path("work/etc") }, "inside the workspace"},
		"user file in the workspace": {func(s *site) { s.write("work/c.toml", "").link("home/config.toml", "work/c.toml") }, "inside the workspace"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c.prepare(s)
			s.refused(c.want)
		})
	}
}
