package containerd

import (
	"cmp"
	"context"
	"errors"

	"cordon/internal/containerdapi"
	"cordon/internal/daemonbox"
	"cordon/internal/enginesocket"
	"cordon/sandbox"
	"cordon/sandbox/packed"
)

// Offer fails unless the daemon answers.
func (e Engine) Offer(ctx context.Context) (sandbox.Offer, error) {
	d, err := e.connect(ctx)
	if err != nil {
		return sandbox.Offer{}, err
	}
	defer d.Close()
	return daemonbox.Offer(ctx, d.Socket)
}

func (e Engine) connect(ctx context.Context) (*daemon, error) {
	if err := enginesocket.CheckOutside(e.Workspace, cmp.Or(e.Socket, containerdapi.DefaultSocket)); err != nil {
		return nil, err
	}
	client, err := containerdapi.Connect(ctx, e.Socket)
	return &daemon{Client: client}, err
}

// Open imports the image unless the daemon holds it, and starts a container.
func (e Engine) Open(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	d, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	if spec.Image == nil {
		spec.Image = packed.Dir(spec.RootFS)
	}
	offer, err := daemonbox.Offer(ctx, d.Socket)
	if err = cmp.Or(err, spec.Validate(offer)); err == nil {
		d.snapshot, err = d.Hold(ctx, spec.Image)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return e.Site.Open(ctx, d, daemonbox.Request{Spec: spec})
}

// Leftovers makes this a sandbox.Daemon.
func (e Engine) Leftovers() sandbox.Leftovers {
	return daemonbox.Leftovers[*daemon]{Site: e.Site, Connect: e.connect}
}
