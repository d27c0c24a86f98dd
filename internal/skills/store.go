package skills

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/flock"
	"cordon/internal/home"
	"cordon/internal/nolink"
	"cordon/internal/reason"
	"cordon/internal/rootfile"
	"cordon/policy"
	"cordon/runner"
)

// Scope says which workspaces have an installed skill.
type Scope string

// The scopes. A workspace's skill stands in for a global one of the same name.
const (
	Workspace Scope = "workspace"
	Global    Scope = "global"
)

const (
	pinVersion = 1
	pinFile    = "pin.json"
	maxPin     = 64 << 10
	filesDir   = "files"
	scratch    = ".new" // no skill can have this name
)

type pin struct {
	Version int    `json:"version"`
	Hash    string `json:"hash"`
	Source  string `json:"source"`
}

// Installed is a skill in the Store. It has a Package only if its files match the pin and policy allows its source, and otherwise a Problem.
type Installed struct {
	Name    string
	Scope   Scope
	Source  string // the directory that it was copied from
	Package *Package
	Problem error
}

// Store is the skills installed for the workspace at Root, which may be "", and for all.
type Store struct {
	Home home.Home
	Root string
	rule policy.Skills
}

// StoreOf returns that of a workspace.
func StoreOf(s *runner.Setting) Store { return Store{s.Home, s.Workspace.Root, s.Policy.Skills} }

// Enabled says why no skill may be installed or loaded under p.
func Enabled(p *policy.Policy) error {
	if !p.Skills.Enabled {
		return runner.Refuse(Disabled.Errorf("%s switches skills off; set skills.enabled there to use them", p.Setting("skills.enabled").Source))
	}
	return nil
}

func (s Store) scopes() []Scope {
	if s.Root == "" {
		return []Scope{Global}
	}
	return []Scope{Workspace, Global}
}

func (s Store) dir(scope Scope) string {
	if scope == Global {
		return filepath.Join(s.Home.Skills(), string(Global))
	}
	return filepath.Join(s.Home.Skills(), home.Key(s.Root))
}

// Has reports whether the scope holds that name, intact or not.
func (s Store) Has(scope Scope, name string) bool {
	_, err := os.Lstat(filepath.Join(s.dir(scope), name))
	return CheckName(name) == nil && !rootfile.Absent(err)
}

// Names are those of the skills in force, intact or not, in order.
func (s Store) Names() (names []string, _ error) {
	for _, scope := range s.scopes() {
		found, err := os.ReadDir(s.dir(scope))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("list the installed skills: %w", err)
		}
		for _, d := range found {
			if CheckName(d.Name()) == nil {
				names = append(names, d.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// List checks and returns the skills in force, by name.
func (s Store) List(ctx context.Context) (all []Installed, _ error) {
	names, err := s.Names()
	for _, name := range names {
		all = append(all, s.Load(ctx, name))
	}
	return all, cmp.Or(err, ctx.Err())
}

// Load reads the skill in force, and checks every byte against its pin. A changed one never falls back to the global one.
func (s Store) Load(ctx context.Context, name string) Installed {
	for _, scope := range s.scopes() {
		if s.Has(scope, name) {
			return s.LoadFrom(ctx, scope, name)
		}
	}
	return Installed{Name: name, Problem: NotInstalled.Errorf("no skill %.80q is installed; see `cordon skills list`", name)}
}

// LoadFrom is Load for one scope, and a name that passes CheckName.
func (s Store) LoadFrom(ctx context.Context, scope Scope, name string) Installed {
	dir, in := filepath.Join(s.dir(scope), name), Installed{Name: name, Scope: scope}
	var pinned pin
	var p *Package
	data, err := rootfile.ReadPath(filepath.Join(dir, pinFile), maxPin)
	if err == nil {
		err = json.Unmarshal(data, &pinned)
	}
	if pinned.Version > pinVersion {
		in.Problem = NewerFormat.Errorf("%s was installed by a newer Cordon; upgrade, or remove it", name)
		return in
	}
	if in.Source = pinned.Source; err == nil {
		p, err = read(ctx, walkHost, filepath.Join(dir, filesDir), name)
	}
	if err == nil && p.Hash != pinned.Hash {
		err = errors.New("its files are not those that were approved")
	}
	if err != nil {
		in.Problem = Changed.Errorf("the %s skill %s is not loaded: %s; install it again, or remove it", scope, name, err.Error())
		return in
	}
	if only := s.rule.Catalog; s.rule.FixedBy != "" && only != "" && !filetree.Within(filepath.Clean(only), in.Source) {
		in.Problem = BadCatalog.Errorf("the %s skill %s is not loaded: %s allows only the catalog %s; install it from there, or remove it", scope, name, s.rule.FixedBy, only)
		return in
	}
	in.Package = p
	return in
}

// Install puts p in the scope in one step, in place of any earlier version. The caller has the user's word.
func (s Store) Install(ctx context.Context, scope Scope, p *Package, source string) error {
	if problem := s.LoadFrom(ctx, scope, p.Name).Problem; reason.Of(problem) == NewerFormat {
		return problem
	}
	return s.change(ctx, scope, func(dir nolink.Dir) error {
		work := filepath.Join(s.dir(scope), scratch)
		for _, f := range p.Files {
			to := filepath.Join(work, filesDir, f.Path)
			if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
				return err
			} else if err := os.WriteFile(to, f.Data, f.Perm()); err != nil {
				return err
			}
		}
		data, _ := json.Marshal(pin{pinVersion, p.Hash, source}) // only strings and a number
		if err := os.WriteFile(filepath.Join(work, pinFile), data, 0o600); err != nil {
			return err
		} else if err := durable.SyncTree(work); err != nil {
			return err
		} else if s.Has(scope, p.Name) {
			return dir.Exchange(scratch, p.Name)
		}
		return dir.Rename(scratch, p.Name)
	})
}

// Lend gives the workspace at root, a worktree of this one, the intact skills that are this one's own.
func (s Store) Lend(ctx context.Context, root string) error {
	all, err := s.List(ctx)
	for _, in := range all {
		if err == nil && in.Scope == Workspace && in.Problem == nil {
			err = Store{s.Home, root, s.rule}.Install(ctx, Workspace, in.Package, in.Source)
		}
	}
	return err
}

// Remove takes a skill out of the scope in one step.
func (s Store) Remove(ctx context.Context, scope Scope, name string) error {
	if !s.Has(scope, name) {
		return NotInstalled.Errorf("there is no %s skill %.80q; see `cordon skills list`, and give --global only for a global one", scope, name)
	}
	return s.change(ctx, scope, func(dir nolink.Dir) error { return dir.Rename(name, scratch) })
}

// change runs do alone in the scope's directory, with no scratch there before or after.
func (s Store) change(ctx context.Context, scope Scope, do func(nolink.Dir) error) error {
	lock, err := flock.Await(ctx, s.dir(scope), flock.Exclusive)
	if err != nil {
		return durable.Explain(err)
	}
	defer lock.Close()
	dir, err := nolink.Open(s.dir(scope))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err = dir.RemoveAll(scratch); err == nil {
		err = do(dir)
	}
	return durable.Explain(errors.Join(err, dir.Sync(), dir.RemoveAll(scratch)))
}
