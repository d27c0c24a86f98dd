package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	projectDir    = ".cordon"
	verifiersFile = "verifiers.toml" // trusted together with the rest, but not a policy file

	maxProjectFiles   = 32
	maxProjectEntries = 1024
)

// ProjectState says whether a workspace's own configuration applies.
type ProjectState string

// Only a trusted project's files are parsed and applied.
const (
	ProjectAbsent    ProjectState = "absent"    // there is no .cordon/*.toml
	ProjectUntrusted ProjectState = "untrusted" // never granted, or unreadable
	ProjectChanged   ProjectState = "changed"   // granted, but with another digest
	ProjectTrusted   ProjectState = "trusted"   // granted with this digest
	ProjectForbidden ProjectState = "forbidden" // allow_project_config is false
)

// Project is a snapshot of a workspace's .cordon/*.toml.
type Project struct {
	State   ProjectState  `json:"state"`
	Digest  string        `json:"digest"`            // of the workspace's path and Files; "" if absent or unreadable
	Files   []ProjectFile `json:"files"`             // sorted by name
	Problem string        `json:"problem,omitempty"` // why the files could not be read

	workspace string
}

// ProjectFile holds the exact bytes that went into the digest.
type ProjectFile struct {
	Name    string `json:"name"` // within .cordon, such as "policy.toml"
	Content []byte `json:"content"`
}

// ReadProject reads and hashes a canonical workspace's files without parsing them.
// It knows of no grant, so the state is absent or untrusted. With an error, the
// project is untrusted and has no digest to grant.
func ReadProject(workspace string) (Project, error) {
	p := Project{State: ProjectAbsent, workspace: workspace}
	if workspace == "" {
		return p, nil
	}
	files, err := readProjectFiles(workspace)
	if err != nil {
		p.State, p.Problem = ProjectUntrusted, err.Error()
		return p, err
	}
	if len(files) == 0 {
		return p, nil
	}
	p.State, p.Files, p.Digest = ProjectUntrusted, files, projectDigest(workspace, files)
	return p, nil
}

func projectDigest(workspace string, files []ProjectFile) string {
	// Lengths keep bytes from moving between fields unnoticed.
	text := fmt.Appendf(nil, "cordon project 1\n%d:%s", len(workspace), workspace)
	for _, f := range files {
		text = fmt.Appendf(text, "%d:%s%x", len(f.Name), f.Name, sha256.Sum256(f.Content))
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

// Verifiers returns the bytes of verifiers.toml that went into the digest.
func (p Project) Verifiers() (content []byte, found bool) {
	if i := slices.IndexFunc(p.Files, ProjectFile.isVerifiers); i >= 0 {
		return p.Files[i].Content, true
	}
	return nil, false
}

// DigestWithVerifiers is the digest that the project would have with this verifiers.toml, and nothing else changed.
func (p Project) DigestWithVerifiers(content []byte) string {
	files := append(slices.DeleteFunc(slices.Clone(p.Files), ProjectFile.isVerifiers), ProjectFile{verifiersFile, content})
	slices.SortFunc(files, func(a, b ProjectFile) int { return strings.Compare(a.Name, b.Name) })
	return projectDigest(p.workspace, files)
}

// OnlyVerifiers reports whether the project has a catalog of checks, and no rules.
func (p Project) OnlyVerifiers() bool { return len(p.Files) == 1 && p.Files[0].isVerifiers() }

func (f ProjectFile) isVerifiers() bool { return f.Name == verifiersFile }

func readProjectFiles(workspace string) ([]ProjectFile, error) {
	fail := func(name string, err error) ([]ProjectFile, error) {
		return nil, fmt.Errorf("read project configuration %q: %w; it cannot be trusted until you fix or remove it",
			filepath.Join(workspace, name), withoutPath(err))
	}
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return fail("", err)
	}
	defer func() { _ = root.Close() }()
	switch info, err := root.Lstat(projectDir); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return fail(projectDir, err)
	case !info.IsDir():
		return fail(projectDir, errors.New("not a real directory"))
	}
	names, err := projectNames(root)
	if err != nil {
		return fail(projectDir, err)
	}
	var files []ProjectFile
	for _, name := range names {
		path := filepath.Join(projectDir, name)
		// A link's target would lie outside the directory that steps cannot write.
		if info, err := root.Lstat(path); err == nil && !info.Mode().IsRegular() {
			return fail(path, errNotRegular)
		}
		content, err := readRegular(root.OpenFile, path)
		if err != nil {
			return fail(path, err)
		}
		files = append(files, ProjectFile{Name: name, Content: content})
	}
	return files, nil
}

func projectNames(root *os.Root) ([]string, error) {
	dir, err := root.OpenFile(projectDir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(maxProjectEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(names) > maxProjectEntries {
		return nil, fmt.Errorf("more than the limit of %d entries", maxProjectEntries)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !isTOML(name) })
	if len(names) > maxProjectFiles {
		return nil, fmt.Errorf("more than the limit of %d TOML files", maxProjectFiles)
	}
	slices.Sort(names)
	return names, nil
}

// Validate reports why the project could not be applied if it were trusted.
// Call it before recording a grant.
func (p Project) Validate() error {
	if p.Problem != "" {
		return errors.New(p.Problem)
	}
	_, err := p.layers()
	return err
}

// layers parses the bytes that were hashed, never the files again.
func (p Project) layers() ([]*layer, error) {
	var layers []*layer
	for _, f := range p.Files {
		if f.isVerifiers() {
			continue
		}
		l, err := parseLayer(LayerProject, filepath.Join(p.workspace, projectDir, f.Name), f.Content)
		if err != nil {
			return nil, err
		}
		layers = append(layers, l)
	}
	return layers, nil
}

// project settles the project's state, and returns its layers if they apply.
func (m *merger) project() ([]*layer, error) {
	p, err := ReadProject(m.src.Workspace)
	switch {
	case p.State == ProjectAbsent:
	case !m.policy.AllowProjectConfig:
		p.State = ProjectForbidden
	case err != nil || m.src.TrustedDigest == "":
	case m.src.TrustedDigest == p.Digest:
		p.State = ProjectTrusted
	default:
		p.State = ProjectChanged
	}
	m.policy.Project = p
	if p.State != ProjectTrusted {
		return nil, nil
	}
	return p.layers()
}
