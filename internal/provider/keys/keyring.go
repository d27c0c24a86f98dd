package keys

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zalando/go-keyring"

	"cordon/policy"
)

const (
	service       = "cordon"
	unlockTimeout = 2 * time.Minute // the keyring may be waiting for a password
)

func (l Login) account() string { return l.Provider + " " + l.Origin }

// ask runs a call of the keyring library, which cannot be cancelled.
func ask(ctx context.Context, call func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, unlockTimeout, errors.New("it did not answer, and may be locked"))
	defer cancel()
	if err := findKeyring(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Store) stored(ctx context.Context, l Login) (Key, error) {
	var text string
	err := ask(ctx, func() (err error) {
		text, err = keyring.Get(service, l.account())
		return err
	})
	if errors.Is(err, keyring.ErrNotFound) {
		return Key{}, fmt.Errorf("the keyring no longer has the key for %s; run `cordon auth login %[2]s`, or `cordon auth logout %[2]s`", l.Origin, l.Provider)
	} else if err != nil {
		return Key{}, fmt.Errorf("read the key for %s from the keyring: %w; unlock it, or run `cordon auth logout %s` and set %s",
			l.Origin, err, l.Provider, policy.KeyVariable(l.Provider))
	}
	value, err := Parse(text)
	if err != nil {
		return Key{}, fmt.Errorf("read the key for %s from the keyring: %w", l.Origin, err)
	}
	s.Remember(value)
	return Key{value, Keyring}, nil
}

// Available says why no key can be stored for a provider, if that is known without trying.
func Available(provider string) error { return cannotStore(provider, findKeyring()) }

func cannotStore(provider string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store a key in the keyring: %w; start or unlock one, or set %s instead", err, policy.KeyVariable(provider))
}

// Set stores a key.
func (s *Store) Set(ctx context.Context, l Login, value string) error {
	if err := ask(ctx, func() error { return keyring.Set(service, l.account(), value) }); err != nil {
		return cannotStore(l.Provider, err)
	}
	return s.change(ctx, func(logins []Login) []Login {
		if slices.Contains(logins, l) {
			return logins
		}
		return append(logins, l)
	})
}

// Delete removes a key. Cordon stops using it even if the keyring is out of reach, which is then an error.
func (s *Store) Delete(ctx context.Context, l Login) error {
	err := ask(ctx, func() error { return keyring.Delete(service, l.account()) })
	if errors.Is(err, keyring.ErrNotFound) {
		err = nil
	} else if err != nil {
		err = fmt.Errorf("the key for %s is no longer used, but may still be in the keyring: %w; remove the entry %q of %q there", l.Origin, err, l.account(), service)
	}
	if failed := s.change(ctx, func(logins []Login) []Login {
		return slices.DeleteFunc(logins, func(other Login) bool { return other == l })
	}); failed != nil {
		return failed
	}
	return err
}
