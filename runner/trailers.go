package runner

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/gitstep"
	"cordon/internal/termtext"
	"cordon/sandbox"
)

// A hook sees every way to make a commit, which rewriting a command line would not.
//
//go:embed trailers.sh
var trailerHook string

const hooksDir = "/run/cordon/hooks"

// hookNames are those that Git runs without a network. Each must be passed on, since one directory holds them all.
const hookNames = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
	pre-rebase post-checkout post-merge pre-push post-rewrite pre-auto-gc reference-transaction post-index-change
	pre-receive update post-receive post-update`

// trailerHooks writes the hooks that add the step's trailers, if it has any, and returns their mount.
func (b *Box) trailerHooks(scratch string) ([]sandbox.Mount, error) {
	if len(b.trailers) == 0 || b.access <= gitstep.Reads || b.readOnly {
		return nil, nil
	}
	var lines strings.Builder
	for _, trailer := range b.trailers {
		lines.WriteString(termtext.Line(trailer) + "\n")
	}
	dir := filepath.Join(scratch, "hooks")
	errs := []error{
		os.Mkdir(dir, 0o700), os.WriteFile(dir+"/hook", []byte(trailerHook), 0o700),
		os.WriteFile(dir+"/trailers", []byte(lines.String()), 0o600), os.WriteFile(dir+"/workspace", []byte(b.Workspace.Root), 0o600),
	}
	for name := range strings.FieldsSeq(hookNames) {
		errs = append(errs, os.Symlink("hook", filepath.Join(dir, name)))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("prepare the commits' trailers: %w", durable.Explain(err))
	}
	if b.hooks = hooksDir; b.onHost() {
		b.hooks = dir
	}
	return []sandbox.Mount{{Kind: sandbox.Bind, Source: dir, Target: hooksDir, ReadOnly: true}}, nil
}
