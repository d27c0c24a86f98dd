package fetch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"cordon/internal/deps"
)

// Names and versions become part of an address, so they may hold nothing that leaves the package's own path.
var (
	npmName    = regexp.MustCompile(`^(@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*$`)
	npmVersion = regexp.MustCompile(`^\d[\w.+-]*$`)
)

type npmEntry struct {
	Name, Version, Resolved, Integrity string
	Link, InBundle, Optional           bool
	OS, CPU                            npmList
}

// npmList is a list that package.json may also give as one string.
type npmList []string

func (l *npmList) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*l = strings.Fields(one)
		return nil
	}
	return json.Unmarshal(data, (*[]string)(l))
}

func (l npmList) admits(value string) bool {
	names := slices.ContainsFunc(l, func(s string) bool { return !strings.HasPrefix(s, "!") })
	return !slices.Contains(l, "!"+value) && (!names || slices.Contains(l, value) || slices.Contains(l, "any"))
}

func (f *fetcher) planNPM(lockfile string, data []byte) (p plan, err error) {
	var lock struct{ Packages map[string]npmEntry }
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &lock); err != nil {
		return p, fmt.Errorf("it is not a lockfile in UTF-8 JSON: %.200s; repair it, or run `npm install --package-lock-only`", err.Error())
	}
	if lock.Packages == nil {
		return p, errors.New("it has no list of packages, as in lockfile version 1; run `npm install --package-lock-only` with npm 7 or later")
	}
	held, seen := deps.Held(f.Cache, deps.NPM, data), map[string]bool{}
	sources := f.npmSources(lockfile)
	cpu := strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	for _, key := range slices.Sorted(maps.Keys(lock.Packages)) {
		e, at := lock.Packages[key], strings.LastIndex(key, "node_modules/")
		if at < 0 || e.Link || e.InBundle || strings.HasPrefix(e.Resolved, "file:") {
			continue // it is in the workspace, or in another package
		}
		e.Name = cmp.Or(e.Name, key[at+len("node_modules/"):])
		name, sum := fmt.Sprintf("%.214s@%.64s", e.Name, e.Version), npmHash(e.Integrity)
		switch {
		case e.Optional && (!e.OS.admits("linux") || !e.CPU.admits(cpu)):
			p.items = append(p.items, settled(name, foreign))
		case strings.HasPrefix(e.Resolved, "git"):
			p.skip(name, "it comes from Git; install it outside Cordon")
		case sum == nil:
			p.skip(name, "it has no SHA-512 hash; make the lockfile again with a current npm")
		case !npmName.MatchString(e.Name) || !npmVersion.MatchString(e.Version):
			p.skip(name, "that is no registry's name and version; correct the lockfile")
		case seen[string(sum)]:
		case held[npmPath(sum)]:
			p.items, seen[string(sum)] = append(p.items, settled(name, cached, npmPath(sum))), true
		default:
			scope, _, _ := strings.Cut(e.Name, "/")
			e.Resolved = cmp.Or(e.Resolved, sources[scope], sources[""])
			get := func(ctx context.Context) (outcome, []string, error) { return f.getNPM(ctx, e, sum) }
			p.items, seen[string(sum)] = append(p.items, item{name, get}), true
		}
	}
	return p, nil
}

func npmHash(integrity string) []byte {
	for field := range strings.FieldsSeq(integrity) {
		encoded, ok := strings.CutPrefix(field, "sha512-")
		if sum, err := base64.StdEncoding.DecodeString(encoded); ok && err == nil && len(sum) == sha512.Size {
			return sum
		}
	}
	return nil
}

func npmPath(sum []byte) string {
	name := hex.EncodeToString(sum)
	return path.Join("sha512", name[:2], name[2:4], name[4:])
}

func (f *fetcher) getNPM(ctx context.Context, e npmEntry, want []byte) (outcome, []string, error) {
	err := fromFitting(f.Policy.Registries.NPM, elsewhere(e.Resolved), "network.npm_registries", func(registry string) error {
		h := sha512.New()
		return f.download(ctx, registry, fmt.Sprintf("%s/%s/-/%s-%s.tgz", registry, e.Name, path.Base(e.Name), e.Version), maxFile, h, func(file string) error {
			if got := h.Sum(nil); !bytes.Equal(got, want) {
				return mismatch("sha512-" + base64.StdEncoding.EncodeToString(got))
			}
			return f.place(file, deps.NPM, npmPath(want))
		})
	})
	if err != nil {
		return fetched, nil, err
	}
	return fetched, []string{npmPath(want)}, nil
}
