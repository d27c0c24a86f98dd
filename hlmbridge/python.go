package hlmbridge

import (
	"archive/zip"
	"bytes"
	"embed"
	"io/fs"
	"sync"

	"github.com/opencontainers/go-digest"
)

//go:embed python/__main__.py python/cordon_bridge/*.py
var sources embed.FS

// Archive returns the Python side as one file that python3 runs, and a digest of its sources.
var Archive = sync.OnceValues(func() ([]byte, string) {
	var archive bytes.Buffer
	w, sum := zip.NewWriter(&archive), digest.Canonical.Digester()
	python, _ := fs.Sub(sources, "python")
	// Nothing here can fail: both ends are in memory.
	_ = fs.WalkDir(python, ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			data, _ := fs.ReadFile(python, name)
			file, _ := w.CreateHeader(&zip.FileHeader{Name: name})
			_, _ = file.Write(data)
			_, _ = sum.Hash().Write([]byte(name + "\x00" + digest.FromBytes(data).String()))
		}
		return nil
	})
	_ = w.Close()
	return archive.Bytes(), sum.Digest().String()
})
