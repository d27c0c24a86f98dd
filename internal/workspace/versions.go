package workspace

import (
	"crypto/sha256"
	"fmt"

	"cordon/internal/rootfile"
)

// Versions identifies the toolchain versions that the workspace at root asks for, so that a later change shows.
func Versions(root string) string {
	h := sha256.New()
	for _, name := range []string{".python-version", ".nvmrc", ".node-version", ".go-version", ".tool-versions", "rust-toolchain.toml"} {
		data, _ := rootfile.ReadPath(root+"/"+name, 1<<20) // most are absent
		fmt.Fprintf(h, "%q", data)
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:8])
}
