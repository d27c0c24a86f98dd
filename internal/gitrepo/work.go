package gitrepo

import (
	"bufio"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/gitconfig"
	"cordon/internal/gitindex"
	"cordon/internal/rootfile"
)

// Index is the sorted paths, from the top of the workspace, that its repositories track.
type Index []string

// Index reads the index of each repository, as far as it can be read.
func (l *Layout) Index() (index Index) {
	for _, repo := range l.Repos {
		prefix := strings.TrimPrefix(repo.WorkTree+"/", l.Root+"/")
		for _, file := range indexFiles(repo) {
			if f, err := rootfile.OpenPath(filepath.Join(repo.GitDir, file)); err == nil {
				_ = gitindex.Scan(bufio.NewReaderSize(f, 1<<15), repo.HashSize, func(e gitindex.Entry) bool {
					index = append(index, prefix+e.Path)
					return true
				})
				_ = f.Close()
			}
		}
	}
	slices.Sort(index)
	return index
}

// Has reports whether the path, or something below it, is tracked.
func (index Index) Has(path string) bool {
	_, found := slices.BinarySearch(index, path)
	i, _ := slices.BinarySearch(index, path+"/")
	return found || i < len(index) && strings.HasPrefix(index[i], path+"/")
}

// Excludes returns the patterns in info/exclude of the repository whose work tree is dir, from the top of the workspace.
func (l *Layout) Excludes(dir string) (patterns []byte) {
	for _, repo := range l.Repos {
		if repo.WorkTree == filepath.Join(l.Root, dir) {
			patterns, _ = rootfile.ReadPath(filepath.Join(repo.Common, "info", "exclude"), gitconfig.MaxSize) // it need not exist
		}
	}
	return patterns
}

const maxPackedRefs = 256 << 20

// Head returns the ref that the workspace has checked out and its commit. Either is "" if there is none.
func (l *Layout) Head() (ref, commit string) {
	if len(l.Repos) == 0 {
		return "", ""
	}
	repo := l.Repos[0]
	head := readLine(filepath.Join(repo.GitDir, "HEAD"))
	ref, symbolic := strings.CutPrefix(head, "ref: ")
	if !symbolic {
		return "", head
	} else if !filepath.IsLocal(ref) {
		return "", ""
	} else if commit = readLine(filepath.Join(repo.Common, ref)); commit != "" {
		return ref, commit
	}
	packed, _ := rootfile.ReadPath(filepath.Join(repo.Common, "packed-refs"), maxPackedRefs) // a new branch is in neither place
	if before, _, found := strings.Cut(string(packed), " "+ref+"\n"); found {
		commit = before[strings.LastIndexByte(before, '\n')+1:]
	}
	return ref, commit
}
