//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"cordon/runner"
)

const many = 100_000

// policyFile gives policy real work: limits, path rules, and command rules that make it parse.
const policyFile = `
[execution]
memory_mb = 2048
[paths]
hidden = ["secrets"]
read_only = ["go.mod"]
[[commands]]
match = ["git", "push"]
decision = "deny"
`

func (l *lab) startUp() ([]row, error) {
	// Half the files lie at the top, which is the one directory that a step lists.
	if err := l.prepare(`cd "$1" && git init -q large && cd large && seq "$2" | xargs touch && echo KEY=1 > .env &&
		for d in $(seq 100); do mkdir "d$d" && (cd "d$d" && seq "$(($2 / 100))" | xargs touch); done && git add -- '[0-9d]*' &&
		mkdir ../full && printf %s "$3" | tee ../home/config.toml > ../full/config.toml`, l.dir, strconv.Itoa(many/2), policyFile); err != nil {
		return nil, err
	}
	for _, cmd := range []*exec.Cmd{l.command("large", "full", "cordon", "run", "true"), l.command("large", "full", "bench", "-role=fill", strconv.Itoa(many))} {
		if _, err := output(cmd); err != nil {
			return nil, err
		}
	}
	step := func(workspace, home string) func() error {
		return func() error { return l.command(workspace, home, "cordon", "run", "--", "true").Run() }
	}
	const small, large = "run -- true", "the same, 100,000 rows and files"
	peers := l.peers()
	syscall.Sync()
	medians, err := race(20, append([]contender{{small, 30, step("small", "home")}, {large, 30, step("large", "full")}}, peers...)...)
	var rows []row
	for _, what := range []string{small, large} {
		for _, peer := range peers {
			rows = append(rows, row{what, peer.name, medians[what], medians[peer.name], "ms", map[string]float64{"bwrap": 3, "docker": 0.1}[peer.name]})
		}
	}
	if len(peers) == 0 {
		return nil, errors.New("no peer is installed; install bubblewrap at least")
	}
	return rows, err
}

func (l *lab) openBox() ([]row, error) {
	peer, err := l.dockerExec()
	if err != nil {
		fmt.Fprintln(os.Stderr, "skipped docker exec:", err)
		return nil, nil
	}
	printed, err := output(l.command("small", "home", "bench", "-role=box", "-bin", l.path("bin")))
	if err != nil {
		return nil, err
	}
	own, err := strconv.ParseFloat(printed, 64)
	return []row{{"true in an open box", "docker exec", own, peer, "ms", 1.0 / 15}}, err
}

// timeOpenBox prints the median time of a decided and recorded command in a box that stays open.
func timeOpenBox(bin string) error {
	ctx, r := context.Background(), runner.New(runner.Config{Init: filepath.Join(bin, "cordon-init")})
	defer r.Close()
	box := r.Share()
	medians, err := race(10, contender{"box", 100, func() error {
		receipt, err := r.Run(ctx, runner.Step{Shared: box, Args: []string{"true"}, Stdout: os.Stderr, Stderr: os.Stderr})
		if err == nil && *receipt.ExitCode != 0 {
			err = fmt.Errorf("status %d", *receipt.ExitCode)
		}
		return err
	}})
	fmt.Println(medians["box"])
	return errors.Join(err, box.Close())
}

func (l *lab) pipe() ([]row, error) {
	const size, memoryLimitMiB = 1 << 30, 64
	produce := []string{"head", "-c", strconv.Itoa(size), "/dev/zero"}
	var peakKiB int64
	through := func(words ...string) func() error {
		return func() error {
			writer, reader := l.command("small", "home", words[0], words[1:]...), l.command("small", "home", "wc", "-c")
			r, w, err := os.Pipe()
			if err != nil {
				return err
			}
			writer.Stdout, reader.Stdin = w, r
			if err := errors.Join(writer.Start(), w.Close()); err != nil {
				return err
			}
			count, err := output(reader)
			if err := errors.Join(err, r.Close(), writer.Wait()); err != nil {
				return err
			}
			if count != strconv.Itoa(size) {
				return fmt.Errorf("%s bytes arrived", count)
			}
			peakKiB = max(peakKiB, writer.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			return nil
		}
	}
	medians, err := race(11, contender{"cordon", 1, through(append([]string{"cordon", "run", "--"}, produce...)...)}, contender{"plain", 1, through(produce...)})
	return []row{
		{"1 GiB through stdout", "a plain pipe", medians["cordon"], medians["plain"], "ms", 2},
		{"its largest process", "the limit", float64(peakKiB) / 1024, memoryLimitMiB, "MiB", 1},
	}, err
}

// build compiles and tests Cordon's policy package and its dependencies from an empty build cache.
func (l *lab) build() ([]row, error) {
	if err := l.prepare(`mkdir -p "$1/internal" && cp -R go.mod go.sum policy "$1" &&
		for dir in $(go list -deps -test ./policy | sed -n 's,^cordon/internal/,internal/,p'); do mkdir "$1/$dir" && cp "$dir"/*.go "$1/$dir"; done &&
		cd "$1" && go mod vendor`, l.path("project")); err != nil {
		return nil, err
	}
	cache := l.path("project/.cache")
	test := func(words ...string) func() error {
		return func() error {
			words := append(words, "env", "GOCACHE="+cache, "go", "test", "-count=1", "./policy")
			_, err := output(l.command("project", "home", words[0], words[1:]...))
			return errors.Join(err, os.RemoveAll(cache))
		}
	}
	medians, err := race(6, contender{"cordon", 1, test("cordon", "run", "--")}, contender{"host", 1, test()})
	return []row{{"a cold go test", "the host", medians["cordon"] / 1000, medians["host"] / 1000, "s", 1.03}}, err
}
