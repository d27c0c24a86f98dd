package gitstep

import (
	stdcontext "context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"cordon/internal/capture"
	"cordon/internal/durable"
	"cordon/internal/gitconfig"
	"cordon/internal/gitrepo"
	"cordon/internal/linkpath"
	"cordon/sandbox"
)

//go:embed view.sh
var viewScript string

const viewMount = "/run/cordon/git/view"

// ErrNoHistory means that a View was made, but has no commits.
var ErrNoHistory = errors.New("this role's Git has no history")

// View is a repository for a role that may read only some roots. It has their recent history under other commit ids, and nothing else.
type View struct {
	Layout        *gitrepo.Layout
	Files         string   // the host directory that stands for the workspace
	Roots, Hidden []string // from the top of the workspace
}

// Make writes the view to dir, unless it is there. whole are the read-only mounts of all the workspace, in which Git exports it.
func (v View) Make(ctx stdcontext.Context, host Host, whole []sandbox.Mount, dir string) error {
	if _, err := os.Lstat(dir); err == nil {
		return nil
	} else if err := v.start(dir); err != nil || len(v.Roots) == 0 {
		return err
	}
	err := v.export(ctx, host, whole, dir)
	if err == nil {
		return nil
	} else if removeErr := durable.RemoveAll(dir); removeErr != nil || ctx.Err() != nil {
		return errors.Join(removeErr, ctx.Err())
	} else if err := v.start(dir); err != nil {
		return err
	}
	return fmt.Errorf("%w, since that of its read roots could not be set apart: %w", ErrNoHistory, err)
}

// start writes an empty repository, which ignores all outside the roots.
func (v View) start(dir string) error {
	repo := v.Layout.Repos[0]
	config := slices.DeleteFunc(slices.Clone(repo.Config), func(e gitconfig.Entry) bool {
		return !oneOf(e.Key(), "core.filemode core.autocrlf core.eol core.symlinks core.ignorecase")
	})
	config = append(config, gitconfig.Entry{Section: "core", Name: "repositoryformatversion", Value: "1"},
		gitconfig.Entry{Section: "diff", Name: "ignoresubmodules", Value: "all"})
	if repo.HashSize == sha256.Size {
		config = append(config, gitconfig.Entry{Section: "extensions", Name: "objectformat", Value: "sha256"})
	}
	beside, within, hidden := "/*\n", "", ""
	for _, root := range v.Roots {
		for name := root; name != "."; name = path.Dir(name) {
			if within += "!/" + escapeIgnore(name) + "\n"; name != root {
				beside += "/" + escapeIgnore(name) + "/*\n"
			}
		}
	}
	for _, name := range v.Hidden {
		hidden += "/" + escapeIgnore(name) + "\n"
	}
	return durable.Explain(tree{
		"HEAD": {data: []byte("ref: refs/heads/none\n")}, "config": {data: gitconfig.Encode(config)}, "info/exclude": {data: []byte(beside + within + hidden)},
	}.write(dir, "refs/heads", "refs/tags", "objects/pack"))
}

func (v View) export(ctx stdcontext.Context, host Host, whole []sandbox.Mount, dir string) error {
	box, err := host.Open(append(slices.Clip(whole), sandbox.Mount{Kind: sandbox.Bind, Source: dir, Target: viewMount}))
	if err != nil {
		return err
	}
	defer box.Close()
	defer stdcontext.AfterFunc(ctx, func() { _ = box.Close() })()
	args := []string{"sh", "-ec", viewScript, "sh", viewMount}
	for _, root := range v.Roots {
		args = append(args, ":(literal)"+root)
	}
	for _, name := range v.Hidden {
		args = append(args, ":(literal,exclude)"+name)
	}
	// What Git says may name any file, so it is not passed on.
	said := capture.New(0, 0)
	p, err := box.Start(sandbox.Command{
		Args: args, Dir: v.Layout.Root, Timeout: inspectorTimeout, Env: append([]string{"GIT_CONFIG_NOSYSTEM=1"}, host.Env...), Stdout: said, Stderr: said,
	})
	if err != nil {
		return err
	}
	result, err := p.Wait()
	if err == nil && (result.Cause != sandbox.Exited || result.Status != 0) {
		err = fmt.Errorf("git fast-export ended with status %d; the image needs sh and Git, and the repository all its objects", result.Status)
	}
	return err
}

// Replace returns the mounts with the view in dir, and without any other Git directory.
func (v View) Replace(whole []sandbox.Mount, dir string) []sandbox.Mount {
	root := v.Layout.Root
	dotGit := sandbox.Mount{Kind: sandbox.Content, Target: root + "/.git", Data: []byte("gitdir: " + viewMount + "\n"), ReadOnly: true, Watched: true}
	covers := []sandbox.Mount{dotGit, {Kind: sandbox.Bind, Source: dir, Target: viewMount, ReadOnly: true}}
	if info, err := os.Lstat(v.Files + "/.git"); err == nil && info.IsDir() {
		covers = []sandbox.Mount{{Kind: sandbox.Bind, Source: dir, Target: dotGit.Target, ReadOnly: true, Watched: true}}
	}
	covered := func(place string) bool {
		return !linkpath.Within(root, place) || slices.ContainsFunc(covers, func(m sandbox.Mount) bool { return linkpath.Within(m.Target, place) })
	}
	for _, repo := range v.Layout.Repos {
		if !covered(repo.Common) {
			covers = append(covers, sandbox.Mount{Kind: sandbox.EmptyDir, Target: repo.Common, ReadOnly: true, Watched: true})
		}
	}
	return append(slices.DeleteFunc(slices.Clone(whole), func(m sandbox.Mount) bool { return covered(m.Target) }), covers...)
}

// escapeIgnore returns the pattern that matches a name.
func escapeIgnore(name string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?").Replace(name)
}
