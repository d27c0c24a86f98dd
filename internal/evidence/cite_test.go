package evidence

import (
	"os"
	"path/filepath"
	"testing"

	"cordon/internal/journal"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

func (h *home) cite(b *Bundle, prefix string) (Cited, error) {
	if b != nil {
		fixture.Must(h, Store(h.dir+"/evidence").Save(b))
	}
	r := runner.New(runner.Config{Home: h.dir})
	defer r.Close()
	return Cite(h.Context(), r, prefix)
}

func in(root string) func(*journal.Record) {
	return func(r *journal.Record) { r.WorkspaceHash = journal.Hash(root) }
}

func TestCiteKnowsTheWorkspaceOfEveryRun(t *testing.T) {
	h := newHome(t)
	first := h.add("?unit", failed, in("/a"))
	h.add("?unit", ok, in("/b"))
	run, err := h.cite(h.build(Run, first), first[:20])
	fixture.Must(t, err)
	if !run.Of("/a") || run.Of("/b") || run.ID != "run-"+first || run.Records[0].Check.ID != "unit" {
		t.Errorf("the run: %+v", run)
	}
	session, err := h.cite(h.build(Session, h.group), "session-")
	fixture.Must(t, err)
	if len(session.Records) != 2 || session.Of("/a") || session.Of("/b") {
		t.Errorf("a session in two workspaces passes for one's: %+v", session)
	}
}

func TestCiteRefusesWhatIsNotVerified(t *testing.T) {
	h, other := newHome(t), newHome(t)
	run, edited := h.add("?unit", ok), h.add("?unit", failed)
	_, err := h.cite(nil, "run-"+run)
	fixture.Fails(t, err, "not found", "cordon evidence build")

	foreign := other.build(Run, other.add("?unit", ok))
	_, err = h.cite(foreign, foreign.ID)
	fixture.Fails(t, err, "is not this home's key")

	good := h.build(Run, run)
	_, err = h.cite(good, good.ID)
	fixture.Must(t, err)
	fixture.Must(t, os.WriteFile(filepath.Join(h.dir, "evidence", good.ID, rawFile), []byte("{}\n"), 0o600))
	_, err = h.cite(nil, good.ID)
	fixture.Fails(t, err, rawFile+" was changed")

	h.tamper("UPDATE operations SET outcome = 'succeeded' WHERE id = ?", edited)
	_, err = h.cite(h.build(Session, h.group), "session-")
	fixture.Fails(t, err, "records that fail verification")
}
