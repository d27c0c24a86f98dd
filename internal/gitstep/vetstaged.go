package gitstep

import (
	"slices"
	"strings"

	"cordon/internal/gitindex"
)

// A stage guards paths at any depth and against removal, so its vetting also looks at where the work ends up.

// ownResult returns the guarded paths at which a moved branch or the index ends with a version of the step's own.
func (v *vetting) ownResult() ([]string, error) {
	versions, err := v.movedVersions()
	if err != nil {
		return nil, err
	}
	before, after := map[fileVersion]bool{}, map[string]bool{}
	for _, e := range v.index {
		before[entryVersion(e)] = true
	}
	for _, e := range v.entries {
		version := entryVersion(e)
		if after[version.path] = true; before[version] {
			continue
		} else if e.Mode() != gitindex.ModeDir {
			versions = append(versions, version)
			continue
		}
		within, err := v.expand(version)
		if err != nil {
			return nil, err
		}
		versions = append(versions, within...)
	}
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

// movedVersions compares the old and the new commit of each branch. A merge or a new root can lose a file that no commit removes.
func (v *vetting) movedVersions() (versions []fileVersion, err error) {
	for _, name := range v.moved {
		from, to := v.Refs[name], v.refs[name]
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

// expand lists the files in a directory of a sparse index.
func (v *vetting) expand(dir fileVersion) (versions []fileVersion, err error) {
	out, err := v.git.git(nil, "ls-tree", "-r", "-z", dir.id)
	for line := range strings.SplitSeq(out, "\x00") {
		about, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			versions = append(versions, fileVersion{dir.path + "/" + name, fields[0], fields[2]})
		}
	}
	return versions, err
}
