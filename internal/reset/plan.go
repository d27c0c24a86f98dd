package reset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"cordon/internal/home"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/policy"
)

// Options say what to reset.
type Options struct {
	Home     home.Home
	Managed  *policy.Policy // the managed layer alone
	Only     []string       // of Names; all if it is empty
	Keep     []string
	Notify   func(notice string)
	Progress func(stage string, done, total int64)
	// SweepTrial removes a dead trial's files, which may have owners that only a user namespace can act for.
	SweepTrial func(ctx context.Context, scratch string) error
}

// Plan is what a reset deletes.
type Plan struct {
	Parts []Part   `json:"parts"`
	Kept  []Kept   `json:"kept"`
	Notes []string `json:"notes"`
	Files int64    `json:"files"`
	Bytes int64    `json:"bytes"`
}

// Part is one kind of stored thing. What lies in a directory that cannot be read is not counted.
type Part struct {
	Name      string `json:"name"`
	What      string `json:"what"`
	Files     int64  `json:"files"`
	Bytes     int64  `json:"bytes"`
	Unapplied []Work `json:"unapplied,omitempty"`

	paths []string
}

// Kept is something that was chosen, and stays all the same.
type Kept struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Preview returns the plan with its sizes, and changes nothing.
func Preview(ctx context.Context, o Options) (Plan, error) {
	plan, err := o.plan()
	for i := range plan.Parts {
		p := &plan.Parts[i]
		for _, path := range p.paths {
			_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					if info, err := entry.Info(); err == nil {
						p.Files, p.Bytes = p.Files+1, p.Bytes+info.Size()
					}
				}
				o.Progress("measuring "+p.Name, 0, 0)
				return ctx.Err()
			})
		}
		plan.Files, plan.Bytes = plan.Files+p.Files, plan.Bytes+p.Bytes
	}
	return plan, errors.Join(err, ctx.Err())
}

func (p Plan) has(name string) bool {
	return slices.ContainsFunc(p.Parts, func(p Part) bool { return p.Name == name })
}

func (o Options) plan() (Plan, error) {
	plan := Plan{Parts: []Part{}, Kept: []Kept{}, Notes: []string{}}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return plan, fmt.Errorf("list the mounts, which a reset must not enter: %w", err)
	}
	all, work := parts(o.Home), Unapplied(o.Home)
	for _, p := range append(all, leftoversOf(o.Home, all)) {
		if p.name != leftovers && (slices.Contains(o.Keep, p.name) || len(o.Only) > 0 && !slices.Contains(o.Only, p.name)) {
			continue
		}
		found := Part{Name: p.name, What: p.what}
		for _, place := range p.places {
			paths, kept, err := o.list(place, mounts)
			if err != nil && p.name != leftovers {
				return plan, fmt.Errorf("list the part %s: %w; mend that, or leave it with --keep", p.name, err)
			}
			if found.paths = append(found.paths, paths...); p.name != leftovers {
				plan.Kept = append(plan.Kept, kept...)
			}
		}
		if len(found.paths) == 0 {
			continue
		} else if kept, managed := o.managed(p); managed && len(o.Only) > 0 {
			return plan, fmt.Errorf("nothing was deleted, because %s must stay: %s; ask your administrator", kept.Path, kept.Reason)
		} else if managed {
			plan.Kept = append(plan.Kept, kept)
			continue
		}
		for _, w := range work {
			if slices.ContainsFunc(found.paths, func(path string) bool { return linkpath.Within(path, w.Path) || linkpath.Within(w.Path, path) }) {
				found.Unapplied = append(found.Unapplied, w)
			}
		}
		plan.Parts = append(plan.Parts, found)
	}
	if plan.has(records) && !plan.has(evidence) && slices.ContainsFunc(children(o.Home.Evidence()), isBundle) {
		plan.Notes = append(plan.Notes, "bundles that stay will have an unknown signer; first save the output of `cordon receipt key`")
	}
	if _, err := os.Stat(o.Home.ConfigFile()); plan.has(images) && (err == nil || !plan.has(workspaces)) {
		plan.Notes = append(plan.Notes, "if config.toml or `cordon image use` pins one of these images, steps are refused until it is imported again")
	}
	return plan, nil
}

// managed says why the administrator has a part stay.
func (o Options) managed(p part) (Kept, bool) {
	if dir, _, err := linkpath.Resolve(o.Managed.Execution.SystemImages); p.name == images && err == nil && dir == o.Home.Images() {
		return Kept{dir, "it is the system's image store"}, true
	}
	for _, key := range []string{"journal.min_retention", "journal.retention"} {
		if s := o.Managed.Setting(key); p.name == records && s.Layer == policy.LayerManaged {
			return Kept{o.Home.Journal(), fmt.Sprintf("%s sets %s to %v", s.Source, key, s.Value)}, true
		}
	}
	return Kept{}, false
}

// list returns the paths to delete in a place.
func (o Options) list(p place, mounts []*mountinfo.Info) (paths []string, kept []Kept, _ error) {
	if isLink(p.dir) {
		return nil, []Kept{{p.dir, "it is a link"}}, nil
	}
	entries, err := os.ReadDir(p.dir)
	if err != nil && !rootfile.Absent(err) {
		return nil, nil, err
	}
	var strangers []Kept
	for _, entry := range entries {
		switch name, path := entry.Name(), filepath.Join(p.dir, entry.Name()); {
		case p.own != nil && p.own(path), slices.Contains(p.names, name):
			if i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return linkpath.Within(path, m.Mountpoint) }); i >= 0 {
				kept = append(kept, Kept{path, "something is mounted on " + mounts[i].Mountpoint})
			} else if isLink(path) {
				kept = append(kept, Kept{path, "it is a link"})
			} else {
				paths = append(paths, path)
			}
		case p.dir != o.Home.Data && !isTrash(path) && strangers == nil:
			strangers = []Kept{{p.dir, "it has entries that Cordon did not make, such as " + name}}
		}
	}
	if p.names != nil && kept != nil {
		paths = nil
	}
	slices.SortStableFunc(paths, func(a, b string) int {
		return slices.Index(p.names, filepath.Base(a)) - slices.Index(p.names, filepath.Base(b))
	})
	return paths, append(kept, strangers...), nil
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func leftoversOf(h home.Home, all []part) part {
	dirs := []string{h.Data}
	for _, p := range all {
		for _, place := range p.places {
			if place.dir != h.Data {
				dirs = append(dirs, place.dir)
			}
		}
	}
	left := part{name: leftovers, what: "what an earlier reset had yet to delete"}
	for _, dir := range dirs {
		left.places = append(left.places, place{dir: dir, own: isTrash})
	}
	return left
}
