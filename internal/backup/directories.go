package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cordon/internal/conversation"
	"cordon/internal/flock"
	"cordon/internal/rootfile"
)

// openRegular follows no link at the last name, which could lead to a credential.
func openRegular(name string) (*os.File, error) {
	if err := regular(name); err != nil {
		return nil, err
	}
	return rootfile.OpenPath(name)
}

func regular(name string) error {
	info, err := os.Lstat(name)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s: %w", filepath.Base(name), errSpecial)
	}
	return err
}

// copyConversation copies the last save, and nothing of one that is under way.
func (c *creation) copyConversation(from, to string) error {
	for _, name := range c.kind.files {
		if err := regular(filepath.Join(from, name)); errors.Is(err, errSpecial) {
			return err
		}
	}
	head, transcript, length, err := conversation.Snapshot(from)
	if head == nil && errors.Is(err, fs.ErrNotExist) {
		return errNothing
	} else if err != nil {
		return err
	}
	defer transcript.Close()
	if err := c.put(filepath.Join(to, conversation.HeadFile), bytes.NewReader(head)); err != nil {
		return err
	}
	return c.put(filepath.Join(to, conversation.TranscriptFile), io.LimitReader(transcript, length))
}

// copyBundle holds the store's lock, so that the bundle is not replaced halfway.
func (c *creation) copyBundle(from, to string) error {
	lock, err := flock.Await(c.ctx, filepath.Dir(from), flock.Shared)
	if err != nil {
		return err
	}
	defer lock.Close()
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		if err == nil && !strings.HasPrefix(entry.Name(), ".") {
			err = c.copyPlain(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
	}
	return err
}
