package fetch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cordon/internal/deps"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
)

const (
	maxLockfile = 64 << 20
	maxPackages = 50_000 // in one lockfile
)

// lockfile is a file of the workspace and the way to read it.
type lockfile struct {
	path, ecosystem string
	plan            func(f *fetcher, path string, data []byte) (plan, error)
}

// find lists the lockfiles in the directories where steps look for them.
func (f *fetcher) find() (found []lockfile) {
	for _, dir := range deps.ProjectDirs(f.root, f.Dir) {
		for _, l := range []lockfile{
			{"go.sum", deps.Go, (*fetcher).planGo},
			{"go.work.sum", deps.Go, (*fetcher).planGo},
			{"package-lock.json", deps.NPM, (*fetcher).planNPM},
			{"uv.lock", deps.Python, (*fetcher).planUV},
			{"requirements*.txt", deps.Python, (*fetcher).planRequirements},
		} {
			inside, err := fs.Sub(f.root.FS(), filepath.ToSlash(dir))
			if err != nil {
				continue
			}
			names, _ := fs.Glob(inside, l.path) // the patterns are sound
			for _, name := range names {
				found = append(found, lockfile{filepath.Join(dir, name), l.ecosystem, l.plan})
			}
		}
	}
	return found
}

func (f *fetcher) read(l lockfile) (plan, error) {
	data, err := f.readFile(l.path, maxLockfile)
	if err != nil {
		return plan{}, err
	}
	p, err := l.plan(f, l.path, data)
	if n := len(p.items) + len(p.skipped); err == nil && n > maxPackages {
		err = fmt.Errorf("it names %d packages, over the limit of %d; split the project", n, maxPackages)
	}
	return p, err
}

func (f *fetcher) readFile(path string, limit int64) ([]byte, error) {
	for _, hidden := range f.Hidden {
		if inside, err := linkpath.Enters(hidden, f.Root+"/"+path); err != nil {
			return nil, fmt.Errorf("%w; make %s an ordinary file in the workspace", err, path)
		} else if inside != "" {
			return nil, fmt.Errorf("%s is hidden from steps, so it is not read; name another file", path)
		}
	}
	data, err := rootfile.Read(f.root, path, limit)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; restore it", path)
	} else if err != nil {
		return nil, fmt.Errorf("%w; make it an ordinary file in the workspace", err)
	}
	return data, nil
}

// text honours a byte-order mark, as pip does.
func text(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(decoded), err
}
