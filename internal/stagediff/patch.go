package stagediff

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"
	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"cordon/internal/filetree"
	"cordon/internal/gitindex"
	"cordon/internal/stage"
)

// Patch writes the listed changes in Git's format. It returns the paths of those that the format cannot hold.
func (r *Report) Patch(w io.Writer) (left []string, err error) {
	for _, g := range r.Nested {
		left = append(left, g.Path)
	}
	for _, item := range r.Changes {
		c := item.change
		if stage.InGit(item.Path) || stage.InGit(item.From) {
			left = append(left, item.Path)
			continue
		}
		sides := []filetree.Change{c}
		if item.Kind == Replaced {
			sides = []filetree.Change{{Path: c.Path, Before: c.Before}, {Path: c.Path, After: c.After}}
		}
		written := false
		for _, side := range sides {
			if side.Before.IsDir() || side.After.IsDir() || item.Kind == Modified && gitMode(c.Before) == gitMode(c.After) && c.Before.Sum == c.After.Sum {
				continue
			}
			file, err := r.patchOf(side, item.Binary)
			if err != nil {
				return left, fmt.Errorf("put %s in the patch: %w", item.Path, err)
			}
			if _, err := io.WriteString(w, file.String()); err != nil {
				return left, err
			}
			written = true
		}
		if !written {
			left = append(left, item.Path)
		}
	}
	return left, nil
}

func gitMode(e *filetree.Entry) os.FileMode {
	switch {
	case e == nil:
		return 0
	case e.IsLink():
		return 0o120000
	case e.Perm()&0o100 != 0:
		return 0o100755
	}
	return 0o100644
}

func (r *Report) patchOf(c filetree.Change, binary bool) (*gitdiff.File, error) {
	f := &gitdiff.File{IsNew: c.Before == nil, IsDelete: c.After == nil, OldMode: gitMode(c.Before), NewMode: gitMode(c.After)}
	if c.Before != nil {
		f.OldName = c.Before.Path
	}
	if c.After != nil {
		f.NewName = c.After.Path
	}
	if f.OldMode == f.NewMode {
		f.NewMode = 0
	}
	if !f.IsNew && !f.IsDelete && c.Before.Sum == c.After.Sum {
		if f.IsRename = f.OldName != f.NewName; f.IsRename {
			f.Score = 100
		}
		return f, nil
	}
	before, after, err := r.contents(c)
	if err != nil {
		return nil, err
	}
	f.OldOIDPrefix, f.NewOIDPrefix = r.objectName(c.Before, before), r.objectName(c.After, after)
	// As a binary patch, a terminal's escapes are harmless wherever the patch is shown.
	if f.IsBinary = binary || hasEscapes(before) || hasEscapes(after); f.IsBinary {
		f.BinaryFragment, f.ReverseBinaryFragment = literal(after), literal(before)
		return f, nil
	}
	f.TextFragments, err = hunks(before, after)
	return f, err
}

func hasEscapes(data []byte) bool {
	return bytes.ContainsFunc(data, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r\f", r) }) ||
		bytes.Count(data, []byte("\r")) != bytes.Count(data, []byte("\r\n"))
}

func (r *Report) objectName(e *filetree.Entry, data []byte) string {
	size := cmp.Or(r.hashSize, sha1.Size)
	if e == nil {
		return strings.Repeat("00", size)
	}
	h := gitindex.NewHash(size)
	fmt.Fprintf(h, "blob %d\x00", len(data))
	h.Write(data)
	return hex.EncodeToString(h.Sum(nil))
}

func literal(data []byte) *gitdiff.BinaryFragment {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write(data) // a buffer takes everything
	_ = w.Close()
	return &gitdiff.BinaryFragment{Method: gitdiff.BinaryPatchLiteral, Size: int64(len(data)), RawData: packed.Bytes()}
}

func hunks(before, after []byte) (fragments []*gitdiff.TextFragment, err error) {
	old := string(before)
	diff, err := udiff.ToUnifiedDiff("", "", old, udiff.Lines(old, string(after)), udiff.DefaultContextLines)
	var grown int64
	for _, h := range diff.Hunks {
		f := &gitdiff.TextFragment{OldPosition: int64(h.FromLine), NewPosition: int64(h.FromLine) + grown}
		for _, line := range h.Lines {
			op := gitdiff.OpContext
			switch line.Kind {
			case udiff.Delete:
				op, f.OldLines = gitdiff.OpDelete, f.OldLines+1
			case udiff.Insert:
				op, f.NewLines = gitdiff.OpAdd, f.NewLines+1
			default:
				f.OldLines, f.NewLines = f.OldLines+1, f.NewLines+1
			}
			f.Lines = append(f.Lines, gitdiff.Line{Op: op, Line: line.Content})
		}
		if f.OldLines == 0 { // an empty range is named by the line before it
			f.OldPosition--
		}
		if f.NewLines == 0 {
			f.NewPosition--
		}
		fragments, grown = append(fragments, f), grown+f.NewLines-f.OldLines
	}
	return fragments, err
}
