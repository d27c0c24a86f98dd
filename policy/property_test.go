package policy_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	"pgregory.net/rapid"

	"cordon/internal/testenv"
	"cordon/policy"
)

func TestMain(m *testing.M) {
	os.Exit(testenv.Seeded(m))
}

// file is a policy file, by dotted key.
type file map[string]any

func (f file) toml(t failer) string {
	top := map[string]any{}
	for key, value := range f {
		table, path := top, strings.Split(key, ".")
		for _, name := range path[:len(path)-1] {
			if table[name] == nil {
				table[name] = map[string]any{}
			}
			table = table[name].(map[string]any)
		}
		table[path[len(path)-1]] = value
	}
	text, err := toml.Marshal(top)
	must(t, err)
	return string(text)
}

// law is the oracle for one key: the values to try, and what it means for a
// policy to honour a managed one. It reads the fields that a step is built from,
// and shares no code with the merge.
type law struct {
	values *rapid.Generator[any]
	holds  func(p *policy.Policy, managed any, in file) bool
}

func oneOf[T any](holds func(*policy.Policy, T) bool, values ...T) law {
	return law{rapid.SampledFrom(values).AsAny(), func(p *policy.Policy, v any, _ file) bool { return holds(p, v.(T)) }}
}

func someOf(holds func(*policy.Policy, []string) bool, atLeast int, values ...string) law {
	return law{
		rapid.SliceOfN(rapid.SampledFrom(values), atLeast, 3).AsAny(),
		func(p *policy.Policy, v any, _ file) bool { return holds(p, v.([]string)) },
	}
}

func subset(small, large []string) bool {
	return !slices.ContainsFunc(small, func(s string) bool { return !slices.Contains(large, s) })
}

func laws() map[string]law {
	type P = *policy.Policy
	permits := func(get func(P) bool) law { return oneOf(func(p P, v bool) bool { return v || !get(p) }, false, true) }
	demands := func(get func(P) bool) law { return oneOf(func(p P, v bool) bool { return !v || get(p) }, false, true) }
	atMost := func(get func(P) []string, values ...string) law {
		return someOf(func(p P, v []string) bool { return subset(get(p), v) }, 0, values...)
	}
	atLeast := func(get func(P) []string) law {
		return someOf(func(p P, v []string) bool { return subset(v, get(p)) }, 0, "a", "b/*", "**/c")
	}
	origins := []string{"https://a.test", "https://b.test", "http://localhost:8"}
	var rules [][]map[string]any
	for _, decision := range []string{"allow", "ask", "deny"} {
		for _, match := range [][]string{{"git"}, {"git", "push"}} {
			rules = append(rules, []map[string]any{{"match": match, "decision": decision}})
		}
	}
	all := map[string]law{
		"allowed_modes":        atMost(func(p P) []string { return p.AllowedModes }, "plan", "suggest", "auto-edit", "full-auto"),
		"allow_project_config": permits(func(p P) bool { return p.AllowProjectConfig || p.Project.State == policy.ProjectTrusted }),
		"execution.mode":       oneOf(func(p P, _ string) bool { return p.Execution.Mode == "container" }, "container", "host"),
		"execution.engine":     oneOf(func(p P, v string) bool { return p.Execution.Engine == v }, "native", "oci"),
		"execution.image": {rapid.SampledFrom([]string{imageA, imageB}).AsAny(), func(p P, v any, in file) bool {
			return p.ImageFixed() && (in["execution.allowed_images"] != nil || p.Execution.Image == v)
		}},
		"execution.allowed_images": someOf(func(p P, v []string) bool {
			return p.ImageFixed() && slices.Contains(p.Execution.AllowedImages, p.Execution.Image) && subset(p.Execution.AllowedImages, v)
		}, 1, imageA, imageB, imageC),
		"execution.memory_mb": oneOf(func(p P, v int64) bool { return p.Execution.MemoryMB <= v }, 16, 512, 99999),
		"execution.cpus":      oneOf(func(p P, v float64) bool { return p.Execution.CPUs <= v }, 0.5, 2, 64),
		"execution.pids":      oneOf(func(p P, v int64) bool { return p.Execution.Pids <= v }, 8, 128, 9999),
		"execution.timeout": oneOf(func(p P, v string) bool {
			d, err := time.ParseDuration(v)
			return err == nil && p.Execution.Timeout <= d
		}, "90s", "10m", "2h"),
		"execution.require_cgroups": demands(func(p P) bool { return p.Execution.RequireCgroups }),
		"execution.read_only_mounts": someOf(func(p P, v []string) bool {
			return !slices.ContainsFunc(p.Execution.ReadOnlyMounts, func(mount string) bool {
				return !slices.ContainsFunc(v, func(dir string) bool { return strings.HasPrefix(mount+"/", dir+"/") })
			})
		}, 0, "/no-such", "/no-such/a", "/no-such/ab", "/no-such/a/b"),
		"execution.pass_env": atMost(func(p P) []string { return p.Execution.PassEnv }, "A", "B", "C"),
		"network.mode": oneOf(func(p P, v string) bool {
			n := p.Network
			return v == "unrestricted" || p.Execution.Mode == "container" && strings.Contains(n.Mode, v) &&
				(v == "allowlist" && n.Allowlist || v == "local-only" && n.LocalOnly && !n.AllowHostedFallback)
		}, "unrestricted", "local-only", "allowlist"),
		"network.allowed_origins":       atMost(func(p P) []string { return p.Network.AllowedOrigins }, origins...),
		"network.private_origins":       atMost(func(p P) []string { return p.Network.PrivateOrigins }, origins...),
		"network.allow_hosted_fallback": permits(func(p P) bool { return p.Network.AllowHostedFallback }),
		"network.proxy":                 oneOf(func(p P, v string) bool { return p.Network.Proxy == v }, "", "http://a.test:3128"),
		"network.ca_bundle":             oneOf(func(p P, v string) bool { return p.Network.CABundle == v }, "", "/no-such/ca.pem"),
		"network.go_registries":         atMost(func(p P) []string { return p.Registries.Go }, origins...),
		"network.npm_registries":        atMost(func(p P) []string { return p.Registries.NPM }, origins...),
		"network.python_registries":     atMost(func(p P) []string { return p.Registries.Python }, origins...),
		"dispatch.tools":                permits(func(p P) bool { return p.Dispatch.Tools }),
		"dispatch.max_workers":          oneOf(func(p P, v int64) bool { return p.Dispatch.MaxWorkers <= v }, 1, 100, 999),
		"dispatch.max_concurrent":       oneOf(func(p P, v int64) bool { return p.Dispatch.MaxConcurrent <= v }, 1, 5, 20),
		"docs.after_run":                permits(func(p P) bool { return p.Docs.AfterRun }),
		"docs.model":                    oneOf(func(p P, v string) bool { return p.Docs.Model == v }, "ollama/a", "ollama/a", "ollama/a", "openai/b"),
		"docs.dirs":                     someOf(func(p P, v []string) bool { return subset(v, p.Docs.Dirs) }, 0, "handbook", "site/guide"),
		"docs.timeout": oneOf(func(p P, v string) bool {
			d, err := time.ParseDuration(v)
			return err == nil && p.Docs.Timeout <= d
		}, "1s", "3m", "10m"),
		"docs.max_turns":                     oneOf(func(p P, v int64) bool { return p.Docs.MaxTurns <= v }, 1, 20, 40),
		"docs.max_context_bytes":             oneOf(func(p P, v int64) bool { return p.Docs.MaxContextBytes <= v }, 1000, 500_000),
		"docs.max_result_bytes":              oneOf(func(p P, v int64) bool { return p.Docs.MaxResultBytes <= v }, 1000, 100_000),
		"docs.max_files":                     oneOf(func(p P, v int64) bool { return p.Docs.MaxFiles <= v }, 1, 24, 64),
		"docs.max_edits":                     oneOf(func(p P, v int64) bool { return p.Docs.MaxEdits <= v }, 1, 8, 20),
		"skills.enabled":                     permits(func(p P) bool { return p.Skills.Enabled }),
		"skills.catalog":                     oneOf(func(p P, v string) bool { return p.Skills.Catalog == v }, "", "", "", "/no-such/skills"),
		"memory.enabled":                     permits(func(p P) bool { return p.Memory.Enabled || p.Memory.Capture }),
		"memory.capture":                     permits(func(p P) bool { return p.Memory.Capture }),
		"memory.embedding_model":             oneOf(func(p P, v string) bool { return p.Memory.EmbeddingModel == v }, "", "ollama/a", "openai/b"),
		"memory.recall":                      oneOf(func(p P, v string) bool { return p.Memory.Recall == v }, "plain", "hopfield"),
		"memory_access.read_global":          permits(func(p P) bool { return p.MemoryAccess.ReadGlobal }),
		"memory_access.write_global":         permits(func(p P) bool { return p.MemoryAccess.WriteGlobal }),
		"memory_access.read_other_projects":  permits(func(p P) bool { return p.MemoryAccess.ReadOtherProjects }),
		"memory_access.write_other_projects": permits(func(p P) bool { return p.MemoryAccess.WriteOtherProjects }),
		"eval.allow_root":                    permits(func(p P) bool { return p.Eval.AllowRoot }),
		"hlm.tools":                          permits(func(p P) bool { return p.HLM.Tools }),
		"energy.tools":                       permits(func(p P) bool { return p.Energy.Tools }),
		"energy.model_code":                  oneOf(func(p P, v string) bool { return p.Energy.ModelCode == v }, "", "/no-such/code"),
		"energy.tokenizer":                   oneOf(func(p P, v string) bool { return p.Energy.Tokenizer == v }, "", "/no-such/tokenizer.json"),
		"shield.mode": oneOf(func(p P, v string) bool {
			return v == "off" || p.Shield.Mode == v || p.Shield.Mode == "block"
		}, "off", "warn", "block"),
		"shield.block_credentials": demands(func(p P) bool { return p.Shield.BlockCredentials }),
		"paths.hidden":             atLeast(func(p P) []string { return p.Paths.Hidden }),
		"paths.read_only":          atLeast(func(p P) []string { return p.Paths.ReadOnly }),
		"paths.no_write":           atLeast(func(p P) []string { return p.Paths.NoWrite }),
		"paths.no_delete":          atLeast(func(p P) []string { return p.Paths.NoDelete }),
		"paths.visible": someOf(func(p P, v []string) bool {
			return slices.Contains(v, ".*") || (p.SecretFile(".env") || slices.Contains(v, ".env")) && (p.SecretFile(".npmrc") || slices.Contains(v, ".npmrc"))
		}, 0, ".env", ".npmrc", ".*"),
		"commands": oneOf(func(p P, v []map[string]any) bool {
			got := string(p.Decide(script("git push")).Verdict)
			return v[0]["decision"] == "allow" || got == v[0]["decision"] || got == "deny"
		}, rules...),
	}
	maps.Copy(all, fleetLaws())
	maps.Copy(all, engineLaws())
	maps.Copy(all, agentLaws())
	maps.Copy(all, kubeLaws())
	return all
}

func TestEveryKeyHasALaw(t *testing.T) {
	all := laws()
	for _, s := range newSite(t).load().Settings() {
		if _, ok := all[s.Key]; !ok && s.Key != "version" {
			t.Errorf("no property covers %s", s.Key)
		}
	}
}

func drawFile(t *rapid.T, all map[string]law, keys []string) file {
	f := file{}
	for _, key := range keys {
		if rapid.Bool().Draw(t, "sets "+key) {
			f[key] = all[key].values.Draw(t, key)
		}
	}
	if f["execution.socket"] != nil {
		delete(f, "execution.docker_context")
	}
	if list, ok := f["execution.allowed_images"].([]string); ok && f["execution.image"] != nil {
		f["execution.image"] = list[len(list)-1]
	}
	return f
}

func drawFlags(t *rapid.T, all map[string]law) (flags policy.Flags) {
	key := rapid.SampledFrom([]string{"", "", "engine", "image", "memory_mb", "cpus", "pids", "timeout", "pass_env"}).Draw(t, "flag")
	if key == "" {
		return flags
	}
	switch value := all["execution."+key].values.Draw(t, key); key {
	case "engine":
		flags.Engine = value.(string)
	case "image":
		flags.Image = value.(string)
	case "memory_mb":
		flags.MemoryMB = value.(int64)
	case "cpus":
		flags.CPUs = value.(float64)
	case "pids":
		flags.Pids = value.(int64)
	case "timeout":
		flags.Timeout, _ = time.ParseDuration(value.(string))
	case "pass_env":
		flags.PassEnv = value.([]string)
	}
	return flags
}

func TestNothingLoosensManagedPolicy(t *testing.T) {
	all := laws()
	keys := slices.Sorted(maps.Keys(all))
	s := newSite(t)
	loaded, tried := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		s.t = t
		must(t, os.RemoveAll(s.ManagedDir))
		managed := make([]file, rapid.IntRange(1, 2).Draw(t, "managed files"))
		var texts []string
		for i := range managed {
			managed[i] = drawFile(t, all, keys)
			texts = append(texts, managed[i].toml(t))
		}
		s.managed(texts...).user(drawFile(t, all, userKeys(keys)).toml(t))
		s.project(drawFile(t, all, []string{"paths.hidden", "paths.read_only", "paths.no_write", "paths.no_delete", "commands", "agent.model", "agent.fast_model"}).toml(t)).trust()
		pins := rapid.SampledFrom([]string{"", imageA, imageB, imageC})
		s.PinnedImage, s.AutoImage, s.Flags = pins.Draw(t, "pinned"), pins.Draw(t, "auto"), drawFlags(t, all)

		tried++
		p, err := policy.Load(s.Sources)
		if err != nil {
			if text := err.Error(); !strings.Contains(text, "is not allowed") && !strings.Contains(text, "contradict") {
				t.Fatalf("a configured value was refused, not lowered: %v", err)
			}
			return
		}
		loaded++
		for _, f := range managed {
			for _, key := range keys {
				if value, ok := f[key]; ok && !all[key].holds(p, value, f) {
					t.Fatalf("managed %s = %v, but got %+v", key, value, p.Setting(key))
				}
			}
		}
		checkImpliedCeilings(t, p, managed)
	})
	if loaded < tried/3 {
		t.Errorf("only %d of %d cases loaded, which proves little", loaded, tried)
	}
}

// checkImpliedCeilings covers what managed files demand without setting the key.
func checkImpliedCeilings(t *rapid.T, p *policy.Policy, managed []file) {
	var limits, waived, allowlist, origins, bounded, proxy bool
	for _, f := range managed {
		limits = limits || f["execution.memory_mb"] != nil || f["execution.cpus"] != nil || f["execution.pids"] != nil
		waived = waived || f["execution.require_cgroups"] == false
		allowlist = allowlist || f["network.mode"] == "allowlist"
		origins = origins || f["network.allowed_origins"] != nil
		bounded = bounded || allowlist || f["network.mode"] == "local-only" || f["network.private_origins"] != nil
		proxy = proxy || f["network.proxy"] != nil
	}
	if p.Execution.Mode == "host" || p.Execution.Engine == "host" {
		t.Fatalf("host mode under a managed file")
	}
	if limits && !waived && !p.Execution.RequireCgroups {
		t.Fatalf("a managed limit without require_cgroups")
	}
	if bounded && !proxy && p.Network.Proxy != "" {
		t.Fatalf("the user's proxy leads around managed limits on destinations")
	}
	if allowlist && !origins && len(p.Network.AllowedOrigins) > 0 {
		t.Fatalf("an empty managed allowlist gained %v", p.Network.AllowedOrigins)
	}
}

// A merge that always chose the strictest value would pass the property above.
func TestUserValuesApplyWithoutCeilings(t *testing.T) {
	all := laws()
	keys := slices.DeleteFunc(userKeys(slices.Sorted(maps.Keys(all))), func(key string) bool { return key == "commands" })
	s := newSite(t)
	rapid.Check(t, func(t *rapid.T) {
		s.t = t
		key := rapid.SampledFrom(keys).Draw(t, "key")
		value := all[key].values.Draw(t, key)
		got := s.user(file{key: value}.toml(t)).load().Setting(key)
		switch v := value.(type) {
		case []string:
			equal(t, key+" keeps its items", subset(v, got.Value.([]string)) && subset(got.Value.([]string), v), true)
		case string:
			equal(t, key, got.Value, strings.Replace(v, "90s", "1m30s", 1))
		default:
			equal(t, key, got.Value, v)
		}
	})
}
