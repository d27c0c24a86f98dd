package journal

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/signkey"
)

const (
	headFormat    = "cordon-head-v1:%x:%d:%x:%d:%x:%x"
	journalIDSize = 16
	// pending ends the name of a key whose journal may not have been committed.
	pending = ".new"
)

// Head is the signed summary of a journal.
type Head struct {
	Journal   []byte // random, to tell a journal from its successor
	Last      int64  // the newest link, or 0
	Hash      []byte // that link's
	First     int64  // the oldest link that retention has left
	Base      []byte // the hash of the link before it
	Key       signkey.Public
	Signature []byte
}

func (h Head) message() []byte {
	return fmt.Appendf(nil, headFormat, h.Journal, h.Last, h.Hash, h.First, h.Base, h.Key[:])
}

// String is the head as one word, which no log needs to escape.
func (h Head) String() string { return fmt.Sprintf("%s:%x", h.message(), h.Signature) }

// ParseHead is the inverse of String. It does not check the signature.
func ParseHead(text string) (Head, bool) {
	words := strings.SplitN(text, ":", 8)
	if len(words) < 8 {
		return Head{}, false
	}
	// What fails to parse is caught by printing it again.
	data := func(i int) []byte { b, _ := hex.DecodeString(words[i]); return b }
	number := func(i int) int64 { n, _ := strconv.ParseInt(words[i], 10, 64); return n }
	h := Head{Journal: data(1), Last: number(2), Hash: data(3), First: number(4), Base: data(5), Signature: data(7)}
	copy(h.Key[:], data(6))
	if h.String() != text || len(h.Journal) != journalIDSize || len(h.Hash) != sha256.Size ||
		len(h.Base) != sha256.Size || len(h.Signature) != ed25519.SignatureSize {
		return Head{}, false
	}
	return h, true
}

// MarshalText is String.
func (h Head) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText is ParseHead.
func (h *Head) UnmarshalText(text []byte) error {
	var ok bool
	if *h, ok = ParseHead(string(text)); !ok {
		return errors.New("it is not a journal's head")
	}
	return nil
}

// signed reports whether the key that h names made its signature.
func (h Head) signed() bool { return h.Key.Verify(h.message(), h.Signature) }

var errForgedHead = Fault{Problem: BadHead, Detail: "the journal's head does not match its signature"}

// head reads the stored head, and does not check its signature.
func (t *transaction) head() (Head, error) {
	var text string
	if err := t.one("SELECT ifnull(group_concat(signed), '') FROM head", nil, &text); err != nil {
		return Head{}, err
	}
	h, ok := ParseHead(text)
	if !ok {
		return h, Fault{Problem: BadHead, Detail: "the journal's signed head was removed or edited"}
	}
	return h, nil
}

// ownHead returns the journal's key, and the stored head if that key signed it.
func (j *Journal) ownHead(t *transaction) (Head, *signkey.Key, error) {
	h, err := t.head()
	if err != nil {
		return h, nil, err
	}
	key, err := j.keyOf(h)
	// Signing again spares a step the tables that verifying would build.
	if err == nil && !reflect.DeepEqual(h, j.signed) && !hmac.Equal(key.Sign(h.message()), h.Signature) {
		err = errForgedHead
	}
	return h, key, err
}

// keyOf returns the key beside the journal, if it is the one that h names.
func (j *Journal) keyOf(h Head) (*signkey.Key, error) {
	key, err := j.loadKey()
	var what string
	switch {
	case errors.Is(err, fs.ErrNotExist):
		what = "is missing"
	case err != nil:
		what = fmt.Sprintf("cannot be read (%v)", err)
	case key.Public() != h.Key:
		what = "is another one, " + key.Public().Fingerprint()
	default:
		return key, nil
	}
	return nil, Fault{Problem: BadKey, Detail: fmt.Sprintf("the journal's head names the key %s, but %s %s; put that key back if you have a copy",
		h.Key.Fingerprint(), KeyFile(j.path), what)}
}

// KeyFile is where the key of the journal at path is.
func KeyFile(path string) string { return filepath.Join(filepath.Dir(path), "signing.key") }

// ReadKey reads the key of the journal at path, and makes nothing.
func ReadKey(path string) (*signkey.Key, error) {
	text, err := os.ReadFile(KeyFile(path))
	if err != nil {
		return nil, err
	}
	return signkey.Parse(text)
}

// loadKey must not be called before the journal has the current format.
func (j *Journal) loadKey() (_ *signkey.Key, err error) {
	if j.key != nil {
		return j.key, nil
	}
	if j.key, err = ReadKey(j.path); errors.Is(err, fs.ErrNotExist) {
		if os.Rename(KeyFile(j.path)+pending, KeyFile(j.path)) == nil {
			_ = durable.Sync(filepath.Dir(j.path)) // after a crash, it is renamed again
		}
		j.key, err = ReadKey(j.path)
	}
	return j.key, err
}
