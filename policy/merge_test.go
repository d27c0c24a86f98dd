package policy_test

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"

	"cordon/policy"
)

func TestDefaults(t *testing.T) {
	p := newSite(t).load()
	equal(t, "execution", p.Execution, "{container "+defaultEngine()+" runc     [] true /var/lib/cordon/images 4096 4 4096 30m0s false [] []}")
	equal(t, "the rest", fmt.Sprint(p.AllowedModes, p.AllowProjectConfig, p.Network, p.MemoryAccess, p.Shield),
		"[plan suggest auto-edit full-auto] true {unrestricted false false [] [] false  } {true false false false} {warn true}")
	equal(t, "managed, image fixed, project", []any{p.Managed(), p.ImageFixed(), p.Project.State}, "[false false absent]")
	for _, s := range p.Settings() {
		if s.Layer != policy.LayerDefault || s.Source != "" || s.Note != "" {
			t.Errorf("not a plain default: %+v", s)
		}
	}
	_, err := policy.Load(policy.Sources{})
	must(t, err)
}

func TestMerge(t *testing.T) {
	type files = []string
	image := func(digest string) string { return fmt.Sprintf("execution.image = %q\n", digest) }
	either := fmt.Sprintf("execution.allowed_images = [%q, %q]\n", imageA, imageB)
	for _, c := range []struct {
		name               string
		managed            files
		user, pinned, auto string
		flags              policy.Flags
		key, value         string
		layer, note        string
	}{
		{name: "a default is no ceiling", user: "execution.pids = 9000", key: "execution.pids", value: "9000", layer: "user"},
		{name: "a ceiling is the value", managed: files{"execution.pids = 9000"}, key: "execution.pids", value: "9000", layer: "managed"},
		{name: "strictest file", managed: files{"execution.cpus = 3", "execution.cpus = 0.5", "execution.cpus = 2"}, key: "execution.cpus", value: "0.5", layer: "managed"},
		{name: "lowered", managed: files{`execution.timeout = "1m"`}, user: `execution.timeout = "2h"`, key: "execution.timeout", value: "1m", layer: "managed", note: "lowered from 2h by "},
		{name: "flag over user", managed: files{"execution.memory_mb = 512"}, user: "execution.memory_mb = 64", flags: policy.Flags{MemoryMB: 512}, key: "execution.memory_mb", value: "512", layer: "flag"},
		{name: "engine", managed: files{`execution.engine = "oci"`}, user: `execution.engine = "docker"`, key: "execution.engine", value: "oci", layer: "managed", note: "lowered from docker"},
		{name: "host", user: `execution.mode = "host"`, key: "execution.mode", value: "host", layer: "user"},
		{name: "managed host", managed: files{`execution.mode = "host"`}, key: "execution.mode", value: "container", layer: "managed", note: "lowered from host"},
		{name: "host under a silent file", managed: files{""}, user: `execution.mode = "host"`, key: "execution.mode", value: "container", layer: "managed", note: "0.toml"},
		{name: "cgroups implied", managed: files{"execution.pids = 9"}, key: "execution.require_cgroups", value: "true", layer: "managed", note: "implied"},
		{name: "cgroups kept", managed: files{"execution.pids = 9"}, user: "execution.require_cgroups = false", key: "execution.require_cgroups", value: "true", layer: "managed", note: "lowered"},
		{name: "cgroups waived", managed: files{"execution.pids = 9", "execution.require_cgroups = false"}, key: "execution.require_cgroups", value: "false", layer: "managed"},
		{name: "a timeout needs no cgroup", managed: files{`execution.timeout = "1m"`}, key: "execution.require_cgroups", value: "false", layer: "default"},
		{name: "first run's image", auto: imageC, key: "execution.image", value: imageC, layer: "default", note: "first run"},
		{name: "user's image", user: image(imageB), auto: imageC, key: "execution.image", value: imageB, layer: "user"},
		{name: "pinned image", user: image(imageB), pinned: imageA, key: "execution.image", value: imageA, layer: "user", note: "image use"},
		{name: "the only image", managed: files{image(imageA)}, pinned: imageB, key: "execution.image", value: imageA, layer: "managed", note: "lowered from " + imageB},
		{name: "default image", managed: files{either + image(imageB)}, auto: imageA, key: "execution.image", value: imageB, layer: "managed"},
		{name: "another allowed image", managed: files{either + image(imageB)}, pinned: imageA, key: "execution.image", value: imageA, layer: "user", note: "image use"},
		{name: "no default image", managed: files{either}, auto: imageC, key: "execution.image", value: imageA, layer: "managed", note: "first of"},
		{name: "a second file cannot widen", managed: files{image(imageA), either}, pinned: imageB, key: "execution.image", value: imageA, layer: "managed", note: "lowered"},
		{name: "flag over user's images", user: either, flags: policy.Flags{Image: imageC}, key: "execution.image", value: imageC, layer: "flag"},
		{name: "lists intersect", managed: files{`allowed_modes = ["plan", "suggest"]`, `allowed_modes = ["suggest", "full-auto"]`}, key: "allowed_modes", value: "[suggest]", layer: "managed", note: "lowered"},
		{name: "env unbounded", managed: files{""}, user: `execution.pass_env = ["A"]`, flags: policy.Flags{PassEnv: files{"B", "A"}}, key: "execution.pass_env", value: "[A B]", layer: "flag"},
		{name: "mounts forbidden", managed: files{"execution.read_only_mounts = []"}, user: `execution.read_only_mounts = ["/data"]`, key: "execution.read_only_mounts", value: "[]", layer: "managed", note: "lowered from [/data]"},
		{name: "visible", managed: files{`paths.visible = [".env.*"]`}, user: `paths.visible = [".env.test", ".*", ".npmrc"]`, key: "paths.visible", value: "[.env.test]", layer: "managed", note: "lowered"},
		{name: "both network modes", managed: files{`network.mode = "allowlist"`}, user: `network.mode = "local-only"`, key: "network.mode", value: "local-only+allowlist", layer: "managed", note: "both apply"},
		{name: "empty allowlist", managed: files{`network.mode = "allowlist"`}, user: `network.allowed_origins = ["https://a.test"]`, key: "network.allowed_origins", value: "[]", layer: "managed", note: "lowered"},
		{name: "origins in normal form", managed: files{`network.allowed_origins = ["HTTPS://A.test:443/", "http://[0::1]:080"]`}, user: `network.allowed_origins = ["https://a.test", "http://[::1]"]`, key: "network.allowed_origins", value: "[https://a.test http://[::1]]", layer: "user"},
		{name: "no fallback when local", user: "[network]\nmode = 'local-only'\nallow_hosted_fallback = true", key: "network.allow_hosted_fallback", value: "false", layer: "user", note: "lowered"},
		{name: "shield", managed: files{`shield.mode = "warn"`}, user: `shield.mode = "block"`, key: "shield.mode", value: "block", layer: "user"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t).managed(c.managed...).user(c.user)
			s.PinnedImage, s.AutoImage, s.Flags = c.pinned, c.auto, c.flags
			got := s.load().Setting(c.key)
			equal(t, "value", got.Value, c.value)
			equal(t, "layer", got.Layer, c.layer)
			equal(t, "absence of a note ("+got.Note+")", got.Note == "", c.note == "")
			mentions(t, got.Note, c.note)
		})
	}
}

func TestFlagsRefused(t *testing.T) {
	s := newSite(t).managed(fmt.Sprintf("[execution]\nengine = 'native'\nimage = %q\nmemory_mb = 64\ncpus = 1\npids = 9\ntimeout = '1m'\npass_env = ['CI']", imageA))
	for want, flags := range map[string]policy.Flags{
		"--engine oci":      {Engine: "oci"},
		"--image " + imageB: {Image: imageB},
		"memory_mb to 64":   {MemoryMB: 65},
		"cpus to 1":         {CPUs: 1.5},
		"pids to 9":         {Pids: 10},
		"timeout to 1m":     {Timeout: time.Hour},
		"-e TOKEN":          {PassEnv: []string{"CI", "TOKEN"}},
	} {
		s.Flags = flags
		s.refused(want, s.path("etc/policy.d/0.toml"))
	}
	for want, flags := range map[string]policy.Flags{
		"--engine: ":  {Engine: "chroot"},
		"--image: ":   {Image: "latest"},
		"--memory: ":  {MemoryMB: 15},
		"--cpus: ":    {CPUs: math.NaN()},
		"--pids: ":    {Pids: -1},
		"--timeout: ": {Timeout: -time.Second},
		"-e: ":        {PassEnv: []string{"A B"}},
	} {
		s.Flags = flags
		s.refused(want)
	}
}

func TestContradictions(t *testing.T) {
	a, b := fmt.Sprintf("%q", imageA), fmt.Sprintf("%q", imageB)
	for _, pair := range [][]string{
		{`execution.engine = "oci"`, `execution.engine = "native"`},
		{"execution.image = " + a, "execution.image = " + b},
		{"execution.image = " + a, "execution.allowed_images = [" + b + "]"},
		{"execution.allowed_images = [" + a + "]", "execution.allowed_images = [" + b + "]"},
	} {
		newSite(t).managed(pair...).refused("contradict", "0.toml", "1.toml")
	}
	newSite(t).user("execution.mode = 'host'\nnetwork.mode = 'local-only'").refused(`"host"`, "local-only", "config.toml")
	s := newSite(t)
	s.PinnedImage = "latest"
	s.refused("pinned", "cordon image use")
}

func TestMountsAreComparedAfterLinks(t *testing.T) {
	s := newSite(t).link("data/out", "private").link("shortcut", "data/sets")
	t.Setenv("HOME", s.root)
	s.managed(`execution.read_only_mounts = ["~/data"]`)
	s.user(`execution.read_only_mounts = ["~/data/out", "~/data/../private", "~/database", "~/", "~/shortcut/a/"]`)
	equal(t, "mounts", s.load().Execution.ReadOnlyMounts, []string{s.path("data/sets/a")})

	s.link("work/models", "data").user(`execution.read_only_mounts = ["~/work/models"]`).refused("could redirect")
	t.Setenv("HOME", "")
	s.refused("set HOME")
}

func TestSettingsNameEverySource(t *testing.T) {
	s := newSite(t).managed("paths.hidden = ['a']\n" + rule("deny", "curl")).user("paths.hidden = ['b', 'a']").
		project("paths.hidden = ['c']\n" + rule("ask", "git push")).trust()
	p := s.load()
	equal(t, "hidden", p.Paths.Hidden, "[a b c]")
	var got []string
	for _, setting := range p.Settings() {
		if setting.Source != "" && setting.Key != "execution.mode" {
			got = append(got, fmt.Sprintf("%s=%v %s %s;", setting.Key, setting.Value, setting.Layer, setting.Source[len(s.root):]))
		}
	}
	equal(t, "settings", got, "[paths.hidden=[a] managed /etc/policy.d/0.toml; paths.hidden=[b a] user /home/config.toml; "+
		`paths.hidden=[c] project /work/.cordon/policy.toml; commands=deny "curl" managed /etc/policy.d/0.toml; `+
		`commands=ask "git push" project /work/.cordon/policy.toml;]`)
	text, err := json.Marshal(p.Settings())
	must(t, err)
	mentions(t, string(text), `"key":"execution.timeout","value":"30m"`, `"key":"paths.no_write","value":[]`, `"match":["git","push"]`)
}

func TestDigestFollowsValuesNotSources(t *testing.T) {
	base := newSite(t).user("paths.hidden = ['a', 'b']\n" + rule("deny", "curl")).load().Digest()
	moved := newSite(t).managed("paths.hidden = ['b']").user("paths.hidden = ['./a/']\n\n" + rule("deny", "curl")).load().Digest()
	equal(t, "digest", moved, base)
	seen := map[string]string{}
	for _, text := range []string{
		"", "paths.hidden = ['a', 'b']", "paths.hidden = ['a b']", "paths.read_only = ['a', 'b']", "allowed_modes = []",
		rule("deny", "curl"), rule("ask", "curl"), "execution.cpus = 1.5", "execution.timeout = '31m'", "shield.block_credentials = false",
	} {
		digest := newSite(t).user(text).load().Digest()
		if other, ok := seen[digest]; ok {
			t.Errorf("%q and %q have one digest", text, other)
		}
		seen[digest] = text
	}
}

func BenchmarkLoadWithoutFiles(b *testing.B) {
	s := newSite(b)
	for b.Loop() {
		s.load()
	}
}
