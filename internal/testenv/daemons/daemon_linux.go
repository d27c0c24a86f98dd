package daemons

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"cordon/internal/durable"
)

// ErrUnavailable means that this machine or this user cannot run the daemon at all.
var ErrUnavailable = errors.New("no private daemon can start here")

// Daemon is a running engine. Its methods are not safe for concurrent use.
type Daemon struct {
	Socket string // the path of its API socket

	dir       string
	env       []string
	args      []string     // the command line that serves Socket
	empty     func() error // removes every container
	server    *process
	processes []*process // all that were started, oldest first
	granted   int
	failure   error // of Grant, for Stop to report
}

// Docker starts dockerd for the length of the test, or skips it.
func Docker(t testing.TB) *Daemon { t.Helper(); return forTest(t, StartDocker) }

// Podman starts Podman's API service for the length of the test, or skips it.
func Podman(t testing.TB) *Daemon { t.Helper(); return forTest(t, StartPodman) }

// Containerd starts containerd for the length of the test, or skips it.
func Containerd(t testing.TB) *Daemon { t.Helper(); return forTest(t, StartContainerd) }

func forTest(t testing.TB, start func() (*Daemon, error)) *Daemon {
	t.Helper()
	d, err := start()
	if errors.Is(err, ErrUnavailable) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Stop(); err != nil {
			t.Error(err)
		}
	})
	return d
}

// start makes the daemon's directory, lets configure fill it, and serves.
func start(engine string, needsRoot bool, programs []string, configure func(*Daemon) error) (*Daemon, error) {
	if needsRoot && os.Geteuid() != 0 {
		return nil, fmt.Errorf("engine %s: %w: %s needs root", engine, ErrUnavailable, programs[0])
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("engine %s: %w: %s is not installed", engine, ErrUnavailable, program)
		}
	}
	// Not TMPDIR: the paths of the sockets below must be short.
	dir, err := os.MkdirTemp("/tmp", "cordon-d-")
	if err != nil {
		return nil, err
	}
	d := &Daemon{dir: dir, Socket: filepath.Join(dir, "api.sock")}
	d.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + d.path("tmp")}
	err = errors.Join(os.Chmod(dir, 0o711), os.Mkdir(d.path("tmp"), 0o700))
	if err == nil {
		err = configure(d)
	}
	if err == nil {
		err = d.Restart()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("engine %s: %w", engine, err), d.release())
	}
	return d, nil
}

func (d *Daemon) path(name string) string { return filepath.Join(d.dir, name) }

// Kill ends the daemon with SIGKILL, and leaves its socket and its containers as a crash would.
func (d *Daemon) Kill() { d.server.kill() }

// Restart serves again after Kill, from the same directories. It does nothing to a live daemon.
func (d *Daemon) Restart() (err error) {
	if d.server != nil && d.server.alive() {
		return nil
	}
	// Another process may have the dead one's number by now.
	_ = os.Remove(d.path("pid"))
	if d.server, err = d.launch(d.Socket, d.args...); err == nil && d.granted != 0 {
		d.Grant(d.granted)
	}
	return err
}

// Grant lets one ordinary user use the socket.
func (d *Daemon) Grant(uid int) {
	d.granted = uid
	d.failure = errors.Join(d.failure, os.Chown(d.Socket, uid, -1))
}

// Stop removes the daemon's containers, processes, mounts and directories. It is idempotent.
func (d *Daemon) Stop() error {
	if d.processes == nil {
		return nil
	}
	// Only the engine knows all that a container has outside the directory, such as cgroups.
	err := d.Restart()
	if err == nil {
		err = d.empty()
	}
	return errors.Join(d.failure, err, d.release())
}

func (d *Daemon) release() (err error) {
	for i := len(d.processes) - 1; i >= 0; i-- {
		err = errors.Join(err, d.processes[i].stop())
	}
	d.processes = nil
	// Removing the directory with a mount in it would remove what is mounted.
	if unmountErr := unmountBelow(d.dir); unmountErr != nil {
		return errors.Join(err, unmountErr)
	}
	return errors.Join(err, durable.RemoveAll(d.dir))
}
