package conversation

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/journal"
)

const recoveredPrefix = "Recovered: "

// errStale means that the files are no longer those that this writer read or wrote.
var errStale = errors.New("another writer changed or deleted it")

// stored is what a writer knows to be on disk. The head and the file's state are its fingerprint.
type stored struct {
	head    []byte // nil before the first save
	file    fs.FileInfo
	entries int
	length  int64
	sum     hash.Hash // of the transcript up to length
}

// Save makes the conversation durable, in time that depends only on what is new.
//
// If another writer has changed or deleted it, that is left alone and the conversation takes a new ID,
// even if the save then fails. After an error the last save is intact, and Save can be called again.
func (c *Conversation) Save() error {
	if c.Updated = time.Now().UTC(); c.ID == "" { // it is Transient
		return nil
	}
	var err error
	if c.stored.head != nil {
		if err = c.update(); errors.Is(err, errStale) {
			c.RecoveredFrom, c.ID = c.ID, journal.NewID(c.Updated)
			c.Title = recoveredPrefix + strings.TrimPrefix(c.Title, recoveredPrefix)
			c.stored = stored{sum: sha256.New()}
			c.release()
		}
	}
	if c.stored.head == nil {
		err = c.create()
	}
	if c.Outcome != Unfinished {
		c.release()
	}
	if c.unsaved = err != nil; c.unsaved {
		return fmt.Errorf("save conversation %s: %w", c.ID, durable.Explain(err))
	}
	return nil
}

// Unsaved reports whether the last Save failed.
func (c *Conversation) Unsaved() bool { return c.unsaved }

// Amend is Save for a change that is not worth a copy. It does nothing unless the last save is still what is stored.
func (c *Conversation) Amend() error {
	if !c.Stored() {
		return nil
	} else if err := c.update(); err != nil && !errors.Is(err, errStale) {
		return fmt.Errorf("save conversation %s: %w", c.ID, durable.Explain(err))
	}
	return nil
}

func (c *Conversation) release() {
	if c.turn != nil {
		_ = c.turn.Close()
		c.turn = nil
	}
}

func (c *Conversation) dir() string { return filepath.Join(c.store.of(c.Workspace), c.ID) }

func (c *Conversation) create() error {
	dir := c.dir()
	if err := c.store.Home.Create(); err != nil {
		return err
	} else if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	} else if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	err := errors.Join(durable.Sync(filepath.Dir(dir)), durable.Sync(c.store.root()), durable.Sync(c.store.Home.Data))
	if err == nil {
		err = c.write()
	}
	if err != nil && c.stored.head == nil {
		c.release()
		_ = os.RemoveAll(dir)
	}
	return err
}

func (c *Conversation) update() error {
	dir := c.dir()
	held, err := lock(dir)
	if err == nil {
		defer held.Close()
		err = c.stored.check(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return errStale
	} else if err != nil {
		return err
	}
	return c.write()
}

func (s stored) check(dir string) error {
	head, err := os.ReadFile(filepath.Join(dir, HeadFile))
	if err != nil {
		return err
	}
	file, err := os.Stat(filepath.Join(dir, TranscriptFile))
	if err != nil {
		return err
	}
	if !bytes.Equal(head, s.head) || !os.SameFile(file, s.file) || file.Size() != s.file.Size() || !file.ModTime().Equal(s.file.ModTime()) {
		return errStale
	}
	return nil
}

// write appends the new entries, and commits them with the head.
func (c *Conversation) write() error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, e := range c.entries[c.stored.entries:] {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	sum, err := c.stored.sum.(hash.Cloner).Clone()
	if err != nil {
		return err
	}
	sum.Write(lines.Bytes())
	length := c.stored.length + int64(lines.Len())
	text, err := json.MarshalIndent(head{c.format(), c.Info, length, hex.EncodeToString(sum.Sum(nil))}, "", "  ")
	if err != nil {
		return err
	}
	text = append(text, '\n')

	if err := c.stored.append(filepath.Join(c.dir(), TranscriptFile), lines.Bytes()); err != nil {
		return err
	}
	if c.turn == nil && c.Outcome == Unfinished { // a writer that is about to fork may still hold it, and the next save tries again
		c.turn, _ = flock.Lock(filepath.Join(c.dir(), TranscriptFile), flock.Exclusive|flock.NoWait)
	}
	path := filepath.Join(c.dir(), HeadFile)
	if err = durable.WriteFile(path, text); err != nil {
		// If only the last sync failed, the new head is in place, and what it counts must not be written over.
		if now, _ := os.ReadFile(path); !bytes.Equal(now, text) {
			return err
		}
	}
	c.stored = stored{text, c.stored.file, len(c.entries), length, sum}
	return err
}

// append writes over whatever a save that did not commit has left.
func (s *stored) append(path string, lines []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = f.Truncate(s.length); err == nil {
		_, err = f.WriteAt(lines, s.length)
	}
	if err == nil {
		err = f.Sync()
	}
	// Also after a failure, or the next save would take this one's remains for another writer's.
	file, statErr := f.Stat()
	if statErr == nil {
		s.file = file
	}
	return errors.Join(err, statErr, f.Close())
}
