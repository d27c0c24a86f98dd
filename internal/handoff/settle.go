package handoff

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/filetree"
	"cordon/internal/stage"
)

// settle observes, and takes into the baseline what the pending Move has done. All else stays drift.
func (h *Record) settle(ctx context.Context) (view, error) {
	now, err := h.observe(ctx)
	if err != nil || h.approved.Pending == nil {
		return now, err
	}
	in, want := *h.approved.Pending, h.approved.Seen
	var done bool
	if in.Stage != "" {
		infos, err := h.target.Stages(ctx, false)
		if done = slices.ContainsFunc(infos, func(i stage.Info) bool { return i.ID == in.Stage && i.State == stage.Applied }); !done {
			return now, err
		}
		h.expectApplied(&want, now, &in)
	} else {
		if in.Commit, err = h.ownCommit(ctx, now, in.Name); err != nil {
			return now, err
		}
		if done = in.Commit != ""; done {
			want.Commit = in.Commit
		}
		want.Index = stagedAt(want.Index, now.Index, in.Paths) // a commit that failed may have staged them
	}
	if !done {
		return now, h.approve(baseline{want, &in}, func(*Info) {})
	}
	return now, h.approve(baseline{Seen: want}, func(i *Info) { i.Moves = append(i.Moves, in.Moved) })
}

// stagedAt returns old, with the entries of now at the paths.
func stagedAt(old, now map[string]string, paths []string) map[string]string {
	index := map[string]string{}
	maps.Copy(index, old)
	for _, name := range paths {
		if index[name] = now[name]; index[name] == "" {
			delete(index, name)
		}
	}
	return index
}

func (h *Record) ownCommit(ctx context.Context, now view, name string) (string, error) {
	was := h.approved.Seen
	if now.Commit == was.Commit && now.Ref == was.Ref {
		return "", nil
	}
	args := []string{"rev-list", "-1", "--ignore-missing", "--fixed-strings", "--grep=" + h.Trailer(name), "--branches", "HEAD"}
	if was.Commit != "" {
		args = append(args, "^"+was.Commit)
	}
	out, err := h.git(ctx, h.target, append(args, "--")...)
	return strings.TrimSpace(out), err
}

// expectApplied changes want as the apply changed the workspace, and drops from its Paths what Git ignores.
func (h *Record) expectApplied(want *view, now view, in *intent) {
	info := h.Info()
	files, newRules := map[string]filetree.Entry{}, false
	for _, e := range want.Files.Tree {
		files[e.Path] = e
	}
	was := want.Files.Tree
	want.Documents = maps.Clone(want.Documents)
	for _, name := range in.Paths {
		delete(files, name)
		newRules = newRules || path.Base(name) == ".gitignore"
	}
	unseen := func(name string) bool {
		st, err := os.Lstat(filepath.Join(info.Target.Path, name))
		return err == nil && !st.IsDir() && now.Files.Tree.Find(name) == nil
	}
	for _, e := range in.Files {
		if !unseen(e.Path) {
			files[e.Path] = e
		}
		if sum := fmt.Sprintf("sha256:%x", e.Sum); want.Documents[e.Path] != "" && now.Documents[e.Path] == sum {
			want.Documents[e.Path] = sum
		}
	}
	in.Paths = slices.DeleteFunc(slices.Clone(in.Paths), func(name string) bool { return was.Find(name) == nil && files[name].Mode == 0 })
	if newRules { // they hide some files, and reveal others that nobody has touched
		maps.DeleteFunc(files, func(name string, _ filetree.Entry) bool { return unseen(name) })
		for _, e := range now.Files.Tree {
			if was.Find(e.Path) == nil && files[e.Path].Mode == 0 && e.Stamp.Changed < in.Began {
				files[e.Path] = e
			}
		}
	}
	want.Files.Tree = slices.SortedFunc(maps.Values(files), func(a, b filetree.Entry) int { return filetree.Compare(a.Path, b.Path) })
}
