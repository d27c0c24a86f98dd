package images

import (
	"encoding/json"
	"slices"
	"time"
)

// Info describes a stored image.
type Info struct {
	Digest       string          `json:"digest"` // of the manifest
	ConfigDigest string          `json:"config_digest"`
	IndexDigest  string          `json:"index_digest,omitempty"` // of the index that it was chosen from
	Names        []string        `json:"names"`
	Size         int64           `json:"size"` // of its blobs, some of which other images may share
	Platform     string          `json:"platform"`
	Env          []string        `json:"env"`
	Layers       []Layer         `json:"layers"`
	Snapshot     bool            `json:"snapshot"`
	Automatic    bool            `json:"automatic"`
	System       bool            `json:"system"`           // it is in the system store
	Recipe       json.RawMessage `json:"recipe,omitempty"` // a snapshot.Recipe
	Added        time.Time       `json:"added"`
	Damage       string          `json:"damage,omitempty"` // why the manifest or configuration cannot be read
}

// Layer describes one layer of an image.
type Layer struct {
	Digest    string `json:"digest"`
	DiffID    string `json:"diff_id"` // the digest of the uncompressed tar
	MediaType string `json:"media_type"`
	Size      int64  `json:"size"`
}

// List describes every image, newest first. A damaged one is listed with its Damage.
func (s *Store) List() ([]Info, error) {
	rs, err := s.readIndex()
	if err != nil {
		return nil, err
	}
	infos := []Info{}
	for _, r := range slices.Backward(rs) {
		infos = append(infos, s.describe(r))
	}
	return infos, nil
}

// Inspect describes the image that ref resolves to.
func (s *Store) Inspect(ref string) (Info, error) {
	rs, err := s.readIndex()
	if err != nil {
		return Info{}, err
	}
	r, err := s.resolve(rs, ref)
	if err != nil {
		return Info{}, err
	}
	return s.describe(r), nil
}

func (s *Store) describe(r *record) Info {
	info := Info{
		Digest: r.manifest.Digest, Names: append([]string{}, r.names...), Env: []string{}, Layers: []Layer{},
		Snapshot: r.recipe != "", Automatic: r.automatic, Added: r.added, System: s.IsSystem(),
	}
	if json.Valid([]byte(r.recipe)) {
		info.Recipe = json.RawMessage(r.recipe)
	}
	if len(r.indexes) > 0 {
		info.IndexDigest = r.indexes[0]
	}
	c, err := Load(s, info.Digest)
	if err != nil {
		info.Damage = BlobDamage(info.Digest, err).Error()
		return info
	}
	info.ConfigDigest = c.Manifest.Config.Digest
	info.Platform = c.Config.OS + "/" + c.Config.Architecture
	info.Env = append(info.Env, c.Config.Config.Env...)
	for _, d := range c.Blobs() {
		info.Size += d.Size
	}
	for i, d := range c.Manifest.Layers {
		info.Layers = append(info.Layers, Layer{d.Digest, c.Config.RootFS.DiffIDs[i], d.MediaType, d.Size})
	}
	return info
}
