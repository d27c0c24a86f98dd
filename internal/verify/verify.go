// Package verify runs a project's checks in the sandbox, and judges them on the host.
//
//	project, err := verify.Open(r) // for an agent, OpenTrusted
//	summary, err := project.Run(ctx, verify.Options{Tags: []string{"test"}})
//
// A check's command is the workspace's own code, so it can print or exit as it likes. What it cannot
// do is change what it is judged against: references and baselines are read before any check starts.
package verify

import (
	"errors"
	"fmt"
	"strings"

	"cordon/internal/rootfile"
	"cordon/internal/tomltext"
	"cordon/internal/verify/catalog"
	"cordon/internal/verify/tree"
	"cordon/internal/workspace"
	"cordon/policy"
	"cordon/runner"
)

// Errors that a caller may want to tell apart.
var (
	ErrNoCatalog = errors.New("this workspace has no " + catalog.File + "; `cordon verifiers author` finds checks, and `cordon verifiers add` takes your own")
	ErrUntrusted = errors.New("an agent may run only the checks of a trusted project")
)

// Project is a valid catalog, and the runner for its checks.
type Project struct {
	*catalog.Catalog
	runner  *runner.Runner
	setting *runner.Setting
}

// readable returns r's setting, if the project's files could be read.
func readable(r *runner.Runner) (*runner.Setting, error) {
	s, err := r.Setting()
	if err == nil && s.Policy.Project.Problem != "" {
		return nil, errors.New(s.Policy.Project.Problem)
	}
	return s, err
}

// Open is for a person, whose asking is consent to run the checks.
func Open(r *runner.Runner) (*Project, error) {
	s, err := readable(r)
	if err != nil {
		return nil, err
	}
	// These are the bytes of the project's digest. The file is not read again.
	data, found := s.Policy.Project.Verifiers()
	if !found {
		return nil, ErrNoCatalog
	}
	c, err := catalog.Parse(data)
	if err != nil {
		return nil, err
	}
	return &Project{c, r, s}, nil
}

// OpenTrusted is for an agent: the catalog must be the very one that a person granted.
// Call it for each request, since a grant can be revoked.
func OpenTrusted(r *runner.Runner) (*Project, error) {
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	now, err := workspace.Load(s.Home, s.Workspace.Root)
	switch project := s.Policy.Project; {
	case err != nil:
		return nil, err
	case project.State == policy.ProjectAbsent:
		return nil, ErrNoCatalog
	case project.State == policy.ProjectForbidden:
		return nil, fmt.Errorf("%w, and allow_project_config is false in %s", ErrUntrusted, s.Policy.Setting("allow_project_config").Source)
	case project.State != policy.ProjectTrusted || now.Trusted != project.Digest:
		return nil, fmt.Errorf("%w; ask the user to review it with `cordon trust show`, and to grant it", ErrUntrusted)
	}
	return Open(r)
}

// Tree returns the workspace's files.
func Tree(s *runner.Setting) (tree.Tree, error) {
	t := tree.Tree{Dir: s.Workspace.Root, HiddenPatterns: s.Policy.Paths.Hidden}
	hidden, err := s.Hidden()
	for _, path := range hidden {
		t.Hidden = append(t.Hidden, strings.TrimPrefix(path, s.Workspace.Root+"/"))
	}
	return t, err
}

// files returns the tree, if every check of the catalog has its directory there.
func (p *Project) files() (tree.Tree, error) {
	t, err := Tree(p.setting)
	for i := 0; err == nil && i < len(p.Checks); i++ {
		err = checkDir(t, &p.Checks[i])
	}
	return t, err
}

func checkDir(t tree.Tree, c *catalog.Check) error {
	if err := t.CheckDir(c.Dir); rootfile.Absent(err) {
		return c.Fault("cwd", fmt.Errorf("%s is not a directory; name one that exists, from the top of the workspace", tomltext.Quote(c.Dir)))
	} else if err != nil {
		return c.Fault("cwd", fmt.Errorf("%s cannot be used: %w; name a directory in the workspace", tomltext.Quote(c.Dir), err))
	}
	return nil
}

// Validate runs nothing. It returns, by id, why checks could not be measured now. An error means that none would run, or that one can never pass.
func (p *Project) Validate() (map[string]error, error) {
	t, err := p.files()
	if err != nil {
		return nil, err
	}
	problems := map[string]error{}
	for i, s := range readStandards(t, p.Checks) {
		c := p.Checks[i]
		if s.flaw != nil {
			return nil, c.Fault("reference", fmt.Errorf("%s: %w, which no output can match; save a finite number there", tomltext.Quote(c.Reference), s.flaw))
		}
		if decision := p.setting.Policy.Decide(c.Command); decision.Verdict == policy.Deny {
			problems[c.ID] = c.Fault("command", fmt.Errorf("refused: %s", decision.Reason))
		} else if s.err != nil {
			problems[c.ID] = s.err
		}
	}
	return problems, nil
}
