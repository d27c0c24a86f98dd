package protect

import (
	"path"
	"slices"
	"strings"

	"cordon/internal/filetree"
	"cordon/internal/reason"
	"cordon/internal/termtext"
)

// BadRoot is the code for a root that no Confinement can have.
const BadRoot reason.Code = "confinement_root_invalid"

// Confinement is the scope of a role. Its roots are paths from the top of the workspace, with "." for all of it.
// Each covers what lies below it, and no link is followed to find it.
type Confinement struct {
	Read  []string // nil is all; the write roots can be read too
	Write []string // none is nothing
}

// Narrow returns what both c, which may be nil for no bounds, and other allow. Its Read includes its Write.
func (c *Confinement) Narrow(other Confinement) (*Confinement, error) {
	if other.Read == nil {
		other.Read = []string{filetree.Top}
	}
	roots := slices.Concat(other.Write, other.Read)
	for i, root := range roots {
		roots[i] = path.Clean(root)
		if root == "" || path.IsAbs(root) || strings.Contains(root, "\x00") || slices.Contains(strings.Split(root, "/"), "..") {
			return nil, BadRoot.Errorf("the root %.200q is not a path in the workspace; write it from the top, with no .. in it", root)
		} else if strings.Contains(strings.ToLower("/"+root+"/"), "/.git/") {
			return nil, BadRoot.Errorf("the root %.200q is Git's own, which no role can be given; leave it out", root)
		}
	}
	if c == nil {
		c = &Confinement{[]string{filetree.Top}, []string{filetree.Top}}
	}
	return &Confinement{common(c.Read, roots), common(c.Write, roots[:len(other.Write)])}, nil
}

// common returns, in order, the fewest roots that cover what both a and b do.
func common(a, b []string) []string {
	both := slices.Concat(
		slices.DeleteFunc(slices.Clone(a), func(root string) bool { return !inAny(b, root) }),
		slices.DeleteFunc(slices.Clone(b), func(root string) bool { return !inAny(a, root) }))
	slices.SortFunc(both, filetree.Compare)
	fewest := []string{}
	for _, root := range both {
		if len(fewest) == 0 || !filetree.Within(fewest[len(fewest)-1], root) {
			fewest = append(fewest, root)
		}
	}
	return fewest
}

func inAny(roots []string, name string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return filetree.Within(root, name) })
}

func aboveAny(roots []string, name string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return root != name && filetree.Within(name, root) })
}

// Reads reports whether all at and below the path can be read. Like Shows and Writes, it is true for nil, and is for a result of Narrow.
func (c *Confinement) Reads(name string) bool { return c == nil || inAny(c.Read, name) }

// Writes reports whether all at and below the path can be written.
func (c *Confinement) Writes(name string) bool { return c == nil || inAny(c.Write, name) }

// Shows reports whether the entry can be read, or is on the way to a root.
func (c *Confinement) Shows(e *filetree.Entry) bool {
	return c.Reads(e.Path) || e.Path == filetree.Top || (e.Mode == 0 || e.IsDir()) && aboveAny(c.Read, e.Path)
}

// ReadOnly reports whether there are bounds, and nothing can be written.
func (c *Confinement) ReadOnly() bool { return c != nil && len(c.Write) == 0 }

// WriteScope says what can be written, for a message.
func (c *Confinement) WriteScope() string {
	switch {
	case c.ReadOnly():
		return "this role cannot change the workspace or Git's state"
	case c.Writes(filetree.Top):
		return "this role can change the workspace's files, but not Git's state"
	}
	return "this role can change only " + termtext.List(c.Write) + ", and not Git's state"
}

// ReadScope says what can be read, if that is not all.
func (c *Confinement) ReadScope() string {
	if len(c.Read) == 0 {
		return "this role can read nothing of the workspace"
	}
	return "this role can read only " + termtext.List(c.Read)
}
