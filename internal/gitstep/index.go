package gitstep

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"os"

	"cordon/internal/gitindex"
	"cordon/internal/hold"
	"cordon/internal/rootfile"
)

func (p *proposal) proposeIndex(inside gitindex.Owner) (err error) {
	name := p.Own + "index"
	now, found := p.after[name]
	if p.reindexed = found && !bytes.Equal(now.data, p.given[name].data); !p.reindexed {
		p.entries = p.index
		return nil
	}
	if p.entries, err = gitindex.Parse(now.data, p.HashSize); err != nil {
		return fmt.Errorf("read the step's index: %w", err)
	}
	root, err := p.openFiles()
	if err != nil {
		return err
	}
	defer root.Close()
	before := make(map[string]gitindex.Entry, len(p.index))
	for _, e := range p.index {
		before[e.Path] = e
	}
	// Flags and cached file times make Git skip a file, so a step could hide an edit from `git diff` with them.
	for i := range p.entries {
		e, old := &p.entries[i], before[p.entries[i].Path]
		if e.Reown(inside, p.owner); withinAny(p.hidden, e.Path) {
			e.SetSkipped(old.Skipped())
		}
		if *e == old {
			continue
		}
		if e.Skipped() && !old.Skipped() || e.Assumed() && !old.Assumed() {
			if _, err := root.Lstat(e.Path); err == nil || p.isStaged() && exists(p.WorkTree+"/"+e.Path) { // a sparse checkout skips only what is absent
				e.SetSkipped(old.Skipped())
				e.SetAssumed(old.Assumed())
				p.dropped = append(p.dropped, "the index's flag to ignore "+e.Path)
			}
		}
		if mode := e.Mode(); mode != gitindex.ModeGitlink && mode != gitindex.ModeDir && !p.isStaged() && p.blobID(root, e.Path, hold.MaxFileSize) != e.ID() {
			e.ForgetFile()
		}
	}
	if p.isStaged() {
		p.keepHostCache(before)
	}
	return nil
}

// exists is true unless the path is known to be absent.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !rootfile.Absent(err)
}

// blobID is the name that the file's bytes, or the link's target, have as an object, or "".
func (r *repo) blobID(root *os.Root, name string, limit int64) string {
	h := gitindex.NewHash(r.HashSize)
	if target, err := root.Readlink(name); err == nil {
		fmt.Fprintf(h, "blob %d\x00%s", len(target), target)
		return hex.EncodeToString(h.Sum(nil))
	}
	f, err := rootfile.Open(root, name)
	if err != nil {
		return ""
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.Size() > limit { // Git will look at a large one itself
		return ""
	}
	fmt.Fprintf(h, "blob %d\x00", info.Size())
	if _, err := io.CopyN(h, f, info.Size()); err != nil {
		return ""
	}
	return hex.EncodeToString(h.Sum(nil))
}
