package launch

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"cordon/internal/cgroup"
	"cordon/internal/idmap"
	"cordon/internal/initclient"
	"cordon/internal/release"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// Options say how to start cordon-init.
type Options struct {
	Init   string
	User   sandbox.User // who it is in its namespaces
	Limits sandbox.Limits
	Keeper bool // it will start a runtime
	OnHost bool // no namespaces
}

// Process is a cordon-init that waits for its Setup.
type Process struct {
	maps      *idmap.Maps // nil unless root calls for a container
	container *container
	link      initclient.Link // nil once a box has it
}

// Start starts cordon-init. The caller calls Release.
func Start(o Options) (_ *Process, err error) {
	if err := checkKernel(); err != nil {
		return nil, err
	}
	if _, err := os.Stat(o.Init); err != nil {
		return nil, release.Incomplete("find cordon-init", err)
	}
	p, program := &Process{}, -1
	defer func() {
		if err != nil {
			p.Release()
		}
	}()
	if os.Geteuid() == 0 && !o.OnHost {
		p.maps = idmap.New(o.Init, explain)
		trees, err := p.maps.Trees([]sandbox.Mount{{Source: o.Init, ReadOnly: true}})
		if err != nil {
			return nil, err
		}
		defer wire.CloseAll(trees)
		program = trees[0]
	}
	p.container = &container{group: cgroup.New(o.Limits.Binding(), wire.InitThreads)}
	if p.link, err = p.container.start(o, program); err != nil {
		return nil, errors.Join(explain(err), p.container.Release())
	}
	return p, nil
}

// Release ends cordon-init unless a box has it.
func (p *Process) Release() {
	if p.maps.Close(); p.link != nil {
		_, _, _ = p.link.Close(), p.container.Wait(), p.container.Release() // it never had a box
	}
}

// Cgroups returns the limits that a cgroup has taken. Call it once, before Hand.
func (p *Process) Cgroups(ctx context.Context) sandbox.Enforcement {
	group := p.container.group
	group.Adopt(ctx, p.container.pid)
	return sandbox.Enforcement{Memory: group.Memory, CPU: group.CPU, Pids: group.Pids}
}

// Hand completes setup and passes it, with the process and then the extra files, to open: initclient's Open or Keep.
func Hand[T any](ctx context.Context, p *Process, setup wire.Setup,
	open func(context.Context, initclient.Link, initclient.Container, wire.Setup, []int) (T, error), extra ...int,
) (opened T, err error) {
	if p.link == nil {
		return opened, errors.New("the container was started for another box")
	}
	group := p.container.group
	setup.Threads, setup.TaskLists, setup.Trees = wire.InitThreads, len(group.TaskLists), p.maps != nil
	var trees []int
	if setup.Trees {
		if trees, err = p.maps.Trees(setup.Spec.Binds()); err != nil {
			return opened, err
		}
		defer wire.CloseAll(trees)
	}
	link := p.link
	p.link = nil
	opened, err = open(ctx, link, p.container, setup, slices.Concat(group.TaskLists, trees, extra))
	var failed *initclient.SetupError
	if errors.As(err, &failed) && (failed.Errno == unix.EPERM || failed.Errno == unix.EACCES || failed.Errno == unix.ENOSPC) {
		err = explain(err)
	}
	return opened, err
}
