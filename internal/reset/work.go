package reset

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"cordon/internal/approvals"
	"cordon/internal/gitstep"
	"cordon/internal/home"
	"cordon/internal/stage"
)

// Work is a change that has not reached its workspace, and exists nowhere else.
type Work struct {
	What string `json:"what"`
	Path string `json:"path"`
}

// Unapplied lists the stages that were not applied, the Git work that was not published, and the approvals whose outcome is open.
func Unapplied(h home.Home) []Work {
	work := []Work{}
	stores, err := stage.Stores(h, func(string) {})
	for _, store := range stores {
		infos, listErr := store.List()
		err = errors.Join(err, listErr)
		for _, info := range infos {
			if info.State != stage.Applied {
				work = append(work, Work{"the " + string(info.State) + " stage " + info.ID + " of " + info.Workspace, filepath.Join(h.Stages(), home.Key(info.Workspace), info.ID)})
			}
		}
	}
	if err != nil {
		work = append(work, Work{"a stage that cannot be read", h.Stages()})
	}
	for _, dir := range children(h.Kept()) {
		if isID(dir) {
			work = append(work, Work{"the kept Git work of the step " + filepath.Base(dir), dir})
		}
	}
	for _, dir := range children(h.Steps()) {
		if abandoned, err := gitstep.FindAbandoned(dir); isID(dir) && (abandoned != nil || err != nil && !errors.Is(err, fs.ErrNotExist)) {
			work = append(work, Work{"the unpublished Git work of the step " + filepath.Base(dir), dir})
		}
	}
	for _, dir := range children(h.Approvals()) {
		all, err := approvals.Store(dir).List()
		for _, a := range all {
			if a.State.Open() {
				work = append(work, Work{"the open approval " + a.ID + " of " + a.Workspace, dir})
			}
		}
		if isKey(dir) && err != nil {
			work = append(work, Work{"an approval that cannot be read", dir})
		}
	}
	return work
}

// children has none for a directory that cannot be read.
func children(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths
}
