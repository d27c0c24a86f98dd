package recall

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"cordon/internal/memory"
	"cordon/internal/provider/providertest"
	"cordon/internal/testenv/fixture"
)

func TestWithoutAModelNothingIsSent(t *testing.T) {
	s := newSite(t)
	t.Setenv("OPENAI_API_KEY", "sk-test-0123456789")
	m := s.open("network.allow_hosted_fallback = true")
	ids := s.remember(m, "Never deploy on Fridays", "The outage in August", "The postmortem", "Tabs, not spaces")
	s.link(m, ids[1], ids[0], ids[2])
	r := s.recall(m, "When do we deploy?")
	finds(t, r.Hits, "Never deploy on Fridays [keyword]", "The outage in August [link]")
	equal(t, []any{r.Policy, r.Notices, s.notices, s.All()}, "[keywords [] [] []]")
}

func TestMeaningFindsWhatWordsDoNot(t *testing.T) {
	for _, config := range []string{plain, hopfield, "memory.embedding_model = 'ollama/scripted'"} {
		s := newSite(t)
		m := s.open(config)
		s.remember(m, "Authentication uses OIDC", "Tabs, not spaces", "Never deploy on Fridays")
		r := s.recall(m, "authorise")
		finds(t, r.Hits, "Authentication uses OIDC [meaning]")
		equal(t, []any{r.Policy, r.Notices}, []any{m.policy.Recall, "[]"})
		finds(t, s.recall(m, "deploy").Hits, "Never deploy on Fridays [keyword meaning]")
		finds(t, s.recall(m, "banana bread").Hits)
	}
}

// Some models give any two texts a cosine of 0.7 or more.
func TestUnrelatedStaysUnrelatedInACrowdedSpace(t *testing.T) {
	for _, config := range []string{plain, hopfield} {
		s := newSite(t)
		s.Embed = func(text string) []float32 {
			v := providertest.BagOfWords(text)
			return append(v, 2*float32(length(v)))
		}
		m := s.open(config)
		s.remember(m, "Authentication uses OIDC", "Tabs, not spaces")
		finds(t, s.recall(m, "banana bread").Hits)
		finds(t, s.recall(m, "authorise").Hits, "Authentication uses OIDC [meaning]")
	}
}

func TestANoteThatQuotesTheQueryLeads(t *testing.T) {
	s := newSite(t)
	s.place(map[string][3]float32{"`ROUTE_SEED`": {1, 0, 0}, "Routes are seeded": {1, 0, 0}, "Set route_seed to repeat a plan": {0, 1, 0}})
	m := s.open(plain)
	s.remember(m, "Set route_seed to repeat a plan", "Routes are seeded")
	finds(t, s.recall(m, "`ROUTE_SEED`").Hits, "Set route_seed to repeat a plan [keyword]", "Routes are seeded [keyword meaning]")
}

func TestOneNotesLinksDoNotCrowdOutOtherHits(t *testing.T) {
	s := newSite(t)
	m := s.open("")
	ids := s.remember(m, "deploy", "deploy with care and a canary")
	for i := range 12 {
		s.link(m, ids[0], s.remember(m, fmt.Sprint("detail ", i))...)
	}
	hits := s.recall(m, "deploy").Hits
	if place := slices.IndexFunc(hits, func(h Hit) bool { return h.ID == ids[1] }); len(hits) != DefaultLimit || hits[0].ID != ids[0] || place < 1 || place > 2 {
		t.Fatalf("the second match is at %d of %d", place, len(hits))
	}
}

func TestOnlyCurrentNotesAreFound(t *testing.T) {
	s := newSite(t)
	m := s.open(plain)
	ids := s.remember(m, "Authentication uses LDAP", "Authentication is slow")
	s.link(m, ids[0], ids[1])
	_, err := m.Correct(t.Context(), ids[0], draft("Authentication uses OIDC"))
	fixture.Must(t, err)
	_, err = m.Forget(t.Context(), ids[1], memory.ByUser)
	fixture.Must(t, err)
	finds(t, s.recall(m, "authorise").Hits, "Authentication uses OIDC [meaning]")
}

func TestOtherProjectsStayOutOfRecallAndReadings(t *testing.T) {
	s := newSite(t)
	s.remember(s.open(hopfield), "Authentication here")
	probe := func(config string, all bool) Probe {
		p, err := s.open(config).Probe(t.Context(), Query{Text: "authorise", AllProjects: all})
		fixture.Must(t, err)
		return p
	}
	alone, here := probe(hopfield, true), s.project
	s.project = t.TempDir()
	s.remember(s.open(hopfield), "Authentication")
	s.remember(s.open(""), "A note there without a vector")
	s.project = here

	const mayRead = hopfield + "memory_access.read_other_projects = true"
	for _, p := range []Probe{probe(hopfield, true), probe(mayRead, false)} {
		equal(t, []any{p.Plain, p.Hopfield, *p.Readings, p.Notices}, []any{alone.Plain, alone.Hopfield, *alone.Readings, "[]"})
	}
	finds(t, probe(mayRead, true).Plain, "Authentication [meaning]", "Authentication here [meaning]")
	before := len(s.Embedded())
	_, err := s.open(mayRead).Reembed(t.Context(), true, nil)
	fixture.Must(t, err)
	equal(t, s.Embedded()[before:], []string{anchors[0], "Authentication here"})
}

func TestALinkLeadsToAnotherProjectOnlyOnRequest(t *testing.T) {
	const wide = "memory_access.read_other_projects = true\nmemory_access.write_other_projects = true"
	s := newSite(t)
	there := s.remember(s.open(""), "A note there")
	s.project = t.TempDir()
	m := s.open(wide)
	s.link(m, s.remember(m, "deploy")[0], there...)
	finds(t, s.recall(m, "deploy").Hits, "deploy [keyword]")
	r, err := m.Recall(t.Context(), Query{Text: "deploy", AllProjects: true})
	fixture.Must(t, err)
	finds(t, r.Hits, "deploy [keyword]", "A note there [link]")
}

func TestANoteThatIsForgottenDuringARecallIsNoHit(t *testing.T) {
	s := newSite(t)
	m := s.open(plain)
	id := s.remember(m, "Authentication uses OIDC")[0]
	e, err := m.gather(t.Context(), Query{Text: "authorise"})
	equal(t, []any{len(e.space.nearest), err}, "[1 <nil>]")
	_, err = m.Forget(t.Context(), id, memory.ByUser)
	fixture.Must(t, err)
	hits, err := m.rank(t.Context(), e, m.policy.Recall)
	equal(t, []any{hits, err}, "[[] <nil>]")
}

func TestRecallCountsUnlessReadOnly(t *testing.T) {
	s := newSite(t)
	m := s.open("")
	ids := s.remember(m, "Never deploy on Fridays", "Tabs, not spaces")
	s.recall(m, "deploy")
	s.options.ReadOnly = true
	finds(t, s.recall(s.open(""), "deploy").Hits, "Never deploy on Fridays [keyword]")
	notes, err := m.Notes(t.Context(), ids)
	equal(t, []any{notes[0].Recalls, notes[1].Recalls, err}, "[1 0 <nil>]")
}

func TestAnEmptyMemorySendsAndMakesNothing(t *testing.T) {
	s := newSite(t)
	r := s.recall(s.open(plain), "anything")
	files, err := os.ReadDir(s.home)
	equal(t, []any{r.Hits != nil, r.Notices != nil, r.Notices, s.All(), len(files), err}, "[true true [] [] 1 <nil>]")
}

func TestBadQueriesAreRefusedUnsent(t *testing.T) {
	s := newSite(t)
	m := s.open(plain)
	s.remember(m, "a note")
	for want, q := range map[string]Query{
		"empty": {Text: "\ufeff \r\n"}, "1 to 100": {Text: "note", Limit: 101}, "is -1": {Text: "note", Limit: -1},
		"shorten": {Text: strings.Repeat("x", memory.MaxQuery+1)},
	} {
		_, err := m.Recall(t.Context(), q)
		fixture.Fails(t, err, want)
	}
	equal(t, s.Embedded(), "[a note]")
}
