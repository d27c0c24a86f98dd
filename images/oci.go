package images

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
)

// The OCI types are declared here because the specification's own module
// compiles regular expressions at start-up, which every step would pay for.

// Names that the OCI image specification fixes.
const (
	MediaIndex     = "application/vnd.oci.image.index.v1+json"
	MediaManifest  = "application/vnd.oci.image.manifest.v1+json"
	MediaConfig    = "application/vnd.oci.image.config.v1+json"
	MediaLayer     = "application/vnd.oci.image.layer.v1.tar"
	AnnotationName = "org.opencontainers.image.ref.name"
	LayoutMarker   = `{"imageLayoutVersion":"1.0.0"}`
)

// Limits on an image's description.
const (
	MaxDocument = 16 << 20 // bytes in a manifest, configuration or index
	MaxLayers   = 512
)

// Descriptor names a blob.
type Descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int64             `json:"size"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Manifest lists an image's blobs. Its digest is the image's identity.
type Manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType,omitempty"`
	Config        Descriptor   `json:"config"`
	Layers        []Descriptor `json:"layers"`
}

// Config is the part of an image's configuration that Cordon uses.
type Config struct {
	Architecture string `json:"architecture"`
	OS           string `json:"os"`
	Config       struct {
		Env     []string            `json:"Env,omitempty"`
		Volumes map[string]struct{} `json:"Volumes,omitempty"`
	} `json:"config"`
	RootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

// Contents is an image's manifest and configuration, checked against their digests.
type Contents struct {
	Descriptor Descriptor // of the manifest
	Manifest   Manifest
	Config     Config
}

// Blobs lists the manifest, the configuration and the layers.
func (c *Contents) Blobs() []Descriptor {
	return append([]Descriptor{c.Descriptor, c.Manifest.Config}, c.Manifest.Layers...)
}

// Source opens blobs by digest. It does not check their bytes: see Checked.
type Source interface {
	OpenBlob(digest string) (io.ReadCloser, error)
}

// OpenBlob opens a stored blob.
func (s *Store) OpenBlob(digest string) (io.ReadCloser, error) {
	return openBlob(s.path(blobsDir), digest)
}

func openBlob(dir, digest string) (io.ReadCloser, error) {
	if !IsDigest(digest) {
		return nil, fmt.Errorf("%q is not a SHA-256 digest", digest)
	}
	f, err := os.Open(dir + "/" + hexOf(digest))
	if os.IsNotExist(err) {
		return nil, fmt.Errorf("blob %s is missing", digest)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// ReadDocument checks the JSON blob with the given digest, decodes it into v and returns its size.
func ReadDocument(src Source, digest string, v any) (int64, error) {
	r, err := src.OpenBlob(digest)
	if err != nil {
		return 0, err
	}
	defer func() { _ = r.Close() }()
	data, err := io.ReadAll(io.LimitReader(r, MaxDocument+1))
	if err != nil {
		return 0, err
	}
	if len(data) > MaxDocument {
		return 0, fmt.Errorf("blob %s is over the limit of %d MiB for a JSON document", digest, MaxDocument>>20)
	}
	if got := DigestOf(data); got != digest {
		return 0, fmt.Errorf("blob %s has a digest mismatch: its bytes hash to %s", digest, got)
	}
	if err := json.Unmarshal(data, v); err != nil {
		return 0, fmt.Errorf("blob %s is malformed: %w", digest, err)
	}
	return int64(len(data)), nil
}

// Load reads and validates the image whose manifest has the given digest.
func Load(src Source, digest string) (*Contents, error) {
	c := &Contents{Descriptor: Descriptor{MediaType: MediaManifest, Digest: digest}}
	var err error
	if c.Descriptor.Size, err = ReadDocument(src, digest, &c.Manifest); err != nil {
		return nil, fmt.Errorf("manifest: %w", err)
	}
	m := &c.Manifest
	if m.MediaType != "" {
		c.Descriptor.MediaType = m.MediaType
	}
	if m.SchemaVersion != 2 {
		return nil, fmt.Errorf("manifest %s has schema version %d, not 2", digest, m.SchemaVersion)
	}
	if len(m.Layers) > MaxLayers {
		return nil, fmt.Errorf("manifest %s has %d layers, over the limit of %d", digest, len(m.Layers), MaxLayers)
	}
	for _, d := range c.Blobs() {
		if !IsDigest(d.Digest) || d.Size < 0 {
			return nil, fmt.Errorf("manifest %s names the invalid blob %q of %d bytes", digest, d.Digest, d.Size)
		}
	}
	size, err := ReadDocument(src, m.Config.Digest, &c.Config)
	if err != nil {
		return nil, fmt.Errorf("configuration: %w", err)
	}
	if size != m.Config.Size {
		return nil, fmt.Errorf("configuration %s has %d bytes, not its stated %d", m.Config.Digest, size, m.Config.Size)
	}
	if err := c.Config.check(len(m.Layers)); err != nil {
		return nil, fmt.Errorf("configuration %s %w", m.Config.Digest, err)
	}
	return c, nil
}

func (c *Config) check(layers int) error {
	if n := len(c.RootFS.DiffIDs); n != layers {
		return fmt.Errorf("has %d diff IDs for %d layers", n, layers)
	}
	for _, id := range c.RootFS.DiffIDs {
		if !IsDigest(id) {
			return fmt.Errorf("has the invalid diff ID %q", id)
		}
	}
	for _, v := range c.Config.Env {
		if strings.ContainsRune(v, 0) {
			return fmt.Errorf("has a NUL byte in the variable %q", v)
		}
	}
	return nil
}
