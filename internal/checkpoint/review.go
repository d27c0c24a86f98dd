package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"cordon/internal/filetree"
	"cordon/internal/flat"
	"cordon/internal/nolink"
	"cordon/internal/stagediff"
	"cordon/runner"
)

// Review is a checkpoint with its run's changes. Until the caller closes it, nobody else uses the store.
type Review struct {
	Info
	store   Store
	turn    *os.File
	files   *runner.Files
	objects nolink.Dir
	delta   delta
}

// Purpose is what a checkpoint is opened for. It decides which one is taken if none is named.
type Purpose string

// The purposes.
const (
	ToShow Purpose = "show"
	ToUndo Purpose = "undo"
	ToRedo Purpose = "redo"
)

// Open opens the checkpoint whose id starts with prefix, or for "" the newest that suits the purpose.
func (st Store) Open(ctx context.Context, prefix string, purpose Purpose) (_ *Review, err error) {
	v := &Review{store: st}
	if v.turn, err = st.lock(ctx); err != nil {
		return nil, err
	}
	if v.files, err = st.runner.FilesToRead(ctx, ""); err != nil {
		return nil, errors.Join(err, v.turn.Close())
	}
	states := map[Purpose][]State{ToShow: {Running, CutOff, Finished, Undone}, ToUndo: {Running, CutOff, Finished}, ToRedo: {Undone}}
	if v.Info, err = st.find(prefix, string(purpose), states[purpose]...); err == nil {
		err = v.read(ctx)
	}
	if err == nil {
		v.objects, err = nolink.Open(st.path(objectsDir))
	}
	if err != nil {
		v.files.Close()
		return nil, errors.Join(err, v.turn.Close())
	}
	return v, nil
}

func (v *Review) read(ctx context.Context) (err error) {
	switch v.State {
	case Running:
		v.delta, err = v.store.soFar(ctx, v.files, v.Info)
		return err
	case CutOff:
		if kept, err := v.store.finish(ctx, v.files, v.Info); err != nil {
			return explain("read the changes of checkpoint "+v.ID, err)
		} else if v.State = Finished; !kept {
			return fmt.Errorf("the run of checkpoint %s was cut off before it changed anything, so that checkpoint is dropped; see `cordon checkpoint list`", v.ID)
		}
	}
	v.delta, err = flat.ReadFile[delta](v.path(changesFile), version)
	return err
}

// Unlock lets runs go on while a report is being read. One may then prune the contents that it shows.
func (v *Review) Unlock() { _ = v.turn.Close() }

// Close lets go of the store.
func (v *Review) Close() {
	v.objects.Close()
	v.files.Close()
	v.Unlock()
}

// Report lists what the run changed.
func (v *Review) Report() *stagediff.Report {
	hashSize := 0
	if repos := v.files.Git.Repos; len(repos) > 0 {
		hashSize = repos[0].HashSize
	}
	return stagediff.Of(filetree.Changes(v.delta.Before, v.delta.After), v, hashSize)
}

// Before returns the content of an entry.
func (v *Review) Before(e *filetree.Entry) ([]byte, error) {
	if e.IsFile() {
		e = filetree.Kept(e)
	}
	data, err := filetree.Place{Dir: v.objects, Name: filetree.Top}.Read(e)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, filetree.ErrChanged) {
		err = errors.New("the checkpoint's copy is damaged")
	}
	return data, err
}

// After is Before, since both sides are kept alike.
func (v *Review) After(e *filetree.Entry) ([]byte, error) { return v.Before(e) }

// Apart lists what came or went during the run, and is ignored, hidden or unreadable. An undo leaves it as it is.
func (v *Review) Apart() []string { return append([]string{}, v.delta.Apart...) }

// HeadNow is what the repository has checked out now.
func (v *Review) HeadNow() (now Head) {
	now.Ref, now.Commit = v.files.Git.Head()
	return now
}
