package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"cordon/internal/deps"
	"cordon/internal/egress"
)

const (
	maxIndexPage = 64 << 20
	maxAddress   = 8 << 10
	maxListed    = 2000 // files of one release
)

var (
	pythonName = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$`)
	separators = regexp.MustCompile(`[-_.]+`)
	sha256Hex  = regexp.MustCompile(`^[0-9a-f]{64}$`)
	fileName   = regexp.MustCompile(`^\w[\w.+!-]{0,200}\.(whl|tar\.gz|zip)$`)
)

// release is a version of a Python project, with the hashes of the files that the lockfile accepts.
type release struct {
	name, version string
	hashes        []string
	source        string // the index that the lockfile names, if any
}

// distribution is one file of a release. An index need not state its hash.
type distribution struct{ name, hash, address string }

func (p *plan) addRelease(f *fetcher, r release, target pythonTarget) {
	switch name := r.name + "==" + r.version; {
	case !pythonName.MatchString(r.name):
		p.skip(name, "that is no project's name; correct the lockfile")
	case len(r.hashes) == 0:
		p.skip(name, "it has no SHA-256 hash; lock it with hashes, as `pip-compile --generate-hashes` and `uv export` do")
	default:
		p.items = append(p.items, item{name, func(ctx context.Context) (outcome, []string, error) {
			how, err := f.getRelease(ctx, r, target)
			var paths []string
			for _, d := range f.heldOf(r) {
				paths = append(paths, d.hash+"/"+d.name)
			}
			return how, paths, err
		}})
	}
}

func (f *fetcher) heldOf(r release) (held []distribution) {
	for _, hash := range r.hashes {
		entries, _ := os.ReadDir(filepath.Join(f.Cache, deps.Python, hash)) // usually there is none
		for _, entry := range entries {
			held = append(held, distribution{name: entry.Name(), hash: hash})
		}
	}
	return held
}

func (f *fetcher) getRelease(ctx context.Context, r release, target pythonTarget) (how outcome, err error) {
	held := f.heldOf(r)
	if len(target.choose(held)) > 0 && len(held) == len(r.hashes) || target.satisfied(held) {
		return cached, nil
	}
	err = fromFitting(f.Policy.Registries.Python, elsewhere(r.source), "network.python_registries", func(registry string) error {
		listed, err := f.index(ctx, registry, r)
		if err != nil {
			return err
		}
		how, err = f.getChosen(ctx, registry, r, target, listed, held)
		return err
	})
	if err != nil { // or the next run would take some of the wheels for all
		for _, d := range f.heldOf(r) {
			if !slices.Contains(held, d) {
				_ = os.Remove(filepath.Join(f.Cache, deps.Python, d.hash, d.name))
			}
		}
	}
	return how, err
}

// getChosen downloads the listed files that suit and are not held.
func (f *fetcher) getChosen(ctx context.Context, registry string, r release, target pythonTarget, listed, held []distribution) (outcome, error) {
	chosen, how := target.choose(listed), cached
	if len(chosen) == 0 {
		return foreign, nil
	}
	for _, d := range chosen {
		if slices.ContainsFunc(held, func(h distribution) bool { return h.name == d.name }) {
			continue
		}
		h, unlocked := sha256.New(), false
		err := f.download(ctx, registry, d.address, maxFile, h, func(file string) error {
			got := hex.EncodeToString(h.Sum(nil))
			if unlocked = !slices.Contains(r.hashes, got); unlocked {
				return mismatch("sha256:" + got)
			}
			return f.place(file, deps.Python, got+"/"+d.name)
		})
		// Where the index states no hash, this may just be a file that the lockfile left out.
		if rest := slices.DeleteFunc(slices.Clone(listed), func(other distribution) bool { return other == d }); unlocked && d.hash == "" && len(target.choose(rest)) > 0 {
			again, err := f.getChosen(ctx, registry, r, target, rest, f.heldOf(r))
			return min(how, again), err
		}
		if err != nil {
			return fetched, err
		}
		how = fetched
	}
	return how, nil
}

// index returns the release's files from a registry's page for the project. Their addresses are the
// registry's word, as a redirect is.
func (f *fetcher) index(ctx context.Context, registry string, r release) (listed []distribution, err error) {
	otherHash := ""
	err = f.get(ctx, registry, registry+"/"+normal(r.name)+"/", "text/html", maxIndexPage, func(page *egress.Download) error {
		listed = nil
		return links(page, func(u *url.URL) {
			d := distribution{name: path.Base(u.Path), address: u.String()}
			if hash, ok := strings.CutPrefix(strings.ToLower(u.Fragment), "sha256="); ok && sha256Hex.MatchString(hash) {
				d.hash = hash
			}
			switch {
			case !fileName.MatchString(d.name), len(listed) == maxListed, len(d.address) > maxAddress:
			case slices.Contains(r.hashes, d.hash), d.hash == "" && r.has(d.name):
				listed = append(listed, d)
			case r.has(d.name):
				otherHash = d.hash
			}
		})
	})
	switch {
	case err != nil || len(listed) > 0:
		return listed, err
	case otherHash != "":
		return nil, mismatch("sha256:" + otherHash)
	}
	return nil, errAbsent
}

func normal(name string) string { return strings.ToLower(separators.ReplaceAllString(name, "-")) }

// has reports whether a file's name is that of a wheel or source archive of this version.
func (r release) has(file string) bool {
	if parts := strings.Split(file, "-"); strings.HasSuffix(file, ".whl") {
		return len(parts) > 1 && parts[1] == r.version
	}
	return strings.HasSuffix(file, "-"+r.version+".tar.gz") || strings.HasSuffix(file, "-"+r.version+".zip")
}

func links(page *egress.Download, each func(*url.URL)) error {
	if len(page.URL.String()) > maxAddress {
		return failf("the index page's address is over the limit of %d KiB; tell whoever runs the registry", maxAddress>>10)
	}
	for tokens := html.NewTokenizer(page); tokens.Next() != html.ErrorToken || !errors.Is(tokens.Err(), io.EOF); {
		if err := tokens.Err(); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		token := tokens.Token()
		for _, attribute := range token.Attr {
			if u, err := page.URL.Parse(attribute.Val); err == nil && token.Data == "a" && attribute.Key == "href" {
				each(u)
			}
		}
	}
	return nil
}
