package recall

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"cordon/internal/memory"
)

// seeds is how many of the best hits lend their score along links.
const seeds = 3

type candidate struct {
	Hit   // with only an ID, until the note is read
	score float64
}

// ranking collects candidates. Of two with one score, the earlier stays ahead.
type ranking struct {
	list []*candidate
	byID map[string]*candidate
}

func (r *ranking) found(id, via string) *candidate {
	c := r.byID[id]
	if c == nil {
		c = &candidate{Hit: Hit{Note: memory.Note{ID: id}}}
		r.list, r.byID[id] = append(r.list, c), c
	}
	if !slices.Contains(c.Via, via) {
		c.Via = append(c.Via, via)
	}
	return c
}

func (r *ranking) best(n int) []*candidate {
	slices.SortStableFunc(r.list, func(a, b *candidate) int { return cmp.Compare(b.score, a.score) })
	return r.list[:min(n, len(r.list))]
}

// rank scores a note by its similarity plus a bonus for its place among the matches by keyword, or by a link.
func (m *Memory) rank(ctx context.Context, e evidence, by string) ([]Hit, error) {
	r := ranking{byID: map[string]*candidate{}}
	for place, note := range e.matches {
		c := r.found(note.ID, ViaKeyword)
		c.Note, c.score = note, m.tuning.Keyword/(1+float64(place)/m.tuning.Decay)
	}
	if e.space != nil {
		r.favourQuotes(e.Text)
		m.addMeaning(&r, e.space, by)
	}
	if err := m.addLinks(ctx, &r, e.AllProjects); err != nil {
		return nil, err
	}
	return m.read(ctx, r.best(e.Limit))
}

// favourQuotes puts the notes that hold the whole query first. A model makes little of an identifier or a number,
// and would rank look-alikes above the note that has it.
func (r *ranking) favourQuotes(query string) {
	query = strings.ToLower(strings.Trim(query, "\"'`“”‘’?"))
	for _, c := range r.list {
		if !c.Withheld && strings.Contains(strings.ToLower(c.Text), query) {
			c.score++
		}
	}
}

func (m *Memory) addMeaning(r *ranking, s *space, by string) {
	similarities := m.similarities(s, by)
	for _, c := range r.list {
		if similarity, near := similarities[c.ID]; near {
			c.score += max(similarity, 0)
		} else if cosine, known := s.matched[c.ID]; known {
			c.score += max(s.similarity(cosine), 0)
		} else { // a note without a vector is not an unrelated one
			c.score += m.tuning.Floor
		}
	}
	for _, p := range s.nearest {
		via := ViaMeaning
		if similarities[p.id] < m.tuning.Floor {
			continue
		} else if s.similarity(p.cosine) < m.tuning.Floor {
			via = ViaAssociation
		}
		if c := r.found(p.id, via); len(c.Via) == 1 {
			c.score = similarities[p.id]
		}
	}
}

func (m *Memory) addLinks(ctx context.Context, r *ranking, allProjects bool) error {
	var from []string
	lent, followed := map[string]float64{}, map[string]float64{}
	for _, c := range r.best(seeds) {
		from, lent[c.ID] = append(from, c.ID), m.tuning.Link*c.score
	}
	if len(from) == 0 {
		return nil
	}
	links, err := m.Neighbours(ctx, from, memory.Reach{AllProjects: allProjects})
	for _, l := range links {
		for _, ends := range [][2]string{{l.From, l.To}, {l.To, l.From}} {
			if score, seed := lent[ends[0]]; seed {
				followed[ends[0]]++ // each further link gets less, so that one note's cannot crowd out the other hits
				c := r.found(ends[1], ViaLink)
				c.score = max(c.score, score/followed[ends[0]])
			}
		}
	}
	return err
}

// read fetches the notes that only a vector or a link named. One may have been forgotten since.
func (m *Memory) read(ctx context.Context, best []*candidate) ([]Hit, error) {
	unread := map[string]*candidate{}
	var wanted []string
	for _, c := range best {
		if c.State == "" {
			unread[c.ID], wanted = c, append(wanted, c.ID)
		}
	}
	if len(wanted) > 0 {
		notes, err := m.Notes(ctx, wanted)
		if err != nil {
			return nil, err
		}
		for _, note := range notes {
			unread[note.ID].Note = note
		}
	}
	hits := []Hit{}
	for _, c := range best {
		if c.State == memory.Current {
			hits = append(hits, c.Hit)
		}
	}
	return hits, nil
}
