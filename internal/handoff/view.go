package handoff

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/filetree"
	"cordon/internal/fileview"
	"cordon/internal/journal"
	"cordon/internal/nolink"
	"cordon/internal/rootfile"
	"cordon/internal/termtext"
)

const maxDocument = 8 << 20

// view is all that the gate compares. Stored records depend on the order of its fields.
type view struct {
	Identity    string
	Ref, Commit string
	Index       map[string]string
	Files       filetree.Snapshot // those that Git does not ignore and steps may read, without directories
	Documents   map[string]string // "" for one that cannot be read
}

// observe reads only the files that have been written since it last looked.
func (h *Record) observe(ctx context.Context) (v view, err error) {
	info := h.Info()
	files, err := h.target.FilesToRead(ctx, info.Stage)
	if err != nil {
		return v, err
	}
	defer files.Close()
	places := []string{files.Git.Root}
	if len(files.Git.Repos) > 0 {
		places = append(places, files.Git.Repos[0].Common)
	}
	for _, place := range places {
		identity, err := identify(place)
		if err != nil {
			return v, err
		}
		v.Identity += identity
	}
	v.Ref, v.Commit = files.Git.Head()
	if v.Index, err = files.Git.Staged(); err != nil {
		return v, err
	}
	v.Files.Taken = time.Now().UnixNano()
	err = files.Walk(ctx, filetree.Top, func(e *fileview.Entry) (bool, error) {
		if !e.Ignored && counts(&e.Entry) {
			v.Files.Tree = append(v.Files.Tree, e.Entry)
		}
		return !e.Ignored, nil
	})
	if err == nil {
		h.last.Files.Recall(v.Files.Tree)
		v.Files.Tree, err = filetree.Hash(ctx, files.Place(), v.Files.Tree, h.target.Progress().Of("hashing the workspace"))
	}
	if err != nil {
		return v, fmt.Errorf("read the workspace: %w", err)
	}
	v.Files.Tree = slices.DeleteFunc(v.Files.Tree, func(e filetree.Entry) bool { return e.Opaque })
	for i := range v.Files.Tree {
		plain(&v.Files.Tree[i])
	}
	v.Documents = map[string]string{}
	for name := range info.Documents {
		v.Documents[name] = ""
		if data, err := h.read(ctx, name); err == nil {
			v.Documents[name] = hash(data)
		}
	}
	h.last = v
	return v, context.Cause(ctx)
}

func counts(e *filetree.Entry) bool { return (e.IsFile() || e.IsLink()) && !e.Opaque }

// plain keeps of a mode what Git would.
func plain(e *filetree.Entry) { e.Mode &= unix.S_IFMT | unix.S_IXUSR }

// identify tells a directory from another that has taken its path. A device's number may change at a reboot.
func identify(path string) (string, error) {
	dir, err := nolink.Open(path)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	st, err := dir.Stat(filetree.Top)
	return fmt.Sprintln(path, st.Ino, dir.Born(filetree.Top)), err
}

// read takes a document from where the dispatch began, since a worktree lacks what was never committed.
func (h *Record) read(ctx context.Context, name string) ([]byte, error) {
	if filepath.IsAbs(name) {
		return rootfile.ReadPath(name, maxDocument)
	}
	files, err := h.source.FilesToRead(ctx, h.Info().Stage)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	return files.Read(name)
}

// Document returns the approved content of one of Spec.Documents.
func (h *Record) Document(ctx context.Context, name string) ([]byte, error) {
	data, err := h.read(ctx, name)
	if err != nil {
		return nil, BadDocument.Errorf("read the document %q: %w; put it back", name, err)
	} else if hash(data) != h.Info().Documents[name] {
		return nil, Drifted.Errorf("the document %q is not the approved one; put it back, or resume the dispatch and accept it", name)
	}
	return data, nil
}

// basis identifies what a worker or a check can depend on.
func (v view) basis() string {
	return journal.Hash(v.Files.Tree.Digest(func(*filetree.Entry) bool { return true }), fmt.Sprintf("%q", v.Documents))
}

// since says what has moved, one harmless line for each thing.
func (v view) since(old view) (moved []string) {
	say := func(format string, args ...any) { moved = append(moved, termtext.Line(fmt.Sprintf(format, args...))) }
	if v.Identity != old.Identity {
		say("workspace: another directory or repository has taken its place")
	}
	if v.Ref != old.Ref {
		say("branch: %s -> %s", branchName(old.Ref), branchName(v.Ref))
	}
	if v.Commit != old.Commit {
		say("HEAD: %s -> %s", commitName(old.Commit), commitName(v.Commit))
	}
	for _, name := range differing(old.Documents, v.Documents) {
		say("document %s: %s", how(old.Documents[name] != "", v.Documents[name] != ""), name)
	}
	for _, c := range filetree.Changes(old.Files.Tree, v.Files.Tree) {
		say("file %s: %s", how(c.Before != nil, c.After != nil), c.Path)
	}
	for _, name := range differing(old.Index, v.Index) {
		say("index entry %s: %s", how(old.Index[name] != "", v.Index[name] != ""), name)
	}
	return moved
}

func differing(a, b map[string]string) []string {
	names := map[string]bool{}
	for _, m := range []map[string]string{a, b} {
		for name := range m {
			if a[name] != b[name] {
				names[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func how(was, is bool) string {
	switch {
	case !was:
		return "added"
	case !is:
		return "removed"
	}
	return "changed"
}

func branchName(ref string) string { return cmp.Or(strings.TrimPrefix(ref, heads), "(none)") }

func commitName(id string) string { return cmp.Or(id[:min(len(id), 12)], "(none)") }
