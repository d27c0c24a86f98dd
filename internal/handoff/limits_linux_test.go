package handoff

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cordon/internal/reason"
)

func limits(total, concurrent int) string {
	return fmt.Sprintf("[dispatch]\nmax_workers = %d\nmax_concurrent = %d\n", total, concurrent)
}

func (s *site) waits(h *Record, id string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), 60*time.Millisecond)
	defer cancel()
	if err := h.Started(ctx, id); !errors.Is(err, context.DeadlineExceeded) || h.Info().Workers[id] != Reserved {
		s.Fatalf("%s did not wait: %v", id, err)
	}
}

func TestTwentyWorkersShareThePool(t *testing.T) {
	s := newSite(t)
	s.configure(limits(20, 4))
	var running, most atomic.Int32
	var all sync.WaitGroup
	full := make(chan struct{})
	release := sync.OnceFunc(func() { time.AfterFunc(50*time.Millisecond, func() { close(full) }) })
	records := []*Record{s.create(Spec{Pool: "talk"}), s.create(Spec{Pool: "talk"})}
	for i := range 20 {
		h, id := records[i%2], fmt.Sprint(i)
		must(t, h.Reserve(t.Context(), id))
		all.Go(func() {
			if err := h.Started(t.Context(), id); err != nil {
				t.Error(err)
				return
			}
			if now := running.Add(1); now > 4 {
				most.Store(now)
			} else if now == 4 {
				release()
			}
			<-full
			running.Add(-1)
			if err := h.Finished(id); err != nil {
				t.Error(err)
			}
		})
	}
	if all.Wait(); most.Load() > 0 {
		t.Errorf("%d ran at once", most.Load())
	}
	// Neither finishing nor removing gives any back.
	must(t, errors.Join(records[0].Close(), Remove(t.Context(), s.runner(), records[0].id, func(Info) error { return nil })))
	s.refused(s.create(Spec{Pool: "talk"}).Reserve(t.Context(), "one more"), WorkersSpent)
	must(t, s.create(Spec{Pool: "another"}).Reserve(t.Context(), "one more"))
}

func TestLimitsOutlastTheCoordinator(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	s.configure(limits(3, 2))
	h := s.create(Spec{Limits: Limits{Total: 50}})
	s.refused(h.Reserve(ctx, "a", "b", "c", "d"), WorkersSpent)
	if h.Started(ctx, "a") == nil {
		t.Fatal("a part of a refused batch has started")
	}
	must(t, errors.Join(h.Reserve(ctx, "a", "b", "c"), h.Started(ctx, "a"), h.Started(ctx, "b"), h.Save("a is done")))
	s.waits(h, "c")

	s.configure(limits(100, 100))
	h = s.reopen(h)
	must(t, h.Reserve(ctx, "a", "b", "c"))
	s.refused(h.Reserve(ctx, "d"), WorkersSpent)
	s.refused(h.Started(ctx, "b"), WorkerUncertain)
	s.refused(h.Started(ctx, "c"), WorkerUncertain)
	must(t, h.Reconcile(func(id string) bool { return id == "a" }))

	s.configure(limits(1, 1))
	h = s.reopen(h)
	if info := h.Info(); fmt.Sprint(info.Workers) != "map[a:finished b:reserved c:reserved]" || string(info.State) != `"a is done"` {
		t.Fatalf("the record is %+v", info)
	}
	must(t, h.Started(ctx, "b"))
	s.waits(h, "c")
}

func TestDeadDispatchKeepsItsSlots(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	s.configure(limits(9, 1))
	first, second := s.create(Spec{Pool: "talk"}), s.create(Spec{Pool: "talk"})
	must(t, errors.Join(first.Reserve(ctx, "a"), first.Started(ctx, "a"), second.Reserve(ctx, "a")))
	s.waits(second, "a")
	must(t, first.Close())
	s.refused(second.Started(ctx, "a"), WorkerUncertain)
	must(t, errors.Join(s.reopen(first).Reconcile(func(string) bool { return false }), second.Started(ctx, "a")))
}

func TestOneCoordinator(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	h := s.create(Spec{})
	must(t, errors.Join(h.Reserve(ctx, "a"), h.Started(ctx, "a")))
	_, err := Open(ctx, s.runner(), "")
	s.refused(err, Busy)
	s.refused(Remove(ctx, s.runner(), h.id, func(Info) error { return nil }), Busy)
	for _, want := range []Status{Running, Uncertain} {
		info, err := Find(s.runner(), h.id[:8])
		if must(t, err); info.Live != (want == Running) || info.Workers["a"] != want {
			t.Errorf("want %s: %+v", want, info)
		}
		_ = h.Close()
	}
	_, err = Find(s.another(t).runner(), h.id)
	s.refused(err, Unknown)
}

func TestDamageResetsNothing(t *testing.T) {
	for script, code := range map[string]reason.Code{
		"rm record.json":          Damaged,
		"echo '{}' > record.json": Damaged,
		`sed 's/"total":3/"total":9/' record.json > x; mv x record.json`:     Damaged,
		`sed 's/"version":1/"version":2/' record.json > x; mv x record.json`: Newer,
		"for f in seen-*; do echo >> $f; done":                               Damaged,
	} {
		s := newSite(t)
		h := s.create(Spec{Limits: Limits{Total: 3}})
		must(t, h.Close())
		s.sh("cd " + h.dir + "; " + script)
		_, err := Open(t.Context(), s.runner(), "")
		s.refused(err, code)
		if infos, err := List(s.runner()); err != nil || len(infos) != 1 || infos[0].ID != h.id {
			t.Errorf("%s: the list is %+v, %v", script, infos, err)
		}
		must(t, Remove(t.Context(), s.runner(), h.id, func(Info) error { return nil }))
	}

	s := newSite(t)
	h := s.create(Spec{Pool: "talk"})
	must(t, os.RemoveAll(filepath.Join(h.dir, "../pools")))
	s.refused(h.Reserve(t.Context(), "a"), Damaged)
	_, err := Create(t.Context(), s.runner(), Spec{Target: Target{Kind: Checkout}, Pool: "talk"})
	s.refused(err, Damaged)
}
