package memory

import (
	"crypto/sha256"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// The limits. Those of texts are in bytes.
const (
	MaxNote     = 16 << 10 // and a lesson
	MaxQuery    = 16 << 10
	MaxLabel    = 200  // a relation, a session, a lesson's key or the id of evidence
	MaxLimit    = 1000 // results of one search
	MaxLessons  = 500  // in each scope
	MaxEvidence = 100  // bundles for one lesson, or against it
)

// DefaultLimit is how many notes a search returns unless it is told.
const DefaultLimit = 10

// admit returns a text as it is stored, if Shield lets it in.
func (s *Store) admit(what, text string, limit int) (string, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if len(text) <= 2*limit {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	switch {
	case text == "":
		return "", refuse(ErrInvalid, "the %s is empty; give it some text", what)
	case len(text) > limit:
		return "", refuse(ErrInvalid, "the %s has %d bytes, and the limit is %d; shorten it", what, len(text), limit)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return "", refuse(ErrInvalid, "the %s is not UTF-8 text; convert it first", what)
	}
	v := s.screen.Check(text)
	if v.Withheld {
		found := make([]string, min(len(v.Findings), 3))
		for i := range found {
			found[i] = v.Findings[i].String()
		}
		return "", refuse(ErrBlocked, "Shield blocked the %s, which has %s; nothing was stored, so write it without that part", what, strings.Join(found, ", "))
	}
	return text, nil
}

// Vet returns the error that a note with this text would meet: a limit's, or Shield's.
func (s *Store) Vet(text string) error {
	_, err := s.admit("note", text, MaxNote)
	return err
}

// label is admit for a name, which has one line.
func (s *Store) label(what, text string) (string, error) {
	text, err := s.admit(what, text, MaxLabel)
	if strings.ContainsAny(text, "\r\n") {
		return "", refuse(ErrInvalid, "the %s has several lines; give it one", what)
	}
	return text, err
}

// release returns a stored text as today's Shield lets it out.
func (s *Store) release(stored string) (text string, withheld bool, warning string) {
	v := s.screen.Check(stored)
	if v.Withheld {
		return v.Notice, true, ""
	}
	return stored, false, v.Notice
}

// digest is equal for texts that differ only in how their accents are encoded.
func digest(text string) []byte {
	sum := sha256.Sum256(norm.NFC.Bytes([]byte(text)))
	return sum[:16]
}

func (by Source) check() error {
	if by != ByUser && by != ByModel && by != ByCapture {
		return refuse(ErrInvalid, "a change to memory needs a source, and %q is none", string(by))
	}
	return nil
}
