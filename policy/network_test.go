package policy_test

import (
	"strings"
	"testing"

	"cordon/policy"
)

func TestRegistriesHaveOneSpelling(t *testing.T) {
	p := newSite(t).managed(`network.npm_registries = ["HTTPS://A.test:443/npm/", "https://b.test/"]`).
		user(`network.npm_registries = ["https://b.test", "https://a.test/other", "https://a.test/npm"]`).load()
	equal(t, "registries", p.Registries.NPM, "[https://b.test https://a.test/npm]")
	equal(t, "defaults", []int{len(p.Registries.Go), len(p.Registries.Python)}, "[1 1]")
}

func TestBadRoutes(t *testing.T) {
	for text, want := range map[string]string{
		`proxy = "http://me:hunter2@a.test"`:              "credentials",
		`proxy = "socks5://a.test"`:                       "http or https",
		`ca_bundle = "ca.pem"`:                            "absolute",
		`go_registries = ["direct"]`:                      "http or https",
		`npm_registries = ["https://me:hunter2@a.test/"]`: "credentials",
	} {
		_, err := policy.Load(newSite(t).user("network." + text).Sources)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
	s := newSite(t)
	s.user("network.ca_bundle = '"+s.path("work/ca.pem")+"'").refused("CA bundle", "inside the workspace")
	newSite(t).managed(`network.proxy = "http://a.test"`, `network.proxy = ""`).refused("contradict", "network.proxy")
	newSite(t).project(`network.proxy = "http://a.test"`).trust().refused("a project may only")
}

func TestManagedRestrictionOpensNoPrivateOrigin(t *testing.T) {
	const grant = "network.private_origins = ['https://a.test']\n"
	const restricted = "network.mode = 'allowlist'\nnetwork.allowed_origins = ['https://a.test']\n"
	for managed, want := range map[string]int{"": 1, restricted: 0, restricted + grant: 1} {
		equal(t, managed, len(newSite(t).managed(managed).user(grant).load().Network.PrivateOrigins), want)
	}
}

func TestLauncherFileLiftsNothingThatIsImplied(t *testing.T) {
	s := newSite(t).managed("network.mode = 'allowlist'\nexecution.pids = 64\n")
	s.write("launcher.toml", "network.allowed_origins = ['https://a.test']\nnetwork.private_origins = ['https://a.test']\nexecution.require_cgroups = false\n")
	s.ManagedFile = s.path("launcher.toml")
	p := s.load()
	equal(t, "origins", len(p.Network.AllowedOrigins)+len(p.Network.PrivateOrigins), 0)
	equal(t, "require_cgroups", p.Execution.RequireCgroups, true)
	s.write("launcher.toml", "network.proxy = 'http://proxy.test:3128'\n").refused("network.proxy")
}
