package native

import (
	"cmp"
	"context"
	"errors"

	"cordon/internal/initclient"
	"cordon/internal/launch"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// Open starts cordon-init and has it build the box.
func (e Engine) Open(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	if err := spec.Validate(offer()); err != nil {
		return nil, err
	}
	warm, release := e.Warm(spec.User, spec.Limits)
	defer release()
	return warm.Open(ctx, spec)
}

// warm is a cordon-init that waits for its Spec.
type warm struct {
	Engine
	options launch.Options
	process *launch.Process
	err     error
}

// Warm starts cordon-init. Any failure is left for Open to report.
func (e Engine) Warm(user sandbox.User, limits sandbox.Limits) (sandbox.Engine, func()) {
	w := &warm{Engine: e, options: launch.Options{Init: e.Init, User: user, Limits: limits}}
	if w.process, w.err = launch.Start(w.options); w.err != nil {
		return w, func() {}
	}
	return w, w.process.Release
}

func (w *warm) Open(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	if err := cmp.Or(spec.Validate(offer()), w.err); err != nil {
		return nil, err
	}
	if spec.User != w.options.User || spec.Limits != w.options.Limits {
		return nil, errors.New("the container was started for another box")
	}
	by, err := w.process.Cgroups(ctx).WithSubstitutes(spec.Limits.Binding())
	if err != nil {
		return nil, err
	}
	return launch.Hand(ctx, w.process, wire.Setup{Spec: spec, Enforcement: by}, initclient.Open)
}
