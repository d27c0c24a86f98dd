package policy_test

import (
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"cordon/policy"
)

// FuzzFile checks that a file is either refused with its position or means the
// same after a round trip through another TOML writer.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		fullSample(f), "", "\ufeffversion = 1\r\n", "execution = {pids = 9, 'cpus' = 1.5}", "[a.b]\nc = [[1], {d = '''\n'''}]",
		`commands = [{match = ["a", "b=\"c"], decision = "ask"}]`, `paths.hidden = ["""a"""", 'b#'] # c = [`,
	} {
		f.Add(seed)
	}
	s := newSite(f)
	f.Fuzz(func(t *testing.T, text string) {
		s.t = t
		p, err := policy.Load(s.user(text).Sources)
		if err != nil {
			if p != nil || !strings.Contains(err.Error(), s.UserFile) || strings.Contains(err.Error(), "cannot tell the keys") {
				t.Fatalf("got %v, %v", p, err)
			}
			return
		}
		var values map[string]any
		_, err = toml.Decode(text, &values)
		must(t, err)
		rewritten, err := toml.Marshal(values)
		must(t, err)
		equal(t, "digest", s.user(string(rewritten)).load().Digest(), p.Digest())
	})
}

// FuzzScript checks that nothing around a denied command lifts the denial, and
// that a wrapper does not loosen a verdict.
func FuzzScript(f *testing.F) {
	for _, seed := range []string{
		"git -C . push", `x=$(a "b") c | d <<E` + "\n$e\nE", "env -S 'a b' -u", "xargs -I{} sh -c '{}'", "a {b,c} [d] $'\\n' ${e[@]}",
		"zsh -c 'a ${(f)b} =(c)'", `find -exec {} + -ok \;`, "((", "eval eval \\\\a",
	} {
		f.Add(seed)
	}
	p := guarded(f)
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) > 4096 {
			t.Skip("the size limits have their own test")
		}
		equal(t, "verdict", p.Decide(script("git push\n"+text)).Verdict, policy.Deny)
		for _, argv := range [][]string{script(text), {"zsh", "-c", text}, {"dash", "-c", text}} {
			if p.Decide(argv).Verdict != policy.Allow && p.Decide(append([]string{"nohup"}, argv...)).Verdict == policy.Allow {
				t.Fatalf("nohup hides %q", argv)
			}
		}
	})
}
