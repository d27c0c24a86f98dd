package memory

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cordon/internal/testenv/fixture"
)

func TestACountWaitsForNoWriterAndWeakensNoWrite(t *testing.T) {
	h := newHome(t)
	s := open(t, h, "/a", everything)
	ids := []string{add(t, s, said("x")).ID}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	fixture.Must(t, open(t, h, "/a", everything).transact(ctx, changing, func(transaction) error { return s.Reinforce(ctx, ids) }))
	fixture.Must(t, ctx.Err())

	level := func() (synchronous int) {
		fixture.Must(t, s.idle[0].QueryRowContext(ctx, "PRAGMA synchronous").Scan(&synchronous))
		return synchronous
	}
	fixture.Must(t, s.Reinforce(ctx, ids))
	same(t, []int{int(got(s.Show(ctx, ids[0])).Recalls), level()}, []int{1, 1})
	add(t, s, said("y"))
	same(t, level(), 2)
}

func TestCountsStayInAShortLogUntilTheNextWrite(t *testing.T) {
	h, ctx := populated(t), t.Context()
	count := func() Note {
		s := open(t, h, "/a", everything)
		n := got(s.Search(ctx, "first", Reach{}, 1))[0]
		fixture.Must(t, s.Reinforce(ctx, []string{n.ID}))
		fixture.Must(t, s.Close())
		return n
	}
	before, first := got(os.ReadFile(h.Memory())), count()
	same(t, count().Recalls, first.Recalls+1)
	same(t, got(os.ReadFile(h.Memory())), before)
	for i := 0; hasLog(h.Memory()); i++ {
		if count(); i > shortLog/8192 {
			t.Fatal("the log grows without end")
		}
	}

	s := open(t, h, "/a", everything)
	add(t, s, said("new"))
	fixture.Must(t, s.Reinforce(ctx, []string{first.ID}))
	fixture.Must(t, s.Close())
	same(t, got(filepath.Glob(h.Memory()+"*")), []string{h.Memory()})
}

func TestAHomeThatCannotBeWrittenIsStillRead(t *testing.T) {
	h, ctx := populated(t), t.Context()
	h.Cache = filepath.Join(h.Memory(), "cache") // which not even root can make
	s := open(t, h, "/a", everything)
	n := got(s.Search(ctx, "first", Reach{}, 1))[0]
	fixture.Must(t, s.Reinforce(ctx, []string{n.ID}))
	fixture.Fails(t, errOfAdd(s.Add(ctx, said("x"))), "writable directory")
}
