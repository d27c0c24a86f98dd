package gitstep

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"cordon/internal/gitconfig"
	"cordon/internal/gitindex"
	"cordon/internal/hold"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/sandbox"
)

// fileVersion is a file's content and mode at one path. A removed file has only the path.
type fileVersion struct{ path, mode, id string }

func entryVersion(e gitindex.Entry) fileVersion {
	return fileVersion{strings.TrimSuffix(e.Path, "/"), fmt.Sprintf("%06o", e.Mode()), e.ID()}
}

// versions returns what Git could have checked out as f: the bytes themselves, or with LF for CRLF.
func (r *repo) versions(name string, f sandbox.File) []fileVersion {
	mode := "100644"
	if f.Mode&fs.ModeSymlink != 0 {
		mode = "120000"
	} else if f.Mode&0o100 != 0 {
		mode = "100755"
	}
	var all []fileVersion
	for _, data := range [][]byte{f.Data, bytes.ReplaceAll(f.Data, []byte("\r\n"), []byte("\n"))} {
		blob := append(fmt.Appendf(nil, "blob %d\x00", len(data)), data...)
		all = append(all, fileVersion{name, mode, hex.EncodeToString(gitindex.Sum(blob, r.HashSize))})
	}
	return all
}

// vetting finds the versions of guarded paths that are the step's own: neither committed
// before it, nor staged, nor in the work tree as the user left it.
type vetting struct {
	*proposal
	git     *inspector
	guarded []string // relative to the work tree
	changes []hold.Change
	history []string
	known   map[fileVersion]bool
	asked   map[string]bool // paths whose history is in known
}

// touches reports whether a non-directory at name would be, or lead to, a guarded path.
func (v *vetting) touches(name string) bool {
	return slices.ContainsFunc(v.guarded, func(g string) bool { return linkpath.Within(g, name) || linkpath.Within(name, g) })
}

// newVetting takes the step's changes to the work tree, with paths from that work tree.
func newVetting(p *proposal, git *inspector, guarded []string, changes []hold.Change) *vetting {
	v := &vetting{proposal: p, git: git, guarded: p.relatives(guarded), changes: changes, known: map[fileVersion]bool{}, asked: map[string]bool{}}
	v.history = p.base.history(p.Own, p.HashSize)
	for _, e := range p.index {
		if v.touches(strings.TrimSuffix(e.Path, "/")) {
			v.learn(entryVersion(e))
		}
	}
	return v
}

func (v *vetting) learn(versions ...fileVersion) {
	for _, version := range versions {
		v.known[version] = true
	}
}

// log returns the versions of paths that the commits in revisions bring.
func (v *vetting) log(revisions, paths []string, options ...string) ([]fileVersion, error) {
	if len(paths) == 0 || len(revisions) == 0 {
		return nil, nil
	}
	out, err := v.git.git(revisions, slices.Concat([]string{"log", "--ignore-missing", "--stdin", "--format=", "--raw", "-z", "-m", "--root",
		"--no-abbrev", "--no-renames", "--full-history"}, options, []string{"--"}, paths)...)
	var versions []fileVersion
	// Each change is ":old-mode new-mode old-id new-id status", and then its path.
	for parts := strings.Split(out, "\x00"); len(parts) > 1; parts = parts[1:] {
		if fields := strings.Fields(parts[0]); len(fields) == 5 {
			parts = parts[1:]
			version := fileVersion{path: parts[0]}
			if fields[4] != "D" {
				version.mode, version.id = fields[1], fields[3]
			}
			versions = append(versions, version)
		}
	}
	return versions, err
}

// learnUsers adds the version of name that the user had in the work tree, committed or not.
func (v *vetting) learnUsers(name string) {
	if i := slices.IndexFunc(v.changes, func(c hold.Change) bool { return linkpath.Within(c.Path, name) }); i >= 0 {
		if c := v.changes[i]; c.Path == name && c.Before != nil {
			v.learn(v.versions(name, *c.Before)...)
		}
		return
	}
	root, err := os.OpenRoot(v.WorkTree)
	if err != nil {
		return
	}
	defer root.Close()
	// The step did not change it, so it is still as the user left it.
	if f, err := hold.Read(root, name); err == nil && withinAny(v.guarded, name) {
		v.learn(v.versions(name, f)...)
	} else if rootfile.Absent(err) {
		v.learn(fileVersion{path: name})
	}
}

// isKnown reports whether any of the versions, all of one path, existed before the step.
// The history is searched last, since that can take seconds.
func (v *vetting) isKnown(versions ...fileVersion) (bool, error) {
	name := versions[0].path
	known := func() bool {
		return slices.ContainsFunc(versions, func(version fileVersion) bool { return v.known[version] })
	}
	if !known() {
		v.learnUsers(name)
	}
	if !known() && !v.asked[name] {
		v.asked[name] = true
		old, err := v.log(v.history, []string{name}, "-t")
		if err != nil {
			return false, err
		}
		v.learn(old...)
	}
	return known(), nil
}

// own returns the paths of which the index or the new commits hold a version of the step's own.
func (v *vetting) own() ([]string, error) {
	required, mentioned := v.tips()
	var exclude []string
	for _, id := range v.history {
		exclude = append(exclude, "^"+id)
	}
	if err := v.checkComplete(required, exclude); err != nil {
		return nil, err
	}
	var candidates []fileVersion
	if tips := slices.Concat(required, mentioned); len(tips) > 0 {
		tops := map[string]bool{}
		for _, name := range v.guarded {
			top, _, _ := strings.Cut(name, "/")
			tops[top] = true
		}
		var err error
		if candidates, err = v.log(append(tips, exclude...), slices.Sorted(maps.Keys(tops))); err != nil {
			return nil, err
		}
	}
	own := map[string]bool{}
	for _, e := range v.entries {
		version := entryVersion(e)
		switch {
		case withinAny(v.hidden, version.path) && !v.known[version]:
			own[version.path] = true // even an old version: a secret file that is tracked is no longer hidden
		case e.Mode() == gitindex.ModeGitlink && v.adoptsRepository(e.Path):
			own[e.Path] = true
		case v.touches(version.path):
			candidates = append(candidates, version)
		}
	}
	for _, version := range candidates {
		if own[version.path] || !v.touches(version.path) {
			continue
		}
		known, err := v.isKnown(version)
		if err != nil {
			return nil, err
		}
		if !known {
			own[version.path] = true
		}
	}
	return slices.Sorted(maps.Keys(own)), nil
}

// adoptsRepository reports whether a new gitlink would make the host's `git status` run in a nested repository.
func (v *vetting) adoptsRepository(name string) bool {
	_, err := os.Lstat(v.WorkTree + "/" + name + "/.git")
	return !rootfile.Absent(err) && !slices.ContainsFunc(v.index, func(e gitindex.Entry) bool {
		return e.Path == name && e.Mode() == gitindex.ModeGitlink
	})
}

// checkComplete refuses refs and logs that name objects which are not there.
func (v *vetting) checkComplete(tips, exclude []string) error {
	var fresh []string
	for _, id := range tips {
		if _, old := slices.BinarySearch(v.history, id); !old {
			fresh = append(fresh, id)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	found, err := v.git.git(fresh, "cat-file", "--batch-check")
	if err == nil && strings.Contains(found, " missing") {
		return errors.New("a ref or a log names an object that does not exist")
	}
	args := []string{"rev-list", "--quiet", "--objects", "--ignore-missing", "--stdin"}
	if slices.ContainsFunc(v.config, func(e gitconfig.Entry) bool { return e.Name == "promisor" || e.Name == "partialclone" }) {
		args = append(args, "--missing=allow-any")
	}
	if err == nil {
		_, err = v.git.git(append(fresh, exclude...), args...)
	}
	return err
}

// checkedOut reports whether a change to the work tree is Git's doing.
func (v *vetting) checkedOut(c hold.Change) (bool, error) {
	if !c.Gone {
		if c.Now == nil {
			return false, nil
		}
		return v.isKnown(v.versions(c.Path, *c.Now)...)
	}
	if slices.ContainsFunc(v.entries, func(e gitindex.Entry) bool { return e.Path == c.Path }) {
		return false, nil
	}
	_, head := v.refs.follow(v.Own + "HEAD")
	if !isID(head, v.HashSize) {
		return true, nil
	}
	listed, err := v.git.git(nil, "ls-tree", head, "--", c.Path)
	return listed == "", err
}
