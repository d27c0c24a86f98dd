// Package snapshot builds an image from this machine's own programs, offline.
//
// It reads programs and never runs one. Files keep their host paths, and the
// same files always give the same digest. Credentials and user configuration
// are left out by name and by content, which cannot catch a secret that is
// stored in an ordinary file of a program or directory that the user names.
//
// The workspace is untrusted. It may choose among the toolchains that are
// installed, and can make no other host file part of an image.
package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"

	"cordon/images"
	"cordon/images/unpack"
)

// Recipe says what a snapshot holds beyond the base tools.
type Recipe struct {
	// Programs are names on PATH, or paths of programs, libraries and directories.
	Programs []string `json:"programs,omitempty"`
	// Virtualenv asks for the interpreter of the workspace's virtualenv.
	// Naming a Python implies it.
	Virtualenv bool `json:"virtualenv,omitempty"`
}

// Options describes one snapshot.
type Options struct {
	Recipe
	Workspace string   // the untrusted tree, or "" for none
	Dir       string   // where relative paths and version files are looked up; default Workspace
	Name      string   // for the image, or ""
	Automatic bool     // nobody asked for it: it holds no workspace file, and GC may take it
	Base      string   // a snapshot whose recipe this one extends, or ""
	Env       []string // the host's environment; nil means this process's
	Progress  images.Progress
	BaseStore *images.Store // where Base is, if not in the store that gets the snapshot
}

// Build stores and unpacks a snapshot, and returns its manifest digest.
func Build(ctx context.Context, s *images.Store, o Options) (digest string, err error) {
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("a snapshot needs Linux programs, and this machine runs %s; use `cordon image import`", runtime.GOOS)
	}
	addition := images.Addition{Automatic: o.Automatic}
	if o.Name != "" {
		if err := images.CheckName(o.Name); err != nil {
			return "", err
		}
		addition.Names = []string{o.Name}
	}
	if o.Base != "" {
		if o.Recipe, err = extend(cmp.Or(o.BaseStore, s), o.Base, o.Recipe); err != nil {
			return "", err
		}
	}
	// Each snapshot stages a full copy, so simultaneous ones take turns instead of filling the disk.
	turn, err := s.Turn(ctx, "snapshot")
	if err != nil {
		return "", err
	}
	defer func() { _ = turn.Close() }()
	if o.Progress != nil {
		o.Progress("scanning", 0, 0)
	}
	p, err := newPlan(ctx, s.Dir(), o)
	if err != nil {
		return "", err
	}
	recipe, err := json.Marshal(p.recipe)
	if err != nil {
		return "", err
	}
	addition.Recipe = string(recipe)

	txn, err := s.Begin()
	if err != nil {
		return "", err
	}
	defer func() { _ = txn.Close() }()
	layers, err := p.writeLayers(txn, o.Progress)
	if err != nil {
		return "", fmt.Errorf("snapshot: %w", err)
	}
	if addition.Digest, err = txn.Assemble(layers, p.env); err != nil {
		return "", err
	}
	if err := unpack.Commit(ctx, s, txn, []images.Addition{addition}, o.Progress); err != nil {
		return "", fmt.Errorf("snapshot: %w", err)
	}
	if err := unpack.Ensure(ctx, s, addition.Digest, o.Progress); err != nil {
		return "", err
	}
	return addition.Digest, nil
}

func extend(s *images.Store, base string, more Recipe) (Recipe, error) {
	info, err := s.Inspect(base)
	if err != nil {
		return Recipe{}, err
	}
	if !info.Snapshot {
		return Recipe{}, fmt.Errorf("image %s was imported, so it has no recipe to extend; name every program in a new snapshot", images.Short(info.Digest))
	}
	var old Recipe
	if err := json.Unmarshal(info.Recipe, &old); err != nil {
		return Recipe{}, fmt.Errorf("read the recipe of image %s: %w; name every program in a new snapshot", images.Short(info.Digest), err)
	}
	return Recipe{Programs: slices.Concat(old.Programs, more.Programs), Virtualenv: old.Virtualenv || more.Virtualenv}, nil
}
