// Package recipe reads the roles that workers take: the built-in ones, and a trusted project's .cordon/agents/ID.md.
//
// A recipe only narrows. Policy and a task's intent still bind a worker, whatever its recipe says.
package recipe

import (
	"embed"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"cordon/internal/dispatch/contract"
	"cordon/internal/reason"
	"cordon/internal/tomltext"
	"cordon/policy"
)

// Why a recipe is refused.
const (
	Malformed     reason.Code = "recipe_malformed"
	Unsupported   reason.Code = "recipe_version_unsupported"
	ToolForbidden reason.Code = "recipe_tool_forbidden"
	RoleWidening  reason.Code = "recipe_role_widening"
	Unknown       reason.Code = "recipe_unknown"
	Untrusted     reason.Code = "recipe_untrusted"
)

// Role says whether a worker may write.
type Role string

// The roles.
const (
	ReadOnly Role = "read-only"
	Writer   Role = "writer"
)

// BuiltIn is the Source of the recipes that Cordon comes with.
const BuiltIn = "built-in"

// Recipe is a valid one. It is stored as JSON with a resolved plan.
type Recipe struct {
	ID          string            `json:"id"`
	Source      string            `json:"source"` // BuiltIn, or its file from the top of the workspace
	Description string            `json:"description"`
	Role        Role              `json:"role"`
	Tools       []string          `json:"tools"`
	Result      contract.Contract `json:"result"`
	Model       string            `json:"model,omitempty"`
	Skills      []string          `json:"skills,omitempty"`
	MaxTurns    int64             `json:"max_turns,omitempty"` // like MaxTokens, it only lowers the policy's
	MaxTokens   int64             `json:"max_tokens,omitempty"`
	Timeout     time.Duration     `json:"timeout_ns,omitempty"`
	Prompt      string            `json:"prompt"`
}

//go:embed builtin/*.md
var builtIn embed.FS

// Set is the recipes of one workspace.
type Set struct {
	recipes map[string]Recipe
	// Ignored lists the ids of the project's recipes, while it is not trusted.
	Ignored []string
}

// Load returns the built-in recipes and, from the bytes that were granted, the project's. A broken one of those is an error.
func Load(project policy.Project) (*Set, error) {
	s := &Set{recipes: map[string]Recipe{}}
	entries, err := builtIn.ReadDir("builtin")
	for _, entry := range entries {
		data, readErr := builtIn.ReadFile("builtin/" + entry.Name())
		r, parseErr := Parse(entry.Name(), data)
		r.Source, err = BuiltIn, errors.Join(err, readErr, parseErr)
		s.recipes[r.ID] = r
	}
	if err != nil {
		return nil, err
	}
	for _, f := range project.Recipes() {
		if project.State != policy.ProjectTrusted {
			s.Ignored = append(s.Ignored, idOf(f.Name))
			continue
		}
		r, err := Parse(".cordon/"+f.Name, f.Content)
		if err != nil {
			return nil, err
		} else if s.recipes[r.ID].Role == ReadOnly && r.Role != ReadOnly {
			return nil, RoleWidening.Errorf("%s: the built-in %s is read-only, and a project cannot make it write; give the file another name", r.Source, r.ID)
		}
		s.recipes[r.ID] = r
	}
	return s, nil
}

func idOf(file string) string { return strings.TrimSuffix(path.Base(file), ".md") }

// All lists the recipes by id.
func (s *Set) All() []Recipe {
	return slices.SortedFunc(maps.Values(s.recipes), func(a, b Recipe) int { return strings.Compare(a.ID, b.ID) })
}

// Get returns one recipe. Where an untrusted project has its own version of a built-in one, that is the built-in one.
func (s *Set) Get(id string) (Recipe, error) {
	if r, found := s.recipes[id]; found {
		return r, nil
	} else if slices.Contains(s.Ignored, id) {
		return Recipe{}, Untrusted.Errorf("the recipe %s is the project's, and counts only while that is trusted; review it with `cordon trust show`", tomltext.Quote(id))
	}
	return Recipe{}, Unknown.Errorf("there is no recipe %s; choose one of: %s", tomltext.Quote(id), strings.Join(slices.Sorted(maps.Keys(s.recipes)), ", "))
}
