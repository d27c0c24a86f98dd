package imagebuild

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"

	"cordon/internal/gitconfig"
	"cordon/internal/rootfile"
	"cordon/internal/termtext"
)

const (
	dockerIgnore = ".dockerignore"
	podmanIgnore = ".containerignore"
	// sentDockerfile is never the workspace's choice: Podman runs the host's preprocessor on a name that ends in ".in".
	sentDockerfile = ".cordon.Dockerfile"
)

var errChanged = errors.New("it changed while it was read")

// packer archives a context. Docker's own archiver skips what it cannot read, and opens by path,
// so a step that is running could swap a link in.
type packer struct {
	*files
	out            *tar.Writer
	secrets, links []string // that were left out
}

// pack writes the context, and says what it left out unasked.
func (f *files) pack(w io.Writer, notify func(string)) error {
	buffered := bufio.NewWriterSize(w, 256<<10)
	p := &packer{files: f, out: tar.NewWriter(buffered)}
	// The engine's ignore file only keeps these two out of the image. The user's is applied here.
	for _, file := range [][2]string{{sentDockerfile, string(f.dockerfile)}, {dockerIgnore, sentDockerfile + "\n" + dockerIgnore + "\n"}} {
		if err := p.out.WriteHeader(&tar.Header{Name: file[0], Mode: 0o644, Size: int64(len(file[1]))}); err != nil {
			return err
		}
		if _, err := io.WriteString(p.out, file[1]); err != nil {
			return err
		}
	}
	if err := p.directory(f.root, ""); err != nil {
		return fmt.Errorf("send the build its files: %w; try again, or list that path in %s", err, dockerIgnore)
	}
	if len(p.secrets) > 0 {
		notify("left out of the build, as from a step: " + termtext.List(p.secrets))
	}
	if len(p.links) > 0 {
		notify("left out of the build, as links that climb out of its directory: " + termtext.List(p.links))
	}
	return cmp.Or(p.out.Close(), buffered.Flush())
}

func (p *packer) directory(dir *os.Root, prefix string) error {
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return fmt.Errorf("%s: %w", path.Join(p.Dir, prefix), err)
	}
	for _, entry := range entries {
		name := prefix + entry.Name()
		if name == dockerIgnore || name == podmanIgnore || strings.HasPrefix(name, sentDockerfile) {
			continue // the engine would obey them, and Podman follows one that is a link
		}
		sub, err := p.entry(dir, name, entry.IsDir())
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if sub != nil {
			if err := errors.Join(p.directory(sub, name+"/"), sub.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}

// entry archives one name in dir. It returns a directory that must be entered.
func (p *packer) entry(dir *os.Root, name string, isDir bool) (*os.Root, error) {
	ignored, err := p.ignore.MatchesOrParentMatches(name)
	if err != nil || ignored && (!isDir || !p.mayBeExcepted(name)) {
		return nil, err
	}
	base := path.Base(name)
	info, err := dir.Lstat(base)
	switch {
	case err != nil:
		return nil, err
	case p.hidden(p.Dir+"/"+name, info):
		p.secrets = append(p.secrets, name)
		return nil, nil
	case info.IsDir():
		if !ignored {
			if err := p.out.WriteHeader(header(tar.TypeDir, name+"/", info)); err != nil {
				return nil, err
			}
		}
		return enter(dir, base, info)
	case ignored:
		return nil, errChanged
	case info.Mode().IsRegular():
		return nil, p.file(dir, name, info)
	case info.Mode().Type() == fs.ModeSymlink:
		h := header(tar.TypeSymlink, name, info)
		if h.Linkname, err = dir.Readlink(base); err != nil {
			return nil, err
		}
		if !path.IsAbs(h.Linkname) && !filepath.IsLocal(path.Join(path.Dir(name), h.Linkname)) {
			p.links = append(p.links, name) // Podman would refuse the whole context, and give no reason
			return nil, nil
		}
		return nil, p.out.WriteHeader(h)
	}
	return nil, nil // a socket, a pipe or a device has no content
}

// mayBeExcepted reports whether a "!" pattern could match something in an ignored directory.
func (p *packer) mayBeExcepted(dir string) bool {
	return slices.ContainsFunc(p.ignore.Patterns(), func(pattern *patternmatcher.Pattern) bool {
		literal := pattern.String()
		wild := strings.IndexAny(literal, `*?[\`)
		if wild >= 0 {
			literal = literal[:wild]
		}
		return pattern.Exclusion() && (strings.HasPrefix(literal, dir+"/") || wild >= 0 && strings.HasPrefix(dir, literal))
	})
}

func enter(dir *os.Root, base string, info fs.FileInfo) (*os.Root, error) {
	sub, err := dir.OpenRoot(base)
	if err != nil {
		return nil, err
	}
	if now, err := sub.Stat("."); err != nil || !os.SameFile(info, now) {
		return nil, errors.Join(cmp.Or(err, errChanged), sub.Close())
	}
	return sub, nil
}

func (p *packer) file(dir *os.Root, name string, info fs.FileInfo) error {
	file, err := rootfile.Open(dir, path.Base(name))
	if err != nil {
		return err
	}
	defer file.Close()
	if now, err := file.Stat(); err != nil || !os.SameFile(info, now) {
		return cmp.Or(err, errChanged)
	}
	// A step sees Git's configuration only without its credentials.
	if base := path.Base(name); strings.Contains(p.Dir+"/"+name, "/.git/") && (base == "config" || base == "config.worktree") {
		text, err := io.ReadAll(io.NewSectionReader(file, 0, gitconfig.MaxSize))
		if err != nil || gitconfig.ShowsCredentials(text) {
			p.secrets = append(p.secrets, name)
			return err
		}
	}
	h := header(tar.TypeReg, name, info)
	h.Size = info.Size()
	if err := p.out.WriteHeader(h); err != nil {
		return err
	}
	if _, err = io.CopyN(p.out, file, h.Size); errors.Is(err, io.EOF) {
		return errChanged
	}
	return err
}

func header(kind byte, name string, info fs.FileInfo) *tar.Header {
	return &tar.Header{Typeflag: kind, Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
}
