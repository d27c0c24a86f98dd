package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/home"
)

// BuildCache is the directory that a workspace's steps of one kind share while they use one image.
// The kind of an ordinary step is "".
func BuildCache(h home.Home, root, kind, image string) string {
	return filepath.Join(h.WorkspaceCache(root), "build"+kind, strings.TrimPrefix(image, "sha256:"))
}

// EngineCache is the directory for what is made once to load an image into a daemon. It goes with the image, as a build cache does.
func EngineCache(h home.Home, image string) string {
	return filepath.Join(h.Cache, "engines", "build", strings.TrimPrefix(image, "sha256:"))
}

// Dependencies is the directory of the packages that are supplied to a workspace's steps.
func Dependencies(h home.Home, root string) string {
	return filepath.Join(h.WorkspaceCache(root), "deps")
}

// PruneCaches removes the caches of workspaces and of images that no longer exist, and counts them.
func PruneCaches(h home.Home, stored func(image string) bool) (int, error) {
	states, err := All(h)
	if err != nil {
		return 0, err
	}
	var stale []string
	for _, state := range states {
		_, rootErr := os.Stat(state.Root)
		if _, err := os.Stat(h.WorkspaceCache(state.Root)); err == nil && errors.Is(rootErr, fs.ErrNotExist) {
			stale = append(stale, h.WorkspaceCache(state.Root))
		}
	}
	builds, _ := fs.Glob(os.DirFS(h.Cache), "*/build*/*")
	for _, dir := range builds {
		if !stored("sha256:" + filepath.Base(dir)) {
			stale = append(stale, filepath.Join(h.Cache, dir))
		}
	}
	for _, dir := range stale {
		if err := durable.RemoveAll(dir); err != nil {
			return 0, err
		}
	}
	return len(stale), nil
}
