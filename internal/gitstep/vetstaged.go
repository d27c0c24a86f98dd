package gitstep

import (
	"math"
	"os"
	"slices"
	"strings"

	"cordon/internal/gitconfig"
	"cordon/internal/gitindex"
)

// A stage guards paths at any depth and against removal, so its vetting also looks at where the work ends up.

// ownResult returns the guarded paths at which a moved branch or the index ends with a version of the step's own.
func (v *vetting) ownResult() ([]string, error) {
	versions, err := v.movedVersions()
	if err != nil {
		return nil, err
	}
	var indexed []fileVersion
	before, after := map[fileVersion]bool{}, map[string]bool{}
	for _, e := range v.index {
		before[entryVersion(e)] = true
	}
	for _, e := range v.entries {
		version := entryVersion(e)
		if after[version.path] = true; before[version] {
			continue
		} else if e.Mode() != gitindex.ModeDir {
			indexed = append(indexed, version)
			continue
		}
		within, err := v.list(version.path+"/", version.id)
		if err != nil {
			return nil, err
		}
		indexed = append(indexed, within...)
	}
	if indexed, err = v.notInHead(indexed); err != nil {
		return nil, err
	}
	versions = append(versions, indexed...)
	// History excuses a file that tools execute, since Git may check it out. It does not excuse a broken rule.
	var excusable, strict [][]fileVersion
	for _, version := range versions {
		if o := v.objection(version); o != nil && o.Final && exists(v.WorkTree+"/"+version.path) {
			strict = append(strict, []fileVersion{version})
		} else if o != nil {
			excusable = append(excusable, []fileVersion{version})
		}
	}
	own, err := v.unknown(strict, false)
	if err != nil {
		return nil, err
	}
	more, err := v.unknown(excusable, true)
	if err != nil {
		return nil, err
	}
	var unstaged []string
	for _, e := range v.index {
		if !after[strings.TrimSuffix(e.Path, "/")] && v.touches(fileVersion{path: e.Path}) && exists(v.WorkTree+"/"+e.Path) {
			unstaged = append(unstaged, e.Path)
		}
	}
	removed, err := v.removedByStep(unstaged)
	return slices.Concat(own, more, removed), err
}

// movedVersions compares each branch's new commit with its old one, or with that of HEAD.
// A merge or a new root can lose a file that no commit removes.
func (v *vetting) movedVersions() (versions []fileVersion, err error) {
	for _, name := range v.moved {
		from, to := v.Refs[name], v.refs[name]
		if !isID(from, v.HashSize) {
			_, from = v.Refs.follow(v.Own + "HEAD")
		}
		_, old := slices.BinarySearch(v.history, to)
		if old || !isID(from, v.HashSize) || !isID(to, v.HashSize) || !strings.HasPrefix(name, "refs/heads/") && name != v.Own+"HEAD" {
			continue
		}
		out, err := v.git.git(nil, "diff-tree", "-r", "--raw", "-z", "--no-abbrev", "--no-renames", from, to)
		if err != nil {
			return nil, err
		}
		versions = append(versions, rawVersions(out)...)
	}
	return versions, nil
}

// notInHead returns the guarded versions that the resulting HEAD lacks. Its commits are vetted by themselves.
func (v *vetting) notInHead(versions []fileVersion) ([]fileVersion, error) {
	versions = slices.DeleteFunc(versions, func(version fileVersion) bool { return !v.touches(version) })
	_, head := v.refs.follow(v.Own + "HEAD")
	if len(versions) == 0 || !isID(head, v.HashSize) {
		return versions, nil
	}
	listed, err := v.list("", head)
	committed := map[fileVersion]bool{}
	for _, version := range listed {
		committed[version] = true
	}
	return slices.DeleteFunc(versions, func(version fileVersion) bool { return committed[version] }), err
}

// list returns the files in a tree, such as a directory of a sparse index, with prefix before each path.
func (v *vetting) list(prefix, tree string) (versions []fileVersion, err error) {
	out, err := v.git.git(nil, "ls-tree", "-r", "-z", tree)
	for line := range strings.SplitSeq(out, "\x00") {
		about, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			versions = append(versions, fileVersion{prefix + name, fields[0], fields[2]})
		}
	}
	return versions, err
}

// learnLarge adds the user's version of a file that is too large to hold, or whose mode Git does not look at.
func (v *vetting) learnLarge(root *os.Root, name string) {
	info, err := root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	id, anyMode := v.blobID(root, name, math.MaxInt64), gitconfig.Last(v.config, "core.filemode") == "false"
	for mode, executable := range map[string]bool{"100644": false, "100755": true} {
		if anyMode || executable == (info.Mode()&0o100 != 0) {
			v.learn(fileVersion{name, mode, id})
		}
	}
}
