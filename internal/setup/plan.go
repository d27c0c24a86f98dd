package setup

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/rootfile"
)

const recordVersion = 1

// record lets a removal tell Cordon's settings from the user's own.
type record struct {
	Version int    `json:"version"`
	Steps   []step `json:"steps"`
}

// Plan is what setting a client up, or undoing that, would change.
type Plan struct {
	Changes []Change
	Kept    []string // after a removal, the files whose own settings still switch off a tool

	remove     bool
	recordPath string
	record     record
}

// NewPlan reads the client's files, and the record that is kept in the directory records. It writes nothing.
func NewPlan(c Client, t Target, records string, remove bool) (*Plan, error) {
	if i := slices.IndexFunc([]string{t.Program, t.Root}, func(path string) bool { return strings.Contains(path, "$") }); i >= 0 && !remove {
		return nil, fmt.Errorf("%s has a $ in its path, which a client would take for a variable; move it", []string{t.Program, t.Root}[i])
	}
	files := c.files(t)
	key := sha256.Sum256([]byte(files[len(files)-1].path))
	p := &Plan{remove: remove, recordPath: filepath.Join(records, fmt.Sprintf("%s-%x.json", c.Name, key[:8])), record: record{Version: recordVersion}}
	if err := p.load(); err != nil {
		return nil, err
	}
	if remove {
		slices.Reverse(files)
	}
	for _, f := range files {
		if err := p.add(f); err != nil {
			return nil, fmt.Errorf("%s: %w", f.path, err)
		}
	}
	return p, nil
}

func (p *Plan) load() error {
	data, err := rootfile.ReadPath(p.recordPath, maxFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = json.Unmarshal(data, &p.record)
	}
	if p.record.Version > recordVersion {
		return fmt.Errorf("%s was written by a newer Cordon; use that one", p.recordPath)
	} else if err != nil {
		return fmt.Errorf("read what an earlier setup changed, in %s: %w; remove that file", p.recordPath, err)
	}
	return nil
}

func (p *Plan) add(f file) error {
	change, err := readChange(f.path, f.project)
	if err != nil || p.remove && change.Action == Create {
		return err
	}
	e, err := newEditor(f, change.before)
	if err != nil {
		return err
	}
	unchanged, spent := e.doc.Text(), false
	if p.remove {
		if spent, err = e.uninstall(p.record.Steps); e.holdsAny() {
			p.Kept = append(p.Kept, f.path)
		}
	} else {
		if change.Action == Create {
			e.steps = []step{{File: f.path, Made: true}}
		}
		err = e.install()
	}
	if change.after = e.doc.Text(); err != nil || change.after == unchanged {
		return err
	}
	if spent && change.Path == change.named { // a link would be left dangling
		change.Action, change.after = Delete, ""
	}
	for _, s := range e.steps {
		i := slices.IndexFunc(p.record.Steps, func(o step) bool {
			return o.File == s.File && slices.Equal(o.Path, s.Path) && o.Item == s.Item && o.Made == s.Made
		})
		if i < 0 {
			p.record.Steps = append(p.record.Steps, s)
		} else {
			p.record.Steps[i] = s
		}
	}
	p.Changes = append(p.Changes, change)
	return change.writable()
}

// Apply writes the files, each at once, unless one has changed since it was read.
func (p *Plan) Apply() error {
	for _, c := range p.Changes {
		if now, err := readChange(c.named, c.project); err != nil || now.before != c.before || now.Path != c.Path {
			return errors.Join(fmt.Errorf("%s has changed since the preview, so nothing was written; run the command again", c.Path), err)
		}
	}
	if !p.remove && len(p.Changes) > 0 { // first, so that a removal can undo a setup that was cut off
		data, err := json.Marshal(p.record)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(p.recordPath), 0o700)
		}
		if err == nil {
			err = durable.WriteFile(p.recordPath, data)
		}
		if err != nil {
			return fmt.Errorf("record the changes: %w", durable.Explain(err))
		}
	}
	for _, c := range p.Changes {
		if err := c.write(); err != nil {
			return fmt.Errorf("write %s: %w; correct that, and run the command again to finish", c.Path, err)
		}
	}
	if p.remove {
		return os.RemoveAll(p.recordPath)
	}
	return nil
}
