//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"cordon/images"
	"cordon/internal/testenv/daemons"
)

const peerImage = "localhost/cordon-bench:base"

// hardened is what a careful user gives Docker or Podman to come close to a step.
func (l *lab) hardened() []string {
	workspace := l.path("small")
	return []string{
		"run", "--rm", "--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--user=1000:1000",
		"--memory=2g", "--pids-limit=4096", "--tmpfs=/tmp", "--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096", "-v", workspace + ":" + workspace,
	}
}

func host(words ...[]string) *exec.Cmd {
	all := slices.Concat(words...)
	return exec.Command(all[0], all[1:]...)
}

// peers returns a way to run `true` for each peer that works here, on the same image as Cordon.
func (l *lab) peers() (found []contender) {
	for _, p := range []struct {
		name   string
		repeat int
		setUp  func() (func() *exec.Cmd, error)
	}{{"bwrap", 30, l.bubblewrap}, {"runc", 3, l.runc}, {"docker", 1, l.dockerRun}, {"podman", 1, l.podman}} {
		_, err := exec.LookPath(p.name)
		var command func() *exec.Cmd
		if err == nil {
			command, err = p.setUp()
		}
		if err == nil {
			_, err = output(command())
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "skipped %s: %v\n", p.name, err)
			continue
		}
		found = append(found, contender{p.name, p.repeat, func() error { return command().Run() }})
	}
	return found
}

func (l *lab) bubblewrap() (func() *exec.Cmd, error) {
	return func() *exec.Cmd {
		return l.command("small", "home", "bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/",
			"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", l.path("small"), l.path("small"), "true")
	}, nil
}

// archive exports the image for Docker and Podman.
func (l *lab) archive() (string, error) {
	name := l.path("image.tar")
	if _, err := os.Stat(name); err == nil {
		return name, nil
	}
	_, err := output(l.command("small", "home", "cordon", "image", "snapshot", "--name", peerImage))
	if err == nil {
		_, err = output(l.command("small", "home", "cordon", "image", "export", peerImage, "-o", name))
	}
	return name, err
}

func (l *lab) runc() (func() *exec.Cmd, error) {
	return func() *exec.Cmd {
		return l.command("bundle", "home", "runc", "--root", l.path("user/runc"), "run", "bench")
	}, l.bundle()
}

func (l *lab) runsc() (func() *exec.Cmd, error) {
	return func() *exec.Cmd {
		return l.command("bundle", "home", "runsc", "--root", l.path("user/runsc"), "--rootless", "--ignore-cgroups", "--network=none", "run", "--bundle", "gvisor", "bench")
	}, l.bundle()
}

// bundle makes runc's rootless example, with no network and with the workspace, and the same for runsc, which maps the user itself.
func (l *lab) bundle() error {
	if _, err := os.Stat(l.path("bundle")); err == nil {
		return nil
	}
	image, err := images.Open(l.path("home/images")).Acquire(l.image)
	if err != nil {
		return err
	}
	defer image.Close()
	if err := l.prepare(`mkdir -p "$1/gvisor" && cp -a "$2" "$1/rootfs"`, l.path("bundle"), image.RootFS); err != nil {
		return err
	}
	if _, err := output(l.command("bundle", "home", "runc", "spec", "--rootless")); err != nil {
		return err
	}
	var spec specs.Spec
	data, err := os.ReadFile(l.path("bundle/config.json"))
	if err := errors.Join(err, json.Unmarshal(data, &spec)); err != nil {
		return err
	}
	spec.Root.Path, spec.Process.Terminal, spec.Process.Args = l.path("bundle/rootfs"), false, []string{"true"}
	spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.NetworkNamespace})
	spec.Mounts = append(spec.Mounts, specs.Mount{Destination: "/tmp", Type: "tmpfs", Source: "tmpfs"},
		specs.Mount{Destination: l.path("small"), Type: "bind", Source: l.path("small"), Options: []string{"rbind"}})
	write := func(name string) error {
		data, err := json.Marshal(spec)
		return errors.Join(err, os.WriteFile(l.path(name), data, 0o644))
	}
	err = write("bundle/config.json")
	spec.Linux.UIDMappings, spec.Linux.GIDMappings = nil, nil
	spec.Linux.Namespaces = slices.DeleteFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.UserNamespace })
	spec.Mounts = slices.DeleteFunc(spec.Mounts, func(m specs.Mount) bool { return strings.HasPrefix(m.Destination, "/sys") })
	return errors.Join(err, write("bundle/gvisor/config.json"))
}

func (l *lab) podman() (func() *exec.Cmd, error) {
	podman := []string{"podman", "--root", l.path("peers/podman"), "--runroot", l.path("peers/run"), "--runtime", "runc"}
	archive, err := l.archive()
	if err == nil {
		_, err = output(host(podman, []string{"load", "-i", archive}))
	}
	l.undo = append(l.undo, func() error {
		_ = host(podman, []string{"rmi", "--all", "--force"}).Run() // of this private store; it may be empty
		_ = syscall.Unmount(l.path("peers/podman/overlay"), syscall.MNT_DETACH)
		return nil
	})
	return func() *exec.Cmd { return host(podman, l.hardened(), []string{peerImage, "true"}) }, err
}

func (l *lab) dockerRun() (func() *exec.Cmd, error) {
	return func() *exec.Cmd { return host(l.docker, l.hardened(), []string{peerImage, "true"}) }, l.startDocker()
}

// daemon starts one of the lab's own, and returns its socket, which the ordinary user may use.
func (l *lab) daemon(start func() (*daemons.Daemon, error)) (string, error) {
	if l.user == nil {
		return "", errors.New("starting a private daemon takes root; run `sudo make bench`")
	}
	d, err := start()
	if err != nil {
		return "", err
	}
	l.undo = append(l.undo, d.Stop)
	d.Grant(ordinaryID)
	return d.Socket, nil
}

// startDocker starts a daemon, and loads the image.
func (l *lab) startDocker() error {
	if l.docker != nil {
		return nil
	}
	socket, err := l.daemon(daemons.StartDocker)
	if err != nil {
		return err
	}
	docker := []string{"docker", "-H", "unix://" + socket}
	archive, err := l.archive()
	if err == nil {
		_, err = output(host(docker, []string{"load", "-i", archive}))
	}
	if err == nil {
		l.docker, l.dockerSocket = docker, socket
	}
	return err
}

// dockerExec times a command in a running container.
func (l *lab) dockerExec() (float64, error) {
	if err := l.startDocker(); err != nil {
		return 0, err
	}
	id, err := output(host(l.docker, l.hardened(), strings.Fields("-d "+peerImage+" sleep 600")))
	if err != nil {
		return 0, err
	}
	medians, err := race(30, contender{"exec", 1, func() error { return host(l.docker, []string{"exec", id, "true"}).Run() }})
	return medians["exec"], errors.Join(err, host(l.docker, []string{"kill", id}).Run())
}
