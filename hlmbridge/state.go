package hlmbridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"cordon/internal/durable"
	"cordon/runner"
)

const maxEvents = 500

// state is which revisions are active. Replacing its file is what applies or restores.
type state struct {
	Version  int                `json:"version"`
	Serial   int64              `json:"serial"` // counts the events, also those that are no longer kept
	Subjects map[string]lineage `json:"subjects"`
	Events   []Event            `json:"events"`
}

// lineage is the edits of one subject.
type lineage struct {
	Base    string   `json:"base"`
	Applied []string `json:"applied"` // oldest first, so the last is active
}

// Event is one apply or restore.
type Event struct {
	Time     time.Time `json:"time"`
	Action   Action    `json:"action"`
	Subject  string    `json:"subject"`
	Proposal string    `json:"proposal"`
	Active   string    `json:"active"` // afterwards; "" for the original
}

func (l lineage) active() string {
	if len(l.Applied) == 0 {
		return ""
	}
	return l.Applied[len(l.Applied)-1]
}

// subjectOf returns the subject to which a proposal is applied.
func (s state) subjectOf(id string) (string, bool) {
	for subject, line := range s.Subjects {
		if slices.Contains(line.Applied, id) {
			return subject, true
		}
	}
	return "", false
}

func (s state) applied(id string) bool {
	_, is := s.subjectOf(id)
	return is
}

func (b *Bench) stateFile() string { return filepath.Join(b.dir, "state.json") }

func (b *Bench) load() (state, error) {
	s := state{Version: formatVersion}
	data, err := os.ReadFile(b.stateFile())
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	return s, decodeStored(data, b.stateFile(), &s)
}

func (t *Turn) save(s state, line lineage, event Event) error {
	if s.Subjects == nil {
		s.Subjects = map[string]lineage{}
	}
	if s.Subjects[event.Subject] = line; len(line.Applied) == 0 {
		delete(s.Subjects, event.Subject)
	}
	s.Serial++
	s.Events = append(s.Events[max(0, len(s.Events)+1-maxEvents):], event)
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return durable.Explain(durable.WriteFile(t.stateFile(), data))
}

// Active returns the active revision of a subject whose unedited digest is base, or nil for the original.
// Its files are yet to be verified.
func (t *Turn) Active(subject, base string) (*Proposal, error) {
	s, err := t.load()
	line := s.Subjects[subject]
	if err != nil || line.active() == "" {
		return nil, err
	} else if line.Base != base {
		return nil, runner.Refuse(fmt.Errorf("refused: %s has changed since its active edits were made; put it back, or drop them with `cordon %s restore --all %s`",
			subject, t.Name, line.active()))
	}
	return t.read(line.active())
}
