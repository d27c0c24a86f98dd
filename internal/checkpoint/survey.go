package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/fileview"
	"cordon/internal/flat"
	"cordon/internal/nolink"
	"cordon/internal/termtext"
	"cordon/runner"
)

// survey lists the workspace, without sums. An entry is Opaque, and not entered, if it may not be read or if apart says so.
func survey(ctx context.Context, files *runner.Files, apart func(*fileview.Entry) bool) (t filetree.Tree, err error) {
	err = files.Walk(ctx, filetree.Top, func(found *fileview.Entry) (bool, error) {
		e := found.Entry
		if e.Opaque = e.Opaque || e.IsSpecial() || apart(found); e.Opaque {
			e.Sum = ""
		}
		if t = append(t, e); len(t) > filetree.MaxEntries {
			return false, filetree.ErrTooLarge
		}
		return !e.Opaque, nil
	})
	return t, err
}

// record reads the workspace into the store, but for what apart leaves out.
func (st Store) record(ctx context.Context, files *runner.Files, apart func(*fileview.Entry) bool) (filetree.Tree, error) {
	now := filetree.Snapshot{Taken: time.Now().UnixNano()}
	listed, err := survey(ctx, files, apart)
	if err != nil {
		return nil, err
	}
	latest, err := flat.ReadFile[filetree.Snapshot](st.path(latestFile), version)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, flat.ErrMalformed) {
		return nil, err
	}
	if _, err := os.Lstat(st.path(objectsDir)); err != nil {
		latest.Tree = nil
	}
	if err := os.MkdirAll(st.path(objectsDir), 0o700); err != nil {
		return nil, err
	}
	objects, err := nolink.Open(st.path(objectsDir))
	if err != nil {
		return nil, err
	}
	defer objects.Close()
	latest.Recall(listed)
	known, complete := st.named(latest.Tree)
	now.Tree, err = filetree.Keep(ctx, files.Place(), objects, listed, known, st.runner.Progress().Of("recording a checkpoint"))
	if now.Tree != nil { // also after a client's timeout, or a large workspace would never be done
		if err = cmp.Or(save(st.path(latestFile), now), err); ctx.Err() != nil {
			known, complete = st.named(append(latest.Tree, now.Tree...))
		}
	}
	if err != nil && complete {
		st.removeOthers(known)
	}
	if durable.IsFull(err) || errors.Is(err, filetree.ErrTooLarge) {
		err = fmt.Errorf("%w%s", err, largest(listed))
	}
	return now.Tree, err
}

// largest names, for an error, the file that is most worth ignoring.
func largest(t filetree.Tree) (words string) {
	var most int64
	for i := range t {
		if e := &t[i]; !e.Opaque && e.Size > most {
			most, words = e.Size, fmt.Sprintf("; the largest file is %s, with %s", termtext.Line(e.Path), humanize.IBytes(uint64(e.Size)))
		}
	}
	return words
}
