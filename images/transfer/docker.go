package transfer

import (
	"fmt"
	"path"
	"strings"

	"cordon/images"
	"cordon/images/internal/stream"
)

const dockerIndex = "manifest.json"

// savedImage is one item of the manifest.json that `docker save` writes.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// isDockerSave tells that file from any other manifest.json at the top of a root filesystem.
func isDockerSave(src source) bool {
	var saved []savedImage
	return readJSON(src, dockerIndex, &saved) == nil && len(saved) > 0 && saved[0].Config != ""
}

// dockerSave stages the images of the older `docker save` format, which has no
// manifests. The ones written here depend only on the configuration and the layers.
func (in *importer) dockerSave() error {
	var saved []savedImage
	if err := readJSON(in.src, dockerIndex, &saved); err != nil {
		return err
	}
	for _, image := range saved {
		config, err := in.copy(image.Config, images.Descriptor{MediaType: images.MediaConfig})
		if err != nil {
			return err
		}
		// The file's name is the only record of the configuration's digest.
		named := "sha256:" + strings.TrimPrefix(strings.TrimSuffix(path.Base(image.Config), ".json"), "sha256:")
		if images.IsDigest(named) && named != config.Digest {
			return fmt.Errorf("configuration %s has a digest mismatch: its bytes hash to %s", named, config.Digest)
		}
		var c images.Config
		if _, err := images.ReadDocument(in.txn, config.Digest, &c); err != nil {
			return err
		}
		if !in.suits(c.OS, c.Architecture) {
			continue
		}
		m := images.Manifest{SchemaVersion: 2, MediaType: images.MediaManifest, Config: config, Layers: []images.Descriptor{}}
		for _, name := range image.Layers {
			layer, err := in.savedLayer(name)
			if err != nil {
				return err
			}
			m.Layers = append(m.Layers, layer)
		}
		manifest, err := in.txn.PutJSON(images.MediaManifest, m)
		if err != nil {
			return err
		}
		in.add(manifest.Digest, nil, image.RepoTags...)
	}
	return in.checkFound()
}

// savedLayer stages a layer. Unpacking checks it against its diff ID.
func (in *importer) savedLayer(name string) (images.Descriptor, error) {
	d, err := in.copy(name, images.Descriptor{MediaType: images.MediaLayer})
	if err != nil {
		return d, err
	}
	blob, err := in.txn.OpenBlob(d.Digest)
	if err != nil {
		return d, err
	}
	defer func() { _ = blob.Close() }()
	plain, format, err := stream.Decompress(blob)
	if err != nil {
		return d, fmt.Errorf("layer %q: %w", name, err)
	}
	if format != "" {
		d.MediaType += "+" + format
	}
	return d, plain.Close()
}
