package fetch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/module"
	"golang.org/x/mod/sumdb/dirhash"
	modzip "golang.org/x/mod/zip"

	"cordon/internal/deps"
	"cordon/internal/durable"
)

// goFile is one line of go.sum: a module's archive, or its go.mod alone.
type goFile struct {
	module.Version
	hash    string
	onlyMod bool
	remote  string // its path at a proxy, without the extension
	path    string // the path that decides whether a cache has it
}

func (f *fetcher) planGo(_ string, data []byte) (p plan, err error) {
	held, seen := deps.Held(f.Cache, deps.Go, data), map[string]bool{}
	private := privateModules()
	for i, line := range strings.Split(string(data), "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		g, err := parseGoSum(fields)
		if err != nil {
			return plan{}, fmt.Errorf("line %d is malformed: %.200s; repair it, or run `go mod tidy`", i+1, err.Error())
		}
		switch name := fields[0] + "@" + fields[1]; {
		case !strings.HasPrefix(g.hash, "h1:") || seen[g.path]: // the go command also ignores other kinds of hash
			continue
		case held[g.path]:
			p.items = append(p.items, settled(name, cached, g.path))
		default:
			p.items = append(p.items, item{name, func(ctx context.Context) (outcome, []string, error) {
				if err := fromFitting(f.Policy.Registries.Go, private(g.Path), "network.go_registries", func(registry string) error { return f.getGo(ctx, registry, g) }); err != nil {
					return fetched, nil, err
				}
				return fetched, []string{g.path}, nil
			}})
		}
		seen[g.path] = true
	}
	return p, nil
}

func parseGoSum(fields []string) (g goFile, err error) {
	if len(fields) != 3 {
		return g, errors.New("it is not a module, a version and a hash")
	}
	g.Path, g.hash = fields[0], fields[2]
	g.Version.Version, g.onlyMod = strings.CutSuffix(fields[1], "/go.mod")
	path, err := module.EscapePath(g.Path)
	if err != nil {
		return g, err
	}
	version, err := module.EscapeVersion(g.Version.Version)
	if err != nil || module.CanonicalVersion(g.Version.Version) != g.Version.Version {
		return g, fmt.Errorf("%q is not a full version", g.Version.Version)
	}
	g.remote, g.path = path+"/@v/"+version, path+"@"+version
	if g.onlyMod {
		g.path = "cache/download/" + g.remote + ".mod"
	}
	return g, nil
}

func (f *fetcher) getGo(ctx context.Context, registry string, g goFile) error {
	if g.onlyMod {
		return f.download(ctx, registry, registry+"/"+g.remote+".mod", modzip.MaxGoMod, sha256.New(), func(file string) error { return f.keepGoMod(file, g) })
	}
	return f.download(ctx, registry, registry+"/"+g.remote+".zip", modzip.MaxZipFile, sha256.New(), func(file string) error { return f.keepGoZip(file, g) })
}

func (f *fetcher) keepGoMod(file string, g goFile) error {
	got, err := dirhash.Hash1([]string{"go.mod"}, func(string) (io.ReadCloser, error) { return os.Open(file) })
	if err != nil {
		return err
	}
	if got != g.hash {
		return mismatch(got)
	}
	// `go mod download` wants this file. No hash covers the proxy's, so it is written here.
	if err := f.writeGo(g, ".info", fmt.Sprintf(`{"Version":%q,"Time":"0001-01-01T00:00:00Z"}`, g.Version.Version)); err != nil {
		return err
	}
	return f.place(file, deps.Go, g.path)
}

// keepGoZip unpacks the module too, because the go command cannot do that in a read-only cache.
func (f *fetcher) keepGoZip(file string, g goFile) error {
	if _, err := modzip.CheckZip(g.Version, file); err != nil { // before hashing, since it bounds the unpacked size
		return failf("the registry's file is not a sound module archive: %.200s; tell whoever runs the registry", err.Error())
	}
	got, err := dirhash.HashZip(file, dirhash.Hash1)
	if err != nil {
		return failf("the registry's archive is damaged: %w; tell whoever runs the registry", err)
	}
	if got != g.hash {
		return mismatch(got)
	}
	unpacked, download := file+".d", "cache/download/"+g.remote
	if err := modzip.Unzip(unpacked, g.Version, file); err != nil {
		return err
	}
	// The hash vouches for the rest, so it goes first and comes back last.
	for _, old := range []string{download + ".ziphash", g.path} {
		if err := durable.RemoveAll(filepath.Join(f.Cache, deps.Go, old)); err != nil {
			return err
		}
	}
	if err := errors.Join(f.place(file, deps.Go, download+".zip"), f.place(unpacked, deps.Go, g.path)); err != nil {
		return err
	}
	return f.writeGo(g, ".ziphash", got)
}

func (f *fetcher) writeGo(g goFile, extension, content string) error {
	w, err := os.CreateTemp(f.scratch, "")
	if err != nil {
		return err
	}
	_, err = w.WriteString(content)
	if err := errors.Join(err, w.Chmod(0o444), w.Close()); err != nil {
		return err
	}
	return f.place(w.Name(), deps.Go, "cache/download/"+g.remote+extension)
}
