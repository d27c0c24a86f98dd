package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"cordon/internal/journal"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// Probe opens a real box under the setting's policy, with an empty image,
// and executes one of Cordon's own programs in it. It returns what enforces each limit.
func (r *Runner) Probe(ctx context.Context, s *Setting) (_ sandbox.Enforcement, err error) {
	var none sandbox.Enforcement
	engine, err := r.engine(s.Policy)
	if err != nil {
		return none, err
	}
	empty, err := newScratch(s.Home, journal.NewID(time.Now()))
	if err != nil {
		return none, err
	}
	defer empty.remove()
	program, err := filepath.EvalSymlinks(r.config.Init)
	if errors.Is(err, os.ErrNotExist) {
		program = r.config.Init // the engine says how to install it
	}
	mounts := []sandbox.Mount{{Kind: sandbox.Bind, Source: program, Target: "/probe", ReadOnly: true}}
	if root := s.Workspace.Root; root != "" {
		// Mounting it shows whether its file system will do. The probe does not look inside.
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Bind, Source: root, Target: "/workspace"})
	}
	box, err := r.openSandbox(ctx, s, engine, empty.dir, mounts, sandbox.Guard{})
	if err != nil {
		return none, err
	}
	defer func() { err = errors.Join(err, box.Close()) }()
	process, err := box.Start(sandbox.Command{Args: []string{"/probe", wire.RoleWait, wire.Version}, Dir: "/", Timeout: time.Minute})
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
