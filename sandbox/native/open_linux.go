package native

import (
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
	if err := errors.Join(spec.Validate(), checkKernel()); err != nil {
		return nil, err
	}
	if _, err := os.Stat(e.Init); err != nil {
		return nil, fmt.Errorf("find cordon-init: %w; install all of Cordon's programs in one directory (go build -o DIR ./cmd/...)", err)
	}
	var trees []int
	program, root := -1, os.Geteuid() == 0
	if root {
		all, err := e.mappedTrees(append([]sandbox.Mount{{Source: e.Init, ReadOnly: true}}, spec.Binds()...))
		if err != nil {
			return nil, err
		}
		defer wire.CloseAll(all)
		program, trees = all[0], all[1:]
	}

	limits := spec.Limits
	if limits.CPUs >= float64(runtime.NumCPU()) {
		limits.CPUs = 0
	}
	c := &container{group: cgroup.New(limits, wire.InitThreads)}
	conn, err := c.start(e.Init, program, spec.User)
	if err != nil {
		return nil, errors.Join(explain(err), c.Release())
	}
	c.group.Adopt(ctx, c.process.Pid)
	enforcement, err := enforce(c.group, limits.CPUs)
	if err != nil {
		_ = conn.Close()
		return nil, errors.Join(err, c.Wait(), c.Release())
	}
	setup := wire.Setup{Spec: spec, Enforcement: enforcement, TaskLists: len(c.group.TaskLists), Trees: root}
	box, err := initclient.Open(ctx, conn, c, setup, slices.Concat(c.group.TaskLists, trees))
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
