package daemonbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/idmap"
	"cordon/internal/initclient"
	"cordon/internal/release"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// Plan is the container that a daemon is to run.
type Plan struct {
	Name    string
	Labels  map[string]string
	Runtime *specs.Spec
	Dir     string // the box's own, for whatever else it needs on the host
}

// Daemon runs containers.
type Daemon interface {
	// List names those whose LabelHome is owner.
	List(ctx context.Context, owner string) ([]string, error)
	// Discard gives one a moment to end by itself, and removes it. One that is gone is no error.
	Discard(ctx context.Context, name string) error
	// Address is the path of its socket.
	Address() string
	// Start creates and starts one. After an error it need not clean up.
	Start(ctx context.Context, plan Plan) (Running, error)
	// Close ends the connection to the daemon.
	Close() error
}

// Running is a started container.
type Running interface {
	// Stdio is the guest's stdin and stdout, if the Request asked for them.
	Stdio() io.ReadWriteCloser
	// Wait returns when the container has ended, or the daemon is lost.
	Wait()
	// Exit then says how it ended, or that the daemon is lost. It may be slow.
	Exit() (Exit, error)
	Kill(ctx context.Context) error
	Remove(ctx context.Context) error
}

// Exit is how a container ended.
type Exit struct {
	Status      int
	Stderr      []byte
	OutOfMemory bool
}

// Request is a box to open.
type Request struct {
	Spec    sandbox.Spec
	Covered []string // directories in which the daemon mounts something of its own, unless a mount is there
	// Stdio is for a daemon under another kernel, as in a virtual machine, where no socket of the host's leads.
	Stdio bool
}

const (
	// SlowStart is how long a daemon may take to start a container.
	SlowStart = 2 * time.Minute
	// Grace is how long a container that is ending may take to do so.
	Grace = 5 * time.Second

	patience = 30 * time.Second // for anything else
)

// Open has daemon run the box. It takes ownership of daemon, also when it fails.
func (s Site) Open(ctx context.Context, daemon Daemon, request Request) (_ sandbox.Box, err error) {
	c := &container{daemon: daemon, name: namePrefix + strings.ToLower(rand.Text()), ended: make(chan struct{})}
	link, setup, err := c.start(ctx, s, request)
	if err = errors.Join(err, c.shelf.Close()); err != nil {
		if link != nil {
			_ = link.Close()
		}
		return nil, errors.Join(err, c.Release())
	}
	return initclient.Open(ctx, link, c, setup, nil)
}

func (c *container) start(ctx context.Context, s Site, request Request) (link initclient.Link, setup wire.Setup, err error) {
	owner, err := s.Owner()
	if err != nil {
		return nil, setup, err
	}
	if c.dir, err = flock.Dir(filepath.Join(s.Dir, c.name), flock.Exclusive); err != nil {
		return nil, setup, fmt.Errorf("make the box's directory: %w", durable.Explain(err))
	}
	if err := os.Symlink(c.daemon.Address(), filepath.Join(s.Dir, c.name, daemonLink)); err != nil {
		return nil, setup, fmt.Errorf("make the box's directory: %w", durable.Explain(err))
	}
	l := &layout{dir: filepath.Join(s.Dir, c.name), spec: request.Spec}
	if os.Geteuid() == 0 {
		if c.shelf, err = idmap.NewShelf(s.Init); err != nil {
			return nil, setup, err
		}
		l.shelf = c.shelf
	}
	// A copy, because a virtual machine is not shown the place where programs are installed.
	program, err := os.ReadFile(s.Init)
	if err != nil {
		return nil, setup, release.Incomplete("find cordon-init", err)
	}
	own := []sandbox.Mount{{Kind: sandbox.Bind, Source: l.dir + "/init", Target: wire.InitPath, ReadOnly: true}}
	if err := cmp.Or(os.WriteFile(own[0].Source, program, 0o700), l.give(own[0].Source, 0o755)); err != nil {
		return nil, setup, fmt.Errorf("copy cordon-init: %w", durable.Explain(err))
	}

	way, bootID, entrance := wire.WayStdio, "", (*door)(nil)
	setup = wire.Setup{Threads: wire.TunnelThreads, Umask: wire.Umask(), Links: request.Spec.KeptLinks()}
	if !request.Stdio {
		way, bootID, setup.Threads = wire.WaySocket, wire.BootID(), wire.InitThreads
		own = append(own, sandbox.Mount{Kind: sandbox.Bind, Source: l.dir + "/socket", Target: wire.SocketPath, ReadOnly: true})
		if entrance, err = listen(c.dir, "socket"); err == nil {
			defer entrance.Close()
			err = l.give(own[1].Source, 0o666)
		}
		if err != nil {
			return nil, setup, fmt.Errorf("make the box's socket: %w", err)
		}
	}
	if l.spec.Mounts, err = sealed(slices.Concat(l.spec.Mounts, own)); err != nil {
		return nil, setup, err
	}
	l.spec.Mounts = covered(l.spec, request.Covered)
	config, err := l.spec.Runtime(sandbox.Hosting{
		Args: []string{wire.InitPath, wire.RoleGuest, wire.Version, way}, Threads: setup.Threads, CPUs: machineCPUs(), Source: l.source,
	})
	if err != nil {
		return nil, setup, err
	}
	setup.Spec, setup.Mounted = request.Spec, l.mounted(bootID)

	c.asked = true
	c.running, err = c.daemon.Start(ctx, Plan{Name: c.name, Labels: map[string]string{LabelBox: c.name, LabelHome: owner}, Runtime: config, Dir: l.dir})
	if err != nil {
		return nil, setup, err
	}
	c.exit = sync.OnceValues(c.running.Exit)
	go c.watch()
	if request.Stdio {
		stdio := c.running.Stdio()
		link = initclient.Stream(stdio)
		c.connected(link, closer{stdio})
		return link, setup, nil
	}
	link, err = c.admit(ctx, entrance)
	return link, setup, err
}
