package containerdapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"cordon/internal/enginesocket"
	"cordon/internal/imagefeed"
	"cordon/sandbox"
)

var errOtherContent = errors.New("it holds other content")

// Hold makes sure that containerd has exactly this image, unpacked, and returns the name of
// the snapshot in Snapshotter to prepare containers from.
func (c *Client) Hold(ctx context.Context, image sandbox.Image) (chainID string, err error) {
	facts, err := image.Describe()
	if err != nil {
		return "", err
	}
	if len(facts.Layers) == 0 {
		return "", fmt.Errorf("image %s has no layers, so nothing can run in it; choose another", facts.Manifest)
	}
	var layers []digest.Digest
	for _, layer := range facts.Layers {
		layers = append(layers, digest.Digest(layer))
	}
	want := pinned{imagefeed.Name(facts), facts.Manifest, identity.ChainID(slices.Clone(layers)).String(), layers}
	err = c.check(ctx, want)
	if errdefs.IsNotFound(err) || errors.Is(err, errOtherContent) {
		if err := c.load(ctx, image, want); err != nil {
			return "", err
		}
		err = c.check(ctx, want)
	}
	if err != nil {
		return "", fmt.Errorf("check containerd's image %s: %w", want.name, c.Explain(err))
	}
	return want.chainID, nil
}

// pinned is an image in containerd's terms.
type pinned struct {
	name, manifest, chainID string
	layers                  []digest.Digest
}

// check need not read the layers again: containerd names a snapshot after the digests that it measured while unpacking.
func (c *Client) check(ctx context.Context, want pinned) error {
	ctx, cancel := context.WithTimeout(ctx, enginesocket.Patience)
	defer cancel()
	held, err := c.ImageService().Get(ctx, want.name)
	if err != nil {
		return err
	}
	if held.Target.Digest.String() != want.manifest {
		return otherContent(want, "the manifest", held.Target.Digest)
	}
	root, err := c.SnapshotService(Snapshotter).Stat(ctx, want.chainID)
	if err == nil && root.Kind != snapshots.KindCommitted {
		return fmt.Errorf("its snapshot can still be written; remove it with `ctr -n %s snapshots rm %s`", Namespace, want.chainID)
	}
	return err
}

func otherContent(want pinned, part string, held any) error {
	return fmt.Errorf("%w, with %s %v; remove it with `ctr -n %s images rm %s`", errOtherContent, part, held, Namespace, want.name)
}

// load imports and unpacks the image, which also points its name back at it.
func (c *Client) load(ctx context.Context, image sandbox.Image, want pinned) (err error) {
	failed := func(err error) error {
		return fmt.Errorf("load %s into containerd: %w", want.name, c.Explain(cmp.Or(context.Cause(ctx), err)))
	}
	lease, err := c.LeasesService().Create(ctx, leases.WithRandomID(), leases.WithExpiration(24*time.Hour))
	if err != nil {
		return failed(err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), enginesocket.Patience)
		defer cancel()
		var options []leases.DeleteOpt
		if err != nil {
			// The next import would resume a half-written blob, which may be a damaged one.
			options = append(options, leases.SynchronousDelete)
		}
		_ = c.LeasesService().Delete(ctx, lease, options...) // or it expires
	}()
	caller := ctx
	ctx, stop := c.whileConnected(leases.WithLease(ctx, lease.ID))
	defer stop()
	err = imagefeed.Stream(caller, image, want.name, func(archive io.Reader) error {
		// Making the name is Import's last act, and another process may have been first.
		if _, err := c.Import(ctx, archive); err != nil && !errdefs.IsAlreadyExists(err) {
			return failed(err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := c.unpack(ctx, want); err != nil {
		return failed(err)
	}
	return nil
}

func (c *Client) unpack(ctx context.Context, want pinned) error {
	held, err := c.GetImage(ctx, want.name)
	if err != nil {
		return err
	}
	if manifest := held.Target().Digest; manifest.String() != want.manifest {
		return otherContent(want, "the manifest", manifest)
	}
	layers, err := held.RootFS(ctx)
	if err != nil {
		return err
	}
	if !slices.Equal(layers, want.layers) {
		return otherContent(want, "the layers", layers)
	}
	return held.Unpack(ctx, Snapshotter)
}
