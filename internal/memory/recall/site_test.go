package recall

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/memory"
	"cordon/internal/provider/providertest"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

func TestMain(m *testing.M) { os.Exit(testenv.Seeded(m)) }

const (
	plain    = "memory.embedding_model = 'openai/scripted'\nmemory.recall = 'plain'\n"
	hopfield = "memory.embedding_model = 'openai/scripted'\nmemory.recall = 'hopfield'\n"
)

// site is a home, with both providers at one scripted server.
type site struct {
	*providertest.Server
	t       *testing.T
	home    string
	project string // the workspace that open uses
	options Options
	notices []string
}

func newSite(t *testing.T) *site {
	s := &site{Server: providertest.Start(t), t: t, home: t.TempDir(), project: t.TempDir()}
	for _, name := range []string{"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "CORDON_POLICY", "CORDON_PROVIDER_DUMP"} {
		t.Setenv(name, "")
	}
	t.Setenv("OPENAI_BASE_URL", s.URL+"/v1")
	t.Setenv("OLLAMA_HOST", s.URL)
	s.options.Notify = func(notice string) { s.notices = append(s.notices, notice) }
	return s
}

func (s *site) open(config string) *Memory {
	s.t.Helper()
	fixture.Must(s.t, os.WriteFile(filepath.Join(s.home, "config.toml"), []byte(config), 0o600))
	r := runner.New(runner.Config{Home: s.home, Dir: s.project, Workspace: s.project})
	setting, err := r.Setting()
	fixture.Must(s.t, err)
	m, err := Open(s.t.Context(), r, setting, s.options)
	fixture.Must(s.t, err)
	s.t.Cleanup(func() { fixture.Must(s.t, m.Close()) })
	return m
}

// place gives texts these vectors, and any other text one at right angles to them all.
func (s *site) place(at map[string][3]float32) {
	s.Embed = func(text string) []float32 {
		if v, ok := at[text]; ok {
			return append(v[:], 0)
		}
		return []float32{0, 0, 0, 1}
	}
}

func draft(text string) memory.Draft { return memory.Draft{Text: text, Source: memory.ByUser} }

func (s *site) remember(m *Memory, texts ...string) (ids []string) {
	s.t.Helper()
	for _, text := range texts {
		note, _, err := m.Remember(s.t.Context(), draft(text))
		fixture.Must(s.t, err)
		ids = append(ids, note.ID)
	}
	return ids
}

func (s *site) link(m *Memory, from string, to ...string) {
	s.t.Helper()
	for _, id := range to {
		_, err := m.Link(s.t.Context(), from, id, "related", memory.ByUser)
		fixture.Must(s.t, err)
	}
}

func (s *site) recall(m *Memory, text string) Result {
	s.t.Helper()
	r, err := m.Recall(s.t.Context(), Query{Text: text})
	fixture.Must(s.t, err)
	return r
}

// finds checks hits against lines such as "a text [keyword link]".
func finds(t *testing.T, hits []Hit, want ...string) {
	t.Helper()
	var got []string
	for _, hit := range hits {
		got = append(got, fmt.Sprint(hit.Text, " ", hit.Via))
	}
	equal(t, "\n"+strings.Join(got, "\n")+"\n", "\n"+strings.Join(want, "\n")+"\n")
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v; want %v", got, cmp.Or(fmt.Sprint(want), "nothing"))
	}
}

// tells checks that there is exactly one notice, with a phrase in it.
func tells(t *testing.T, notices []string, phrase string) {
	t.Helper()
	if len(notices) != 1 || !strings.Contains(notices[0], phrase) {
		t.Fatalf("the notices are %q; want one with %q", notices, phrase)
	}
}
