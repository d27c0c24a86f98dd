package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"cordon/internal/dispatch/contract"
	"cordon/internal/dispatch/recipe"
	"cordon/internal/tomltext"
)

const (
	maxPaths = 256 // in one list
	maxPath  = 1024
)

// Within reports whether a clean path is one of the roots, or lies below one.
func Within(name string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return root == "." || name == root || strings.HasPrefix(name, root+"/") })
}

func cleanPath(field, name string) (string, error) {
	var problem string
	switch {
	case name == "" || name != strings.TrimSpace(name):
		problem = `is empty, or has a space at its edge; write "." for the whole workspace`
	case len(name) > maxPath:
		problem = "is longer than the limit of 1024 bytes"
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		problem = "has a control character, or is not UTF-8"
	case path.IsAbs(name) || strings.HasPrefix(name, "~/") || slices.Contains(strings.Split(name, "/"), ".."):
		problem = `must start at the top of the workspace, and have no ".."`
	case strings.Contains(name, `\`):
		problem = "has a backslash; write / between its parts"
	case strings.ContainsAny(name, "*?"):
		problem = "is a pattern; name a file or a directory, which stands for all that is in it"
	case slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git"):
		problem = "is in Git's directory, which is in no worker's scope"
	default:
		return path.Clean(name), nil
	}
	return "", BadPath.Errorf("%s: %s %s", field, tomltext.Quote(name), problem)
}

// cleaned returns a copy with clean, sorted paths.
func (in Intent) cleaned() (Intent, error) {
	if in.ReadRoots != nil && len(in.ReadRoots) == 0 {
		return in, BadPath.Errorf("read_roots is empty; name a path, or leave it out for the whole workspace")
	}
	fields := []string{"read_roots", "write_roots", "relevant_paths", "expected_outputs"}
	for i, list := range []*[]string{&in.ReadRoots, &in.WriteRoots, &in.RelevantPaths, &in.ExpectedOutputs} {
		if len(*list) > maxPaths {
			return in, TooLarge.Errorf("%s has more than the limit of %d paths; name their directories", fields[i], maxPaths)
		}
		names := slices.Clone(*list)
		for j, name := range names {
			var err error
			if names[j], err = cleanPath(fields[i], name); err != nil {
				return in, err
			}
		}
		slices.Sort(names)
		*list = slices.Compact(names)
	}
	return in, nil
}

// outermost leaves out each root that another holds.
func outermost(roots []string) (kept []string) {
	for _, root := range slices.SortedFunc(slices.Values(roots), func(a, b string) int { return cmp.Compare(len(a), len(b)) }) {
		if root == "." {
			return []string{"."}
		} else if !Within(root, kept) {
			kept = append(kept, root)
		}
	}
	slices.Sort(kept)
	return kept
}

// given returns the first list that was not left out.
func given[T any](lists ...[]T) []T {
	for _, list := range lists {
		if list != nil {
			return list
		}
	}
	return nil
}

func inside(names, roots []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !Within(name, roots) })
}

func firstOutside(names, roots []string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return !Within(name, roots) }); i >= 0 {
		return names[i]
	}
	return ""
}

var everything = []string{"."}

func (in Intent) readable() []string {
	return slices.Concat(given(in.ReadRoots, everything), in.WriteRoots)
}

// writable stays within the read roots unless it is given, since what can be written can be read.
func (in Intent) writable() []string { return given(in.WriteRoots, in.ReadRoots, everything) }

// narrow merges a task's own intent over the batch's, which is its ceiling. Both are clean.
func narrow(batch, own Intent, r recipe.Recipe) (out Intent, _ error) {
	if root := firstOutside(own.ReadRoots, batch.readable()); root != "" {
		return out, ScopeWidening.Errorf("the read root %q is outside the plan's, %q; a task can only narrow them", root, batch.readable())
	} else if root := firstOutside(own.WriteRoots, batch.writable()); root != "" {
		return out, ScopeWidening.Errorf("the write root %q is outside the plan's, %q; a task can only narrow them", root, batch.writable())
	} else if r.Role != recipe.Writer && len(own.WriteRoots) > 0 {
		return out, ReadOnlyRole.Errorf("%s is read-only, and cannot have write_roots; remove them, or choose a writer", r.ID)
	}
	if out.ReadRoots = outermost(given(own.ReadRoots, batch.readable())); slices.Equal(out.ReadRoots, everything) {
		out.ReadRoots = nil
	}
	if r.Role == recipe.Writer {
		out.WriteRoots = outermost(given(own.WriteRoots, batch.WriteRoots, own.ReadRoots, batch.writable()))
	}
	out.RelevantPaths = given(own.RelevantPaths, inside(batch.RelevantPaths, out.readable()))
	out.ExpectedOutputs = given(own.ExpectedOutputs, inside(batch.ExpectedOutputs, out.WriteRoots))
	// The batch's checks are about the change. They would fail a scout for the very fault that it is sent to find.
	if out.Verification = own.Verification; len(out.WriteRoots) > 0 || r.Result.Kind == contract.QA {
		out.Verification = given(own.Verification, batch.Verification)
	}
	return out, out.coherent(out.WriteRoots)
}

func (in Intent) coherent(writable []string) error {
	if name := firstOutside(in.ExpectedOutputs, writable); name != "" {
		return OutputOutside.Errorf("the expected output %q is outside the write roots, %q; add a root, or remove the output", name, writable)
	} else if name := firstOutside(in.RelevantPaths, in.readable()); name != "" {
		return RelevantOutside.Errorf("the relevant path %q is outside the roots, %q, so the worker could not read it", name, in.readable())
	}
	return nil
}
