package gitstep

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/flat"
	"cordon/internal/locktx"
)

// rescue gives a ref of Cordon's own to each commit that the step's refs, in after, would have kept.
func (r *repo) rescue(host Host, after tree) (names []string, err error) {
	tips := map[string]string{}
	now := after.refs(r.Own)
	for _, name := range changed(r.Refs, now) {
		if short := strings.TrimPrefix(name, r.Own); isID(now[name], r.HashSize) && publishable(short, "", r.HashSize) {
			tips[strings.TrimPrefix(short, "refs/")] = now[name]
		}
	}
	// Older stashes live only in the log, and an automatic one only in a state file.
	stashes := logged(after["logs/refs/stash"].data, r.HashSize)
	for _, name := range []string{"MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"} {
		stashes = append(stashes, logged(after[r.Own+name].data, r.HashSize)...)
	}
	for _, id := range stashes {
		if id != tips["stash"] && !slices.Contains(r.Stash, id) {
			tips["stash-"+id[:12]] = id
		}
	}
	var ops []locktx.Op
	for _, name := range slices.Sorted(maps.Keys(tips)) {
		ref := rescued + host.ID + "/" + name
		if _, err := os.Lstat(r.Common + "/" + ref); err != nil { // an earlier rescue may have been cut short
			ops = append(ops, locktx.Op{Dir: r.Common, Path: ref, Action: locktx.Write, Data: []byte(tips[name] + "\n")})
		}
		names = append(names, ref)
	}
	if len(ops) == 0 {
		return names, nil
	}
	git := &inspector{host: host, repo: r}
	defer git.close()
	if _, err := git.git(slices.Collect(maps.Values(tips)), "rev-list", "--quiet", "--no-walk", "--stdin"); err != nil {
		return nil, err
	}
	return names, commit(host.Init, ops)
}

// Abandoned is a Git step whose owner died before it had published.
type Abandoned struct {
	dir string
	manifest
}

// FindAbandoned returns the Git step in the scratch directory dir, or nil if it holds none that ran.
func FindAbandoned(dir string) (*Abandoned, error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestName))
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0:
		return nil, nil
	case err != nil:
		return nil, err
	}
	m, err := flat.DecodeVersioned[manifest](data, version)
	if err != nil {
		return nil, fmt.Errorf("read its description: %w", err)
	}
	return &Abandoned{dir, m}, nil
}

// Done records that nothing in the step's private directories needs a rescue.
func (s *Step) Done() error {
	if err := os.Remove(filepath.Join(s.dir, manifestName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Rescue stores the step's commits under refs of Cordon's own, and moves no other ref.
// It returns those refs by work tree.
func (a *Abandoned) Rescue(host Host) (map[string][]string, error) {
	found := map[string][]string{}
	for i, o := range a.Repos {
		if _, err := os.Stat(o.Common); errors.Is(err, fs.ErrNotExist) {
			continue // the user has removed the repository
		}
		r := newRepo(a.dir, i, o)
		names, err := r.salvage(host)
		if err != nil {
			return found, fmt.Errorf("rescue commits for %s: %w", r.WorkTree, err)
		}
		if len(names) > 0 {
			found[r.WorkTree] = names
		}
	}
	return found, nil
}

func (r *repo) salvage(host Host) ([]string, error) {
	after, _, err := readTree(r.private, r.Own)
	if err != nil {
		return nil, err
	}
	git := &inspector{host: host, repo: r}
	objects, err := git.rehash()
	if git.close(); err == nil && len(objects) > 0 {
		err = git.install(objects)
	}
	if err != nil {
		return nil, err
	}
	return r.rescue(host, after)
}
