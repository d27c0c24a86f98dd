package policy

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

const (
	projectDir    = ".cordon"
	verifiersFile = "verifiers.toml" // trusted together with the rest, but not a policy file

	maxProjectFiles   = 32
	maxProjectEntries = 1024
)

// ProjectState compares a workspace's own configuration with the user's grant.
type ProjectState string

// The states are about all of a project's files. Project.RulesApply is about the rules alone.
const (
	ProjectAbsent    ProjectState = "absent"    // there is no .cordon/*.toml, and no recipe
	ProjectUntrusted ProjectState = "untrusted" // never granted, or unreadable
	ProjectChanged   ProjectState = "changed"   // granted, but with another digest
	ProjectTrusted   ProjectState = "trusted"   // granted with this digest
	ProjectForbidden ProjectState = "forbidden" // allow_project_config is false
)

// Project is a snapshot of a workspace's .cordon/*.toml and .cordon/agents/*.md.
type Project struct {
	State   ProjectState  `json:"state"`
	Digest  string        `json:"digest"`            // of the workspace's path and Files; "" if absent or unreadable
	Files   []ProjectFile `json:"files"`             // the TOML files and then the recipes, each sorted by name
	Problem string        `json:"problem,omitempty"` // why the files could not be read

	// RulesDigest is the Digest that the project would have without its catalog and recipes; "" if the rules are unreadable.
	RulesDigest string `json:"-"`
	// RulesApply is set while the rules are those that were granted, whatever has become of the catalog and the recipes.
	RulesApply bool `json:"rules_apply"`

	workspace    string
	modelFixedBy string // the managed file that leaves its recipes no choice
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
	p := Project{State: ProjectUntrusted, workspace: workspace}
	files, catalogErr, err := readProjectFiles(workspace)
	if err == nil {
		p.Files, p.RulesDigest = files, projectDigest(workspace, slices.DeleteFunc(slices.Clone(files), ProjectFile.isNoRules))
	}
	switch err = cmp.Or(err, catalogErr); {
	case err != nil:
		p.Problem = err.Error()
	case len(files) == 0:
		p.State = ProjectAbsent
	default:
		p.Digest = projectDigest(workspace, files)
	}
	return p, err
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

// HasRules reports whether the project has more than checks and recipes, or may have, being unreadable.
func (p Project) HasRules() bool {
	return p.RulesDigest == "" || slices.ContainsFunc(p.Files, func(f ProjectFile) bool { return !f.isNoRules() })
}

func (f ProjectFile) isVerifiers() bool { return f.Name == verifiersFile }
func (f ProjectFile) isNoRules() bool   { return f.isVerifiers() || f.isRecipe() }

// readProjectFiles keeps a fault of the catalog or the recipes apart, since it must not cost the rules.
func readProjectFiles(workspace string) (files []ProjectFile, catalogErr, err error) {
	if workspace == "" {
		return nil, nil, nil
	}
	explain := func(name string, err error) error {
		return fmt.Errorf("read project configuration %q: %w; it cannot be trusted until you fix or remove it",
			filepath.Join(workspace, name), withoutPath(err))
	}
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, nil, explain("", err)
	}
	defer func() { _ = root.Close() }()
	switch info, err := root.Lstat(projectDir); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil, nil
	case err != nil:
		return nil, nil, explain(projectDir, err)
	case !info.IsDir():
		return nil, nil, explain(projectDir, errors.New("not a real directory"))
	}
	names, err := projectNames(root)
	if err != nil {
		return nil, nil, explain(projectDir, err)
	}
	for _, name := range names {
		path := filepath.Join(projectDir, name)
		switch content, err := readProjectFile(root, path); {
		case err == nil:
			files = append(files, ProjectFile{Name: name, Content: content})
		case name == verifiersFile:
			catalogErr = explain(path, err)
		default:
			return nil, nil, explain(path, err)
		}
	}
	recipes, path, err := readRecipes(root)
	if err != nil {
		catalogErr = cmp.Or(catalogErr, explain(path, err))
	}
	return append(files, recipes...), catalogErr, nil
}

func readProjectFile(root *os.Root, path string) ([]byte, error) {
	// A link's target would lie outside the directory that steps cannot write.
	if info, err := root.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	return readRegular(root.OpenFile, path)
}

func projectNames(root *os.Root) ([]string, error) {
	names, err := someNames(root, projectDir, maxProjectEntries+3)
	if err != nil {
		return nil, err
	}
	// The catalog and the recipes do not count, or their arrival could switch the rules off.
	names, catalog := slices.DeleteFunc(names, func(name string) bool { return name == recipesDir }), 0
	if slices.Contains(names, verifiersFile) {
		catalog = 1
	}
	if len(names)-catalog > maxProjectEntries {
		return nil, fmt.Errorf("more than the limit of %d entries", maxProjectEntries)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !isTOML(name) })
	if len(names)-catalog > maxProjectFiles {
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
		if f.isNoRules() {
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
	// A grant of a project that had no catalog is itself the digest of the rules.
	sameRules := m.src.TrustedDigest != "" && p.RulesDigest == cmp.Or(m.src.TrustedRules, m.src.TrustedDigest)
	switch {
	case p.State == ProjectAbsent:
	case !m.policy.AllowProjectConfig:
		p.State = ProjectForbidden
	case err != nil && !sameRules || m.src.TrustedDigest == "":
	case m.src.TrustedDigest == p.Digest:
		p.State = ProjectTrusted
	default:
		p.State = ProjectChanged
	}
	if _, by := m.agreed(keyModel); by != nil {
		p.modelFixedBy = by.file
	}
	p.RulesApply = p.State == ProjectTrusted || p.State == ProjectChanged && sameRules
	if m.policy.Project = p; !p.RulesApply {
		return nil, nil
	}
	return p.layers()
}
