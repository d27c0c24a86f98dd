package gitstep

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/detached"
	"cordon/internal/durable"
	"cordon/internal/flat"
	"cordon/internal/gitconfig"
	"cordon/internal/gitindex"
	"cordon/sandbox"
)

// A stage keeps its private Git directories from step to step, and publishes them with its files.

const stagedName = "staged"

// staged is a Step as a stage stores it, after one byte that gives its version.
type staged struct {
	Root  string
	User  sandbox.User
	Repos []stagedRepo
}

type stagedRepo struct {
	Origin      origin
	Config      []gitconfig.Entry
	Base, Given map[string]stagedFile // Given holds only what differs
	Owner       gitindex.Owner
	Hidden      []string
}

type stagedFile struct {
	Data    []byte
	Mode    fs.FileMode
	ModTime int64
	Link    bool
}

func (t tree) stored(except tree) map[string]stagedFile {
	files := map[string]stagedFile{}
	for name, f := range t {
		if other, ok := except[name]; !ok || !bytes.Equal(other.data, f.data) {
			files[name] = stagedFile{f.data, f.mode, f.modTime.UnixNano(), f.link}
		}
	}
	return files
}

func restored(layers ...map[string]stagedFile) tree {
	t := tree{}
	for _, files := range layers {
		for name, f := range files {
			if f.Data == nil {
				f.Data = []byte{} // nil would stand for an absent file
			}
			t[name] = file{f.Data, f.Mode, time.Unix(0, f.ModTime), f.Link}
		}
	}
	return t
}

// Stamps returns the inode and change time of the file at an absolute path and of its copy, or zeros.
type Stamps func(path string) (original, made [2]uint64)

// Stage is Prepare for a copy of the workspace. It stores the step, for Resume.
func (s *Step) Stage(hidden []string, stamps Stamps) error {
	stored := staged{Root: s.root, User: s.user}
	for i, r := range s.repos {
		r.hidden = r.relatives(hidden)
		if err := s.prepare(r, i, hidden, r.hidden, stamps); err != nil {
			return err
		}
		stored.Repos = append(stored.Repos, stagedRepo{r.origin, r.config, r.base.stored(nil), r.given.stored(r.base), r.owner, r.hidden})
	}
	return flat.WriteFile(filepath.Join(s.dir, stagedName), version, stored)
}

// Resume returns the step that was staged in dir, or nil if there is none. files is the copy of the workspace.
func Resume(dir, files string) (*Step, error) {
	stored, err := flat.ReadFile[staged](filepath.Join(dir, stagedName), version)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s := &Step{dir: dir, root: stored.Root, access: Checkout, user: stored.User}
	for i, saved := range stored.Repos {
		r := newRepo(dir, i, saved.Origin)
		r.config, r.base, r.given, r.owner, r.hidden = saved.Config, restored(saved.Base), restored(saved.Base, saved.Given), saved.Owner, saved.Hidden
		r.checkout = files + r.WorkTree[len(s.root):]
		if r.index, err = gitindex.Parse(r.base[r.Own+"index"].data, r.HashSize); err != nil {
			return nil, err
		}
		s.repos = append(s.repos, r)
	}
	return s, nil
}

// Mounts returns the mounts of a staged step's private directories.
func (s *Step) Mounts(readOnly bool) (mounts []sandbox.Mount, err error) {
	for i, r := range s.repos {
		if _, err := os.Lstat(r.private + "/" + alternates); err != nil { // examining the objects removes it
			if err := r.borrow(i); err != nil {
				return nil, fmt.Errorf("prepare Git in %s: %w", r.WorkTree, durable.Explain(err))
			}
		}
		mounts = append(mounts, r.mounts(i, readOnly, false)...)
	}
	return mounts, nil
}

// Move is a ref that a staged step has made, moved or removed. Its values are objects or other refs.
type Move struct {
	Repository string `json:"repository"` // from the top of the workspace
	Ref        string `json:"ref"`        // or else, with no values, "index", a setting, or a file of a merge or rebase
	From       string `json:"from,omitempty"`
	To         string `json:"to,omitempty"`
}

// Moves lists what publishing would change, and what it would drop.
func (s *Step) Moves() (moves []Move, dropped []string, err error) {
	for _, r := range s.repos {
		p, err := s.propose(r)
		if err != nil {
			return nil, nil, fmt.Errorf("read the stage's Git directory for %s: %w", r.WorkTree, err)
		}
		where := path.Clean("./" + s.prefix(r))
		for _, name := range p.moved {
			moves = append(moves, Move{where, name, r.Refs[name], p.refs[name]})
		}
		if p.reindexed {
			moves = append(moves, Move{Repository: where, Ref: "index"})
		}
		others := maps.Clone(p.unset)
		for name := range p.files {
			if top, _, _ := strings.Cut(strings.TrimPrefix(name, r.Own), "/"); !oneOf(top, hostsIsAsGood+" AUTO_MERGE") && (top != "logs" || len(p.moved) == 0) {
				others[top] = true
			}
		}
		for _, name := range slices.Sorted(maps.Keys(others)) {
			moves = append(moves, Move{Repository: where, Ref: name})
		}
		dropped = append(dropped, s.dropped(p)...)
	}
	return moves, dropped, nil
}

// Conflict says what of the stage's work the host has changed too, or is "".
func (s *Step) Conflict() (string, error) {
	var pending Pending
	for _, r := range s.repos {
		p, err := s.propose(r)
		if err != nil {
			return "", err
		}
		pending.proposals = append(pending.proposals, p)
	}
	_, err := pending.Operations()
	if clash := new(detached.Conflict); errors.As(err, clash) {
		return clash.Error(), nil
	}
	return "", err
}

// Indexed returns a step whose Tracked answers for the indexes as they are in the stage.
func (s *Step) Indexed() *Step {
	now := &Step{}
	for _, r := range s.repos {
		private := &repo{origin: origin{WorkTree: r.WorkTree, Common: r.private}}
		data, _ := private.readReal(r.Own+"index", maxBytes) // publishing reports a bad one
		private.index, _ = gitindex.Parse(data, r.HashSize)
		now.repos = append(now.repos, private)
	}
	return now
}

// PointsInside reports whether a Git pointer or list of alternates leads to what exists only in the stage.
func (s *Step) PointsInside(data string) bool {
	return strings.Contains(data, objectsMount) || slices.ContainsFunc(s.repos, func(r *repo) bool { return strings.Contains(data, r.Common+"/worktrees/") })
}

// HashSize is the size of the workspace's object names.
func (s *Step) HashSize() int { return s.repos[0].HashSize }

// keepHostCache keeps what a stage's index has cached about its own files from the host's.
func (p *proposal) keepHostCache(before map[string]gitindex.Entry) {
	for i, e := range p.entries {
		if old := before[e.Path]; gitindex.Equal([]gitindex.Entry{e}, []gitindex.Entry{old}) {
			p.entries[i] = old
		} else {
			p.entries[i].ForgetFile()
		}
	}
	p.reindexed = !gitindex.Equal(p.entries, p.index)
	// The cache is as old as the index that it comes from.
	if old, ok := p.base[p.Own+"index"]; ok {
		p.after[p.Own+"index"] = file{data: p.after[p.Own+"index"].data, modTime: old.modTime}
	}
}
