package gitrepo

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/gitindex"
	"cordon/internal/home"
	"cordon/internal/linkpath"
	"cordon/internal/memo"
	"cordon/internal/rootfile"
)

const largeIndex = 2000 // entries

// submodules lists the work trees that the host's `git status` enters, and those that the Git directory
// knows of. Both sources are beyond an ordinary step's reach, which .gitmodules is not.
func (l *Layout) submodules(repo *Repo) []string {
	var found []string
	for _, gitDir := range moduleDirs(filepath.Join(repo.GitDir, "modules")) {
		found = append(found, workTreeOf(gitDir))
	}
	for _, name := range l.gitlinks(repo) {
		found = append(found, filepath.Join(repo.WorkTree, name))
	}
	return slices.DeleteFunc(found, func(dir string) bool {
		return !linkpath.Within(repo.WorkTree, dir) || resolve("/", dir) != dir || strings.Contains(dir[len(repo.WorkTree):]+"/", "/.git/")
	})
}

// indexFiles names the index and, in case it is split, its shared parts.
func indexFiles(repo *Repo) []string {
	files := []string{"index"}
	entries, _ := os.ReadDir(repo.GitDir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "sharedindex.") {
			files = append(files, entry.Name())
		}
	}
	return files
}

// gitlinks returns the paths of the index's submodules. Git enters none from an index that it cannot read.
func (l *Layout) gitlinks(repo *Repo) (all []string) {
	for _, file := range indexFiles(repo) {
		f, err := rootfile.OpenPath(filepath.Join(repo.GitDir, file))
		if err != nil {
			continue
		}
		names, _ := memo.Names(filepath.Join(l.cacheDir, "gitlinks-"+home.Key(f.Name())), f, "", func() (names []string, slow bool, err error) {
			count := 0
			err = gitindex.Scan(bufio.NewReaderSize(f, 1<<15), repo.HashSize, func(e gitindex.Entry) bool {
				if count++; e.Mode() == gitindex.ModeGitlink {
					names = append(names, e.Path)
				}
				return true
			})
			return names, count > largeIndex, err
		})
		all = append(all, names...)
		_ = f.Close()
	}
	return all
}

// moduleDirs finds the Git directories below dir. A submodule's name may hold slashes.
func moduleDirs(dir string) (found []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if child := filepath.Join(dir, entry.Name()); !entry.IsDir() {
			continue
		} else if _, err := os.Lstat(filepath.Join(child, "HEAD")); err == nil {
			found = append(found, child)
		} else {
			found = append(found, moduleDirs(child)...)
		}
	}
	return found
}
