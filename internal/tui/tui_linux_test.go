package tui

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"cordon/internal/testenv/fixture"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func openTerminal(t *testing.T) (far *os.File, o Options) {
	far, near, err := pty.Open()
	fixture.Must(t, err)
	t.Cleanup(func() { _, _ = far.Close(), near.Close() })
	return far, Options{In: near, Out: near, Env: []string{"TERM=xterm"}}
}

func TestAnUnfitTerminalIsRefusedBeforeTheChatStarts(t *testing.T) {
	_, o := openTerminal(t)
	file, err := os.Create(t.TempDir() + "/file")
	fixture.Must(t, err)
	defer file.Close()
	fixture.Fails(t, Run(t.Context(), nil, Options{In: o.In, Out: file, Env: o.Env}), "needs a terminal", "cordon agent")
	o.Env = []string{"TERM=dumb"}
	fixture.Fails(t, Run(t.Context(), nil, o), `TERM is "dumb"`, "cordon agent")
}

func TestAFailedStartEndsTheChat(t *testing.T) {
	_, o := openTerminal(t)
	chat := &script{start: func(context.Context) error { return errors.New("no workspace") }}
	if fixture.Fails(t, Run(t.Context(), chat, o), "no workspace"); len(chat.recorded()) > 0 {
		t.Errorf("it went on to %q", chat.recorded())
	}
}

func TestBeingStoppedInterruptsSavesAndRestores(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"SIGTERM": syscall.SIGTERM, "SIGHUP": syscall.SIGHUP, "lost": syscall.SIGHUP} {
		t.Run(name, func(t *testing.T) {
			far, o := openTerminal(t)
			modes := func() *unix.Termios { modes, _ := unix.IoctlGetTermios(int(o.In.Fd()), unix.TCGETS); return modes }
			before, chat := *modes(), new(script)
			chat.start = func(context.Context) error { _, err := io.WriteString(far, "task\r"); return err }
			chat.submit = func(ctx context.Context, _ string) (bool, error) {
				if name == "lost" {
					_ = far.Close()
				} else {
					_ = syscall.Kill(os.Getpid(), signal)
				}
				_, err := chat.Approve(ctx, command)
				chat.record("<interrupted>")
				return false, err
			}
			chat.quit = func(ctx context.Context) error {
				if _, _, err := chat.Pick(ctx, models()); err == nil || ctx.Err() != nil {
					t.Errorf("Quit's question gave %v, and its context %v", err, ctx.Err())
				}
				return errors.New("the disk is full")
			}
			err := Run(t.Context(), chat, o)
			fixture.Fails(t, err, "the disk is full")
			if stopped, ok := errors.AsType[*Stopped](err); !ok || stopped.Signal != signal {
				t.Errorf("got %v", err)
			}
			if calls := strings.Join(chat.recorded(), " "); calls != "task <interrupted> <quit>" {
				t.Errorf("the chat got %s", calls)
			}
			if name != "lost" && *modes() != before {
				t.Error("the terminal's modes were not restored")
			}
		})
	}
}

func TestASecondSignalGivesUpOnAChatThatHangs(t *testing.T) {
	_, o := openTerminal(t)
	terminate := func(context.Context) error { return syscall.Kill(os.Getpid(), syscall.SIGTERM) }
	chat := &script{start: terminate, quit: func(ctx context.Context) error { err := terminate(ctx); <-t.Context().Done(); return err }}
	fixture.Fails(t, Run(t.Context(), chat, o), "terminated", "did not wait")
}

func TestNoProgramIsStartedToLearnAboutTheTerminal(t *testing.T) {
	dir := t.TempDir()
	fixture.Must(t, os.WriteFile(dir+"/tmux", []byte("#!/bin/sh\n: > "+dir+"/started\n"), 0o755))
	t.Setenv("PATH", dir)
	t.Setenv("TMUX", dir+"/socket,1,0")
	t.Setenv("TERM", "xterm")
	_, o := openTerminal(t)

	initialise := exec.Command(os.Args[0], "-test.run=^$")
	initialise.Stdout = o.Out
	fixture.Must(t, initialise.Run())
	o.Env = nil
	fixture.Fails(t, Run(t.Context(), &script{start: func(context.Context) error { return io.EOF }}, o), "EOF")
	if _, err := os.Stat(dir + "/started"); err == nil {
		t.Error("tmux was started from PATH")
	}
}
