package conversation

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"

	"cordon/internal/flock"
	"cordon/internal/home"
)

// The files of a conversation's directory.
const (
	HeadFile       = "head.json"
	TranscriptFile = "transcript.jsonl"
)

var errNewer = errors.New("a newer Cordon saved it")

type head struct {
	Version int `json:"version"`
	Info
	Length int64  `json:"transcript_bytes"`
	Sum    string `json:"transcript_sha256"`
}

// readHead also returns the file's text.
func readHead(dir string) (h head, text []byte, err error) {
	if text, err = os.ReadFile(filepath.Join(dir, HeadFile)); err != nil {
		return h, nil, err
	}
	err = json.Unmarshal(text, &h) // a field of another type does not keep it from finding the version
	switch {
	case h.Version > h.format():
		err = fmt.Errorf("%w, in format %d where this one reads %d", errNewer, h.Version, h.format())
	case err != nil:
		err = fmt.Errorf("%s: %w", HeadFile, err)
	case h.Version != h.format() || h.ID != filepath.Base(dir) || home.Key(h.Workspace) != filepath.Base(filepath.Dir(dir)):
		err = fmt.Errorf("%s does not describe it", HeadFile)
	}
	return h, text, err
}

// unreadable says what to do about the conversation in dir.
func unreadable(dir string, err error) error {
	id := filepath.Base(dir)
	if errors.Is(err, errNewer) {
		return fmt.Errorf("conversation %s cannot be read: %w; upgrade Cordon", id, err)
	}
	return fmt.Errorf("conversation %s cannot be read: %w; its files are in %s, and `cordon sessions rm %s` deletes them", id, err, dir, id)
}

// Load reads the conversation whose id is, or starts with, prefix, from any workspace.
func (s Store) Load(prefix string) (*Conversation, error) {
	dir, err := s.find(prefix)
	if err != nil {
		return nil, err
	}
	held, err := lock(dir)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	c := &Conversation{store: s}
	if err := c.read(dir); err != nil {
		return nil, unreadable(dir, err)
	}
	return c, nil
}

func (c *Conversation) read(dir string) error {
	h, text, err := readHead(dir)
	if err != nil {
		return err
	}
	f, err := os.Open(filepath.Join(dir, TranscriptFile))
	if err != nil {
		return err
	}
	defer f.Close()
	file, sum, err := h.scan(f, func(e Entry) { c.entries = append(c.entries, e) })
	if err != nil {
		return err
	}
	c.busy = errors.Is(flock.Probe(f.Name()), flock.ErrBusy)
	c.Info, c.stored = h.Info, stored{text, file, len(c.entries), h.Length, sum}
	return nil
}

// scan gives take each entry of the transcript that h commits.
func (h head) scan(f *os.File, take func(Entry)) (os.FileInfo, hash.Hash, error) {
	file, err := f.Stat()
	if err != nil {
		return nil, nil, err
	}
	sum := sha256.New()
	if err := decode(io.TeeReader(io.LimitReader(f, h.Length), sum), take); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", TranscriptFile, err)
	} else if file.Size() < h.Length || hex.EncodeToString(sum.Sum(nil)) != h.Sum {
		return nil, nil, fmt.Errorf("%s has changed since it was saved", TranscriptFile)
	}
	return file, sum, nil
}

func decode(r io.Reader, take func(Entry)) error {
	for decoder, count := json.NewDecoder(r), 0; ; count++ {
		var e Entry
		err := decoder.Decode(&e)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil && e.Summary != nil && (e.Summary.Entries < 0 || e.Summary.Entries > count) {
			err = errors.New("a summary covers entries that are not there")
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", count+1, err)
		}
		take(e)
	}
}
