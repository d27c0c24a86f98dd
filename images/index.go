package images

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

// What the store knows about an image lives in the index, outside the image's
// digest. An archive cannot supply it, so none can plant a recipe.
const (
	annotationAdded     = "dev.cordon.added"
	annotationAutomatic = "dev.cordon.automatic"
	annotationIndexes   = "dev.cordon.indexes"
	annotationRecipe    = "dev.cordon.recipe"
)

// Index is an OCI image index.
type Index struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Manifests     []Descriptor `json:"manifests"`
}

// record is one image. The index repeats its descriptor once for each name.
type record struct {
	manifest  Descriptor
	names     []string
	indexes   []string
	recipe    string
	automatic bool
	added     time.Time
}

type records []*record

func (rs records) find(digest string) *record {
	for _, r := range rs {
		if r.manifest.Digest == digest {
			return r
		}
	}
	return nil
}

// named returns the image that ref is a name of, which may leave out ":latest".
func (rs records) named(ref string) *record {
	if strings.HasPrefix(ref, digestPrefix) {
		return nil
	}
	for _, name := range []string{ref, ref + ":latest"} {
		if i := slices.IndexFunc(rs, func(r *record) bool { return slices.Contains(r.names, name) }); i >= 0 {
			return rs[i]
		}
	}
	return nil
}

// name gives name to target, taking it from any other image.
func (rs records) name(name string, target *record) {
	for _, r := range rs {
		r.names = slices.DeleteFunc(r.names, func(n string) bool { return n == name })
	}
	target.names = append(target.names, name)
	slices.Sort(target.names)
}

func (s *Store) readIndex() (records, error) {
	// A system store that appears after the check has not been judged.
	if exists, err := s.checkVersion(); err != nil || !exists && s.system != nil {
		return nil, err
	}
	data, err := os.ReadFile(s.path(indexFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the image index: %w", err)
	}
	rs, err := parseIndex(data)
	if err != nil {
		return nil, fmt.Errorf("the image index %s is %w: %w; restore it, or move it aside and import or snapshot again",
			s.path(indexFile), ErrDamaged, err)
	}
	return rs, nil
}

func parseIndex(data []byte) (records, error) {
	var index Index
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, err
	}
	if index.SchemaVersion != 2 {
		return nil, errors.New("its schema version is not 2")
	}
	var rs records
	for _, d := range index.Manifests {
		if !IsDigest(d.Digest) {
			return nil, fmt.Errorf("%q is not a digest", d.Digest)
		}
		r := rs.find(d.Digest)
		if r == nil {
			r = &record{
				manifest:  Descriptor{MediaType: d.MediaType, Digest: d.Digest, Size: d.Size},
				indexes:   strings.Fields(d.Annotations[annotationIndexes]),
				recipe:    d.Annotations[annotationRecipe],
				automatic: d.Annotations[annotationAutomatic] == "true",
			}
			r.added, _ = time.Parse(time.RFC3339Nano, d.Annotations[annotationAdded]) // only ever displayed
			rs = append(rs, r)
		}
		if name := d.Annotations[AnnotationName]; name != "" {
			r.names = append(r.names, name)
		}
	}
	return rs, nil
}

func (s *Store) writeIndex(rs records) error {
	index := Index{SchemaVersion: 2, MediaType: MediaIndex, Manifests: []Descriptor{}}
	for _, r := range rs {
		names := r.names
		if len(names) == 0 {
			names = []string{""}
		}
		for _, name := range names {
			d := r.manifest
			d.Annotations = map[string]string{
				AnnotationName:    name,
				annotationAdded:   r.added.Format(time.RFC3339Nano),
				annotationIndexes: strings.Join(r.indexes, " "),
				annotationRecipe:  r.recipe,
			}
			if r.automatic {
				d.Annotations[annotationAutomatic] = "true"
			}
			maps.DeleteFunc(d.Annotations, func(_, v string) bool { return v == "" })
			index.Manifests = append(index.Manifests, d)
		}
	}
	data, err := json.Marshal(index)
	if err != nil {
		return err
	}
	if err := s.writeFile(s.path(indexFile), data); err != nil {
		return fmt.Errorf("write the image index: %w", Explain(err))
	}
	return nil
}

// edit calls change with the index while no other writer runs.
func (s *Store) edit(change func(records) error) error {
	lock, err := s.lock()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	rs, err := s.readIndex()
	if err != nil {
		return err
	}
	return Explain(change(rs))
}
