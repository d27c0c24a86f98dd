//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"cordon/internal/durable"
)

const ordinaryID = 54321

// lab is a scratch directory that an ordinary user owns, with Cordon and a base image in it.
type lab struct {
	dir, image   string
	user         *syscall.Credential // nil if the caller is an ordinary user
	docker       []string            // the command's first words; nil if there is no engine
	dockerSocket string
	undo         []func() error
}

func newLab(bin string) (l *lab, err error) {
	l = &lab{}
	// Not in /tmp, which is often in memory: the journal must sync to a real disk.
	if l.dir, err = os.MkdirTemp("/var/tmp", "cordon-bench-"); err != nil {
		return l, err
	}
	l.undo = append(l.undo, func() error { return durable.RemoveAll(l.dir) })
	if os.Geteuid() == 0 {
		l.user = &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID}
	}
	self, err := os.Executable()
	if err != nil {
		return l, err
	}
	if err := l.prepare(`cp -R "$1" "$3/bin" && cp "$2" "$3/bin/bench" && git init -q "$3/small" && mkdir "$3/user"`, bin, self, l.dir); err != nil {
		return l, err
	}
	l.image, err = output(l.command("small", "home", "cordon", "image", "snapshot", "--use"))
	return l, err
}

func (l *lab) close() error {
	var errs []error
	for i := len(l.undo) - 1; i >= 0; i-- {
		errs = append(errs, l.undo[i]())
	}
	return errors.Join(errs...)
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

// prepare runs a script as the caller, and gives what it made to the ordinary user.
func (l *lab) prepare(script string, args ...string) error {
	if _, err := output(exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)); err != nil || l.user == nil {
		return err
	}
	_, err := output(exec.Command("find", l.dir, "-path", l.path("peers"), "-prune", "-o", "-uid", "0",
		"-exec", "chown", "-h", fmt.Sprint(ordinaryID, ":", ordinaryID), "{}", "+"))
	return err
}

// command runs as the ordinary user, in a workspace and with a Cordon home that are named within the lab.
func (l *lab) command(workspace, home, program string, args ...string) *exec.Cmd {
	if program == "cordon" || program == "bench" {
		program = l.path("bin/" + program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = l.path(workspace), &syscall.SysProcAttr{Credential: l.user}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.path("user"), "CORDON_HOME=" + l.path(home), "GOPROXY=off", "GOTOOLCHAIN=local"}
	return cmd
}

func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		err = fmt.Errorf("%s: %w: %s", cmd, err, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}
