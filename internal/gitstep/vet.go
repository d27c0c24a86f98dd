package gitstep

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"cordon/internal/gitconfig"
	"cordon/internal/gitindex"
	"cordon/internal/hold"
	"cordon/internal/linkpath"
	"cordon/internal/protect"
	"cordon/internal/rootfile"
	"cordon/sandbox"
)

const (
	linkMode    = "120000"
	gitlinkMode = "160000"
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
		mode = linkMode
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
	git      *inspector
	guarded  []string               // relative to the work tree
	concerns Concerns               // in a stage, instead of guarded
	changes  map[string]hold.Change // by path
	history  []string
	known    map[fileVersion]bool
}

// touches reports whether the version would be, or lead to, a guarded path.
func (v *vetting) touches(version fileVersion) bool {
	name := version.path
	if v.concerns != nil {
		return v.objection(version) != nil
	}
	return slices.ContainsFunc(v.guarded, func(g string) bool { return linkpath.Within(g, name) || linkpath.Within(name, g) })
}

func (v *vetting) objection(version fileVersion) *protect.Objection {
	return v.concerns(v.WorkTree+"/"+version.path, protect.Edit{Removed: version.mode == "", Link: version.mode == linkMode, Submodule: version.mode == gitlinkMode})
}

// newVetting takes the step's changes to the work tree, with paths from that work tree.
func newVetting(p *proposal, git *inspector, guarded Guarded, changes []hold.Change) *vetting {
	v := &vetting{
		proposal: p, git: git, guarded: p.relatives(slices.Concat(guarded.Executed, guarded.Ruled)), concerns: guarded.concerns,
		changes: map[string]hold.Change{}, known: map[fileVersion]bool{},
	}
	if v.concerns != nil {
		v.guarded = []string{"."} // any path may be
	}
	for _, c := range changes {
		v.changes[c.Path] = c
	}
	v.history = p.base.history(p.Own, p.HashSize)
	for _, e := range p.index {
		if version := entryVersion(e); v.touches(version) {
			v.learn(version)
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
	out, err := v.git.git(revisions, slices.Concat([]string{"log", "--ignore-missing", "--stdin", "--format=", "--raw", "-z", "-c", "--root",
		"--no-abbrev", "--no-renames", "--full-history"}, options, []string{"--"}, paths)...)
	return rawVersions(out), err
}

// rawVersions reads the new versions in Git's raw listing of changes.
func rawVersions(out string) (versions []fileVersion) {
	// A change is a colon and a mode for each parent, the new mode, as many ids, a status, and then its path.
	// A merge shows only what none of its parents has.
	for parts := strings.Split(out, "\x00"); len(parts) > 1; parts = parts[1:] {
		if fields := strings.Fields(parts[0]); len(fields) >= 5 && fields[0][0] == ':' {
			parts = parts[1:]
			version := fileVersion{path: parts[0]}
			if mode := fields[len(fields)/2-1]; mode != "000000" {
				version.mode, version.id = mode, fields[len(fields)-2]
			}
			versions = append(versions, version)
		}
	}
	return versions
}

// learnUsers adds the version of name that the user had in the work tree, committed or not.
func (v *vetting) learnUsers(root *os.Root, name string) {
	for above := name; above != "." && !v.isStaged(); above = path.Dir(above) {
		if c, changed := v.changes[above]; changed {
			if above == name && c.Before != nil {
				v.learn(v.versions(name, *c.Before)...)
			}
			return
		}
	}
	if v.isStaged() {
		v.learnLarge(root, name)
	}
	// The step did not change it, so it is still as the user left it.
	if f, err := hold.Read(root, name); err == nil && (v.isStaged() || withinAny(v.guarded, name)) {
		v.learn(v.versions(name, f)...)
	} else if rootfile.Absent(err) {
		v.learn(fileVersion{path: name})
	}
}

// unknown returns the paths of the candidates that did not exist before the step. Each candidate
// lists the versions that it could be. The history is searched last, if at all, since that can take seconds.
func (v *vetting) unknown(candidates [][]fileVersion, history bool) ([]string, error) {
	root, err := os.OpenRoot(v.WorkTree)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	remaining := func() []string {
		paths := map[string]bool{}
		for _, versions := range candidates {
			if !slices.ContainsFunc(versions, func(version fileVersion) bool { return v.known[version] }) {
				paths[versions[0].path] = true
			}
		}
		return slices.Sorted(maps.Keys(paths))
	}
	for _, name := range remaining() {
		v.learnUsers(root, name)
	}
	if !history {
		return remaining(), nil
	}
	old, err := v.log(v.history, v.covering(remaining()), "-t")
	v.learn(old...)
	return remaining(), err
}

// covering returns a short list of paths that hold all of names.
func (v *vetting) covering(names []string) []string {
	if len(names) > 100 {
		return v.tops()
	}
	return names
}

// tops lists the first component of each guarded path.
func (v *vetting) tops() (tops []string) {
	for _, name := range v.guarded {
		top, _, _ := strings.Cut(name, "/")
		tops = append(tops, top)
	}
	slices.Sort(tops)
	return slices.Compact(tops)
}

func (v *vetting) notHistory() (revisions []string) {
	for _, id := range v.history {
		revisions = append(revisions, "^"+id)
	}
	return revisions
}

// own returns the paths of which the index or the new commits hold a version of the step's own.
func (v *vetting) own() ([]string, error) {
	required, mentioned := v.tips()
	exclude := v.notHistory()
	if err := v.checkComplete(required, exclude); err != nil {
		return nil, err
	}
	var versions []fileVersion
	if tips := slices.Concat(required, mentioned); len(tips) > 0 {
		var err error
		if versions, err = v.log(append(tips, exclude...), v.tops()); err != nil {
			return nil, err
		}
	}
	var certain []string
	if v.isStaged() { // before history is learnt
		var err error
		if certain, err = v.ownResult(); err != nil {
			return nil, err
		}
	}
	for _, e := range v.entries {
		switch version := entryVersion(e); {
		case withinAny(v.hidden, version.path) && !v.known[version]:
			certain = append(certain, version.path) // even an old version: a secret file that is tracked is no longer hidden
		case e.Mode() == gitindex.ModeGitlink && v.adoptsRepository(e.Path):
			certain = append(certain, e.Path)
		case v.touches(version):
			versions = append(versions, version)
		}
	}
	components := strings.Split(strings.Join(v.guarded, "/"), "/")
	for name, data := range v.files {
		if isPatch(name) && data != nil && len(v.guarded) > 0 && (v.isStaged() || mayName(data, components)) {
			certain = append(certain, ".git/"+name)
		}
	}
	var candidates [][]fileVersion
	for _, version := range versions {
		if v.touches(version) {
			candidates = append(candidates, []fileVersion{version})
		}
	}
	own, err := v.unknown(candidates, true)
	return slices.Concat(certain, own), err
}

// adoptsRepository reports whether a new gitlink would make the host's `git status` run in a nested repository.
func (v *vetting) adoptsRepository(name string) bool {
	return (exists(v.WorkTree+"/"+name+"/.git") || exists(v.checkout+"/"+name+"/.git")) && !slices.ContainsFunc(v.index, func(e gitindex.Entry) bool {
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

// notCheckedOut returns the paths of the changes to the work tree that are not Git's doing.
func (v *vetting) notCheckedOut() (map[string]bool, error) {
	root, err := v.openFiles()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var candidates [][]fileVersion
	var gone, odd []string
	for name, c := range v.changes {
		if c.Gone {
			gone = append(gone, name)
		} else if f, err := hold.Read(root, name); err == nil {
			candidates = append(candidates, v.versions(name, f))
		} else {
			odd = append(odd, name)
		}
	}
	unknown, err := v.unknown(candidates, true)
	if err != nil {
		return nil, err
	}
	removed, err := v.removedByStep(gone)
	own := map[string]bool{}
	for _, name := range slices.Concat(unknown, odd, removed) {
		own[name] = true
	}
	return own, err
}

// removedByStep returns those of the missing files that Git did not remove on its way to a commit without them.
func (v *vetting) removedByStep(gone []string) ([]string, error) {
	_, head := v.refs.follow(v.Own + "HEAD")
	if len(gone) == 0 || !isID(head, v.HashSize) {
		return gone, nil
	}
	// A removal in a new commit is vetted as a version, but a new root commit shows none.
	roots, err := v.git.git(append(v.notHistory(), head), "rev-list", "--ignore-missing", "--max-parents=0", "--stdin")
	if err != nil || roots != "" {
		return gone, err
	}
	listed, err := v.git.git(nil, append([]string{"ls-tree", "-r", "-z", "--name-only", head, "--"}, v.covering(gone)...)...)
	tracked := map[string]bool{}
	for name := range strings.SplitSeq(listed, "\x00") {
		tracked[name] = true
	}
	for _, e := range v.entries {
		tracked[e.Path] = true
	}
	return slices.DeleteFunc(gone, func(name string) bool { return !tracked[name] }), err
}
