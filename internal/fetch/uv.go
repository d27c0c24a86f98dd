package fetch

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"
)

const maxNesting = 16

type uvFile struct{ Hash string }

type uvLock struct {
	Version int
	Package []struct {
		Name, Version string
		Source        struct{ Registry, Git, URL string }
		Sdist         uvFile
		Wheels        []uvFile
	}
}

func (f *fetcher) planUV(path string, data []byte) (p plan, err error) {
	content, err := text(data)
	if err == nil {
		err = checkNesting(content)
	}
	var lock uvLock
	if err == nil {
		_, err = toml.Decode(content, &lock)
	}
	if err != nil {
		return p, fmt.Errorf("it is not a lockfile of uv's: %.200s; repair it, or run `uv lock`", err.Error())
	}
	if lock.Version != 1 {
		return p, fmt.Errorf("its version is %d, and this Cordon reads version 1; run `uv lock`, or upgrade Cordon", lock.Version)
	}
	target := f.target(path)
	for _, e := range lock.Package {
		if e.Source.Git != "" || e.Source.URL != "" {
			p.skip(e.Name, "it comes from Git or an address of its own, not from a registry; install it outside Cordon")
		} else if strings.Contains(e.Source.Registry, "://") { // the others are in the workspace
			r := release{name: e.Name, version: e.Version, source: e.Source.Registry}
			for _, file := range append(e.Wheels, e.Sdist) {
				r.accept(file.Hash)
			}
			p.addRelease(f, r, target)
		}
	}
	return p, nil
}

// accept adds a hash written as sha256:HEX, and ignores any other.
func (r *release) accept(hash string) {
	if hex, ok := strings.CutPrefix(strings.ToLower(hash), "sha256:"); ok && sha256Hex.MatchString(hex) {
		r.hashes = append(r.hashes, hex)
	}
}

var tomlText = regexp.MustCompile(`"""|'''|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*`)

// checkNesting comes before the decoder, which recurses without bound.
func checkNesting(content string) (err error) {
	bare := tomlText.ReplaceAllStringFunc(content, func(s string) string {
		if s == `"""` || s == `'''` {
			err = errors.New("it has a string of several lines")
		}
		return ""
	})
	depth, dots := 0, 0
	for _, c := range []byte(bare) {
		switch c {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '.':
			dots++
		case '\n', ',':
			dots = 0
		}
		if depth > maxNesting || dots > maxNesting {
			return fmt.Errorf("it nests deeper than the limit of %d", maxNesting)
		}
	}
	return err
}
