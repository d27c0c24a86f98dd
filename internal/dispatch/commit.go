package dispatch

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"cordon/internal/capture"
	"cordon/internal/dispatch/plan"
	"cordon/internal/gitrepo"
	"cordon/internal/journal"
	"cordon/internal/termtext"
	"cordon/runner"
)

//go:embed commit.sh
var commitScript string

// listScript prints the changed files, an empty entry, and the tracked files, whose tag is H unless Git was told to overlook them.
const listScript = `git --no-optional-locks status --porcelain -z --no-renames --untracked-files=all --ignore-submodules=all; printf '\0'; git ls-files -vsz`

func inRepository(r *runner.Runner) (bool, error) {
	s, err := r.Setting()
	if err != nil {
		return false, err
	}
	layout, err := gitrepo.Discover(s.Workspace.Root, s.Home.WorkspaceCache(s.Workspace.Root))
	return err == nil && len(layout.Repos) > 0, err
}

// listing is what Git knows of the workspace's paths.
type listing struct {
	tracked, dirty map[string]bool
	repos          map[string]bool // submodules and nested repositories
}

func (c *coordinator) list(ctx context.Context) (listing, error) {
	var out strings.Builder
	l := listing{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	if err := c.git(ctx, listScript, runner.Step{Stdout: &out}); err != nil {
		return l, fmt.Errorf("list your uncommitted changes: %w", err)
	}
	entries := strings.Split(out.String(), "\x00")
	gap := slices.Index(entries, "")
	for _, entry := range entries[:max(gap, 0)] {
		name, isRepo := strings.CutSuffix(entry[min(len(entry), len("XY ")):], "/")
		l.dirty[name], l.repos[name] = true, isRepo
	}
	for _, entry := range entries[gap+1:] {
		about, name, _ := strings.Cut(entry, "\t")
		for at := name; !l.tracked[at]; at = path.Dir(at) {
			l.tracked[at] = true
		}
		if !strings.HasPrefix(about, "H ") {
			l.dirty[name] = true
		}
		if strings.Contains(about, " 160000 ") {
			l.repos[name] = true
		}
	}
	return l, nil
}

// foreign reports whether a file is another repository's.
func (l listing) foreign(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if l.repos[dir] {
			return true
		}
	}
	return false
}

// noteMixed saves which of the builds' files have uncommitted work of the user's. After the apply, nothing could tell.
func (c *coordinator) noteMixed(ctx context.Context, builds []build) error {
	if is, err := inRepository(c.Runner); !is {
		return err
	}
	l, unknown := c.list(ctx)
	if unknown != nil && c.state.Land == Commit { // an apply alone needs no Git
		return unknown
	}
	var mixed []string
	for _, b := range builds {
		for _, change := range b.Changes {
			untracked := change.Kind != string(runner.Added) && !l.tracked[change.Path] // Git lists none that it has ignored so far
			if unknown != nil || l.dirty[change.Path] || untracked && !l.foreign(change.Path) {
				mixed = append(mixed, change.Path)
			}
		}
	}
	slices.Sort(mixed)
	return c.update(func(s *state) { s.Mixed = slices.Compact(mixed) })
}

func uncommitted(err error) error {
	return NotCommitted.Errorf("the changes are applied, but not committed: %w", err)
}

func (c *coordinator) commit(ctx context.Context, builds []build, paths []string) error {
	l, err := c.list(ctx)
	if err != nil {
		return uncommitted(err)
	} else if foreign := slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return !l.foreign(name) }); len(foreign) > 0 {
		return NotCommitted.Errorf("the changes are applied, but not committed, since a submodule or nested repository holds %s; resume with --apply, and commit by hand", termtext.List(foreign))
	}
	if c.plan.Mode == plan.Pipeline { // its last build has the work of the earlier ones
		var earlier []build
		for _, t := range c.plan.Tasks {
			if t.Writes() && t.ID != builds[0].task.ID {
				earlier = append(earlier, build{c.worker(t.ID), t})
			}
		}
		builds = append(earlier, builds...)
	}
	var messages, trailers []string
	for _, b := range builds {
		subject, _, _ := strings.Cut(b.task.Text, "\n")
		messages = append(messages, cmp.Or(strings.TrimSpace(b.Report.CommitMessage), fmt.Sprintf("%.72s", subject)))
		trailers = append(trailers, "Assisted-by: "+b.task.Model+" via Cordon")
	}
	err = c.git(ctx, commitScript, runner.Step{
		Env: []string{"MESSAGE=" + strings.Join(slices.Compact(messages), "\n\n")}, Stdin: strings.NewReader(strings.Join(paths, "\x00") + "\x00"),
		Trailers: append(trailers, "Cordon-Session: "+c.session, c.record.Trailer(string(Commit))),
	})
	if err != nil {
		return uncommitted(err)
	}
	return nil
}

// git runs a script as a Git step. If it fails, the error has the end of what it said.
func (c *coordinator) git(ctx context.Context, script string, step runner.Step) error {
	output := capture.New(0, 4<<10)
	step.Args, step.Git, step.Dir, step.Session, step.Stderr = []string{"sh", "-ec", script}, true, ".", c.session, output
	if step.Stdout == nil {
		step.Stdout = output
	}
	receipt, err := c.Runner.Run(ctx, step)
	if err == nil && receipt.Outcome != journal.Succeeded {
		said, _ := output.Text()
		silent := string(receipt.Outcome)
		if receipt.Outcome == journal.Failed && receipt.ExitCode != nil {
			silent = fmt.Sprintf("Git or one of your hooks exited with status %d", *receipt.ExitCode)
		}
		err = errors.New(cmp.Or(strings.TrimSpace(said), silent))
	}
	return err
}
