// Package fetch downloads the packages that a workspace's lockfiles name into Cordon's own cache,
// from which package deps supplies them to steps. It checks each one's hash, and executes nothing.
//
// A lockfile is untrusted. It chooses names, versions and hashes, and never an address.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"cordon/internal/deps"
	"cordon/internal/durable"
	"cordon/internal/egress"
	"cordon/internal/flock"
	"cordon/policy"
)

const parallel = 8

// Options say what to fetch and where to keep it.
type Options struct {
	Root, Dir  string         // the workspace, and where in it the command runs
	Hidden     []string       // absolute paths that no lockfile may have read
	Cache      string         // Cordon's own package cache
	Store      string         // the workspace's supplied trees
	Policy     *policy.Policy // for its registries
	Transport  *egress.Transport
	Python     string // the version whose wheels are wanted, such as "3.12"; by default the workspace's
	EveryWheel bool   // also take wheels for other Python versions and for musl, and source archives
	Progress   func(stage string, done, total int64)
	Notify     func(notice string)
}

// Result is what became of one lockfile.
type Result struct {
	Lockfile string   `json:"lockfile"`
	Fetched  int      `json:"fetched"`
	Cached   int      `json:"cached"`
	Foreign  int      `json:"other_platform"`
	Skipped  []string `json:"skipped"` // what no registry can supply by hash, and why
	Failed   []string `json:"failed"`

	refused bool // the network policy is among the causes
}

// Failure returns nil if no result has a failure. It is egress.ErrRefused if the network policy caused one.
func Failure(results []Result) error {
	switch {
	case slices.ContainsFunc(results, func(r Result) bool { return r.refused }):
		return fmt.Errorf("%w: the rules for the network kept some packages from being fetched; see the errors above", egress.ErrRefused)
	case slices.ContainsFunc(results, func(r Result) bool { return len(r.Failed) > 0 }):
		return errors.New("some packages were not fetched; mend the errors above, and run `cordon deps` again")
	}
	return nil
}

// outcome is how a package came to be there, or why it need not be.
type outcome int

const (
	fetched outcome = iota
	cached
	foreign
)

// item is one package. get returns the paths that it has in the cache, also when it fails to add to them.
type item struct {
	name string
	get  func(context.Context) (outcome, []string, error)
}

// plan is what a lockfile asks for.
type plan struct {
	items   []item
	skipped []string
}

func (p *plan) skip(name, why string) { p.skipped = append(p.skipped, name+": "+why) }

// settled is an item that needs no download.
func settled(name string, how outcome, paths ...string) item {
	return item{name, func(context.Context) (outcome, []string, error) { return how, paths, nil }}
}

type fetcher struct {
	Options
	root    *os.Root
	scratch string
	budget  budget
	logins  logins
}

// Run fetches what is not cached. One package's failure is in its lockfile's Result, and does not stop the others.
func Run(ctx context.Context, o Options) ([]Result, error) {
	root, err := os.OpenRoot(o.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f := &fetcher{Options: o, root: root, scratch: filepath.Join(o.Cache, "tmp")}
	lockfiles := f.find()
	if len(lockfiles) == 0 {
		return nil, fmt.Errorf("there is no go.sum, package-lock.json, uv.lock or requirements.txt in %s; make one, or run this in the project's own directory", o.Dir)
	}
	lock, err := flock.Dir(o.Cache, flock.Exclusive|flock.NoWait)
	if errors.Is(err, flock.ErrBusy) {
		o.Notify("waiting for another `cordon deps`")
		lock, err = flock.Dir(o.Cache, flock.Exclusive)
	}
	if err == nil {
		defer lock.Close()
		defer os.RemoveAll(f.scratch)
		err = errors.Join(os.RemoveAll(f.scratch), os.Mkdir(f.scratch, 0o700))
	}
	if err != nil {
		return nil, fmt.Errorf("open the package cache: %w", durable.Explain(err))
	}
	if f.logins, err = readLogins(o.Policy, o.Root); err != nil {
		o.Notify("no registry gets a login: " + err.Error())
	}
	var results []Result
	paths := map[string][]string{}
	for _, l := range lockfiles {
		p, err := f.read(l)
		if errors.Is(err, errNoHashes) {
			o.Notify(fmt.Sprintf("%s is passed over, because %v", l.path, err))
			continue
		} else if err != nil {
			results = append(results, Result{Lockfile: l.path, Skipped: []string{}, Failed: []string{err.Error()}})
			continue
		}
		result, held := f.complete(ctx, l.path, p)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		results, paths[l.ecosystem] = append(results, result), append(paths[l.ecosystem], held...)
	}
	if err := deps.Record(o.Cache, o.Store, paths); err != nil {
		return nil, fmt.Errorf("record the fetched packages: %w", durable.Explain(err))
	}
	if len(results) == 0 {
		return nil, errors.New("nothing was fetched, because no lockfile here has hashes")
	}
	return results, nil
}

// complete fetches for one lockfile, and returns the cache paths of its packages.
func (f *fetcher) complete(ctx context.Context, lockfile string, p plan) (result Result, paths []string) {
	result = Result{Lockfile: lockfile, Skipped: append([]string{}, p.skipped...), Failed: []string{}}

	// A cause that all downloads share ends them all, and is told once.
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var (
		group         errgroup.Group
		mu            sync.Mutex
		done, stopped int64
	)
	failures := make([]error, len(p.items))
	group.SetLimit(parallel)
	for i, it := range p.items {
		group.Go(func() error {
			how, held, err := it.get(ctx)
			mu.Lock()
			defer mu.Unlock()
			paths, done = append(paths, held...), done+1
			switch {
			case errors.As(err, new(packageError)):
				failures[i] = fmt.Errorf("%s: %w", it.name, err)
			case err != nil:
				giveUp(durable.Explain(err))
				stopped++
			case how == cached:
				result.Cached++
			case how == foreign:
				result.Foreign++
			default:
				result.Fetched++
			}
			return nil
		})
		mu.Lock()
		f.Progress("fetching for "+lockfile, done, int64(len(p.items)))
		mu.Unlock()
	}
	_ = group.Wait() // the goroutines report through result
	if stopped > 0 {
		failures = append([]error{fmt.Errorf("%d not fetched: %w", stopped, context.Cause(ctx))}, failures...)
	}
	for _, err := range failures {
		if err != nil {
			result.Failed = append(result.Failed, err.Error())
			result.refused = result.refused || errors.Is(err, egress.ErrRefused)
		}
	}
	return result, paths
}
