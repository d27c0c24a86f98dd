package oci

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"cordon/internal/initclient"
	"cordon/internal/launch"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// Open starts the keeper, which starts the runtime, which starts the guest.
func (e Engine) Open(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	program, err := e.program()
	if err = cmp.Or(err, spec.Validate(e.offer())); err != nil {
		return nil, err
	}
	init, err := filepath.EvalSymlinks(e.Init)
	if errors.Is(err, os.ErrNotExist) {
		init = e.Init // launch says how to install it
	}
	spec.Mounts = slices.Concat(spec.Mounts, []sandbox.Mount{{Kind: sandbox.Bind, Source: init, Target: wire.InitPath, ReadOnly: true}})
	r := runc
	if e.IsGVisor() {
		r = runsc
	}
	config, err := r.config(spec)
	if err != nil {
		return nil, err
	}

	outside := spec.Limits
	outside.Pids = r.hostTasks(outside.Pids)
	process, err := launch.Start(launch.Options{Init: init, Limits: outside, Keeper: true})
	if err != nil {
		return nil, err
	}
	defer process.Release()
	by, err := process.Cgroups(ctx).WithSubstitutes(spec.Limits.Binding())
	if err != nil {
		return nil, err
	}
	by, keeper, guest := r.divide(by)

	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	link := r.link(pair[0])
	container, err := launch.Hand(ctx, process, wire.Setup{Spec: spec, Enforcement: keeper, Runtime: &wire.Runtime{
		Args: slices.Concat([]string{program, "--root", wire.BundleDir + "/state"}, r.args, []string{"box"}), Config: config, Way: r.way,
		FollowsLinks: r.remounts,
	}}, initclient.Keep, pair[1])
	if _ = unix.Close(pair[1]); err != nil {
		return nil, errors.Join(err, link.Close())
	}
	setup := wire.Setup{Spec: r.inside(spec), Enforcement: guest, Threads: r.threads, Umask: wire.Umask()}
	if r.remounts {
		setup.Links = spec.KeptLinks()
	}
	box, err := initclient.Open(ctx, link, container, setup, nil)
	if err != nil {
		return nil, err
	}
	return described{box, by}, nil
}

// described is a box whose guest upholds only a part of the limits.
type described struct {
	sandbox.Box
	by sandbox.Enforcement
}

func (d described) Enforcement() sandbox.Enforcement { return d.by }
