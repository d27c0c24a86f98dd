package images

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
)

const digestPrefix = "sha256:"

// IsDigest reports whether s is a full SHA-256 digest, and so safe in a file name.
func IsDigest(s string) bool {
	rest, ok := strings.CutPrefix(s, digestPrefix)
	return ok && len(rest) == 2*sha256.Size && isHex(rest)
}

// Short is the abbreviation of a digest that messages use and Resolve accepts.
func Short(digest string) string {
	rest := hexOf(digest)
	return rest[:min(len(rest), 12)]
}

// DigestOf is the digest of data.
func DigestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return digestPrefix + hex.EncodeToString(sum[:])
}

// Sum is the digest of what was written to the SHA-256 hash h.
func Sum(h hash.Hash) string { return digestPrefix + hex.EncodeToString(h.Sum(nil)) }

func hexOf(digest string) string { return strings.TrimPrefix(digest, digestPrefix) }
func isHex(s string) bool        { return strings.Trim(s, "0123456789abcdef") == "" }

// Checked reads r, and fails instead of ending unless it held exactly the blob want.
func Checked(r io.Reader, want Descriptor) io.Reader {
	return &checked{r: r, want: want, hash: sha256.New()}
}

type checked struct {
	r    io.Reader
	want Descriptor
	hash hash.Hash
	size int64
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.hash.Write(p[:n])
	c.size += int64(n)
	switch {
	case c.size > c.want.Size:
		return 0, fmt.Errorf("blob %s is longer than its stated %d bytes", c.want.Digest, c.want.Size)
	case !errors.Is(err, io.EOF):
	case c.size < c.want.Size:
		err = fmt.Errorf("blob %s is truncated: it has %d of %d bytes", c.want.Digest, c.size, c.want.Size)
	case Sum(c.hash) != c.want.Digest:
		err = fmt.Errorf("blob %s has a digest mismatch: its bytes hash to %s", c.want.Digest, Sum(c.hash))
	}
	return n, err
}
