package policy_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"cordon/policy"
)

func fullSample(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.toml")
	must(t, err)
	return string(data)
}

func TestEveryKeyIsReadAndShown(t *testing.T) {
	p := newSite(t).user(fullSample(t)).load()
	for _, s := range p.Settings() {
		if s.Key != "version" && s.Layer != policy.LayerUser && !slices.Contains(managedOnly, s.Key) {
			t.Errorf("%s comes from %s", s.Key, s.Layer)
		}
	}
	equal(t, "settings", len(p.Settings()), strings.Count(fullSample(t), " = ")-len(p.Commands)+len(managedOnly))
}

func TestWindowsFilesReadLikeCleanOnes(t *testing.T) {
	s, clean := newSite(t), fullSample(t)
	want := s.user(clean).load().Settings()
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for _, text := range []string{"\ufeff" + clean, crlf, "\ufeff" + crlf} {
		equal(t, "settings", s.user(text).load().Settings(), want)
	}
	for _, text := range []string{"\xff\xfev\x00e\x00", "\xfe\xff\x00v\x00e", "v\x00e\x00"} {
		s.user(text).refused("UTF-16", "save it as UTF-8")
	}
}

func TestErrorsGiveLineAndFix(t *testing.T) {
	first := rule("deny", "curl")
	s := newSite(t)
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"[execution]\nmemroy_mb = 1", 2, `nearest valid key is "execution.memory_mb"`},
		{"[execution]\nmemory = 1", 2, `"execution.memory_mb"`},
		{"[execution]\nPids = 9", 2, "write pids"},
		{"\n[Execution]\npids = 9", 2, "header [execution]"},
		{"\n[exec.limits]\npids = 9", 2, "header [execution]"},
		{"timeout = '1m'", 1, "write timeout under [execution]"},
		{"[shield]\nallowed_modes = []", 2, "above the first table"},
		{"[[command]]", 1, "[[commands]]"},
		{`"execution.pids" = 9`, 1, "write pids under [execution]"},
		{"zz = 1\naa = 1", 1, `"zz"`},
		{"future = 1\nversion = 2", 2, "upgrade Cordon"},
		{"version = 0", 1, "version = 1"},
		{"execution = 1", 1, "header [execution]"},
		{"[[execution]]", 1, "header [execution]"},
		{"execution = { pids = 9, cpus = 'two' }", 1, "execution.cpus"},
		{"[execution]\nmemory_mb = '2G'", 2, "whole number of megabytes"},
		{"[execution]\nmemory_mb = 15", 2, "from 16"},
		{"[execution]\nmemory_mb = 9223372036854775807", 2, "out of range"},
		{"[execution]\nmemory_mb = 9223372036854775808", 2, "out of range"},
		{"[execution]\npids = 0", 2, "out of range"},
		{"[execution]\ncpus = nan", 2, "out of range"},
		{"[execution]\ncpus = inf", 2, "out of range"},
		{"[execution]\ncpus = 0.001", 2, "from 0.01"},
		{"[execution]\ntimeout = 30", 2, `"30m"`},
		{"[execution]\ntimeout = '0s'", 2, "out of range"},
		{"[execution]\ntimeout = '9999999h'", 2, "duration"},
		{"[execution]\nengine = 'Docker'", 2, `"docker"`},
		{"[execution]\nimage = 'debian:12'", 2, "not an image digest"},
		{"[execution]\nallowed_images = []", 2, "nothing run"},
		{fmt.Sprintf("[execution]\nallowed_images = [%q]\nimage = %q", imageA, imageB), 3, "not among"},
		{"[execution]\nread_only_mounts = ['data']", 2, "absolute"},
		{"[execution]\npass_env = ['AWS_*']", 2, "in full"},
		{"[execution]\nrequire_cgroups = 'true'", 2, "without quotes"},
		{"[paths]\nhidden = 'a'", 2, "list of strings"},
		{"[paths]\nhidden = [ # it's [1]\n 'a=b',\n\n '/c',\n]", 5, "not relative"},
		{"[paths]\nhidden = [\n '''\na''''',\n 7,\n]", 5, "the number 7"},
		{first + "\n[[commands]]\nmatch = ['a']\ndecison = 'ask'\n" + first, 7, "write decision"},
		{first + "[[commands]]\nmatch = ['a']\ndecision = 'block'\n" + first, 6, `"deny"`},
		{first + "[[commands]]\nmatch = ['a']\n" + first, 4, "no decision"},
		{first + "[[commands]]\ndecision = 'ask'", 4, "no match"},
		{first + "[[commands]]\nmatch = ['git push']\ndecision = 'ask'", 5, "its own string"},
		{rule("deny", "git *"), 2, "wildcard"},
		{rule("deny", "a"+strings.Repeat(" b", 32)), 2, "32 words"},
		{"[[commands]]\nmatch = []\ndecision = 'ask'", 2, "empty"},
		{"[commands]\nmatch = ['a']", 1, "double brackets"},
		{"commands = [\n{match = ['a'], decision = 'ask'},\n{match = ['b'], decision = 'no'},\n]", 3, "valid choice"},
		{"commands = [{match = ['a'], decision = 'deny'}]\ncommands = []", 2, "already"},
		{"[shield]\nmode = 'off'\nmode = 'warn'", 3, "already"},
		{"[shield]\nmode = warn\n", 2, "in quotes"},
		{"[shield]\nmode = “warn”\n", 2, "curly"},
		{"[shield]\nmode = \"warn\n\n", 2, "invalid TOML"},
		{"\n[shield\nmode = 'off'\n", 2, "invalid TOML"},
		{"[shield]\nmode =\n\n", 2, "invalid TOML"},
		{"\n# caf\xe9\n", 2, "save the file as UTF-8"},
	} {
		for _, text := range []string{c.text, "\ufeff" + strings.ReplaceAll(c.text, "\n", "\r\n")} {
			s.user(text).refused(fmt.Sprintf("%s:%d: ", s.UserFile, c.line), c.want)
		}
	}
}

func TestBadOrigins(t *testing.T) {
	s := newSite(t)
	for origin := range strings.FieldsSeq(`a.test ftp://a.test https:// https://a.test/v1 https://a.test?key=hunter2 https://a.test#
		https://me:hunter2@a.test https://*.test https://a.test:0 https://a.test:65536 http://127.1 http://0x7f000001 https://bücher.test http://a..test`) {
		s.user("network.private_origins = ['"+origin+"']").refused("network.private_origins", "scheme, host and port")
		if _, err := policy.Load(s.Sources); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error repeats a secret: %v", err)
		}
	}
}

func TestPathologicalFilesAreRefusedQuickly(t *testing.T) {
	fill := func(head, format string) string {
		text := []byte(head)
		for i := 0; len(text) < 250<<10; i++ {
			text = fmt.Appendf(text, format, i)
		}
		return string(text)
	}
	const n = 60_000
	long := strings.Repeat("k", 15)
	s := newSite(t)
	for text, want := range map[string]string{
		strings.Repeat("a.", n) + "a = 1":                      "limit of 8",
		"[" + strings.Repeat(`"".`, n) + "a]":                  "limit of 8",
		"a = " + strings.Repeat("[", n):                        "limit of 8",
		"a = " + strings.Repeat("{a=", n):                      "limit of 8",
		`a = """x""""` + "\n" + strings.Repeat("a.", n):        "limit of 8",
		fill("["+strings.Repeat("k", n)+"]\n", "k%d=1\n"):      "128 bytes",
		fill("['"+strings.Repeat("k", n)+"']\n", "k%d=1\n"):    "128 bytes",
		fill("["+strings.Repeat(long+".", 7)+"k]\n", "%d=1\n"): "unknown key",
		fill("", "k%d.a.a.a.a.a.a.a=1\n"):                      "unknown key",
		fill("paths.hidden = [", "'%d',") + "]":                "1024 items",
	} {
		s.user(text)
		start := time.Now()
		s.refused(want)
		if took := time.Since(start); took > 5*time.Second {
			t.Errorf("%.30q took %v", text, took)
		}
	}
}
