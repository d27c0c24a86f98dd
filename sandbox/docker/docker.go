// Package docker is the engine for a local Docker daemon, or for Podman's compatible socket.
//
// The daemon is trusted: whoever can use its socket can enter a box, and usually become root.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"cordon/internal/daemonbox"
	"cordon/internal/dockerapi"
	"cordon/sandbox"
	"cordon/sandbox/packed"
)

// Engine opens boxes as containers of the daemon at Endpoint.
type Engine struct {
	Site     daemonbox.Site
	Endpoint dockerapi.Endpoint
	// SELinuxLabel is the value of Docker's label option, or "" for the daemon's own label.
	SELinuxLabel string
	// Virtual means that the daemon runs under another kernel. Outside Linux that goes without saying.
	Virtual bool
}

// Name returns "docker".
func (Engine) Name() string { return "docker" }

// Offer fails unless the daemon answers.
func (e Engine) Offer(ctx context.Context) (sandbox.Offer, error) {
	d, err := e.connect(ctx)
	if err != nil {
		return sandbox.Offer{}, err
	}
	defer d.Close()
	offer, err := daemonbox.Offer(ctx, d.Socket)
	offer.OwnInodes = d.stdio
	return offer, err
}

func (e Engine) connect(ctx context.Context) (*daemon, error) {
	client, err := dockerapi.Connect(ctx, e.Endpoint)
	return &daemon{Client: client, label: e.SELinuxLabel, stdio: e.Virtual || runtime.GOOS != "linux"}, err
}

// Open loads the image unless the daemon holds it, and starts a container.
func (e Engine) Open(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	d, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	request, err := d.prepare(ctx, spec)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	box, err := e.Site.Open(ctx, d, request)
	if err != nil {
		return nil, e.explain(ctx, err)
	}
	return box, nil
}

func (d *daemon) prepare(ctx context.Context, spec sandbox.Spec) (request daemonbox.Request, err error) {
	offer, err := daemonbox.Offer(ctx, d.Socket)
	if err = cmp.Or(err, spec.Validate(offer)); err != nil {
		return request, err
	}
	if spec.Image == nil {
		spec.Image = packed.Dir(spec.RootFS)
	}
	d.image, err = d.Hold(ctx, spec.Image)
	// The daemon would put the host's name servers and domains there.
	spec.Mounts = slices.Concat([]sandbox.Mount{{Kind: sandbox.Content, Target: "/etc/resolv.conf", ReadOnly: true}}, spec.Mounts)
	request = daemonbox.Request{Spec: spec, Stdio: d.stdio}
	if d.Podman { // it would add writable memory there, and the host's subscription keys
		request.Covered = []string{"/run", "/run/secrets", "/tmp", "/var/tmp"}
	}
	return request, err
}

// explain names SELinux if it may be why a box was denied something.
func (e Engine) explain(ctx context.Context, cause error) error {
	if e.SELinuxLabel == "disable" || !strings.Contains(strings.ToLower(cause.Error()), "permission denied") {
		return cause
	}
	d, err := e.connect(ctx)
	if err != nil {
		return cause
	}
	defer d.Close()
	if info, err := d.Info(ctx); err != nil || !slices.Contains(info.SecurityOptions, "name=selinux") {
		return cause
	}
	return fmt.Errorf("%w; the engine labels containers for SELinux, which keeps them from your files, and Cordon relabels none; "+
		`set execution.selinux_label to "type:NAME" for a type that may use them, or to "disable"`, cause)
}

// Leftovers makes this a sandbox.Daemon.
func (e Engine) Leftovers() sandbox.Leftovers {
	return daemonbox.Leftovers[*daemon]{Site: e.Site, Connect: e.connect}
}
