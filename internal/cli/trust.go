package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/home"
	"cordon/internal/termtext"
	"cordon/internal/verify/catalog"
	"cordon/internal/workspace"
	"cordon/policy"
	"cordon/runner"
)

func (a *App) trustCommand() *cobra.Command {
	group := Group("trust", "Review and trust the project's own rules and checks in .cordon/")
	for _, c := range []struct {
		use, short string
		args       int
		run        func(t *trust, args []string) error
	}{
		{"show", "Print the project's rules and checks, their digest, and which are trusted", 0, a.trustShow},
		{"grant DIGEST", "Trust the project's rules and checks, if they still have the digest that you reviewed", 1, a.trustGrant},
		{"revoke", "Stop trusting the project's rules and checks", 0, a.trustRevoke},
	} {
		cmd := &cobra.Command{Use: c.use, Short: c.short, Args: Arguments(c.args, c.args)}
		asJSON := JSONFlag(cmd)
		cmd.RunE = func(_ *cobra.Command, args []string) error {
			t := &trust{runner: a.Runner(runner.Config{}), json: *asJSON}
			h, w, err := t.runner.Locate()
			if err != nil {
				return err
			}
			t.home, t.root = h, w.Root
			return c.run(t, args)
		}
		group.AddCommand(cmd)
	}
	return group
}

type trust struct {
	runner *runner.Runner
	home   home.Home
	root   string
	json   bool
}

func (a *App) trustShow(t *trust, _ []string) error {
	s, err := t.runner.Setting()
	if err != nil {
		return err
	}
	project := s.Policy.Project
	if err := project.Validate(); err != nil && project.Problem == "" && len(project.Files) > 0 {
		project.Problem = err.Error()
	}
	checks, broken := grantedChecks(project)
	if t.json {
		files := map[string]string{}
		for _, f := range project.Files {
			files[f.Name] = string(f.Content)
		}
		return a.JSON(map[string]any{"workspace": t.root, "state": project.State, "digest": project.Digest, "files": files, "problem": project.Problem,
			"rules_apply": project.RulesApply, "checks": checks, "checks_problem": broken})
	}
	for _, f := range project.Files {
		a.Printf("--- .cordon/%s\n", f.Name)
		// Indented, so that a file cannot imitate the lines around it.
		for line := range strings.Lines(termtext.Lines(strings.TrimPrefix(string(f.Content), "\ufeff"))) {
			a.Printf("    %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	rows := append([][]string{{"workspace", t.root}, {"state", string(project.State)}}, standing(project)...)
	if project.Digest != "" {
		rows = append(rows, []string{"digest", project.Digest})
	}
	for _, id := range slices.Sorted(maps.Keys(checks)) {
		rows = append(rows, []string{"check", id + ": " + checks[id]})
	}
	if broken != "" {
		rows = append(rows, []string{"checks", "none can run: " + broken})
	}
	if project.Problem != "" {
		rows = append(rows, []string{"problem", project.Problem})
	} else if project.State == policy.ProjectUntrusted || project.State == policy.ProjectChanged {
		var purposes []string
		if project.HasRules() && !project.RulesApply {
			purposes = append(purposes, "apply these rules")
		}
		if len(checks) > 0 {
			purposes = append(purposes, "let an agent run these checks")
		}
		if len(project.Recipes()) > 0 {
			purposes = append(purposes, "let workers take these recipes")
		}
		if len(purposes) > 0 {
			defer a.Notify("to " + strings.Join(purposes, ", and ") + ", run: cordon trust grant " + project.Digest)
		}
	}
	return a.Table(rows)
}

// standing says what the state means for the rules, the catalog and the recipes, of those that the project has.
func standing(project policy.Project) (rows [][]string) {
	if project.HasRules() && project.RulesApply {
		rows = append(rows, []string{"rules", "in force, as you granted them"})
	} else if project.HasRules() {
		rows = append(rows, []string{"rules", "ignored"})
	}
	if _, found := project.Verifiers(); found && project.State == policy.ProjectTrusted {
		rows = append(rows, []string{"catalog", "trusted: an agent may run its checks"})
	} else if found {
		rows = append(rows, []string{"catalog", "not trusted: only you can run its checks"})
	}
	if found := len(project.Recipes()) > 0; found && project.State == policy.ProjectTrusted {
		rows = append(rows, []string{"recipes", "trusted: workers may take them"})
	} else if found {
		rows = append(rows, []string{"recipes", "ignored"})
	}
	return rows
}

// grantedChecks returns the commands that a grant lets an agent run, by id. The file's own escapes could disguise them.
func grantedChecks(project policy.Project) (checks map[string]string, problem string) {
	checks = map[string]string{}
	if data, found := project.Verifiers(); found {
		c, err := catalog.Parse(data)
		if err != nil {
			return checks, err.Error()
		}
		for _, check := range c.Checks {
			checks[check.ID] = check.CommandLine()
		}
	}
	return checks, ""
}

func (a *App) trustGrant(t *trust, args []string) error {
	s, err := t.runner.Setting()
	if err != nil {
		return err
	}
	project := s.Policy.Project
	switch {
	case project.State == policy.ProjectAbsent:
		return fmt.Errorf("there is nothing to trust: %s has no .cordon/*.toml, and no recipe in .cordon/agents", t.root)
	case project.State == policy.ProjectForbidden:
		return fmt.Errorf("a project's rules cannot be trusted: allow_project_config is false in %s", s.Policy.Setting("allow_project_config").Source)
	case project.Problem != "":
		return errors.New(project.Problem)
	case project.Digest != "sha256:"+strings.TrimPrefix(args[0], "sha256:"):
		return errors.New("that is not the digest of the project's files as they are now; review them again with `cordon trust show`")
	}
	if err := project.Validate(); err != nil {
		return err
	}
	var effects []string
	if project.HasRules() {
		effects = append(effects, "the project's rules apply until they change")
	}
	if _, found := project.Verifiers(); found {
		effects = append(effects, "an agent may run the project's checks until they or the rules change")
	}
	if len(project.Recipes()) > 0 {
		effects = append(effects, "workers may take the project's recipes until one of these files changes")
	}
	return a.setTrust(t, project, strings.Join(effects, "; "))
}

// trustRevoke reads no policy, since a broken one may be the reason for it.
func (a *App) trustRevoke(t *trust, _ []string) error {
	return a.setTrust(t, policy.Project{}, "the project's rules are ignored, and no agent may run its checks")
}

func (a *App) setTrust(t *trust, granted policy.Project, notice string) error {
	if err := workspace.Update(t.home, t.root, func(s *workspace.State) error {
		s.Trusted, s.TrustedRules = granted.Digest, granted.RulesDigest
		return nil
	}); err != nil {
		return err
	}
	if t.json {
		return a.JSON(map[string]any{"workspace": t.root, "trusted": granted.Digest != "", "digest": granted.Digest})
	}
	a.Notify(notice)
	return nil
}
