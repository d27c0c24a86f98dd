// Package backup copies what cannot be made again out of Cordon's home, and restores it to a new one.
//
// A backup is a directory. Its manifest is written last, lists every file with its hash, and is signed by the
// home's key. It is not encrypted. Anyone can make a key, so a backup is authentic only if its key is the expected one.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/conversation"
	"cordon/internal/evidence"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/memory"
)

// What a backup's directory holds.
const (
	manifestFile = "manifest.jsonl"
	dataDir      = "data"    // laid out as a home is
	damagedDir   = "damaged" // likewise, and never restored
)

// Options are for every operation. Only Create needs a Home.
type Options struct {
	Home       home.Home
	Workspaces []string // canonical paths that steps can see
	// Key is the fingerprint that must have signed the backup, or for Create the journal.
	Key      string
	Progress func(stage string, done, total int64)
	Witness  func(journal.Event) // gets what a restore added to the journal
}

func (o Options) progress(stage string, done, total int64) {
	if o.Progress != nil {
		o.Progress(stage, done, total)
	}
}

// Summary describes a backup.
type Summary struct {
	Path    string    `json:"path"`
	Created time.Time `json:"created"`
	Cordon  string    `json:"cordon_version"`
	Files   int64     `json:"files"`
	Bytes   int64     `json:"bytes"`
	Digest  string    `json:"manifest_sha256"`
	Key     string    `json:"key,omitempty"` // the fingerprint of the manifest's signer, or else of the journal's
	Signed  bool      `json:"signed"`
	Contents
	Damaged []Damage `json:"damaged"`
}

// Contents counts what can be restored.
type Contents struct {
	Memory        int64 `json:"memory"` // 0 or 1, as Journal is
	Journal       int64 `json:"journal"`
	Operations    int64 `json:"operations"`
	Conversations int64 `json:"conversations"`
	Evidence      int64 `json:"evidence"`
	Artifacts     int64 `json:"artifacts"`
	Feedback      int64 `json:"feedback"`
}

// Damage is something that was in the home, and cannot be restored.
type Damage struct {
	Item   string `json:"item"`
	Reason string `json:"reason"`
}

// kind is one of the things that a backup holds.
type kind struct {
	name  string
	top   string   // its place in the home
	depth int      // of each item below that
	files []string // patterns for what an item holds; nil if it is a file
	count func(*Contents) *int64
	copy  func(c *creation, from, to string) error
	check func(ctx context.Context, path string) error // nil for plain text, and for the journal
}

// kinds is the allowlist. What is cited comes after what cites it, so that a backup beside live writers has both.
func kinds() []kind {
	var h home.Home
	return []kind{
		{"memory", h.Memory(), 0, nil, func(c *Contents) *int64 { return &c.Memory }, (*creation).copyDatabase, memory.Check},
		{
			"conversations", h.Sessions(), 2, []string{conversation.HeadFile, conversation.TranscriptFile},
			func(c *Contents) *int64 { return &c.Conversations }, (*creation).copyConversation,
			func(_ context.Context, dir string) error { return conversation.Check(dir) },
		},
		{"artifacts", h.Artifacts(), 2, nil, func(c *Contents) *int64 { return &c.Artifacts }, (*creation).copyPlain, nil},
		{"feedback", h.Feedback(), 1, nil, func(c *Contents) *int64 { return &c.Feedback }, (*creation).copyPlain, nil},
		{"evidence", h.Evidence(), 1, []string{"*"}, func(c *Contents) *int64 { return &c.Evidence }, (*creation).copyBundle, checkBundle},
		{"the journal", h.Journal(), 0, nil, func(c *Contents) *int64 { return &c.Journal }, (*creation).copyJournal, nil},
	}
}

func (k kind) isJournal() bool { return k.top == home.Home{}.Journal() }

func checkBundle(_ context.Context, dir string) error {
	report, _, err := evidence.Open(dir)
	if err == nil && report.ID != filepath.Base(dir) {
		return fmt.Errorf("it is a copy of %s", report.ID)
	}
	return err
}

// allowed reports whether a manifest may list name.
func allowed(name string) bool {
	place, rest, _ := strings.Cut(name, "/")
	if !fs.ValidPath(name) || strings.ContainsRune(name, 0) || strings.Contains(name, "/.") || place != dataDir && place != damagedDir {
		return false
	}
	return slices.ContainsFunc(kinds(), func(k kind) bool {
		item := k.top + strings.Repeat("/*", k.depth)
		var patterns []string
		for _, file := range k.files {
			patterns = append(patterns, item+"/"+file)
		}
		if k.files == nil {
			patterns = []string{item}
		}
		if k.depth == 0 && place == damagedDir {
			patterns = append(patterns, item+logSuffix)
		}
		return slices.ContainsFunc(patterns, func(pattern string) bool { ok, _ := path.Match(pattern, rest); return ok })
	})
}

// failed is err for the user. A cancellation stays recognisable.
func failed(ctx context.Context, what string, err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, ctx.Err()) {
		return ctx.Err()
	}
	return fmt.Errorf("%s: %w", what, explain(err))
}
