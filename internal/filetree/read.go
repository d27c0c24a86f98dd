package filetree

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"cordon/internal/nolink"
)

// ErrChanged means that a file no longer has the content that was hashed.
var ErrChanged = errors.New("it has changed meanwhile")

// Read returns the content of the file e, which the caller has found small enough, or a link's target.
func (p Place) Read(e *Entry) (data []byte, err error) {
	if e.IsLink() {
		return []byte(e.Sum), nil
	} else if !e.IsFile() || e.Opaque {
		return nil, nil
	}
	c := nolink.Cursor{Top: p.Dir}
	defer c.Close()
	err = p.at(&c, e.Path, func(dir nolink.Dir, name string) error {
		f, err := dir.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		data = make([]byte, e.Size)
		if _, err := f.ReadAt(data, 0); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if sum := sha256.Sum256(data); e.Sum != "" && e.Sum != string(sum[:]) {
			return fmt.Errorf("read %s: %w", dir.Path(name), ErrChanged)
		}
		return nil
	})
	return data, err
}
