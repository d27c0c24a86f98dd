package snapshot

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"path/filepath"
	"slices"
	"strings"
)

// cacheFlags marks an entry as a glibc library of one ABI. The loader ignores entries of any other.
var cacheFlags = map[elf.Machine]uint32{
	elf.EM_X86_64: 0x0303, elf.EM_S390: 0x0403, elf.EM_PPC64: 0x0503, elf.EM_ARM: 0x0903,
	elf.EM_AARCH64: 0x0a03, elf.EM_RISCV: 0x1003, elf.EM_LOONGARCH: 0x1203,
}

type cachedLibrary struct{ name, path string }

// libraryCache plans an ld.so.cache of exactly the image's libraries. Without one,
// glibc misses every directory of ld.so.conf; the host's would list absent files.
func (g *group) libraryCache(contents map[string][]string) {
	var libs []cachedLibrary
	seen := map[string]bool{}
	for _, dir := range slices.Concat(g.systemDirs, g.userDirs) {
		actual, links, err := g.reach(dir)
		if err != nil {
			continue
		}
		for _, name := range contents[actual] {
			path := filepath.Join(dir, name)
			if !seen[name] && strings.Contains(name, ".so") && g.native.loads(g.object(canonical(path))) {
				seen[name] = true
				g.keepLinks(links)
				libs = append(libs, cachedLibrary{name, path})
			}
		}
	}
	if len(libs) > 0 {
		g.generate("/etc/ld.so.cache", encodeCache(libs, cmp.Or(cacheFlags[g.native.machine], 0x0003)))
	}
}

func encodeCache(libs []cachedLibrary, flags uint32) []byte {
	const headerSize, entrySize = 48, 24
	// The loader bisects a list in descending order.
	slices.SortFunc(libs, func(a, b cachedLibrary) int {
		return cmp.Or(compareNatural(b.name, a.name), strings.Compare(a.name, b.name))
	})
	order := binary.NativeEndian
	out := make([]byte, headerSize+entrySize*len(libs))
	table := len(out)
	for i, lib := range libs {
		e := out[headerSize+i*entrySize:]
		order.PutUint32(e, flags)
		order.PutUint32(e[4:], uint32(len(out)+len(lib.path)-len(lib.name)))
		order.PutUint32(e[8:], uint32(len(out)))
		out = append(append(out, lib.path...), 0)
	}
	copy(out, "glibc-ld.so.cache1.1")
	order.PutUint32(out[20:], uint32(len(libs)))
	order.PutUint32(out[24:], uint32(len(out)-table))
	return out
}

// compareNatural orders runs of digits by value, and after any other character.
func compareNatural(a, b string) int {
	digits := func(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }
	for a != "" && b != "" {
		i, j := digits(a), digits(b)
		var c int
		switch {
		case i > 0 && j > 0:
			x, y := strings.TrimLeft(a[:i], "0"), strings.TrimLeft(b[:j], "0")
			c = cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
		case i > 0 || j > 0:
			c = cmp.Compare(i, j)
		default:
			c, i, j = cmp.Compare(a[0], b[0]), 1, 1
		}
		if c != 0 {
			return c
		}
		a, b = a[i:], b[j:]
	}
	return cmp.Compare(len(a), len(b))
}
