package transfer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"cordon/images"
)

// Docker's names for what OCI standardised.
const (
	dockerList     = "application/vnd.docker.distribution.manifest.list.v2+json"
	dockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	dockerConfig   = "application/vnd.docker.container.image.v1+json"
	// annotationFullName holds repository and tag where the standard annotation holds only the tag.
	annotationFullName = "io.containerd.image.name"
)

// Limits on following indexes.
const (
	maxNesting   = 8
	maxDocuments = 10_000
)

const thisPlatform = "linux/" + runtime.GOARCH

// OpenBlob opens a blob of the layout.
func (in *importer) OpenBlob(digest string) (io.ReadCloser, error) {
	if !images.IsDigest(digest) {
		return nil, fmt.Errorf("%q is not a SHA-256 digest", digest)
	}
	r, _, err := in.src.open(blobName(digest))
	return r, err
}

func blobName(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }

func readJSON(src source, name string, v any) error {
	r, size, err := src.open(name)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	if size > images.MaxDocument {
		return fmt.Errorf("%q is over the limit of %d MiB for a JSON document", name, images.MaxDocument>>20)
	}
	if err := json.NewDecoder(r).Decode(v); err != nil {
		return fmt.Errorf("%q is malformed: %w", name, err)
	}
	return nil
}

// layout stages the images of an OCI layout.
func (in *importer) layout() error {
	var marker ocispec.ImageLayout
	var index ocispec.Index
	if err := cmp.Or(readJSON(in.src, "oci-layout", &marker), readJSON(in.src, "index.json", &index)); err != nil {
		return err
	}
	if !strings.HasPrefix(marker.Version, "1.") {
		return advised{fmt.Errorf("its OCI layout version is %q, and this Cordon reads version 1; upgrade Cordon", marker.Version)}
	}
	for _, d := range index.Manifests {
		digest, indexes, err := in.choose(d, 0)
		if err != nil {
			return err
		}
		if digest != "" {
			in.add(digest, indexes, cmp.Or(d.Annotations[annotationFullName], d.Annotations[images.AnnotationName]))
		}
	}
	return in.checkFound()
}

func (in *importer) checkFound() error {
	switch {
	case len(in.additions) > 0:
		return nil
	case len(in.foreign) == 0:
		return advised{errors.New("it holds no runnable image; save one and import that")}
	}
	slices.Sort(in.foreign)
	return advised{fmt.Errorf("it is for the platform %q, and this machine needs %s; import an image built for that",
		strings.Join(slices.Compact(in.foreign), ", "), thisPlatform)}
}

// suits reports whether this machine can run a platform, and remembers one that it cannot.
func (in *importer) suits(os, architecture string) bool {
	platform := os + "/" + architecture
	if platform != thisPlatform && platform != "unknown/unknown" {
		in.foreign = append(in.foreign, platform)
	}
	return platform == thisPlatform
}

// choose stages the image for this machine that d is or leads to. It returns "" if there is none.
func (in *importer) choose(d ocispec.Descriptor, depth int) (digest string, indexes []string, err error) {
	if in.visited++; depth > maxNesting || in.visited > maxDocuments {
		return "", nil, fmt.Errorf("its indexes nest more than %d deep or name more than %d manifests", maxNesting, maxDocuments)
	}
	if d.Annotations["vnd.docker.reference.type"] == "attestation-manifest" || d.Platform != nil && !in.suits(d.Platform.OS, d.Platform.Architecture) {
		return "", nil, nil
	}
	self := images.Descriptor{MediaType: d.MediaType, Digest: string(d.Digest), Size: d.Size}
	switch d.MediaType {
	case images.MediaManifest, dockerManifest:
		digest, err = in.manifest(self)
		return digest, nil, err
	case images.MediaIndex, dockerList:
	default:
		return "", nil, nil
	}
	var index ocispec.Index
	if _, err := images.ReadDocument(in, self.Digest, &index); err != nil {
		return "", nil, err
	}
	// The lowest variant of an architecture runs on every processor of it.
	slices.SortStableFunc(index.Manifests, func(a, b ocispec.Descriptor) int { return strings.Compare(variant(a), variant(b)) })
	for _, child := range index.Manifests {
		if digest, indexes, err = in.choose(child, depth+1); digest != "" || err != nil {
			return digest, append([]string{self.Digest}, indexes...), err
		}
	}
	return "", nil, nil
}

func variant(d ocispec.Descriptor) string {
	if d.Platform == nil {
		return ""
	}
	return d.Platform.Variant
}

// manifest stages one image byte for byte, unless it is an artifact or for another platform.
func (in *importer) manifest(d images.Descriptor) (string, error) {
	var m images.Manifest
	if _, err := images.ReadDocument(in, d.Digest, &m); err != nil {
		return "", err
	}
	isLayer := func(d images.Descriptor) bool { return strings.Contains(d.MediaType, ".tar") }
	if m.Config.MediaType != images.MediaConfig && m.Config.MediaType != dockerConfig || len(m.Layers) > 0 && !slices.ContainsFunc(m.Layers, isLayer) {
		return "", nil
	}
	c, err := images.Load(in, d.Digest)
	if err != nil || !in.suits(c.Config.OS, c.Config.Architecture) {
		return "", err
	}
	for _, blob := range append([]images.Descriptor{d}, c.Blobs()[1:]...) {
		if _, err := in.copy(blobName(blob.Digest), blob); err != nil {
			return "", err
		}
	}
	return d.Digest, nil
}
