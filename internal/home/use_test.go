package home

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"cordon/internal/flock"
)

func TestHalfRestoredHomeIsRefusedInEitherLayout(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_DATA_HOME", dir)
	if err := errors.Join(os.Mkdir(dir+"/cordon", 0o700), os.WriteFile(filepath.Join(dir, "cordon", IncompleteMarker), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, named := range []string{"", dir + "/cordon"} {
		t.Setenv("CORDON_HOME", named)
		if _, err := Find(); !errors.Is(err, ErrIncomplete) {
			t.Errorf("with CORDON_HOME=%s: %v", named, err)
		}
	}
}

func TestAlone(t *testing.T) {
	h, err := At(t.TempDir())
	if err := errors.Join(err, h.Create()); err != nil {
		t.Fatal(err)
	}
	lock := filepath.Join(h.Data, UseLock)
	if _, err := flock.Lock(lock, flock.Exclusive|flock.NoWait); !errors.Is(err, flock.ErrBusy) {
		t.Errorf("a home that was prepared is not in use: %v", err)
	}
	if err := h.Alone(func() error { return flock.Probe(lock) }); !errors.Is(err, flock.ErrBusy) {
		t.Errorf("another user could start meanwhile: %v", err)
	}
	other, err := flock.Lock(lock, flock.Shared|flock.NoWait)
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	if err := h.Alone(func() error { return nil }); !errors.Is(err, ErrInUse) {
		t.Errorf("beside another user: %v", err)
	}
}
