package hold

import (
	"slices"

	"cordon/internal/gitconfig"
	"cordon/sandbox"
)

// gitDir judges a repository that the step made. Its history stays usable; nothing in it may start a program.
func (w *walk) gitDir() {
	dir := w.area.Path
	info := w.stat(dir)
	if info == nil {
		return
	}
	if !info.IsDir() {
		w.changes = append(w.changes, Change{Path: dir})
		return
	}
	w.visit(dir+"/hooks", 0)
	for _, name := range []string{"commondir", "config.worktree", "modules", "worktrees", "remotes", "rebase-merge", "rebase-apply", "sequencer"} {
		if w.stat(dir+"/"+name) != nil {
			w.changes = append(w.changes, Change{Path: dir + "/" + name})
		}
	}
	config := dir + "/config"
	if w.stat(config) == nil {
		return
	}
	var entries []gitconfig.Entry
	file, err := Read(w.root, config)
	if err == nil && file.Mode.IsRegular() {
		entries, err = gitconfig.Parse(file.Data)
	}
	inert := slices.DeleteFunc(slices.Clone(entries), func(e gitconfig.Entry) bool { return !gitconfig.Inert(e) })
	if err != nil || !file.Mode.IsRegular() || len(inert) < len(entries) {
		w.changes = append(w.changes, Change{Path: config, Before: &sandbox.File{Mode: 0o644, Data: gitconfig.Encode(inert)}})
	}
}
