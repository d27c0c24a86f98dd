// Package skills finds SKILL.md packages in a local catalog, and keeps the installed ones pinned by hash.
//
// A Package is read once, into memory, so what the user reviews is what is installed, and what is
// checked against a pin is what a model gets. Nothing in a package is executed here, and none of it grants anything.
package skills

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cordon/internal/filetree"
	"cordon/internal/reason"
	"cordon/internal/shield"
)

// The reasons for a refusal.
const (
	Malformed    reason.Code = "skill_malformed"
	BadName      reason.Code = "skill_name_invalid"
	UnsafeFile   reason.Code = "skill_unsafe_file"
	TooLarge     reason.Code = "skill_too_large"
	BadCatalog   reason.Code = "skill_catalog_unusable"
	NotFound     reason.Code = "skill_not_found"
	Ambiguous    reason.Code = "skill_ambiguous"
	HashMismatch reason.Code = "skill_hash_mismatch"
	Unconfirmed  reason.Code = "skill_unconfirmed"
	Blocked      reason.Code = "skill_blocked"
	NotInstalled reason.Code = "skill_not_installed"
	Changed      reason.Code = "skill_changed"
	NewerFormat  reason.Code = "skill_format_newer"
	Disabled     reason.Code = "skill_disabled"
)

// Main is the file that makes a directory a package.
const Main = "SKILL.md"

const (
	maxEntries = 1000
	maxFile    = shield.MaxBytes // so that Shield sees every byte
	maxTotal   = 32 << 20
)

// File is one file of a Package.
type File struct {
	Path       string           `json:"path"`
	Bytes      int              `json:"bytes"`
	Executable bool             `json:"executable"`
	Data       []byte           `json:"-"`
	Findings   []shield.Finding `json:"findings,omitempty"` // after Scan
}

// Text is the file's content, however an editor saved it. The space around it stays, since a template or a patch needs that.
func (f File) Text() (string, error) {
	data, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), f.Data)
	if err != nil || !utf8.Valid(data) || slices.Contains(data, 0) {
		return "", errors.New("it is not UTF-8 text; save it as that")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}

// Package is a whole skill.
type Package struct {
	Header
	Hash  string `json:"hash"` // of the files' paths, contents and executable bits
	Files []File `json:"files"`
}

// File finds one by its path from the package's top.
func (p *Package) File(name string) (File, error) {
	if i := slices.IndexFunc(p.Files, func(f File) bool { return f.Path == path.Clean(name) }); i >= 0 {
		return p.Files[i], nil
	}
	return File{}, NotFound.Errorf("%s has no file %.200q; give a path from the skill's top, such as %s", p.Name, name, Main)
}

// Scan has Shield review each file, and counts the findings.
func (p *Package) Scan(progress filetree.Progress) (count int) {
	var done, total int64
	for _, f := range p.Files {
		total += int64(f.Bytes)
	}
	for i := range p.Files {
		f := &p.Files[i]
		text := string(f.Data)
		if !utf8.ValidString(text) {
			if wide, err := f.Text(); err == nil {
				text = wide
			}
		}
		f.Findings = shield.Review(text)
		count, done = count+len(f.Findings), done+int64(f.Bytes)
		progress(done, total)
	}
	return count
}

// read takes in the package at dir, which must be called name.
func read(ctx context.Context, walk walker, dir, name string) (*Package, error) {
	p, entries, total := &Package{}, 0, 0
	var tree filetree.Tree
	err := walk(ctx, dir, func(e entry) (bool, error) {
		switch entries++; {
		case path.Base(e.path) == ".git":
			return false, nil
		case entries > maxEntries:
			return false, TooLarge.Errorf("%s has more than %d files and directories; leave some out", dir, maxEntries)
		case !utf8.ValidString(e.path) || strings.ContainsFunc(e.path, unicode.IsControl):
			return false, UnsafeFile.Errorf("the name %q in %s is not plain UTF-8; rename it", e.path, dir)
		case e.kind == directory:
			return true, nil
		}
		data, err := e.content(dir)
		if total += len(data); total > maxTotal {
			return false, TooLarge.Errorf("%s is larger than %d MiB; leave some files out", dir, maxTotal>>20)
		}
		f, sum := File{Path: e.path, Bytes: len(data), Executable: e.executable, Data: data}, sha256.Sum256(data)
		p.Files, tree = append(p.Files, f), append(tree, filetree.Entry{Path: f.Path, Mode: unix.S_IFREG | uint32(f.Perm()), Sum: string(sum[:])})
		return false, err
	})
	if err != nil {
		return nil, err
	}
	p.Hash = tree.Digest(func(*filetree.Entry) bool { return true })
	main, err := p.File(Main)
	if err != nil {
		return nil, Malformed.Errorf("%s has no %s; add one", dir, Main)
	}
	if p.Header, err = parse(main, path.Join(dir, Main), name); err != nil {
		return nil, err
	}
	return p, nil
}

// Perm is the mode of its copies.
func (f File) Perm() fs.FileMode {
	if f.Executable {
		return 0o700
	}
	return 0o600
}
