// Package home locates Cordon's private directories.
package home

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"cordon/internal/linkpath"
)

// Home names Cordon's directories. The paths are canonical and need not exist yet.
type Home struct {
	Config string // config.toml
	Data   string // images, journal, pins and trust grants
	Cache  string // build caches and supplied dependencies; safe to delete

	Links []string // the symbolic links that lead to them
}

// Find returns CORDON_HOME when set, else the XDG directories. It creates nothing.
// With ErrIncomplete, the result still says where the home is.
func Find() (Home, error) {
	if dir := os.Getenv("CORDON_HOME"); dir != "" {
		if !filepath.IsAbs(dir) {
			return Home{}, fmt.Errorf("CORDON_HOME is %q, which would move with the current directory; set it to an absolute path", dir)
		}
		return At(dir)
	}
	var h Home
	for _, d := range []struct {
		into               *string
		variable, fallback string
	}{
		{&h.Config, "XDG_CONFIG_HOME", ".config"},
		{&h.Data, "XDG_DATA_HOME", ".local/share"},
		{&h.Cache, "XDG_CACHE_HOME", ".cache"},
	} {
		base := os.Getenv(d.variable)
		if !filepath.IsAbs(base) {
			user, err := os.UserHomeDir()
			if err != nil {
				return Home{}, fmt.Errorf("find Cordon's home: %w; set HOME or CORDON_HOME", err)
			}
			base = filepath.Join(user, d.fallback)
		}
		dir, links, err := linkpath.Resolve(filepath.Join(base, "cordon"))
		if err != nil {
			return Home{}, fmt.Errorf("find Cordon's home: %w; set CORDON_HOME to a directory of your own", err)
		}
		*d.into, h.Links = dir, append(h.Links, links...)
	}
	return h, h.whole()
}

// At returns the home that keeps everything under the absolute path dir.
func At(dir string) (Home, error) {
	dir, links, err := linkpath.Resolve(dir)
	if err != nil {
		return Home{}, fmt.Errorf("find Cordon's home: %w; set CORDON_HOME to a directory of your own", err)
	}
	h := Home{Config: dir, Data: dir, Cache: filepath.Join(dir, "cache"), Links: links}
	return h, h.whole()
}

// Create makes the directories that Cordon writes, and closes them to other users.
// From then on this process counts as using the home: see Alone.
func (h Home) Create() error {
	for _, dir := range []string{h.Data, h.Cache} {
		if err := makePrivate(dir); err != nil {
			return fmt.Errorf("prepare Cordon's home: %w; set CORDON_HOME to a writable directory of your own", err)
		}
	}
	h.use()
	return nil
}

func makePrivate(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			info, err = os.Stat(dir)
		}
	}
	if err != nil {
		return err
	}
	if uid := owner(info); uid != os.Geteuid() {
		return fmt.Errorf("%s belongs to uid %d", dir, uid)
	}
	if info.Mode()&os.ModeSticky != 0 {
		return fmt.Errorf("%s is shared between users", dir)
	}
	if info.Mode().Perm() != 0o700 {
		return os.Chmod(dir, 0o700)
	}
	return nil
}

// Dirs lists the home's directories.
func (h Home) Dirs() []string { return []string{h.Config, h.Data, h.Cache} }

// ConfigFile is the user's policy layer.
func (h Home) ConfigFile() string { return filepath.Join(h.Config, "config.toml") }

// Images is the image store.
func (h Home) Images() string { return filepath.Join(h.Data, "images") }

// Models holds the installed language models.
func (h Home) Models() string { return filepath.Join(h.Data, "models") }

// Journal is the database of operations.
func (h Home) Journal() string { return filepath.Join(h.Data, "journal.sqlite") }

// Memory is the database of notes and lessons.
func (h Home) Memory() string { return filepath.Join(h.Data, "memory.sqlite") }

// Sessions holds the conversations of each workspace.
func (h Home) Sessions() string { return filepath.Join(h.Data, "sessions") }

// Feedback holds what the user wrote with /feedback, which is sent nowhere.
func (h Home) Feedback() string { return filepath.Join(h.Data, "feedback") }

// Dispatches holds the record of each dispatch, by workspace.
func (h Home) Dispatches() string { return filepath.Join(h.Data, "dispatches") }

// Approvals holds those for external operations, by workspace.
func (h Home) Approvals() string { return filepath.Join(h.Data, "approvals") }

// Skills holds the installed skills.
func (h Home) Skills() string { return filepath.Join(h.Data, "skills") }

// Evidence holds the bundles.
func (h Home) Evidence() string { return filepath.Join(h.Data, "evidence") }

// Steps holds one scratch directory for each step in progress.
func (h Home) Steps() string { return filepath.Join(h.Data, "steps") }

// Boxes holds a directory for each box that a daemon runs.
func (h Home) Boxes() string { return filepath.Join(h.Data, "boxes") }

// Kept holds the work of Git steps that could not be published or rescued.
func (h Home) Kept() string { return filepath.Join(h.Data, "kept") }

// Stages holds the stages of each workspace.
func (h Home) Stages() string { return filepath.Join(h.Data, "stages") }

// Checkpoints holds the checkpoints of each workspace.
func (h Home) Checkpoints() string { return filepath.Join(h.Data, "checkpoints") }

// Artifacts holds the plans, reviews and reports that models wrote outside the workspace.
func (h Home) Artifacts() string { return filepath.Join(h.Data, "artifacts") }

// Workbenches holds the proposals and active revisions of each workspace.
func (h Home) Workbenches() string { return filepath.Join(h.Data, "workbenches") }

// Workspaces holds the pin and the trust grant of each workspace.
func (h Home) Workspaces() string { return filepath.Join(h.Data, "workspaces") }

// Packages holds what `cordon deps` has fetched, for all workspaces.
func (h Home) Packages() string { return filepath.Join(h.Cache, "packages") }

// WorkspaceCache holds the caches of the workspace at the canonical path root.
func (h Home) WorkspaceCache(root string) string { return filepath.Join(h.Cache, Key(root)) }

// Key is the file name that stands for a canonical workspace path.
func Key(root string) string {
	sum := sha256.Sum256([]byte(root))
	return hex.EncodeToString(sum[:16])
}

func owner(info os.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
