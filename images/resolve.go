package images

import (
	"fmt"
	"slices"
	"strings"
)

const (
	minPrefix = 4
	maxName   = 255
)

// Resolve returns the manifest digest for a name, a full digest or a unique
// prefix of at least four hex digits. A name may leave out ":latest".
//
// Other tools print a configuration, index or layer digest as an image's ID.
// Such a digest is never accepted; the error says which kind it is.
func (s *Store) Resolve(ref string) (digest string, err error) {
	rs, err := s.readIndex()
	if err != nil {
		return "", err
	}
	r, err := s.resolve(rs, ref)
	if err != nil {
		return "", err
	}
	return r.manifest.Digest, nil
}

func (s *Store) resolve(rs records, ref string) (*record, error) {
	if r := rs.named(ref); r != nil {
		return r, nil
	}
	prefix := hexOf(ref)
	if len(prefix) >= minPrefix && isHex(prefix) {
		matches := func(digest string) bool { return strings.HasPrefix(hexOf(digest), prefix) }
		found := slices.DeleteFunc(slices.Clone(rs), func(r *record) bool { return !matches(r.manifest.Digest) })
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return nil, ambiguous(ref, found[0].manifest.Digest, found[1].manifest.Digest)
		}
		for _, r := range rs {
			if kind := s.otherKind(r, matches); kind != "" {
				return nil, fmt.Errorf("%s is %s digest, and Cordon names images by manifest digest; use %s", ref, kind, r.manifest.Digest)
			}
		}
	}
	return nil, notFound(ref)
}

func (s *Store) otherKind(r *record, matches func(string) bool) string {
	if slices.ContainsFunc(r.indexes, matches) {
		return "an index"
	}
	c, err := Load(s, r.manifest.Digest)
	switch {
	case err != nil:
		return ""
	case matches(c.Manifest.Config.Digest):
		return "a configuration"
	case slices.ContainsFunc(c.Config.RootFS.DiffIDs, matches),
		slices.ContainsFunc(c.Manifest.Layers, func(d Descriptor) bool { return matches(d.Digest) }):
		return "a layer"
	}
	return ""
}

// CheckName says why name cannot name an image. No name can pass for a digest.
func CheckName(name string) error {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > maxName || strings.Trim(name[:1], alphanumeric) != "" || strings.Trim(name, alphanumeric+"._-:/+") != "" {
		return fmt.Errorf("%q cannot name an image; use up to %d letters, digits and . _ - : / +, starting with a letter or digit", name, maxName)
	}
	bare := strings.TrimSuffix(name, ":latest")
	if strings.HasPrefix(name, digestPrefix) || len(bare) >= 12 && isHex(bare) {
		return fmt.Errorf("%q looks like a digest; choose another name", name)
	}
	return nil
}

// Tag gives name to the image, taking it from any other.
func (s *Store) Tag(name, digest string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	return s.edit(func(rs records) error {
		r, err := s.resolve(rs, digest)
		if err != nil {
			return err
		}
		rs.name(name, r)
		return s.writeIndex(rs)
	})
}
