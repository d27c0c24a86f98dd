package policy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

const (
	recipesDir = "agents" // within projectDir
	maxRecipes = 64
)

// Recipes returns the files in .cordon/agents that went into the digest. Only a trusted project's may be used.
func (p Project) Recipes() []ProjectFile {
	return slices.DeleteFunc(slices.Clone(p.Files), func(f ProjectFile) bool { return !f.isRecipe() })
}

func (f ProjectFile) isRecipe() bool { return strings.HasPrefix(f.Name, recipesDir+"/") }

// readRecipes also returns the path that is at fault.
func readRecipes(root *os.Root) (files []ProjectFile, at string, _ error) {
	dir := path.Join(projectDir, recipesDir)
	switch info, err := root.Lstat(dir); {
	case errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular():
		return nil, "", nil
	case err != nil:
		return nil, dir, err
	case !info.IsDir():
		return nil, dir, errors.New("not a real directory")
	}
	names, err := someNames(root, dir, maxProjectEntries+1)
	if err != nil {
		return nil, dir, err
	}
	entries := len(names)
	names = slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasSuffix(name, ".md") || strings.HasPrefix(name, ".") || name == "README.md"
	})
	if entries > maxProjectEntries || len(names) > maxRecipes {
		return nil, dir, fmt.Errorf("more than the limit of %d recipes or %d entries", maxRecipes, maxProjectEntries)
	}
	slices.Sort(names)
	for _, name := range names {
		content, err := readProjectFile(root, path.Join(dir, name))
		if err != nil {
			return nil, path.Join(dir, name), err
		}
		files = append(files, ProjectFile{Name: path.Join(recipesDir, name), Content: content})
	}
	return files, "", nil
}

func someNames(root *os.Root, name string, most int) ([]string, error) {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(most)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return names, err
}
