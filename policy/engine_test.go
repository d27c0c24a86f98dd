package policy_test

import (
	"fmt"
	"runtime"
	"testing"

	"cordon/policy"
)

func defaultEngine() string {
	if runtime.GOOS == "darwin" {
		return "docker"
	}
	return "native"
}

func engineLaws() map[string]law {
	type P = *policy.Policy
	return map[string]law{
		"execution.runtime":        oneOf(func(p P, v string) bool { return p.Execution.Runtime == v }, "runsc", "/no-such/runc"),
		"execution.socket":         oneOf(func(p P, v string) bool { return p.Execution.Socket == v && p.Execution.DockerContext == "" }, "", "/no-such/a.sock"),
		"execution.docker_context": oneOf(func(p P, v string) bool { return p.Execution.DockerContext == v && p.Execution.Socket == "" }, "", "colima"),
		"execution.selinux_label":  oneOf(func(p P, v string) bool { return p.Execution.SELinuxLabel == v }, "", "disable"),
		"execution.allow_build":    oneOf(func(p P, v bool) bool { return v || !p.Execution.AllowBuild }, false, true),
	}
}

func TestEngineKeys(t *testing.T) {
	t.Setenv("HOME", "/no-such/home")
	const none = "none" // no managed file at all
	fixed := fmt.Sprintf("image = %q\n", imageA)
	for _, c := range []struct{ managed, user, key, value, note string }{
		{none, `runtime = "/no-such//runsc-1"`, "runtime", "/no-such/runsc-1", ""},
		{`runtime = "runsc"`, `runtime = "runc"`, "runtime", "runsc", "lowered from runc"},
		{none, `socket = "unix:///no-such//d.sock"`, "socket", "/no-such/d.sock", ""},
		{`socket = "~/d.sock"`, `socket = "unix:///no-such/home/d.sock"`, "socket", "/no-such/home/d.sock", ""},
		{`socket = "/no-such/d.sock"`, `docker_context = "mine"`, "docker_context", "", "lowered from mine"},
		{`docker_context = "fleet"`, `socket = "/no-such/d.sock"`, "socket", "", "lowered from /no-such/d.sock"},
		{"", "socket = ''\ndocker_context = 'desktop-linux'", "docker_context", "desktop-linux", ""},
		{none, `selinux_label = "type:my_box.process"`, "selinux_label", "type:my_box.process", ""},
		{"", `selinux_label = "disable"`, "selinux_label", "", "lowered from disable"},
		{`selinux_label = "type:a_t"`, `selinux_label = "disable"`, "selinux_label", "type:a_t", "lowered from disable"},
		{"", fixed, "allow_build", "true", ""},
		{fixed, "", "allow_build", "false", "implied"},
		{fmt.Sprintf("allowed_images = [%q]", imageA), "allow_build = true", "allow_build", "false", "lowered from true"},
		{fixed + "allow_build = true", "", "allow_build", "true", ""},
		{"allow_build = true", "allow_build = false", "allow_build", "false", ""},
	} {
		s := newSite(t).user("[execution]\n" + c.user)
		if c.managed != none {
			s.managed("[execution]\n" + c.managed)
		}
		got := s.load().Setting("execution." + c.key)
		equal(t, c.managed+" over "+c.user, []any{got.Value, got.Note == ""}, []any{c.value, c.note == ""})
		mentions(t, got.Note, c.note)
	}
}

func TestBadEngineValues(t *testing.T) {
	for key, values := range map[string][]string{
		"engine":         {`[]`},
		"runtime":        {`""`, `"crun"`, `"bin/runc"`, `"runc2"`, `"/runc/sh"`, `"/runc/.."`, `"/runc\n"`, `1`},
		"socket":         {`"d.sock"`, `"unix://"`, `"unix://d.sock"`, `"~x/d"`, `"/a\n"`, `true`},
		"docker_context": {`"../x"`, `"-x"`, `"a b"`, `1`},
		"selinux_label":  {`"type:"`, `"type:a:b"`, `"type:a,b"`, `"type:1"`, `"level:s0"`, `"spc_t"`, `false`},
		"allow_build":    {`"no"`},
	} {
		for _, value := range values {
			newSite(t).user("execution."+key+" = "+value).refused("config.toml:1: execution."+key, "write")
			newSite(t).project("execution." + key + " = " + value).trust().refused("a project may only")
		}
	}
	for _, address := range []string{"tcp://a.test:2375", "ssh://me@a.test", "npipe:////./pipe/d"} {
		newSite(t).user(fmt.Sprintf("execution.socket = %q", address)).refused("only local Unix sockets")
	}
	newSite(t).user(`execution.engine = "host"`).refused(`write mode = "host"`)
	newSite(t).user("[execution]\nsocket = '/a'\ndocker_context = 'b'").refused("config.toml:3", "remove one")
	newSite(t).managed("execution.socket = '/a'", "execution.docker_context = 'b'").refused("contradict", "0.toml", "1.toml")
}

func TestStepCannotReplaceTheEngine(t *testing.T) {
	s := newSite(t).link("work/out", "tools").link("in", "work/bin").link("loop", "loop")
	for _, key := range []string{"runtime", "socket"} {
		set := func(dir string) *site { return s.user(fmt.Sprintf("execution.%s = %q", key, s.path(dir+"/runc"))) }
		for _, dir := range []string{"work", "work/out", "in"} {
			set(dir).refused("config.toml", key, "inside the workspace")
		}
		set("loop").refused(key, "resolve")
		equal(t, key, set("workshop").load().Setting("execution."+key).Value, s.path("workshop/runc"))
	}
}

func TestNamedPolicyCannotLiftImpliedEngineCeilings(t *testing.T) {
	s := newSite(t).managed(fmt.Sprintf("[execution]\nimage = %q\nsocket = ''", imageA))
	s.ManagedFile = s.path("own.toml")
	equal(t, "allow_build", s.write("own.toml", "execution.allow_build = true").load().Execution.AllowBuild, false)
	s.write("own.toml", "execution.selinux_label = 'disable'").refused("contradict")
	s.write("own.toml", "execution.docker_context = 'mine'").refused("contradict")
}

func TestHostMode(t *testing.T) {
	for _, c := range []struct{ user, flag, want string }{
		{"execution.engine = 'oci'", "host", "[host host host flag]"},
		{"execution.mode = 'host'\nexecution.engine = 'oci'", "", "[host host host user]"},
		{"execution.mode = 'host'\nnetwork.mode = 'local-only'", "oci", "[container oci oci flag]"},
	} {
		s := newSite(t).user(c.user)
		s.Flags.Engine = c.flag
		p := s.load()
		shown := p.Setting("execution.engine")
		equal(t, c.user+" with "+c.flag, []any{p.Execution.Mode, p.Execution.Engine, shown.Value, shown.Layer}, c.want)
	}
	s := newSite(t).user("network.mode = 'allowlist'")
	s.Flags.Engine = "host"
	s.refused("--engine host is not allowed", "allowlist", "config.toml")
	for _, text := range []string{"", "execution.mode = 'host'"} {
		s.user("").managed(text).refused("--engine host is not allowed", "0.toml")
	}
}
