package tui

import (
	"cmp"
	"slices"
	"strings"

	"cordon/internal/chat/screen"
)

// place is a row of a pager.
type place struct{ entry, block, row int }

func (p place) compare(q place) int {
	return cmp.Or(p.entry-q.entry, p.block-q.block, p.row-q.row)
}

// pager scrolls through entries. It lays out only the rows in sight, so a frame's cost does not grow with them.
type pager struct {
	entries []*entry
	layout
	height  int
	top     place
	follows bool // it keeps to the end whenever it is there
	atEnd   bool
}

// down visits the rows from p on, until visit returns false.
func (g *pager) down(p place, visit func(place, row) bool) {
	for ; p.entry < len(g.entries); p = (place{entry: p.entry + 1}) {
		e := g.entries[p.entry]
		for ; p.block < e.blocks(g.layout); p.block, p.row = p.block+1, 0 {
			for rows := e.rows(p.block, g.layout); p.row < len(rows); p.row++ {
				if !visit(p, rows[p.row]) {
					return
				}
			}
		}
	}
}

// above returns the place n rows before p, or the first one.
func (g *pager) above(p place, n int) place {
	for n > p.row {
		n -= p.row
		switch {
		case p.block > 0:
			p.block--
		case p.entry > 0:
			p.entry--
			p.block = g.entries[p.entry].blocks(g.layout) - 1
		default:
			return place{}
		}
		p.row = len(g.entries[p.entry].rows(p.block, g.layout))
	}
	p.row -= n
	return p
}

// settle brings the top back within bounds, after anything has changed.
func (g *pager) settle() {
	if g.top.entry < len(g.entries) {
		g.top.block = min(g.top.block, g.entries[g.top.entry].blocks(g.layout)-1)
	}
	last := g.above(place{entry: len(g.entries)}, g.height)
	if g.atEnd = g.atEnd && g.follows || g.top.compare(last) >= 0; g.atEnd {
		g.top = last
	}
}

func (g *pager) scroll(n int) {
	if g.atEnd = false; n < 0 {
		g.top = g.above(g.top, -n)
	} else {
		g.down(g.top, func(p place, _ row) bool { g.top, n = p, n-1; return n >= 0 })
	}
	g.settle()
}

// press handles the keys that move a page or more.
func (g *pager) press(key string) bool {
	page := max(g.height-1, 1)
	switch key {
	case "pgup":
		g.scroll(-page)
	case "pgdown":
		g.scroll(page)
	case "ctrl+home":
		g.top, g.atEnd = place{}, false
	case "ctrl+end":
		g.top = place{entry: len(g.entries)}
	default:
		return false
	}
	return true
}

// view returns at most height rows, and the place of the last.
func (g *pager) view(width, height int) (rows []row, last place) {
	g.width, g.height = width, height
	if g.settle(); height > 0 {
		g.down(g.top, func(p place, r row) bool { rows, last = append(rows, r), p; return len(rows) < height })
	}
	return rows, last
}

// transcript is the pager that a Chat writes to.
type transcript struct {
	pager
	byID map[string]*entry
}

func (t *transcript) reset(items []screen.Item) {
	t.entries, t.byID, t.top, t.follows, t.atEnd = nil, map[string]*entry{}, place{}, true, true
	for _, item := range items {
		t.show(item)
	}
}

func (t *transcript) show(item screen.Item) *entry {
	e := newEntry(item)
	if old := t.byID[item.ID]; old != nil {
		e.spaced = old.spaced
		*old = *e
		return old
	}
	if n := len(t.entries); n > 0 && e.folds && t.entries[n-1].folds { // calls stay together
		e.spaced = false
	}
	if t.entries = append(t.entries, e); item.ID != "" {
		t.byID[item.ID] = e
	}
	return e
}

func (t *transcript) stream(id, delta string) {
	e := t.byID[id]
	if e == nil {
		e = t.show(screen.Item{ID: id, Kind: screen.Answer})
	}
	if e.text.source == "" {
		delta = strings.TrimLeft(delta, "\r\n")
	}
	e.text.add(delta)
}

func (t *transcript) remove(id string) {
	if i := slices.Index(t.entries, t.byID[id]); i >= 0 {
		delete(t.byID, id)
		if t.entries = slices.Delete(t.entries, i, i+1); i < t.top.entry {
			t.top.entry--
		}
	}
}
