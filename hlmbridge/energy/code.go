package energy

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/internal/workspace"
	"cordon/runner"
)

const (
	maxTokenizer = 128 << 20
	maxCode      = 32 << 20
	maxEntries   = 100_000
	maxDepth     = 16
)

var codeFiles = []string{"hlm3_model.py", "model.py", "data_utils.py"}

// Model names the user's HLM3 code and its tokenizer, by absolute paths. What is empty comes from the user's configuration.
type Model struct {
	Code, Tokenizer string
}

// trusted returns the canonical form of a path whose content judges proposals, and which therefore no step may choose.
func trusted(s *runner.Setting, what, name string) (string, error) {
	if !filepath.IsAbs(name) {
		return "", fmt.Errorf("%s, %s, needs an absolute path", what, name)
	}
	resolved, links, err := linkpath.Resolve(name)
	if err != nil {
		return "", fmt.Errorf("find %s: %w", what, err)
	}
	root := s.Workspace.Root
	if inside := linkpath.FirstWithin(root, append(links, resolved)); inside != "" {
		return "", fmt.Errorf("refused: %s depends on %s, in the workspace, where a step could make it pass any edit; "+
			"review it, copy it to a place outside the workspace, and name the copy", what, inside)
	} else if linkpath.Within(resolved, root) {
		return "", fmt.Errorf("refused: %s, %s, holds the workspace, where a step could make it pass any edit; "+
			"review it, copy it to a folder of its own, and name the copy", what, name)
	}
	if err := workspace.CheckMount(resolved, s.Home, runner.ManagedDir); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s, %s, does not exist", what, name)
	} else if err != nil {
		return "", fmt.Errorf("refused: %s cannot be %s: %w; copy it to a folder of its own", name, what, err)
	}
	return resolved, nil
}

func readTokenizer(s *runner.Setting, name string) ([]byte, error) {
	resolved, err := trusted(s, "the tokenizer", name)
	if err != nil {
		return nil, err
	}
	data, err := rootfile.ReadPath(resolved, maxTokenizer)
	if err != nil {
		return nil, fmt.Errorf("read the tokenizer %s, a file of at most %d MiB: %w", name, maxTokenizer>>20, err)
	}
	return data, nil
}

// packCode returns a zip of the .py files in and below dir. Python sees nothing else of that directory, so what
// runs is what was hashed: no bytecode, and no later change.
func packCode(ctx context.Context, s *runner.Setting, dir string) ([]byte, error) {
	resolved, err := trusted(s, "the model code", dir)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	p := packer{setting: s, zip: zip.NewWriter(&packed), room: maxCode}
	if err := p.add(ctx, resolved, ""); err != nil {
		return nil, err
	}
	for _, name := range codeFiles {
		if !slices.Contains(p.names, name) {
			return nil, fmt.Errorf("the model code in %s lacks %s; name the directory that holds %s", dir, name, strings.Join(codeFiles, ", "))
		}
	}
	err = p.zip.Close()
	return packed.Bytes(), err
}

type packer struct {
	setting *runner.Setting
	zip     *zip.Writer
	names   []string
	room    int64
	entries int
}

func (p *packer) add(ctx context.Context, dir, prefix string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("read the model code: %w", err)
	} else if p.entries += len(entries); p.entries > maxEntries || strings.Count(prefix, "/") > maxDepth {
		return fmt.Errorf("the model code has over %d entries or %d levels; copy its .py files to a folder of their own", maxEntries, maxDepth)
	} else if prefix != "" && slices.ContainsFunc(entries, isEnvironment) {
		return nil
	}
	for _, entry := range entries {
		name, source := prefix+entry.Name(), filepath.Join(dir, entry.Name())
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			err = p.add(ctx, source, name+"/")
		case path.Ext(name) == ".py":
			err = p.addFile(source, name, entry.Type() == fs.ModeSymlink)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isEnvironment(e fs.DirEntry) bool { return e.Name() == "pyvenv.cfg" || e.Name() == "conda-meta" }

func (p *packer) addFile(source, name string, isLink bool) (err error) {
	if isLink {
		if source, err = trusted(p.setting, "the model code's "+name, source); err != nil {
			return err
		}
	}
	data, err := rootfile.ReadPath(source, p.room)
	if err != nil {
		return fmt.Errorf("read %s of the model code, whose .py files may have %d MiB in all: %w", name, maxCode>>20, err)
	}
	p.room -= int64(len(data))
	// Python finds a package without __init__.py only by its directory's entry.
	for i, c := range name {
		if dir := name[:i+1]; c == '/' && (p.names == nil || !strings.HasPrefix(p.names[len(p.names)-1], dir)) {
			if _, err := p.zip.Create(dir); err != nil {
				return err
			}
		}
	}
	p.names = append(p.names, name)
	file, err := p.zip.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
	if err == nil {
		_, err = file.Write(data)
	}
	return err
}
