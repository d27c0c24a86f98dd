package hlmbridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"cordon/internal/rootfile"
	"cordon/internal/termtext"
	"cordon/runner"
)

const (
	formatVersion = 1
	recordFile    = "proposal.json"
	idLength      = 24
	shortestID    = 4
)

// Check is one condition for applying a proposal, as Go judged it.
type Check struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail"` // what was measured, against what
}

// Record is what a preview found. It is stored once, and never changed.
type Record struct {
	Version int       `json:"version"`   // set by Seal
	Bench   string    `json:"workbench"` // likewise
	Created time.Time `json:"created"`   // likewise

	Subject string `json:"subject"` // a model's name, or a checkpoint's path from the top of the workspace
	Base    string `json:"base"`    // the subject's digest without any edit
	Parent  string `json:"parent"`  // the id of the revision that was active, or ""
	Script  string `json:"script"`
	Run

	Files  map[string]string `json:"files"`  // digests by name; set by Seal
	Passed bool              `json:"passed"` // likewise
	Checks []Check           `json:"checks"`
	Notes  []string          `json:"notes,omitempty"` // what else a reviewer should read, a line each
	Report json.RawMessage   `json:"report"`          // the workbench's own: the suite, and every measurement
}

// Proposal is a sealed Record. Its id is the start of the record's digest, so an id stands for one exact preview.
type Proposal struct {
	ID     string `json:"id"`
	Digest string `json:"digest"`
	Record

	dir string
}

func (b *Bench) proposal(record Record, sum digest.Digest) *Proposal {
	id := sum.Encoded()[:idLength]
	return &Proposal{ID: id, Digest: sum.String(), Record: record, dir: filepath.Join(b.proposals(), id)}
}

func (b *Bench) ids() (ids []string, err error) {
	entries, err := os.ReadDir(b.proposals())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if len(entry.Name()) == idLength {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// resolve completes the start of an id. One that is applied need not have a folder any more.
func (b *Bench) resolve(s state, start string) (string, error) {
	ids, err := b.ids()
	if err != nil {
		return "", err
	}
	for _, line := range s.Subjects {
		ids = append(ids, line.Applied...)
	}
	slices.Sort(ids)
	ids = slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return len(start) < shortestID || !strings.HasPrefix(id, start) })
	if len(ids) > 1 {
		return "", fmt.Errorf("%s starts several ids: %s; give more of it", start, termtext.List(ids))
	} else if len(ids) == 0 {
		return "", fmt.Errorf("this workspace has no %s proposal %.80q; `cordon %[1]s status` lists them", b.Name, start)
	}
	return ids[0], nil
}

// Find returns the proposal with this id, or unique start of one. Its record is intact; Verify checks its files.
func (b *Bench) Find(id string) (*Proposal, error) {
	s, err := b.load()
	if err == nil {
		id, err = b.resolve(s, id)
	}
	if err != nil {
		return nil, err
	}
	return b.read(id)
}

func (b *Bench) read(id string) (*Proposal, error) {
	data, err := rootfile.ReadPath(filepath.Join(b.proposals(), id, recordFile), 4*maxReply)
	sum := digest.FromBytes(data)
	if err != nil || sum.Encoded()[:idLength] != id {
		return nil, altered(b.Name, id, recordFile, err)
	}
	var record Record
	if err := decodeStored(data, "proposal "+id, &record); err != nil {
		return nil, err
	} else if record.Bench != b.Name {
		return nil, altered(b.Name, id, recordFile, nil)
	}
	return b.proposal(record, sum), nil
}

// decodeStored refuses a newer format, whatever its shape.
func decodeStored(data []byte, what string, into any) error {
	var head struct{ Version int }
	err := json.Unmarshal(data, &head)
	if err == nil && head.Version > formatVersion {
		return fmt.Errorf("%s has format %d, and this Cordon reads up to %d; upgrade Cordon", what, head.Version, formatVersion)
	} else if err == nil && head.Version < 1 {
		err = errors.New("it has no version")
	} else if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w; put it back from a backup, or move it away to start anew", what, err)
	}
	return nil
}

func altered(bench, id, name string, cause error) error {
	what := "has been altered since its preview"
	if cause != nil {
		what = "cannot be read (" + cause.Error() + ")"
	}
	return runner.Refuse(fmt.Errorf("refused: %s of proposal %s %s; preview the edit again, after `cordon %s restore` if it is applied", name, id, what, bench))
}

// Path is where one of its files is.
func (p *Proposal) Path(name string) string { return filepath.Join(p.dir, name) }

// Verify checks each of its files against its fingerprint.
func (p *Proposal) Verify(ctx context.Context) error {
	return p.verify(ctx, slices.Sorted(maps.Keys(p.Files))...)
}

// File is Verify for only one file.
func (p *Proposal) File(name string) Verifier { return proposalFile{p, name} }

type proposalFile struct {
	of   *Proposal
	name string
}

func (f proposalFile) Verify(ctx context.Context) error { return f.of.verify(ctx, f.name) }

func (p *Proposal) verify(ctx context.Context, names ...string) error {
	for _, name := range names {
		sum, err := FingerprintFile(ctx, p.Path(name))
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil || sum != p.Files[name] {
			return altered(p.Bench, p.ID, name, err)
		}
	}
	return nil
}

// Failed reports whether a check forbids applying it.
func (p *Proposal) Failed() bool { return !p.Passed }

// Text is the proposal for a person, with what to do next.
func (p *Proposal) Text() string {
	if !p.Passed {
		return p.Summary() + "It failed, and cannot be applied.\n"
	}
	return p.Summary() + fmt.Sprintf("It passed. `cordon %s apply %s` activates it.\n", p.Bench, p.ID)
}

// Summary is all that a person must see to approve it.
func (p *Proposal) Summary() string {
	var text strings.Builder
	row := func(name, value string) { fmt.Fprintf(&text, "%-9s %s\n", name, termtext.Line(value)) }
	row("proposal", p.ID)
	row("of", fmt.Sprintf("%s (%.19s)", p.Subject, p.Base))
	row("parent", revisionName(p.Parent))
	row("script", p.Script)
	row("image", p.Runtime.Image)
	text.WriteString(ChecksText(p.Checks))
	for _, note := range p.Notes {
		text.WriteString("note  " + termtext.Line(note) + "\n")
	}
	return text.String()
}

// ChecksText gives each check a line.
func ChecksText(checks []Check) string {
	var text strings.Builder
	for _, c := range checks {
		state := "FAIL"
		if c.Passed {
			state = "ok"
		}
		fmt.Fprintf(&text, "%-5s %s\n", state, termtext.Line(c.Name+": "+c.Detail))
	}
	return text.String()
}

func revisionName(id string) string {
	if id == "" {
		return "the original"
	}
	return id
}
