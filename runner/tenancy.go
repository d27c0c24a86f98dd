package runner

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"cordon/internal/hold"
	"cordon/policy"
	"cordon/sandbox"
)

// tenancy is one open sandbox of a SharedBox.
type tenancy struct {
	opener      *Box // it holds the image, the dependencies and the stage
	arrangement arrangement
	sources     map[string]os.FileInfo // what its mounts show, by path
	patrol      *time.Timer

	users   int
	starts  int
	resting bool // no process has run since the guard's areas were found unchanged
}

func newTenancy(opener *Box, a arrangement) *tenancy {
	t := &tenancy{opener: opener, arrangement: a, sources: map[string]os.FileInfo{}}
	for _, m := range slices.Concat(a.own, a.mounts) {
		if m.Kind == sandbox.Bind {
			t.sources[m.Source], _ = os.Stat(m.Source) // a missing one is the same as none
		}
	}
	return t
}

// moved reports whether a mount's source is no longer at its path. The box would go on showing the old one.
func (t *tenancy) moved(source string) bool {
	now, _ := os.Stat(source)
	return !os.SameFile(t.sources[source], now)
}

// unfit says why the box can take no more commands, if it cannot.
func (t *tenancy) unfit() (busy bool, err error) {
	for source := range t.sources {
		if t.moved(source) {
			return false, errors.New(source + " was moved or removed")
		}
	}
	return t.opener.box.Busy()
}

func (a arrangement) same(b arrangement) bool {
	return reflect.DeepEqual(a.own, b.own) && reflect.DeepEqual(a.protection, b.protection)
}

// sameVenue leaves out what each command gets anew. An image that Cordon has just pinned is no change, though policy's digest shows one.
func (b *Box) sameVenue(other *Box) bool {
	venue := func(b *Box) policy.Execution {
		e := b.Policy.Execution
		if e.Timeout, e.PassEnv = 0, nil; b.image != nil {
			e.Image = b.image.Digest
		}
		return e
	}
	return reflect.DeepEqual(venue(b), venue(other))
}

func (t *tenancy) rest() {
	t.resting = true
	t.opener.box.Rest()
}

// undo sets aside what the box's processes, which are gone, left in protected places.
// An empty place that one of the Git steps has yet to look at is left to it, since it may have checked a file out there.
func (t *tenancy) undo(gitSteps []*Box, known *heldNames) ([]hold.Held, error) {
	plan := t.opener.plan
	if plan == nil || t.resting || plan.ReadOnly {
		return nil, nil
	}
	if t.moved(plan.Guard.Root) {
		return nil, errors.New("it was moved or removed while a process ran in it")
	}
	root, err := hold.Open(plan.Guard.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	areas, matchErr := plan.Areas()
	for _, git := range gitSteps {
		areas = slices.DeleteFunc(areas, func(own sandbox.Area) bool {
			return slices.ContainsFunc(git.plan.Guard.Areas, func(a sandbox.Area) bool {
				return a.Path == own.Path && a.Kind == own.Kind && len(a.Files)+len(a.Mounted)+len(own.Files) == 0
			})
		})
	}
	changes, findErr := known.changes(root, areas)
	held, err := known.revert(root, changes)
	return held, errors.Join(matchErr, findErr, err)
}

// heldNames remembers what has been set aside and reported, since several boxes watch the same places and each would rename it again.
// The suffix alone proves nothing: a step can choose such a name.
type heldNames struct{ sync.Map }

func (h *heldNames) changes(root *os.Root, areas []sandbox.Area) ([]hold.Change, error) {
	changes, err := hold.Changes(root, areas)
	return slices.DeleteFunc(changes, func(c hold.Change) bool {
		if _, known := h.Load(c.Path); !known || c.Before != nil {
			return false
		}
		info, err := root.Lstat(c.Path)
		return err == nil && info.Mode().IsRegular() // a link may have taken its place
	}), err
}

func (h *heldNames) revert(root *os.Root, changes []hold.Change) ([]hold.Held, error) {
	held, err := hold.Revert(root, changes)
	for _, one := range held {
		h.Store(one.As, nil)
	}
	return held, err
}
