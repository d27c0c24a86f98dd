package gitrepo

import (
	"bufio"
	"fmt"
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
	}
	return ref, repo.Commit(ref)
}

// Commit returns what a valid ref names, or "".
func (r *Repo) Commit(ref string) string {
	if commit := readLine(filepath.Join(r.Common, ref)); commit != "" {
		return commit
	}
	packed, _ := rootfile.ReadPath(filepath.Join(r.Common, "packed-refs"), maxPackedRefs) // a new branch is in neither place
	if before, _, found := strings.Cut(string(packed), " "+ref+"\n"); found {
		return before[strings.LastIndexByte(before, '\n')+1:]
	}
	return ""
}

const maxIndex = 2 << 30

// Staged returns the modes and objects that the indexes hold for each path, from the top of the workspace.
func (l *Layout) Staged() (map[string]string, error) {
	staged := map[string]string{}
	for _, repo := range l.Repos {
		name := filepath.Join(repo.GitDir, "index")
		data, err := rootfile.ReadPath(name, maxIndex)
		if rootfile.Absent(err) {
			continue
		}
		var entries []gitindex.Entry
		if err == nil {
			entries, err = gitindex.Parse(data, repo.HashSize)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		prefix := strings.TrimPrefix(repo.WorkTree+"/", l.Root+"/")
		for _, e := range entries { // a conflict has several
			staged[prefix+e.Path] += fmt.Sprintf("%o %s ", e.Mode(), e.ID())
		}
	}
	return staged, nil
}
