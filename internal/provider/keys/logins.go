package keys

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/rootfile"
)

const (
	formatVersion = 1
	maxFile       = 1 << 20
)

type loginFile struct {
	Version int     `json:"version"`
	Logins  []Login `json:"logins"`
}

func (s *Store) path() string { return filepath.Join(s.Home.Data, "logins.json") }

// Logins lists what the keyring holds keys for.
func (s *Store) Logins() ([]Login, error) {
	var file loginFile
	data, err := rootfile.ReadPath(s.path(), maxFile)
	if rootfile.Absent(err) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if file.Version > formatVersion {
		return nil, fmt.Errorf("%s has format %d, which is newer than this Cordon's; upgrade Cordon", s.path(), file.Version)
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w; remove it, and run `cordon auth login` again", s.path(), err)
	}
	return file.Logins, nil
}

func (s *Store) change(ctx context.Context, edit func([]Login) []Login) error {
	if err := s.Home.Create(); err != nil {
		return err
	}
	lock, err := flock.Await(ctx, s.path()+".lock", flock.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	logins, err := s.Logins()
	if err != nil {
		return err
	}
	data, err := json.Marshal(loginFile{formatVersion, edit(logins)})
	if err != nil {
		return err
	}
	return durable.WriteFile(s.path(), append(data, '\n'))
}
