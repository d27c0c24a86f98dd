package handoff

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Limits bound the workers that may ever start, and those that run at once.
type Limits struct {
	Total      int `json:"total"`
	Concurrent int `json:"concurrent"`
}

func (l Limits) lower(other Limits) Limits {
	if other.Total > 0 {
		l.Total = min(l.Total, other.Total)
	}
	if other.Concurrent > 0 {
		l.Concurrent = min(l.Concurrent, other.Concurrent)
	}
	return l
}

func (h *Record) ceiling() Limits {
	d := h.setting.Policy.Dispatch
	return Limits{int(d.MaxWorkers), int(d.MaxConcurrent)}
}

// Status is how far a worker has come. Each counts towards the total for good.
type Status string

// A worker that is Running or Uncertain holds a slot.
const (
	Reserved  Status = "reserved"
	Running   Status = "running"
	Uncertain Status = "uncertain" // its coordinator died
	Finished  Status = "finished"
)

func (i *Info) doubt() {
	for id, status := range i.Workers {
		if status == Running {
			i.Workers[id] = Uncertain
		}
	}
}

func (i *Info) count(statuses ...Status) (n int) {
	for _, status := range i.Workers {
		if slices.Contains(statuses, status) {
			n++
		}
	}
	return n
}

var errNoSlot = errors.New("no slot is free")

// account changes the workers, and refuses to let either count grow past a limit.
func (h *Record) account(ctx context.Context, change func(*Info) error) error {
	return h.update(func(s *stored) error {
		use := func() Limits { return Limits{len(s.Workers), s.count(Running, Uncertain)} }
		before := use()
		if err := change(&s.Info); err != nil {
			return err
		}
		after := use()
		// stuck is the slots that waiting will not free.
		admit := func(limits, others Limits, stuck int) error {
			switch limits = limits.lower(h.ceiling()); {
			case after.Total > before.Total && others.Total+after.Total > limits.Total:
				return WorkersSpent.Errorf("this needs %d more workers, but %d of at most %d are used; ask for fewer, or raise dispatch.max_workers and start anew",
					after.Total-before.Total, others.Total+before.Total, limits.Total)
			case after.Concurrent <= before.Concurrent || others.Concurrent+after.Concurrent <= limits.Concurrent:
				return nil
			case stuck >= limits.Concurrent:
				return WorkerUncertain.Errorf("all %d slots are held by workers whose coordinator died; find it with `cordon dispatch list`, and resume or remove it", limits.Concurrent)
			}
			return errNoSlot
		}
		stuck := s.count(Uncertain)
		if err := admit(s.Limits, Limits{}, stuck); err != nil || s.Pool == "" {
			return err
		}
		return h.withPool(ctx, s.Pool, func(path string) error {
			var p pool
			if err := readInto(path, &p); err != nil {
				return err
			}
			others, dead := h.others(p)
			if err := admit(p.Limits, others, stuck+dead); err != nil {
				return err
			}
			p.Used[h.id] = Limits{max(after.Total, p.Used[h.id].Total), after.Concurrent}
			return write(path, p)
		})
	})
}

// Reserve counts all of the workers towards the total, or none. One that is known already costs nothing.
func (h *Record) Reserve(ctx context.Context, ids ...string) error {
	return h.account(ctx, func(i *Info) error {
		for _, id := range ids {
			if i.Workers[id] == "" {
				i.Workers[id] = Reserved
			}
		}
		return nil
	})
}

// Started waits for a slot and passes the gate, for the start or restart of a reserved worker.
// After nil the worker may run, and the caller owes Finished.
func (h *Record) Started(ctx context.Context, id string) error {
	var was Status
	claim := func(i *Info) error {
		switch was = i.Workers[id]; was {
		case Reserved, Finished:
			i.Workers[id] = Running
			return context.Cause(ctx)
		case Uncertain:
			return WorkerUncertain.Errorf("the worker %q was running when its coordinator died, and must be reconciled first", id)
		}
		return fmt.Errorf("the worker %q is not reserved, or is running already", id)
	}
	if err := h.await(ctx, claim); err != nil {
		return err
	}
	// The gate comes last, since the wait may have been long.
	seen, err := h.gate(ctx, "start "+id)
	if err == nil {
		err = h.update(func(s *stored) error { s.decide("start "+id, Passed, seen, nil); return nil })
	}
	if err != nil {
		return errors.Join(err, h.release(id, was))
	}
	return nil
}

// await polls, since another process may free the slot. Only the first in the queue does.
func (h *Record) await(ctx context.Context, claim func(*Info) error) error {
	select {
	case h.queue <- struct{}{}:
		defer func() { <-h.queue }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for {
		if err := h.account(ctx, claim); !errors.Is(err, errNoSlot) {
			return err
		} else if err := pause(ctx); err != nil {
			return err
		}
	}
}

// Finished frees a worker's slot, however it ended.
func (h *Record) Finished(id string) error { return h.release(id, Finished) }

func (h *Record) release(id string, to Status) error {
	return h.account(context.Background(), func(i *Info) error {
		if i.Workers[id] != Running {
			return fmt.Errorf("the worker %q is not running", id)
		}
		i.Workers[id] = to
		return nil
	})
}

// Reconcile asks about each Uncertain worker, and frees its slot. One that had not finished may be started again.
func (h *Record) Reconcile(finished func(id string) bool) error {
	found := map[string]Status{}
	for id, status := range h.Info().Workers {
		if status != Uncertain {
			continue
		} else if found[id] = Reserved; finished(id) {
			found[id] = Finished
		}
	}
	return h.account(context.Background(), func(i *Info) error {
		maps.Copy(i.Workers, found)
		return nil
	})
}
