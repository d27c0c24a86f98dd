package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"cordon/internal/cgroup"
	"cordon/internal/initclient"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// Open starts cordon-init and has it build the box.
func (e Engine) Open(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	warm, release := e.Warm(spec.User, spec.Limits)
	defer release()
	return warm.Open(ctx, spec)
}

// warm is a cordon-init that waits for its Spec.
type warm struct {
	Engine
	user   sandbox.User
	limits sandbox.Limits

	maps      *idMaps // nil unless the caller is root
	container *container
	conn      *initclient.Conn // nil once the box has it
	err       error
}

// Warm starts cordon-init. Any failure is left for Open to report.
func (e Engine) Warm(user sandbox.User, limits sandbox.Limits) (sandbox.Engine, func()) {
	w := &warm{Engine: e, user: user, limits: limits}
	w.err = w.start()
	return w, func() {
		if w.maps.close(); w.conn != nil {
			_, _, _ = w.conn.Close(), w.container.Wait(), w.container.Release() // it never had a box
		}
	}
}

func (w *warm) start() (err error) {
	if err := checkKernel(); err != nil {
		return err
	}
	if _, err := os.Stat(w.Init); err != nil {
		return fmt.Errorf("find cordon-init: %w; install all of Cordon's programs in one directory (go build -o DIR ./cmd/...)", err)
	}
	program := -1
	if os.Geteuid() == 0 {
		w.maps = &idMaps{init: w.Init, namespaces: map[owner]*os.File{}}
		trees, err := w.maps.trees([]sandbox.Mount{{Source: w.Init, ReadOnly: true}})
		if err != nil {
			return err
		}
		defer wire.CloseAll(trees)
		program = trees[0]
	}
	w.container = &container{group: cgroup.New(binding(w.limits), wire.InitThreads)}
	if w.conn, err = w.container.start(w.Init, program, w.user); err != nil {
		return errors.Join(explain(err), w.container.Release())
	}
	return nil
}

// binding leaves out a limit on CPUs that the caller could not reach anyway.
func binding(limits sandbox.Limits) sandbox.Limits {
	if limits.CPUs >= float64(runtime.NumCPU()) {
		limits.CPUs = 0
	}
	return limits
}

func (w *warm) Open(ctx context.Context, spec sandbox.Spec) (_ sandbox.Box, err error) {
	if err := cmp.Or(spec.Validate(), w.err); err != nil {
		return nil, err
	}
	if w.conn == nil || spec.User != w.user || spec.Limits != w.limits {
		return nil, errors.New("the container was started for another box")
	}
	group := w.container.group
	group.Adopt(ctx, w.container.pid)
	setup := wire.Setup{Spec: spec, TaskLists: len(group.TaskLists), Trees: w.maps != nil}
	if setup.Enforcement, err = enforce(group, binding(w.limits).CPUs); err != nil {
		return nil, err
	}
	var trees []int
	if setup.Trees {
		if trees, err = w.maps.trees(spec.Binds()); err != nil {
			return nil, err
		}
		defer wire.CloseAll(trees)
	}
	conn := w.conn
	w.conn = nil
	box, err := initclient.Open(ctx, conn, w.container, setup, slices.Concat(group.TaskLists, trees))
	var failed *initclient.SetupError
	if errors.As(err, &failed) && (failed.Errno == unix.EPERM || failed.Errno == unix.EACCES || failed.Errno == unix.ENOSPC) {
		err = explain(err)
	}
	return box, err
}

// enforce picks a substitute for each limit that no cgroup took.
func enforce(group *cgroup.Group, cpus float64) (sandbox.Enforcement, error) {
	e := sandbox.Enforcement{Memory: group.Memory, CPU: group.CPU, Pids: group.Pids, Time: sandbox.InitTimer}
	if e.Memory == "" {
		e.Memory = sandbox.Watchdog
	}
	if e.Pids == "" {
		e.Pids = sandbox.Rlimit
	}
	switch {
	case cpus == 0:
		e.CPU = sandbox.AllCPUs
	case e.CPU != "":
	case cpus >= 1:
		e.CPU = sandbox.Affinity
	default:
		return e, fmt.Errorf("a limit of %g CPUs needs a cgroup, and this user has none; ask for at least 1, or see `cordon doctor`", cpus)
	}
	return e, nil
}
