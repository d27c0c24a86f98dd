package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/gocache"
	"cordon/internal/workspace"
	"cordon/sandbox"
)

const seedDir = "/run/cordon/seed"

// buildCache returns the host directory of the step's cache, and any mount that this needs.
// No kind of step can poison another's, no role another role's, and no check of a role's work any other check.
func (b *Box) buildCache(scratch string) (dir string, seed []sandbox.Mount, err error) {
	switch {
	case b.verifier && (b.runner.confined != nil || b.stage != nil && b.stage.Dispatch):
		dir = filepath.Join(scratch, "cache")
		seed, err = b.privateCache(dir, "-verify")
	case b.runner.confined != nil:
		err = b.withRoleDir(func(own string) (err error) {
			dir = filepath.Join(own, "cache")
			seed, err = b.privateCache(dir, "-verify", "")
			return err
		})
	default:
		dir = workspace.BuildCache(b.Home, b.Workspace.Root, b.cacheKind(), b.image.Digest)
		err = errors.Join(b.Home.Create(), os.MkdirAll(dir, 0o700))
	}
	if err != nil {
		return "", nil, fmt.Errorf("make the build cache: %w", durable.Explain(err))
	}
	return dir, seed, nil
}

func (b *Box) cacheKind() (kind string) {
	if b.stage != nil {
		kind += "-stage"
	}
	if b.verifier {
		kind += "-verify"
	}
	if b.readOnly && b.runner.call != nil { // no mode asks about it
		kind += "-read"
	}
	return kind
}

// privateCache makes dir, unless it is there. It starts with what Go has built in the first of the workspace's own caches, of these kinds, that has anything.
func (b *Box) privateCache(dir string, kinds ...string) ([]sandbox.Mount, error) {
	err := os.Mkdir(dir, 0o700)
	fresh := err == nil
	if !fresh && !errors.Is(err, fs.ErrExist) {
		return nil, err
	} else if !b.runner.confined.Reads(filetree.Top) { // what was built would show the other sources
		return nil, nil
	}
	seed := dir + "-seed"
	for _, kind := range kinds {
		if fresh && gocache.Seed(workspace.BuildCache(b.Home, b.Workspace.Root, kind, b.image.Digest), dir, seed, seedDir) {
			break
		}
	}
	if _, err := os.Lstat(seed); err == nil {
		return []sandbox.Mount{{Kind: sandbox.Bind, Source: seed, Target: seedDir, ReadOnly: true}}, nil
	}
	return nil, nil
}
