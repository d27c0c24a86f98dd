package chat

import (
	"strconv"
	"sync"
	"sync/atomic"

	"cordon/internal/chat/screen"
)

// display is the Screen, and what stands in for it before the terminal starts and after it ends.
// Its own methods are safe for concurrent use.
type display struct {
	screen.Screen
	ids atomic.Int64

	mu          sync.Mutex
	status      screen.Status
	early       []string
	say, report func(string)
}

func (d *display) attach(s screen.Screen) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.Screen = s
	for _, text := range d.early {
		s.Show(screen.Item{Kind: screen.Notice, Text: text})
	}
	d.early = nil
	s.SetStatus(d.status)
}

func (d *display) detach(say, report func(string)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.say, d.report = say, report
}

func (d *display) newID() string { return strconv.FormatInt(d.ids.Add(1), 10) }

func (d *display) notify(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.say != nil:
		d.say(text)
	case d.Screen == nil:
		d.early = append(d.early, text)
	default:
		d.Show(screen.Item{Kind: screen.Notice, Text: text})
	}
}

func (d *display) update(change func(*screen.Status)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.status
	switch change(&d.status); {
	case d.status == before:
	case d.report != nil:
		d.report(d.status.Activity)
	case d.Screen != nil:
		d.SetStatus(d.status)
	}
}

func (d *display) activity(text string) { d.update(func(s *screen.Status) { s.Activity = text }) }

// echo shows what the user has sent, and returns the item's id.
func (d *display) echo(text string) string {
	id := d.newID()
	d.Show(screen.Item{ID: id, Kind: screen.Task, Text: text})
	return id
}
