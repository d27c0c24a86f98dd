package checkpoint

import (
	"cmp"
	"encoding/binary"
	"os"
	"slices"
	"time"

	"cordon/internal/filetree"
	"cordon/runner"
)

const (
	pulseAhead = 2 * time.Second        // how long after its death a busy run still counts as writing
	clockLag   = 100 * time.Millisecond // files get their times from a clock that may be behind
)

// span is a time in which the run could write.
type span struct{ From, To int64 }

const spanSize = 16

// Busy says that the run may write until done is called. What changes at any other time is taken for somebody else's work.
func (c *Checkpoint) Busy() (done func()) {
	c.pulse(+1)
	return func() { c.pulse(-1) }
}

func (c *Checkpoint) pulse(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.busy > 0 {
		c.timer.Stop()
	} else if change > 0 {
		c.spans, c.last.From = c.spans+1, now.UnixNano()
	} else {
		return
	}
	if c.busy += change; c.busy > 0 {
		now, c.timer = now.Add(pulseAhead), time.AfterFunc(pulseAhead/4, func() { c.pulse(0) })
	}
	c.last.To = now.UnixNano()
	data, _ := binary.Append(nil, binary.LittleEndian, c.last)
	_, _ = c.calls.WriteAt(data, (c.spans-1)*spanSize) // a span that is lost only makes undo more careful
}

// calls are a run's spans, in order.
type calls []span

func readCalls(info Info) calls {
	data, _ := os.ReadFile(info.path(callsFile)) // as for a span that is lost
	all := make(calls, len(data)/spanSize)
	_, _ = binary.Decode(data, binary.LittleEndian, all)
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.To, b.To) })
	return all
}

// cover reports whether the run can have given a file this time.
func (all calls) cover(at int64) bool {
	i, _ := slices.BinarySearchFunc(all, at, func(s span, at int64) int { return cmp.Compare(s.To, at) })
	return i < len(all) && !earlier(at, all[i].From-int64(clockLag))
}

// earlier allows for a file system that rounds its times.
func earlier(fileTime, than int64) bool {
	return filetree.Snapshot{Taken: than}.Settled(&filetree.Entry{Stamp: filetree.Stamp{Changed: fileTime}})
}

// Replacing comes before a call replaces a file, which last changed at that time.
// If that was somebody else's work during the run, the new version's times would no longer show it.
func Replacing(r *runner.Runner, path string, changed int64) error {
	st, err := StoreOf(r)
	if err != nil {
		return err
	}
	infos, _ := st.List() // a damaged one cannot be undone
	for _, info := range infos {
		if !running(info) || changed <= info.Created.UnixNano() || readCalls(info).cover(changed) {
			continue
		}
		f, err := os.OpenFile(info.path(sharedFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err == nil {
			_, err = f.WriteString("\x00" + path)
			err = cmp.Or(err, f.Sync(), f.Close())
		}
		if err != nil && !os.IsNotExist(err) { // that run has just ended
			return explain("note your edit in checkpoint "+info.ID, err)
		}
	}
	return nil
}
