package recall

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cordon/internal/provider/providertest"
	"cordon/internal/testenv/fixture"
)

func (s *site) numbered(n int) (ids []string) {
	m := s.open("")
	for i := range n {
		ids = append(ids, s.remember(m, fmt.Sprint("note ", i))...)
	}
	return ids
}

func TestVectorsOfAnotherModelOrSizeAreIgnored(t *testing.T) {
	s := newSite(t)
	s.remember(s.open(plain), "Authentication uses OIDC")
	m := s.open("memory.embedding_model = 'openai/another'")
	mend := func(all bool, command string) {
		t.Helper()
		r := s.recall(m, "authorise")
		finds(t, r.Hits)
		equal(t, r.Policy, Keywords)
		tells(t, r.Notices, command)
		counts, err := m.Reembed(t.Context(), all, nil)
		equal(t, []any{counts, err}, "[{openai/another 1 0 0} <nil>]")
		r = s.recall(m, "authorise")
		finds(t, r.Hits, "Authentication uses OIDC [meaning]")
		equal(t, r.Notices, "[]")
	}
	mend(false, "`cordon memory reembed`")
	s.Embed = func(text string) []float32 { return providertest.BagOfWords(text)[:200] }
	mend(true, "`cordon memory reembed --all`")
}

func TestANoteWithoutAVectorIsNotBuried(t *testing.T) {
	s := newSite(t)
	s.place(map[string][3]float32{"deploy days": {1, 0, 0}, "Days are long": {0.1, 1, 0}})
	s.remember(s.open(""), "Never deploy on Fridays")
	m := s.open(plain)
	s.remember(m, "Days are long")
	finds(t, s.recall(m, "deploy days").Hits, "Never deploy on Fridays [keyword]", "Days are long [keyword]")
}

func TestBadNotesDoNotStopTheRest(t *testing.T) {
	s := newSite(t)
	ids := s.numbered(batch + 8)
	s.Embed = func(text string) []float32 {
		switch text {
		case "note 3":
			return nil
		case "note 35":
			return make([]float32, 256)
		}
		return providertest.BagOfWords(text)
	}
	var seen []int
	counts, err := s.open(plain).Reembed(t.Context(), false, func(done, total int) { seen = append(seen, done, total) })
	equal(t, []any{counts, err, seen}, "[{openai/scripted 38 0 2} <nil> [32 40 40 40]]")
	tells(t, s.notices[:1], ids[3])
	tells(t, s.notices[1:], ids[35])
}

func TestReembedResumes(t *testing.T) {
	s := newSite(t)
	s.numbered(batch + 8)
	broken := false
	s.Embed = func(text string) []float32 {
		if broken = broken || text == fmt.Sprint("note ", batch); broken {
			return nil
		}
		return providertest.BagOfWords(text)
	}
	counts, err := s.open(plain).Reembed(t.Context(), false, nil)
	fixture.Fails(t, err, "32 done", "does the rest")
	equal(t, counts, "{openai/scripted 32 0 0}")

	s.Embed = nil
	before := len(s.Embedded())
	counts, err = s.open(plain).Reembed(t.Context(), false, nil)
	sent := slices.DeleteFunc(s.Embedded()[before:], func(text string) bool { return !strings.HasPrefix(text, "note") })
	equal(t, []any{counts, err, len(sent)}, "[{openai/scripted 8 0 0} <nil> 8]")
}

func TestAFailedReembedKeepsTheOldVectors(t *testing.T) {
	s := newSite(t)
	s.remember(s.open(plain), "Authentication uses OIDC")
	for config, want := range map[string]string{"": "set embedding_model", "memory.embedding_model = 'openai/missing'": "not found"} {
		_, err := s.open(config).Reembed(t.Context(), true, nil)
		fixture.Fails(t, err, want)
	}
	finds(t, s.recall(s.open(plain), "authorise").Hits, "Authentication uses OIDC [meaning]")
}

func TestTheStartOfATextDoesForAServerThatRefusesItAll(t *testing.T) {
	s := newSite(t)
	s.Embed = func(text string) []float32 {
		if len(text) > 2*shortInput {
			return nil
		}
		return providertest.BagOfWords(text)
	}
	// The second fits, and only its end will match.
	s.remember(s.open(""), strings.Repeat("authentication ", 100), strings.Repeat("-", shortInput)+" deployment")
	m := s.open(plain)
	counts, err := m.Reembed(t.Context(), false, nil)
	equal(t, []any{counts, err}, "[{openai/scripted 2 0 0} <nil>]")
	for _, query := range []string{strings.Repeat("authorise ", 200), "deplore"} {
		r := s.recall(m, query)
		equal(t, []any{len(r.Hits), r.Notices}, "[1 []]")
	}
}
