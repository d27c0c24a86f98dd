package handoff

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/filetree"
	"cordon/internal/flock"
	"cordon/internal/stage"
	"cordon/runner"
)

// Move is a change of the coordinator's own to the target: an apply if it has a Stage, and else a commit.
type Move struct {
	Name  string // unique in the dispatch
	Stage string
	How   runner.Applying
	Paths []string // those to commit

	// Basis is the record's when the stage was opened, and Saw the Sources digest that its checks and review saw.
	// Either may be "" if nothing has judged it.
	Basis, Saw string
}

// Moved is a Move that took effect.
type Moved struct {
	Name   string   `json:"name"`
	Stage  string   `json:"stage,omitempty"`
	Paths  []string `json:"paths"` // files and links
	Commit string   `json:"commit,omitempty"`
}

// intent is stored before a Move begins, so that its effect is known for the coordinator's own after a crash.
type intent struct {
	Moved
	Began int64
	Files filetree.Tree // what an apply leaves at its Paths
}

// Trailer must be among the trailers of the commit that the Move with this name makes.
func (h *Record) Trailer(name string) string {
	return fmt.Sprintf("Cordon-Dispatch: %s (%s)", h.id, name)
}

// Advance passes the gate and calls do, whose effect is then no drift. It does neither if a Move of that
// name has taken effect before. do may call Info, Save and Trailer, and no other method.
func (h *Record) Advance(ctx context.Context, m Move, do func() error) (Moved, error) {
	h.looking.Lock()
	defer h.looking.Unlock()
	if done, found := h.moved(m.Name); found {
		return done, nil
	} else if h.Info().Stage != "" {
		return Moved{}, BadTarget.Errorf("this dispatch works for a stage, so it may not change the workspace; apply that stage instead")
	} else if err := h.ready(); err != nil {
		return Moved{}, err
	}
	seen, err := h.look(ctx, m.Name)
	if done, found := h.moved(m.Name); found { // the look found what a dead coordinator did
		return done, nil
	} else if err != nil {
		return Moved{}, err
	}
	pending, err := h.intend(ctx, m)
	if err != nil {
		return Moved{}, err
	}
	if err := h.approve(baseline{seen, pending}, func(i *Info) { i.decide(m.Name, Passed, seen, nil) }); err != nil {
		return Moved{}, err
	}
	failure := do()
	_, err = h.settle(context.WithoutCancel(ctx))
	done, found := h.moved(m.Name)
	if err = errors.Join(failure, err); err == nil && !found {
		err = fmt.Errorf("%s left no trace in the workspace; see `cordon stage list` and `git log`, and resume", m.Name)
	}
	return done, err
}

func (h *Record) moved(name string) (Moved, bool) {
	moves := h.Info().Moves
	if i := slices.IndexFunc(moves, func(m Moved) bool { return m.Name == name }); i >= 0 {
		return moves[i], true
	}
	return Moved{}, false
}

func (h *Record) intend(ctx context.Context, m Move) (*intent, error) {
	if m.Basis != "" && m.Basis != h.Info().Basis {
		return nil, CheckStale.Errorf("%s was checked before you accepted other content, so that check no longer counts; dispatch it again, or review and apply its stage yourself", m.Name)
	}
	in := &intent{Moved: Moved{Name: m.Name, Paths: m.Paths}, Began: time.Now().UnixNano()}
	if m.Stage == "" {
		return in, nil
	}
	info, err := h.target.FindStage(ctx, m.Stage, true)
	if err != nil {
		return nil, err
	}
	held, err := stage.Hold(info, flock.Shared, h.target.Progress())
	if err != nil {
		return nil, err
	}
	defer held.Close()
	if err := held.Scan(ctx); err != nil {
		return nil, err
	} else if m.Saw != "" && m.Saw != held.Content().Sources {
		return nil, CheckStale.Errorf("stage %s has changed since it was checked; see `cordon stage diff %[1]s`, and apply it yourself if it is right", info.ID)
	}
	in.Stage, in.Paths = info.ID, nil
	for _, c := range held.Select(m.How.Exclude, m.How.NoIgnored).Changes {
		if counts(c.Before) || counts(c.After) {
			in.Paths = append(in.Paths, c.Path)
		}
		if counts(c.After) {
			in.Files = append(in.Files, filetree.Entry{Path: c.Path, Mode: c.After.Mode, Sum: c.After.Sum})
			plain(&in.Files[len(in.Files)-1])
		}
	}
	return in, nil
}

// settle observes, and takes into the baseline what the pending Move has done. All else stays drift.
func (h *Record) settle(ctx context.Context) (view, error) {
	now, err := h.observe(ctx)
	if err != nil || h.approved.Pending == nil {
		return now, err
	}
	in, want := *h.approved.Pending, h.approved.Seen
	done := false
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
