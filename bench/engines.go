//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"cordon/internal/testenv/daemons"
)

// engines times a step on each engine beside that engine's own command line.
// It may take 1.2 times as long, plus the native engine's budget of three bubblewraps.
func (l *lab) engines() (rows []row, err error) {
	bubblewrap, _ := l.bubblewrap()
	for _, e := range []struct {
		name, peer string
		setUp      func() (config string, peer func() *exec.Cmd, err error)
	}{
		{"runc", "runc run", func() (string, func() *exec.Cmd, error) {
			peer, err := l.runc()
			return `engine = "oci"`, peer, err
		}},
		{"runsc", "runsc run", func() (string, func() *exec.Cmd, error) {
			peer, err := l.runsc()
			return "engine = \"oci\"\nruntime = \"runsc\"", peer, err
		}},
		{"docker", "docker run", func() (string, func() *exec.Cmd, error) {
			peer, err := l.dockerRun()
			return daemonConfig("docker", l.dockerSocket), peer, err
		}},
		{"podman", "podman run", func() (string, func() *exec.Cmd, error) {
			socket, err := l.daemon(daemons.StartPodman)
			peer, peerErr := l.podman()
			return daemonConfig("docker", socket), peer, errors.Join(err, peerErr)
		}},
		{"containerd", "ctr run", l.containerd},
	} {
		config, peer, err := e.setUp()
		if err == nil {
			err = l.prepare(`mkdir -m 700 "$1" && printf '[execution]\nmemory_mb = 2048\n%s\n' "$2" > "$1/config.toml"`, l.path(e.name), config)
		}
		if err == nil {
			_, err = output(peer())
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "skipped %s: %v\n", e.name, err)
			continue
		}
		medians, err := race(20,
			contender{"cordon", 1, func() error { _, err := output(l.command("small", e.name, "cordon", "run", "--", "true")); return err }},
			contender{"peer", 1, func() error { _, err := output(peer()); return err }},
			contender{"bwrap", 5, func() error { return bubblewrap().Run() }})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", e.name, err)
		}
		rows = append(rows, row{"run -- true on " + e.name, e.peer, medians["cordon"], medians["peer"], "ms", 1.2 + 3*medians["bwrap"]/medians["peer"]})
	}
	return rows, nil
}

func daemonConfig(engine, socket string) string {
	return fmt.Sprintf("engine = %q\nsocket = %q", engine, socket)
}

func (l *lab) containerd() (string, func() *exec.Cmd, error) {
	socket, err := l.daemon(daemons.StartContainerd)
	if err != nil {
		return "", nil, err
	}
	ctr := []string{"ctr", "--address", socket}
	archive, err := l.archive()
	if err == nil {
		_, err = output(host(ctr, []string{"images", "import", "--base-name", strings.TrimSuffix(peerImage, ":base"), archive}))
	}
	workspace := l.path("small")
	return daemonConfig("containerd", socket), func() *exec.Cmd {
		return host(ctr, []string{
			"run", "--rm", "--read-only", "--seccomp", "--memory-limit=2147483648", "--fifo-dir", l.path("peers"), "--mount", "type=tmpfs,src=tmpfs,dst=/tmp",
			"--mount", "type=bind,src=" + workspace + ",dst=" + workspace + ",options=rbind", peerImage, "bench", "true",
		})
	}, errors.Join(err, os.MkdirAll(l.path("peers"), 0o755))
}
