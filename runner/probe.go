package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"cordon/images"
	"cordon/internal/durable"
	"cordon/internal/journal"
	"cordon/internal/release"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// Probe opens a real box under the setting's policy, with an image that holds only
// one of Cordon's own programs, and executes that. It returns what enforces each limit.
func (r *Runner) Probe(ctx context.Context, s *Setting) (_ sandbox.Enforcement, err error) {
	var none sandbox.Enforcement
	v, err := r.venue(ctx, s)
	if err != nil {
		return none, err
	}
	empty, err := newScratch(s.Home, journal.NewID(time.Now()))
	if err != nil {
		return none, err
	}
	defer empty.remove()
	v.image = &images.Image{RootFS: empty.dir}
	program, err := os.ReadFile(cmp.Or(r.config.GuestInit, r.config.Init))
	if err != nil {
		return none, release.Incomplete("find cordon-init", err)
	}
	probe := filepath.Join(empty.dir, "probe")
	if err := errors.Join(os.WriteFile(probe, program, 0o700), os.Chmod(probe, 0o755)); err != nil {
		return none, fmt.Errorf("make an image to probe with: %w", durable.Explain(err))
	}
	if !s.onHost() {
		probe = "/probe"
	}
	var mounts []sandbox.Mount
	if root := s.Workspace.Root; root != "" {
		// Mounting it shows whether its file system will do. The probe does not look inside.
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Bind, Source: root, Target: "/workspace"})
	}
	box, err := r.openSandbox(ctx, s, v, mounts, sandbox.Guard{})
	if err != nil {
		return none, err
	}
	defer func() { err = errors.Join(err, box.Close()) }()
	process, err := box.Start(sandbox.Command{Args: []string{probe, wire.RoleWait, wire.Version}, Dir: "/", Timeout: time.Minute})
	if err != nil {
		return none, err
	}
	result, err := process.Wait()
	if err == nil && result != (sandbox.Result{}) {
		err = fmt.Errorf("a program in the box ended with status %d %s; rebuild Cordon with CGO_ENABLED=0", result.Status, result.Detail)
	}
	return box.Enforcement(), err
}

// CheckJournal commits a change to the journal that leaves its records as they are.
func (r *Runner) CheckJournal(ctx context.Context) error {
	j, err := r.openJournal(ctx)
	if err != nil {
		return err
	}
	return j.Touch(ctx)
}
