//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"cordon/internal/checkpoint"
	"cordon/runner"
)

// checkpoint times a first checkpoint and a later one, against keeping the same files in a repository apart.
func (l *lab) checkpoint() (rows []row, err error) {
	if err := l.plantTree(); err != nil {
		return nil, err
	}
	const peer = "git add -A, in a repository apart"
	turns := []string{"first checkpoint, 50,000 files", "second checkpoint, 50,000 files"}
	samples := map[string][]time.Duration{}
	for round := range 3 {
		home, shadow := fmt.Sprint("checkpoints", round), l.path(fmt.Sprint("shadow", round))
		if _, err := output(l.command("tree", home, "git", "init", "-q", "--bare", shadow)); err != nil {
			return nil, err
		}
		for _, turn := range turns {
			for name, cmd := range map[string]*exec.Cmd{
				turn:        l.command("tree", home, "bench", "-role=checkpoint", "-bin", l.path("bin")),
				turn + peer: l.command("tree", home, "git", "--git-dir", shadow, "--work-tree", ".", "add", "-A"),
			} {
				syscall.Sync()
				start := time.Now()
				if _, err := output(cmd); err != nil {
					return nil, err
				}
				samples[name] = append(samples[name], time.Since(start))
			}
		}
	}
	times := medians(samples)
	for _, turn := range turns {
		rows = append(rows, row{turn, peer, times[turn], times[turn+peer], "ms", 0})
	}
	return rows, nil
}

// takeCheckpoint does all that a run does about its checkpoint: it takes one, and finishes it.
func takeCheckpoint(bin string) error {
	ctx, r := context.Background(), runner.New(runner.Config{Init: filepath.Join(bin, "cordon-init")})
	defer r.Close()
	c, err := checkpoint.Take(ctx, r, "bench")
	if err == nil {
		_, err = c.Finish(ctx)
	}
	return err
}
