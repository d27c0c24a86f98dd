package energy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"cordon/hlmbridge"
	"cordon/internal/fileview"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/runner"
)

// source is a checkpoint of the workspace, with its active revision. The caller closes it.
type source struct {
	*fileview.File
	turn    *hlmbridge.Turn
	subject string
	active  *hlmbridge.Proposal // nil for the original
	base    string              // without an active revision, it is known once the file is copied
}

// open opens a checkpoint as a step would find it, by its path from the top of the workspace or an absolute one.
func (w Workbench) open(ctx context.Context, name string) (*fileview.File, error) {
	files, err := w.Runner.FilesToRead(ctx, "")
	if err != nil {
		return nil, err
	}
	defer files.Close()
	file, err := files.Open(name)
	if err == nil {
		return file, nil
	}
	root, absolute := w.Setting.Workspace.Root, name
	if !filepath.IsAbs(name) {
		absolute = root + "/" + name
	}
	if resolved, _, lost := linkpath.Resolve(absolute); lost == nil && !linkpath.Within(root, resolved) {
		return nil, runner.Refuse(fmt.Errorf("refused: the checkpoint %s leads outside the workspace; copy it into %s", name, root))
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the checkpoint %s does not exist; name a file in the workspace, or put it back", name)
	}
	return nil, fmt.Errorf("open the checkpoint: %w", err)
}

func (w Workbench) source(ctx context.Context, turn *hlmbridge.Turn, name string) (*source, error) {
	status, err := w.Status()
	if err != nil {
		return nil, err
	}
	file, err := w.open(ctx, name)
	if err != nil {
		return nil, err
	}
	s := &source{File: file, turn: turn, subject: asStored(w.Setting.Workspace.Root, file.Path)}
	if !utf8.ValidString(s.subject) { // JSON would store another name
		err = fmt.Errorf("the checkpoint's path, %q, is not UTF-8; rename it", s.subject)
	} else if i := slices.IndexFunc(status.Active, func(r hlmbridge.Revision) bool { return r.Subject == s.subject }); i >= 0 {
		if s.active, err = w.Find(status.Active[i].ID); err == nil {
			s.base = s.active.Base
		}
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return s, nil
}

// asStored spells a path as its directories do, for a file system that ignores case or accents' form, as macOS's does.
func asStored(root, path string) string {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		entries, _ := os.ReadDir(filepath.Join(root, filepath.Join(parts[:i]...))) // one that cannot be listed keeps the spelling
		for _, entry := range entries {
			if entry.Name() == part {
				parts[i] = part
				break
			} else if strings.EqualFold(norm.NFC.String(entry.Name()), norm.NFC.String(part)) {
				parts[i] = entry.Name()
			}
		}
	}
	return strings.Join(parts, "/")
}

// parent is the id of the active revision, or "".
func (s *source) parent() string {
	if s.active == nil {
		return ""
	}
	return s.active.ID
}

// Verify checks that the file is still the one whose edits are active.
func (s *source) Verify(ctx context.Context) error {
	if s.active == nil {
		return nil
	}
	sum, err := hlmbridge.Fingerprint(ctx, io.Discard, s.Reader(), nil)
	if err == nil {
		_, err = s.turn.Active(s.subject, sum)
	}
	return err
}

// unchanged tells a copy from a mixture of two saves, such as a training run leaves that still writes the file.
func (s *source) unchanged(ctx context.Context) error {
	now, err := Workbench{s.turn.Bench}.open(ctx, s.subject)
	if err != nil {
		return err
	}
	defer now.Close()
	if now.Stamp != s.Stamp || now.Size != s.Size {
		return fmt.Errorf("the checkpoint %s changed while it was copied; try again when nothing writes it", s.subject)
	}
	return nil
}

// snapshot copies the active revision into the draft as its baseline, and returns the digest of what it copied.
func (s *source) snapshot(ctx context.Context, draft *hlmbridge.Draft) (sum string, err error) {
	if s.active == nil {
		_, s.base, err = draft.Add(ctx, baselineFile, s.Reader(), s.Size)
		if err == nil {
			err = s.unchanged(ctx)
		}
		return s.base, err
	}
	file, err := rootfile.OpenPath(s.active.Path(candidateFile))
	if err == nil {
		defer file.Close()
		_, sum, err = draft.Add(ctx, baselineFile, file, s.Size)
	}
	if err == nil && sum == s.active.Files[candidateFile] {
		return sum, nil
	} else if altered := s.active.File(candidateFile).Verify(ctx); altered != nil {
		return "", altered
	} else if err == nil {
		err = fmt.Errorf("the active revision of %s changed while it was copied; try again", s.subject)
	}
	return "", err
}
