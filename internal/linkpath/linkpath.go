// Package linkpath resolves host paths and names the symbolic links on the way.
//
// Whoever can replace one of those links decides where the path leads, so a
// check on the destination alone is not enough.
package linkpath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const maxLinks = 40 // the kernel's own limit

// Resolve follows the absolute path to its canonical form, which need not exist.
// It also returns the canonical location of each link that it followed.
func Resolve(path string) (resolved string, links []string, err error) { return ResolveFrom("/", path) }

// ResolveFrom is Resolve for a caller who knows that dir is canonical. It does not look at dir again.
func ResolveFrom(dir, path string) (resolved string, links []string, err error) {
	if resolved, links, err = walk(dir, path); err != nil {
		return "", nil, err
	}
	return resolved, links, nil
}

// walk also says how far it came when it fails.
func walk(dir, path string) (resolved string, links []string, err error) {
	resolved, rest := "/", path
	if Within(dir, path) {
		resolved, rest = dir, path[len(dir):]
	}
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		if name == "" || name == "." || name == ".." {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		switch {
		case errors.Is(err, syscall.EINVAL), errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
			resolved = next
			continue
		case err != nil:
			return resolved, links, err
		case len(links) == maxLinks:
			return resolved, links, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		}
		links = append(links, next)
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, links, nil
}

// Enters returns the first place in the canonical dir at which the absolute path has a link or ends,
// or "" if it has none. An error means that the path could not be followed past some place outside dir,
// so it may yet lead there.
func Enters(dir, path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", &fs.PathError{Op: "resolve", Path: path, Err: errors.New("not an absolute path")}
	}
	resolved, links, err := walk("/", path)
	if inside := FirstWithin(dir, append(links, resolved)); inside != "" {
		return inside, nil
	}
	return "", err
}

// FirstWithin returns the first of the clean paths that is Within dir, or "". Nothing is within the dir "".
func FirstWithin(dir string, paths []string) string {
	for _, path := range paths {
		if dir != "" && Within(dir, path) {
			return path
		}
	}
	return ""
}

// Within reports whether the clean path is dir or lies below it.
func Within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
