package hlmbridge_test

import (
	"os"
	"testing"

	"cordon/hlmbridge"
	"cordon/internal/testenv/fixture"
)

func TestAFileThatWasHashedAheadIsSealedAsItEnds(t *testing.T) {
	s := newSite(t)
	turn, err := s.Lock(t.Context(), hlmbridge.Refuse)
	fixture.Must(t, err)
	defer turn.Close()
	for _, last := range []string{"", "other"} {
		draft, err := turn.Draft()
		fixture.Must(t, err)
		s.write(draft.Output+"/candidate", "first")
		draft.HashAhead(t.Context(), "candidate")
		if last != "" {
			s.write(draft.Output+"/next", last)
			fixture.Must(t, os.Rename(draft.Output+"/next", draft.Output+"/candidate"))
		}
		p, err := draft.Seal(t.Context(), hlmbridge.Record{Report: []byte("{}")}, "candidate")
		fixture.Must(t, err)
		fixture.Must(t, p.Verify(t.Context()))
	}
}
