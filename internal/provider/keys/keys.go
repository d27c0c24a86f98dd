// Package keys finds providers' API keys, in the environment or in the system's keyring.
//
// A key is stored for one origin, and is found for no other. Cordon's home lists those
// origins, so the keyring, which may ask to be unlocked, is left alone when it holds nothing.
package keys

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"cordon/internal/home"
	"cordon/policy"
)

const (
	// MaxSize is the most bytes in a key.
	MaxSize = 8192

	// Keyring is the Source of a stored key.
	Keyring = "keyring"
)

// Login names a stored key.
type Login struct {
	Provider string `json:"provider"`
	Origin   string `json:"origin"`
}

// Key is a secret and where it comes from. The zero Key means that there is none.
type Key struct {
	Value  string `json:"-"`
	Source string // Keyring, or a variable's name
}

// Store finds and keeps keys. It is safe for concurrent use.
type Store struct {
	Home home.Home

	mu    sync.Mutex
	known []string
}

// Find returns the key for an origin. text is the provider's variable, or "" if that is not meant for this origin.
// It wins at the provider's own origin, and a stored key at any other.
func (s *Store) Find(ctx context.Context, l Login, text string, ownOrigin bool) (Key, error) {
	variable := policy.KeyVariable(l.Provider)
	if text = trim(text); text == "" || !ownOrigin {
		logins, err := s.Logins()
		if err != nil {
			return Key{}, err
		}
		if slices.Contains(logins, l) {
			return s.stored(ctx, l)
		}
	}
	if text == "" {
		return Key{}, nil
	}
	value, err := Parse(text)
	if err != nil {
		return Key{}, fmt.Errorf("%s: %w", variable, err)
	}
	return Key{value, variable}, nil
}

// Parse returns the key in a text as it was pasted or saved. Its errors never quote the text.
func Parse(text string) (string, error) {
	key := trim(text)
	switch {
	case key == "":
		return "", errors.New("the key is empty; copy it again")
	case len(key) > MaxSize:
		return "", fmt.Errorf("the key is longer than the limit of %d bytes; give the key alone", MaxSize)
	case strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }):
		return "", errors.New("the key has a space, a quote, a second line or a character outside ASCII; give the key alone, as UTF-8")
	}
	return key, nil
}

func trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }

// Remember makes Values and Redact cover a key.
func (s *Store) Remember(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known = append(s.known, value)
}

// Values returns the keys in the environment and those read from the keyring so far, longest first.
func (s *Store) Values() []string {
	s.mu.Lock()
	values := slices.Clone(s.known)
	s.mu.Unlock()
	for _, provider := range []string{policy.Anthropic, policy.OpenAI} {
		values = append(values, trim(os.Getenv(policy.KeyVariable(provider))))
	}
	values = slices.DeleteFunc(values, func(value string) bool { return len(value) < policy.MinSecret })
	slices.Sort(values)
	slices.SortStableFunc(values, func(a, b string) int { return len(b) - len(a) })
	return slices.Compact(values)
}

// Redact takes the Values out of a text, which may be JSON.
func (s *Store) Redact(text string) string {
	for _, value := range s.Values() {
		quoted, _ := json.Marshal(value)
		text = strings.NewReplacer(value, "[key]", string(quoted[1:len(quoted)-1]), "[key]").Replace(text)
	}
	return text
}
