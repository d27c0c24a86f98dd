package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/nolink"
	"cordon/internal/rootfile"
	"cordon/internal/workspace"
	"cordon/sandbox"
)

const (
	seedDir = "/run/cordon/seed"
	goCache = "go-build"
)

// buildCache returns the host directory of the step's cache, and any mount that this needs.
// No kind of step can poison another's, no role another role's, and no check of a role's work any other check.
func (b *Box) buildCache(scratch string) (dir string, seed []sandbox.Mount, err error) {
	switch {
	case b.verifier && (b.runner.confined != nil || b.stage != nil && b.stage.Confined()):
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
	chosen := dir + "-seed" // a link, out of the step's reach
	for _, kind := range kinds {
		from := filepath.Join(workspace.BuildCache(b.Home, b.Workspace.Root, kind, b.image.Digest), goCache)
		if fresh && seedGoCache(from, filepath.Join(dir, goCache)) {
			if err := os.Symlink(from, chosen); err != nil {
				return nil, err
			}
			break
		}
	}
	if info, err := os.Stat(chosen); err == nil && info.IsDir() {
		from, err := os.Readlink(chosen)
		return []sandbox.Mount{{Kind: sandbox.Bind, Source: from, Target: seedDir, ReadOnly: true}}, err
	}
	return nil, nil
}

// seedGoCache links to each output at seedDir, and copies the small entries of the index, which Go rewrites.
// Hard links would let a step change the originals. Whatever fails is built again.
func seedGoCache(from, to string) (seeded bool) {
	const maxEntry = 1 << 10
	if dir, err := nolink.Open(from); err == nil { // steps have written there
		dir.Close()
	} else {
		return false
	}
	root, err := os.OpenRoot(from)
	if err != nil {
		return false
	}
	defer root.Close()
	shelves, _ := fs.ReadDir(root.FS(), ".")
	for _, shelf := range shelves {
		if !shelf.IsDir() {
			continue
		}
		entries, _ := fs.ReadDir(root.FS(), shelf.Name())
		if len(entries) == 0 || os.MkdirAll(filepath.Join(to, shelf.Name()), 0o755) != nil {
			continue
		}
		seeded = true
		for _, entry := range entries {
			name := shelf.Name() + "/" + entry.Name()
			if strings.HasSuffix(name, "-d") {
				_ = os.Symlink(seedDir+"/"+name, filepath.Join(to, name))
			} else if data, err := rootfile.Read(root, name, maxEntry); err == nil {
				_ = os.WriteFile(filepath.Join(to, name), data, 0o644)
			}
		}
	}
	return seeded
}
