package conversation

import (
	"os"
	"path/filepath"
)

// Snapshot returns the last save of the conversation in dir, which later saves leave as it is: its head, and
// the transcript, of which length bytes count. If there is no head, the error is fs.ErrNotExist and head is nil.
func Snapshot(dir string) (head []byte, transcript *os.File, length int64, err error) {
	held, err := lock(dir)
	if err != nil {
		return nil, nil, 0, err
	}
	defer held.Close()
	h, text, err := readHead(dir)
	if err == nil {
		transcript, err = os.Open(filepath.Join(dir, TranscriptFile))
	}
	return text, transcript, h.Length, err
}

// Check says why the conversation in dir could not be loaded. It holds one entry at a time.
func Check(dir string) error {
	h, _, err := readHead(dir)
	if err != nil {
		return err
	}
	f, err := os.Open(filepath.Join(dir, TranscriptFile))
	if err != nil {
		return err
	}
	defer f.Close()
	_, _, err = h.scan(f, func(Entry) {})
	return err
}
