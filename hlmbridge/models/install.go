package models

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"cordon/internal/durable"
)

// Inspector loads a model in the sandbox.
type Inspector interface {
	// Ready says why Examine would fail, as far as that shows before the files are there. m has no hashes yet.
	Ready(ctx context.Context, m *Manifest) error
	// Examine refuses a model that cannot be used, and otherwise names its architecture.
	Examine(ctx context.Context, m *Manifest, dir string) (architecture string, err error)
}

// Installer adds models to a store, and removes them. Every field is required.
// Whatever ends an installation early, it leaves no model.
type Installer struct {
	Store     Store
	Inspector Inspector
	Notify    func(notice string)
	Progress  func(what string, done, total int64)
}

// Installation is a model that is installed and sound.
type Installation struct {
	Summary
	Reused bool `json:"reused"`
}

// Text is the installation for a person.
func (i Installation) Text() string {
	if i.Reused {
		return "verified " + i.line() + "\n"
	}
	return "installed " + i.line() + "\n"
}

// install makes the model that prepare plans. If the name is taken, same says whether that is the one asked for.
func (in Installer) install(ctx context.Context, name string, prepare func() (*plan, error), same func(*Manifest) (bool, error)) (Installation, error) {
	t, err := in.takeTurn(ctx, name)
	if err != nil {
		return Installation{}, err
	}
	defer t.end()
	if installed, err := in.Store.Open(name); err == nil {
		defer installed.Close()
		return in.reuse(ctx, installed, same)
	} else if !errors.Is(err, ErrNotInstalled) {
		return Installation{}, err
	}

	p, err := prepare()
	if err != nil {
		return Installation{}, err
	}
	if p.Name = name; p.Source.Licence != "" {
		in.Notify(fmt.Sprintf("the licence of %s is: %s", name, p.Source.Licence))
	}
	if err := checkSpace(t.dir, p.Size()); err != nil {
		return Installation{}, err
	}
	if err := in.Inspector.Ready(ctx, &p.Manifest); err != nil {
		return Installation{}, err
	}
	staged := filepath.Join(t.dir, "new")
	if err := in.stage(ctx, p, staged); err != nil {
		return Installation{}, durable.Explain(err)
	}
	if ctx.Err() != nil {
		return Installation{}, context.Cause(ctx)
	}
	if err := os.Rename(staged, filepath.Join(in.Store.dir, name)); err != nil {
		return Installation{}, err
	}
	return Installation{Summary: p.Summary()}, durable.Sync(in.Store.dir)
}

func (in Installer) reuse(ctx context.Context, m *Model, same func(*Manifest) (bool, error)) (Installation, error) {
	if is, err := same(&m.Manifest); err != nil {
		return Installation{}, err
	} else if !is {
		return Installation{}, fmt.Errorf("the name %s is taken by a model from %s; choose another, or run `cordon hlm remove %[1]s`", m.Name, m.Source)
	}
	in.Progress("verifying "+m.Name, 0, 0)
	if err := m.Verify(ctx); err != nil {
		return Installation{}, err
	}
	return Installation{m.Summary(), true}, nil
}

// stage builds a whole model in dir, on disk and examined.
func (in Installer) stage(ctx context.Context, p *plan, dir string) error {
	files := filepath.Join(dir, filesDir)
	if err := os.MkdirAll(files, 0o700); err != nil {
		return err
	}
	// The sandbox's user is not always the owner, and Cordon's home keeps others out.
	if err := os.Chmod(files, 0o755); err != nil {
		return err
	}
	verb := "downloading"
	if p.Source.Directory != "" {
		verb = "copying"
	}
	err := in.transfer(ctx, p, verb, func(name string, write func(io.Writer) error) error {
		f, err := os.OpenFile(filepath.Join(files, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
		if err != nil {
			return err
		}
		if err = write(f); err == nil {
			err = errors.Join(f.Chmod(0o444), f.Sync())
		}
		return errors.Join(err, f.Close())
	})
	if err != nil {
		return err
	}
	architecture, err := in.Inspector.Examine(ctx, &p.Manifest, files)
	if err != nil {
		return err
	}
	// Only its tensors tell which kind of model is in safetensors.
	if p.Format != HLM5 {
		if p.Format = Transformers; strings.HasPrefix(architecture, "hlm5") {
			p.Format = HLM5Sharded
		}
	}
	if err := releaseOf(p.Name).admits(&p.Manifest); err != nil {
		return fmt.Errorf("%w; choose another name", err)
	}
	p.Installed = time.Now().UTC().Truncate(time.Second)
	data, err := json.MarshalIndent(p.Manifest, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(durable.Sync(files), durable.WriteFile(filepath.Join(dir, manifestFile), append(data, '\n')))
}

// transfer has keep write each file somewhere, and fills in the hashes.
func (in Installer) transfer(ctx context.Context, p *plan, verb string, keep func(name string, write func(io.Writer) error) error) error {
	m := &meter{what: verb, total: p.Size(), report: in.Progress}
	for i, o := range p.offers {
		err := keep(p.Files[i].Name, func(to io.Writer) (err error) {
			p.Files[i], err = o.copy(ctx, p.from, io.MultiWriter(to, m))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

type meter struct {
	what        string
	done, total int64
	report      func(what string, done, total int64)
}

func (m *meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	m.report(m.what, m.done, m.total)
	return len(p), nil
}

func checkSpace(dir string, needed int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return err
	}
	// Some file systems report no size at all.
	if free := disk.Bavail * uint64(disk.Bsize); disk.Blocks > 0 && free < uint64(needed) {
		return fmt.Errorf("it takes %s, and the disk of Cordon's home has %s free; make room, or move CORDON_HOME", humanize.IBytes(uint64(needed)), humanize.IBytes(free))
	}
	return nil
}
