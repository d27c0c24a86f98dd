package workspace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/home"
)

const stateVersion = 1

// State is what the user has decided for one workspace. It lives in Cordon's home, beyond any step's reach.
type State struct {
	Version      int    `json:"version"`
	Root         string `json:"workspace"`
	Image        string `json:"image,omitempty"`           // pinned by the user
	AutoImage    string `json:"automatic_image,omitempty"` // pinned by the first run
	Versions     string `json:"versions,omitempty"`        // what the version files asked for when an image was pinned
	Trusted      string `json:"trusted,omitempty"`         // digest of the project's configuration
	TrustedRules string `json:"trusted_rules,omitempty"`   // that of its rules alone, at the same grant
}

func stateDir(h home.Home, root string) string { return filepath.Join(h.Workspaces(), home.Key(root)) }

// Load returns the state of the workspace at root, which is empty for a new one.
func Load(h home.Home, root string) (State, error) {
	state, err := read(stateDir(h, root))
	state.Root = root
	return state, err
}

func read(dir string) (State, error) {
	name := filepath.Join(dir, "state.json")
	state := State{Version: stateVersion}
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	} else if err == nil {
		err = json.Unmarshal(data, &state)
	}
	if state.Version > stateVersion {
		return State{}, fmt.Errorf("%s was written by a newer Cordon (format %d); upgrade Cordon", name, state.Version)
	}
	if err != nil {
		return State{}, fmt.Errorf("read %s: %w; remove it, then pin the image and grant trust again", name, err)
	}
	return state, nil
}

// Update changes the state under a lock, which change may hold for long. An error from it saves nothing.
func Update(h home.Home, root string, change func(*State) error) error {
	if err := h.Create(); err != nil {
		return err
	}
	dir := stateDir(h, root)
	lock, err := flock.Dir(dir, flock.Exclusive)
	if err != nil {
		return fmt.Errorf("lock the workspace's state: %w", durable.Explain(err))
	}
	defer lock.Close()
	before, err := Load(h, root)
	if err != nil {
		return err
	}
	state := before
	if err := change(&state); err != nil || state == before {
		return err
	}
	data, err := json.Marshal(state)
	if err == nil {
		err = errors.Join(durable.WriteFile(filepath.Join(dir, "state.json"), data), durable.Sync(filepath.Dir(dir)))
	}
	if err != nil {
		return fmt.Errorf("save the workspace's state: %w", durable.Explain(err))
	}
	return nil
}

// All returns the state of every workspace that has one.
func All(h home.Home) ([]State, error) {
	entries, err := os.ReadDir(h.Workspaces())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var states []State
	for _, entry := range entries {
		state, err := read(filepath.Join(h.Workspaces(), entry.Name()))
		if err != nil {
			return nil, err
		}
		if state.Root != "" {
			states = append(states, state)
		}
	}
	return states, nil
}
