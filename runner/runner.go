// Package runner is the only door to a sandbox. For each step it decides, commits the
// intent to the journal, runs the step in a box, and commits the outcome. No intent, no run.
//
//	r := runner.New(runner.Config{Init: "/opt/cordon/cordon-init"})
//	defer r.Close()
//	receipt, err := r.Run(ctx, runner.Step{Args: []string{"make", "test"}, Stdout: os.Stdout})
//
// A step may change the workspace's ordinary files, and the host may later run them.
// docs/threat-model.md lists what else is not protected.
package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"cordon/images"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/signkey"
	"cordon/internal/workspace"
	"cordon/policy"
	"cordon/sandbox"
)

// ManagedDir holds the administrator's policy. Nothing that a user sets can move it.
const ManagedDir = "/etc/cordon"

// Config is what all of a Runner's steps have in common. Only Init is required.
type Config struct {
	Init      string   // the path of cordon-init
	GuestInit string   // that of one for Linux, if Init is not
	Programs  []string // Cordon's other programs, which no step may replace
	Home      string   // instead of CORDON_HOME and the XDG directories
	Dir       string   // instead of the current directory
	Workspace string   // instead of the Git work tree around Dir
	// Flags are the user's choices. Flags.Image may also be a name in the store.
	Flags policy.Flags

	// Builder makes and unpacks images. Without one, a step that needs that fails with ErrNotLinked.
	Builder Builder
	// Daemons is needed for the docker and containerd engines, likewise.
	Daemons Daemons
	// Tasks is the folder that an evaluation's tasks come from, which is no more trusted than a workspace.
	Tasks string
	// Notify gets each thing that the user should know, as it happens. The text may hold any bytes.
	Notify func(notice string)
	// Progress gets the state of work that takes long, from many goroutines at once.
	Progress func(what string, done, total int64)
	// Confirm asks the user. Without it, the answer is no.
	Confirm func(question string) bool
}

// Runner runs steps in one workspace under the policy that it first read. It is safe for concurrent use.
type Runner struct {
	config  Config
	setting func() (*Setting, error)
	call    *journal.Call // on whose behalf it works, or nil

	confined *Confinement // nil unless it works for a role
	role     *role
	*common
}

// common is what a Runner shares with those that are derived from it.
type common struct {
	home    func() (home.Home, error)
	hooks   journal.Hooks
	closing background // boxes whose steps have ended
	roles   sync.Map   // each *role that has a directory

	mu      sync.Mutex
	journal *journal.Journal
}

// Setting is where a Runner works and under which policy.
type Setting struct {
	Home      home.Home
	Workspace workspace.Workspace
	State     workspace.State
	Policy    *policy.Policy
	Images    images.Catalog
}

// New returns a Runner. It reads and creates nothing until it is used.
func New(config Config) *Runner {
	if config.Notify == nil {
		config.Notify = func(string) {}
	}
	if config.Confirm == nil {
		config.Confirm = func(string) bool { return false }
	}
	r := &Runner{config: config, common: &common{}}
	r.hooks = journal.Hooks{Notify: config.Notify, Witness: r.witness}
	r.home = sync.OnceValues(func() (home.Home, error) {
		if config.Home != "" {
			return home.At(config.Home)
		}
		return home.Find()
	})
	r.setting = sync.OnceValues(func() (*Setting, error) {
		go signkey.Warm() // while only one CPU is busy
		h, w, err := r.Locate()
		if err != nil {
			return nil, err
		}
		return r.load(h, w)
	})
	return r
}

// programs lists those that no step may replace.
func (r *Runner) programs() []string { return append([]string{r.config.Init}, r.config.Programs...) }

// Home returns Cordon's home, which need not exist yet.
func (r *Runner) Home() (home.Home, error) { return r.home() }

// Locate returns Cordon's home and the workspace, and an error if no step may run there.
func (r *Runner) Locate() (h home.Home, w workspace.Workspace, err error) {
	if h, err = r.home(); err != nil {
		return h, w, err
	}
	dir := r.config.Dir
	if dir == "" {
		if dir, err = os.Getwd(); err != nil {
			return h, w, fmt.Errorf("find the current directory: %w; change to one that exists", err)
		}
	}
	if w, err = workspace.Find(dir, r.config.Workspace); err != nil {
		return h, w, err
	}
	return h, w, w.Check(h, ManagedDir)
}

// Setting returns the workspace and its policy, or says why no step can run.
func (r *Runner) Setting() (*Setting, error) { return r.setting() }

// SettingAnywhere is Setting for reports: outside a usable workspace it has no project layer and no Root.
func (r *Runner) SettingAnywhere() (*Setting, error) {
	if h, _, err := r.Locate(); errors.Is(err, workspace.ErrUnfit) && r.config.Workspace == "" {
		return r.load(h, workspace.Workspace{})
	}
	return r.setting()
}

// GlobalPolicy is the policy of the managed and user layers alone.
func (r *Runner) GlobalPolicy() (*policy.Policy, error) {
	h, err := r.home()
	if err != nil {
		return nil, err
	}
	s, err := r.load(h, workspace.Workspace{})
	if err != nil {
		return nil, err
	}
	return s.Policy, nil
}

func (r *Runner) load(h home.Home, w workspace.Workspace) (*Setting, error) {
	state, err := workspace.Load(h, w.Root)
	if err != nil {
		return nil, err
	}
	return r.loadWith(h, w, state)
}

func (r *Runner) loadWith(h home.Home, w workspace.Workspace, state workspace.State) (_ *Setting, err error) {
	s := &Setting{Home: h, Workspace: w, State: state}
	flags := r.config.Flags
	if flags.Image != "" && !images.IsDigest(flags.Image) {
		// Policy says where the system store is, and itself needs the digest.
		if s.Images, err = r.Images(); err != nil {
			return nil, err
		}
		if flags.Image, err = s.Images.Resolve(flags.Image); err != nil {
			return nil, err
		}
	}
	s.Policy, err = policy.Load(policy.Sources{
		ManagedDir: ManagedDir, ManagedFile: os.Getenv("CORDON_POLICY"), UserFile: h.ConfigFile(),
		Workspace: w.Root, TrustedDigest: s.State.Trusted, TrustedRules: s.State.TrustedRules,
		PinnedImage: s.State.Image, AutoImage: s.State.AutoImage,
		Flags: flags, MachineMemoryMB: machineMemory() >> 20, MachineCPUs: runtime.NumCPU(),
	})
	if err != nil {
		return nil, err
	}
	s.completeGrant()
	if s.Images, err = catalog(h, s.Policy, w.Root); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Setting) limits() sandbox.Limits {
	e := s.Policy.Execution
	return sandbox.Limits{MemoryBytes: e.MemoryMB << 20, CPUs: e.CPUs, Pids: e.Pids}
}

// completeGrant adds the digest of the rules to a grant that was stored without it, while the files still prove what was granted.
func (s *Setting) completeGrant() {
	project := s.Policy.Project
	if project.State != policy.ProjectTrusted || s.State.TrustedRules != "" || project.RulesDigest == project.Digest {
		return
	}
	// The grant holds as it is, and the next command tries again.
	_ = workspace.Update(s.Home, s.Workspace.Root, func(state *workspace.State) error {
		if state.Trusted == project.Digest {
			state.TrustedRules = project.RulesDigest
		}
		return nil
	})
}

// ProjectNotice says why the project's own rules do not apply, if the user may think that they do.
func (s *Setting) ProjectNotice() string {
	switch project := s.Policy.Project; {
	case project.RulesApply || project.State == policy.ProjectForbidden:
	case project.HasRules() && project.State == policy.ProjectChanged:
		return "the rules in .cordon/ have changed since you trusted them, and are ignored; see `cordon trust show`"
	case project.HasRules():
		return strings.TrimSuffix("the rules in .cordon/ are ignored until you trust them; see `cordon trust show`; "+project.Problem, "; ")
	case s.State.Trusted != "" && s.State.TrustedRules != project.RulesDigest:
		return "the rules in .cordon/ that you trusted are gone; restore them, or run `cordon trust revoke`"
	}
	return ""
}

func (r *Runner) openJournal(ctx context.Context) (*journal.Journal, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.journal != nil {
		return r.journal, nil
	}
	h, err := r.home()
	if err == nil {
		err = h.Create()
	}
	if err == nil {
		r.journal, err = journal.Open(ctx, h.Journal(), r.hooks)
	}
	return r.journal, err
}

// Wait waits for the boxes of finished steps to go. A process that is about to exit may call it
// instead of Close, and so leave folding the journal's log into its database to a later one.
func (r *Runner) Wait() { r.closing.Wait() }

// Close waits for the boxes of finished steps to go, and closes the journal. Every record is on disk already.
func (r *Runner) Close() error {
	defer func() {
		r.closing.Wait()
		for ro := range r.roles.Range {
			ro.(*role).release()
		}
	}()
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.journal
	if r.journal = nil; j == nil {
		return nil
	}
	return j.Close()
}
