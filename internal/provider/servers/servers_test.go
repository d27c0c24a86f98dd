package servers

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"cordon/internal/home"
	"cordon/internal/testenv/fixture"
	"cordon/internal/tomltext"
	"cordon/policy"
)

func TestNeighbours(t *testing.T) {
	for networks, want := range map[string]string{
		"192.168.1.20/24":                        "254 192.168.1.1 192.168.1.254 false",
		"192.168.1.20/24 192.168.1.21/24":        "254 192.168.1.1 192.168.1.254 false",
		"10.3.4.5/8":                             "254 10.3.4.1 10.3.4.254 true",
		"172.16.0.9/29":                          "6 172.16.0.9 172.16.0.14 false",
		"192.168.1.20/24 172.17.0.1/24":          "255 192.168.1.1 172.17.0.1 true",
		"203.0.113.5/24 fd00::1/64 10.0.0.2/30":  "2 10.0.0.1 10.0.0.2 false",
		"169.254.1.1/16 127.0.0.1/8 10.0.0.2/30": "2 10.0.0.1 10.0.0.2 false",
	} {
		var prefixes []netip.Prefix
		for text := range strings.FieldsSeq(networks) {
			prefixes = append(prefixes, netip.MustParsePrefix(text))
		}
		hosts, more := neighbours(prefixes)
		if got := fmt.Sprint(len(hosts), hosts[0], hosts[len(hosts)-1], more); got != want {
			t.Errorf("%s gives %s; want %s", networks, got, want)
		}
	}
}

const chosen = "http://10.0.0.7:11434"

var configs = []string{
	"",
	"\ufeff",
	"# mine",
	"[execution]\npids = 9 # mine",
	"\ufeffnetwork.mode = 'unrestricted' # mine\r\nproviders.openai.base_url = 'https://a.test'\r\n",
	"[network] # mine\r\n\r\n[providers.ollama]",
	"[network]\nprivate_origins = []\n[providers]\nopenai.base_url = 'https://a.test'\n",
	"[providers]\nollama.base_url = 'https://a.test' # mine\n[network]\nprivate_origins = [ # mine\n  'https://b.test',\n]\n",
	"[\"network\"]\nprivate_origins = ['https://b.test']\n[[commands]]\nmatch = ['git']\ndecision = 'ask'\n",
}

func TestSelectKeepsTheRestOfTheFile(t *testing.T) {
	for _, before := range configs {
		h, err := home.At(t.TempDir())
		fixture.Must(t, err)
		target := filepath.Join(t.TempDir(), "kept.toml")
		fixture.Must(t, os.WriteFile(target, []byte(before), 0o600))
		fixture.Must(t, os.Symlink(target, h.ConfigFile()))
		fixture.Must(t, Select(t.Context(), h, chosen, chosen))

		p, err := policy.Check(policy.LayerUser, target)
		fixture.Must(t, err)
		data, _ := os.ReadFile(target)
		after := string(data)
		if p.Providers.Ollama != chosen || !slices.Contains(p.Network.PrivateOrigins, chosen) ||
			strings.Count(after, "# mine") != strings.Count(before, "# mine") ||
			strings.Contains(before, "\r") && strings.Count(after, "\r\n") != strings.Count(after, "\n") {
			t.Errorf("%q became %q", before, after)
		}
	}
}

func TestAnInlineTableIsLeftToTheUser(t *testing.T) {
	h, err := home.At(t.TempDir())
	fixture.Must(t, err)
	const before = "network = {mode = 'unrestricted'}\n"
	fixture.Must(t, os.WriteFile(h.ConfigFile(), []byte(before), 0o600))
	fixture.Fails(t, Select(t.Context(), h, chosen, chosen), "in braces", "private_origins under [network]")
	if after, _ := os.ReadFile(h.ConfigFile()); string(after) != before {
		t.Errorf("the file became %q", after)
	}
}

func TestSelectMakesANewUsersDirectory(t *testing.T) {
	dir := t.TempDir()
	h := home.Home{Config: dir + "/.config/cordon", Data: dir + "/data", Cache: dir + "/cache"}
	fixture.Must(t, Select(t.Context(), h, chosen, ""))
	if data, err := os.ReadFile(h.ConfigFile()); !strings.Contains(string(data), chosen) {
		t.Errorf("the file has %q (%v)", data, err)
	}
}

func FuzzSetChangesOneKey(f *testing.F) {
	for _, text := range configs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, before string) {
		want, _, _, invalid := tomltext.Decode(before)
		after, err := withServer(before, chosen, "")
		if err != nil || strings.Contains(before, "nan") || strings.Contains(before, "[[") && strings.Contains(before, "providers") {
			return
		}
		got, _, _, err := tomltext.Decode(after)
		if err != nil || invalid != nil {
			t.Fatalf("%q (%v) became %q (%v)", before, invalid, after, err)
		}
		if want == nil {
			want = map[string]any{}
		}
		table := want
		for _, name := range []string{"providers", "ollama"} {
			if table[name] == nil {
				table[name] = map[string]any{}
			}
			table = table[name].(map[string]any)
		}
		if table["base_url"] = chosen; !reflect.DeepEqual(got, want) {
			t.Fatalf("%q became %q", before, after)
		}
	})
}
