package plan

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"cordon/internal/dispatch/recipe"
	"cordon/internal/tomltext"
	"cordon/internal/tools/skill"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/policy"
	"cordon/runner"
)

// Env is what a plan's names refer to.
type Env struct {
	Recipes  *recipe.Set
	Checks   *catalog.Catalog // nil if none can run
	NoChecks error            // and then why
	Policy   *policy.Policy
	Skills   func(names []string) error // says why one could not be loaded
	Absent   func(path string) bool     // nil where the workers may start from a stage
	// ByModel means that a model wrote the plan. It may name only the policy's models, so it cannot send the work to another provider.
	ByModel bool
}

// EnvOf returns the workspace's. With byUser a person wrote the plan, which is consent to its checks, as typing `cordon verify` is.
func EnvOf(r *runner.Runner, byUser bool) (Env, error) {
	s, err := r.Setting()
	if err != nil {
		return Env{}, err
	}
	env, open := Env{Policy: s.Policy, ByModel: !byUser}, verify.OpenTrusted
	env.Skills = func(names []string) error { return skill.Check(s, names) }
	if byUser {
		open = verify.Open
		env.Absent = func(path string) bool {
			_, err := os.Lstat(filepath.Join(s.Workspace.Root, path))
			return errors.Is(err, os.ErrNotExist)
		}
	}
	var project *verify.Project
	if project, env.NoChecks = open(r); env.NoChecks == nil {
		env.Checks = project.Catalog
	}
	env.Recipes, err = recipe.Load(s.Policy.Project)
	return env, err
}

// checks returns the digest of the catalog that has them all, or "" if there are none.
func (e Env) checks(checks []Check) (string, error) {
	switch {
	case len(checks) == 0:
		return "", nil
	case errors.Is(e.NoChecks, verify.ErrUntrusted):
		return "", UntrustedCheck.Errorf("%w", e.NoChecks)
	case e.Checks == nil:
		return "", UnknownCheck.Errorf("the check %s cannot run: %w", tomltext.Quote(checks[0].Check), e.NoChecks)
	}
	for i, c := range checks {
		if _, err := e.Checks.Select([]string{c.Check}, nil); err != nil {
			return "", UnknownCheck.Errorf("%w", err)
		} else if slices.ContainsFunc(checks[:i], func(earlier Check) bool { return earlier.Check == c.Check }) {
			return "", Malformed.Errorf("verification has %s twice", c.Check)
		} else if _, err := timeout(c.Timeout, 0); err != nil {
			return "", err
		}
	}
	return e.Checks.Digest, nil
}

// model chooses between the plan's and the recipe's.
func (e Env) model(named, ofRecipe string) (string, error) {
	own := e.Policy.Agent
	if named == "" {
		named = ofRecipe
	} else if _, _, err := policy.SplitModel(named); err != nil {
		return "", Malformed.Errorf("model: %w", err)
	} else if e.ByModel && named != own.Model && named != own.FastModel && named != ofRecipe {
		return "", ModelForbidden.Errorf("only the user can choose the model %s for a worker; leave model out", named)
	}
	if err := e.Policy.AllowsModel(named); err != nil {
		return "", ModelForbidden.Errorf("%w", err)
	}
	return named, nil
}
