package transfer

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"

	"cordon/images"
)

// TopLayer is an uncompressed layer in a file outside the store.
type TopLayer struct {
	Path, Digest string
	Size         int64
}

// extended is a stored image's blobs, and those of the same with a top layer.
type extended struct {
	images.Source
	top       TopLayer
	documents map[string][]byte
}

func (e extended) OpenBlob(digest string) (io.ReadCloser, error) {
	if data, made := e.documents[digest]; made {
		return io.NopCloser(bytes.NewReader(data)), nil
	} else if digest == e.top.Digest {
		return os.Open(e.top.Path)
	}
	return e.Source.OpenBlob(digest)
}

func (e extended) add(d images.Descriptor, document any) (images.Descriptor, error) {
	data, err := json.Marshal(document)
	d = images.Descriptor{MediaType: d.MediaType, Digest: images.DigestOf(data), Size: int64(len(data))}
	e.documents[d.Digest] = data
	return d, err
}

// Extend returns the image c of src with top, unless that is zero, as its last layer, and without volumes,
// which a daemon would make writable. A new configuration keeps only what Cordon uses.
func Extend(src images.Source, c *images.Contents, top TopLayer) (_ images.Source, _ *images.Contents, err error) {
	if top == (TopLayer{}) && len(c.Config.Config.Volumes) == 0 {
		return src, c, nil
	}
	e, next := extended{src, top, map[string][]byte{}}, *c
	layer := images.Descriptor{MediaType: images.MediaLayer, Digest: top.Digest, Size: top.Size}
	if strings.Contains(c.Descriptor.MediaType, "docker") { // a manifest may not mix the two families
		layer.MediaType = "application/vnd.docker.image.rootfs.diff.tar"
	}
	if next.Config.Config.Volumes = nil; top != (TopLayer{}) {
		next.Config.RootFS.DiffIDs = append(slices.Clip(c.Config.RootFS.DiffIDs), top.Digest)
		next.Manifest.Layers = append(slices.Clip(c.Manifest.Layers), layer)
	}
	if next.Manifest.Config, err = e.add(c.Manifest.Config, next.Config); err == nil {
		next.Descriptor, err = e.add(c.Descriptor, next.Manifest)
	}
	return e, &next, err
}
