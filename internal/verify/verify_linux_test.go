package verify_test

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/journal"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/internal/workspace"
	"cordon/runner"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/cordon-init")) }

type site struct {
	*testing.T
	dir string
}

func newSite(t *testing.T, check string) site {
	s := site{t, testenv.TempDir(t)}
	t.Setenv("HOME", s.dir+"/user")
	t.Setenv("CORDON_POLICY", "")
	s.catalog(check)
	return s
}

func (s site) write(name, text string) {
	fixture.Must(s, os.MkdirAll(filepath.Dir(s.dir+"/"+name), 0o700))
	fixture.Must(s, os.WriteFile(s.dir+"/"+name, []byte(text), 0o600))
}

func (s site) catalog(check string) {
	s.write("p/"+catalog.File, "version = 1\n[[checks]]\nid = 'a'\n"+check)
}

func (s site) runner() *runner.Runner {
	r := runner.New(runner.Config{Init: testenv.Bin() + "/cordon-init", Home: s.dir + "/home", Dir: s.dir + "/p", Builder: fixture.Builder{}})
	s.Cleanup(func() { _ = r.Close() })
	return r
}

func (s site) trust(granted bool) {
	setting, err := s.runner().Setting()
	fixture.Must(s, err)
	fixture.Must(s, workspace.Update(setting.Home, setting.Workspace.Root, func(state *workspace.State) error {
		if state.Trusted, state.TrustedRules = "", ""; granted {
			state.Trusted, state.TrustedRules = setting.Policy.Project.Digest, setting.Policy.Project.RulesDigest
		}
		return nil
	}))
}

func (s site) refused(r *runner.Runner, when string) {
	s.Helper()
	if project, err := verify.OpenTrusted(r); project != nil || !errors.Is(err, verify.ErrUntrusted) {
		s.Errorf("%s: got %v", when, err)
	}
}

func TestAnAgentRunsOnlyTheGrantedBytes(t *testing.T) {
	testenv.NeedNamespaces(t)
	s := newSite(t, "command = ['echo', 'granted']")
	s.refused(s.runner(), "before a grant")
	s.trust(true)
	r := s.runner()
	_, err := r.Setting()
	fixture.Must(t, err)

	s.catalog("command = ['echo', 'swapped']")
	s.refused(s.runner(), "after a change")
	project, err := verify.OpenTrusted(r)
	fixture.Must(t, err)
	summary, err := project.Run(t.Context(), verify.Options{Session: "talk"})
	if fixture.Must(t, err); summary.Verdict != journal.CheckPassed || summary.Checks[0].Output != "granted\n" || summary.Session != "talk" {
		t.Errorf("got %+v", summary)
	}

	s.trust(false)
	s.refused(r, "after the grant is revoked")
	s.trust(true)
	s.write("home/config.toml", "allow_project_config = false")
	s.refused(s.runner(), "where projects are forbidden")
}

func TestSaveAfterSomethingChanged(t *testing.T) {
	s := newSite(t, "command = ['true']")
	draft := func() *verify.Draft {
		s.trust(true)
		d, err := verify.NewDraft(s.runner())
		fixture.Must(t, err)
		d.Text += "\n# drafted"
		return d
	}
	for _, name := range []string{catalog.File, ".cordon/policy.toml"} {
		d := draft()
		s.write("p/"+name, "version = 1 # theirs")
		fixture.Fails(t, d.Save(), "has changed since the preview")
		if now, _ := os.ReadFile(s.dir + "/p/" + catalog.File); string(now) != "version = 1 # theirs" {
			t.Errorf("the catalog is now %q", now)
		}
		s.refused(s.runner(), "after another's change")
	}
	fixture.Must(t, draft().Save())
	s.refused(s.runner(), "after a draft was saved")
}

// FuzzJUnit checks that any bytes give XML that a parser reads, with nothing for a terminal in it.
func FuzzJUnit(f *testing.F) {
	for _, seed := range []string{"\x00\x1b[2J\r\xff", "]]></failure>&<", "\uffff\u009b\xed\xa0\x80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		result := verify.Result{Check: journal.Check{ID: "a", Verdict: journal.CheckFailed}, Reason: text, Output: text, Notices: []string{text}}
		data, err := (&verify.Summary{Checks: []verify.Result{result}}).JUnit()
		fixture.Must(t, err)
		var report struct {
			Failures []string `xml:"testsuite>testcase>failure"`
		}
		if err := xml.Unmarshal(data, &report); err != nil || len(report.Failures) != 1 || strings.ContainsAny(string(data)+report.Failures[0], "\x1b\u009b\r") {
			t.Fatalf("%v in %q", err, data)
		}
	})
}
