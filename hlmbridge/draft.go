package hlmbridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"cordon/internal/durable"
	"cordon/internal/journal"
	"cordon/runner"
)

// MaxUnapplied is how many proposals a workbench keeps beside those that are applied.
const MaxUnapplied = 200

// Draft is a proposal in the making. Unless it is sealed, it goes with its Turn.
type Draft struct {
	Output string // the only folder that Python may write

	turn  *Turn
	dir   string
	files map[string]string
	ahead ahead
}

// Draft starts a proposal. It also serves as a place for copies that are never sealed.
func (t *Turn) Draft() (*Draft, error) {
	// A step that outlived its owner by a moment still writes to another folder.
	top := filepath.Join(t.drafts(), journal.NewID(time.Now()))
	d := &Draft{Output: filepath.Join(top, "output"), turn: t, dir: filepath.Join(top, "proposal"), files: map[string]string{}}
	if err := errors.Join(os.MkdirAll(d.Output, 0o700), os.MkdirAll(d.dir, 0o700)); err != nil {
		return nil, fmt.Errorf("make the proposal's folder: %w", durable.Explain(err))
	}
	return d, nil
}

// Dir holds the files that Add has made.
func (d *Draft) Dir() string { return d.dir }

// Add makes a copy one of the proposal's files, which Python cannot write. It returns the copy's path and digest.
// size is only for showing progress.
func (d *Draft) Add(ctx context.Context, name string, from io.Reader, size int64) (path, sum string, err error) {
	path = filepath.Join(d.dir, name)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		sum, err = Fingerprint(ctx, file, from, func(done int64) { d.turn.Progress("copying", done, size) })
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return "", "", fmt.Errorf("copy %s into the proposal: %w", name, durable.Explain(err))
	}
	d.files[name] = sum
	return path, sum, nil
}

// take moves a file of Python's into the proposal.
func (d *Draft) take(ctx context.Context, name string) (err error) {
	from, to := filepath.Join(d.Output, name), filepath.Join(d.dir, name)
	info, err := os.Lstat(from)
	if err != nil || !info.Mode().IsRegular() {
		return fault("it did not write " + name + " as a plain file")
	}
	sum := d.ahead.digest(info)
	if err := errors.Join(os.Chmod(from, 0o600), os.Rename(from, to)); err != nil {
		return err
	}
	if d.files[name] = sum; sum == "" {
		d.files[name], err = FingerprintFile(ctx, to)
	}
	return err
}

// Seal makes the draft a proposal, with the named files of its Output, and journals that.
// It fills in the fields of record that say so. A proposal passes if it has checks, and all of them do.
func (d *Draft) Seal(ctx context.Context, record Record, outputs ...string) (p *Proposal, err error) {
	t := d.turn
	if err := t.Room(); err != nil {
		return nil, err
	}
	// The system reports a failed write to one sync only.
	if err := d.ahead.syncs.Wait(); err != nil {
		return nil, fmt.Errorf("store the proposal: %w", durable.Explain(err))
	}
	for _, name := range outputs {
		if err := d.take(ctx, name); err != nil {
			return nil, err
		}
	}
	record.Version, record.Bench, record.Created, record.Files = formatVersion, t.Name, time.Now().UTC(), d.files
	record.Passed = len(record.Checks) > 0 && !slices.ContainsFunc(record.Checks, func(c Check) bool { return !c.Passed })
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encode the proposal: %w", err)
	}
	p = t.proposal(record, digest.FromBytes(data))
	op := t.operation("preview", p.ID)
	op.Facts.Proposal = p.Digest
	_, err = t.Runner.Perform(ctx, t.Setting, op, func(*journal.Record) error { return d.publish(p, data) })
	if err != nil {
		return nil, errors.Join(fmt.Errorf("store the proposal: %w", durable.Explain(err)), durable.RemoveAll(p.dir))
	}
	return p, nil
}

func (d *Draft) publish(p *Proposal, data []byte) error {
	for name := range d.files {
		if err := durable.Sync(filepath.Join(d.dir, name)); err != nil {
			return err
		}
	}
	all := d.turn.proposals()
	if err := errors.Join(durable.WriteFile(filepath.Join(d.dir, recordFile), data), os.MkdirAll(all, 0o700)); err != nil {
		return err
	}
	if err := os.Rename(d.dir, p.dir); err != nil {
		return err
	}
	bench, workspace := d.turn.dir, filepath.Dir(d.turn.dir) // the first proposal made them
	return errors.Join(durable.Sync(all), durable.Sync(bench), durable.Sync(workspace), durable.Sync(filepath.Dir(workspace)))
}

// Room says why no further proposal can be kept. A preview asks before it computes.
func (t *Turn) Room() error {
	s, err := t.load()
	if err != nil {
		return err
	}
	ids, err := t.ids()
	if err == nil && len(slices.DeleteFunc(ids, s.applied)) >= MaxUnapplied {
		return runner.Refuse(fmt.Errorf("refused: %d proposals that are not applied is the limit; remove some with `cordon %s discard`", MaxUnapplied, t.Name))
	}
	return err
}
