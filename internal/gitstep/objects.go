package gitstep

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/rootfile"
)

const fewObjects = 100 // stored loose, as Git does with a small fetch

// hasObjects reports whether the step stored any. It removes the step's list of alternates.
func (r *repo) hasObjects() (bool, error) {
	root, err := os.OpenRoot(r.private)
	if err != nil {
		return false, err
	}
	defer root.Close()
	if err := root.RemoveAll("objects/info"); err != nil {
		return false, err
	}
	dirs, err := fs.ReadDir(root.FS(), "objects")
	return slices.ContainsFunc(dirs, func(dir fs.DirEntry) bool {
		if !dir.IsDir() {
			return false
		}
		entries, err := fs.ReadDir(root.FS(), "objects/"+dir.Name())
		return err != nil || len(entries) > 0
	}), err
}

// rehash rebuilds the step's new objects from their content. Git believes an object's file name,
// so a copied file could pose as any object, such as a committed hook. It returns the new files.
func (in *inspector) rehash() (files []string, err error) {
	if found, err := in.repo.hasObjects(); err != nil || !found {
		return nil, err
	}
	untrusted := "GIT_OBJECT_DIRECTORY=" + untrustedObjects
	var names boundedBuffer
	if err := in.pipe(nil, &names, []string{untrusted}, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)"); err != nil {
		return nil, err
	}
	pack, err := os.Create(filepath.Join(in.repo.dir, "new.pack"))
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	alternates := "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + realObjects
	if err := in.pipe(&names.text, pack, []string{untrusted, alternates}, "pack-objects", "--stdout", "--local", "--delta-base-offset", "-q"); err != nil {
		return nil, err
	}
	var header [12]byte
	if _, err := pack.ReadAt(header[:], 0); err != nil {
		return nil, err
	}
	count := binary.BigEndian.Uint32(header[8:])
	if count == 0 {
		return nil, nil
	}
	whole := func() io.Reader { return io.NewSectionReader(pack, 0, 1<<62) }
	if err := in.pipe(whole(), nil, nil, "index-pack", "--stdin", "--fsck-objects"); err != nil {
		return nil, err
	}
	pattern := "objects/pack/pack-*"
	if count < fewObjects {
		pattern = "loose/[0-9a-f][0-9a-f]/*"
		if err := in.pipe(whole(), nil, []string{"GIT_OBJECT_DIRECTORY=" + inspectorDir + "/loose"}, "unpack-objects", "-q"); err != nil {
			return nil, err
		}
	}
	files, err = fs.Glob(os.DirFS(in.dir()), pattern)
	slices.Reverse(files) // a pack must be there before its index is
	return files, err
}

// install copies rehashed files into the real object directory.
func (in *inspector) install(files []string) error {
	root, err := os.OpenRoot(in.dir())
	if err != nil {
		return err
	}
	defer root.Close()
	objects, err := os.OpenRoot(in.repo.Common + "/objects")
	if err != nil {
		return err
	}
	defer objects.Close()
	dirs := map[string]bool{".": true}
	for _, name := range files {
		_, target, _ := strings.Cut(name, "/")
		dirs[filepath.Dir(target)] = true
		if err := installFile(root, name, objects, target); err != nil {
			return fmt.Errorf("store objects in %s: %w", objects.Name(), durable.Explain(err))
		}
	}
	for dir := range dirs {
		if err := durable.Sync(filepath.Join(objects.Name(), dir)); err != nil {
			return err
		}
	}
	return nil
}

func installFile(from *os.Root, name string, to *os.Root, target string) error {
	if _, err := to.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	source, err := rootfile.Open(from, name)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := to.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	// Git ignores, and in time removes, a leftover with this prefix.
	temporary := filepath.Join(filepath.Dir(target), "tmp_obj_"+rand.Text())
	pending, err := to.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	defer to.Remove(temporary)
	_, err = io.Copy(pending, source)
	if err := errors.Join(err, pending.Sync(), pending.Close()); err != nil {
		return err
	}
	return to.Rename(temporary, target)
}
