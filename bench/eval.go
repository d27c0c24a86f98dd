//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"cordon/internal/durable"
)

// trivialTask has a user other than root, which a Docker daemon that runs as root would be refused.
var trivialTask = map[string]string{
	"task.toml":         "[environment]\nworkdir = \"/app\"\n[agent]\nuser = 1000\n[verifier]\nuser = 1000\n",
	"instruction.md":    "Make the file /app/done.\n",
	"solution/solve.sh": "#!/bin/bash\n: > /app/done\n",
	"tests/test.sh":     "#!/bin/bash\nif [ -e /app/done ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n",
}

// evaluate runs the oracle on n trivial tasks, and returns the peak memory of Cordon's largest process, in MiB.
func (l *lab) evaluate(home string, n int) (float64, error) {
	out, err := os.MkdirTemp(l.path("runs"), "")
	if err == nil {
		err = os.Chmod(out, 0o777)
	}
	if err != nil {
		return 0, err
	}
	cmd := l.command("small", home, "cordon", "eval", "run", l.path(fmt.Sprint("tasks-", n)), "--agent", "oracle", "--image", l.image, "--out", out, "--json",
		"--jobs", fmt.Sprint(2*runtime.NumCPU()))
	printed, mib, err := l.peak(cmd)
	var totals struct {
		Scored int
		Mean   float64 `json:"mean_reward"`
	}
	if err != nil || json.Unmarshal([]byte(printed), &totals) != nil || totals.Scored != n || totals.Mean != 1 {
		return 0, errors.Join(err, fmt.Errorf("it printed %q", printed))
	}
	return mib, nil
}

func (l *lab) writeTasks(counts ...int) error {
	for _, n := range counts {
		for i := range n {
			for name, text := range trivialTask {
				name = filepath.Join(l.path(fmt.Sprint("tasks-", n)), fmt.Sprint("task-", i), name)
				if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
					return err
				}
			}
		}
	}
	return l.prepare(`mkdir -p "$1"`, l.path("runs"))
}

// trials compares the time for a trial on the native engine with that on the Docker engine, with enough at once to keep the machine busy.
func (l *lab) trials() ([]row, error) {
	const native, docker = 400, 40 // each takes some seconds
	if err := l.startDocker(); err != nil {
		fmt.Fprintln(os.Stderr, "skipped trials:", err)
		return nil, nil
	}
	err := errors.Join(l.writeTasks(native, docker), l.prepare(`mkdir -m 700 "$1" && printf '[execution]\n%s\n' "$2" > "$1/config.toml"`,
		l.path("docker-trials"), daemonConfig("docker", l.dockerSocket)))
	if err == nil {
		_, err = output(l.command("small", "docker-trials", "cordon", "image", "snapshot"))
	}
	if err != nil {
		return nil, err
	}
	medians, err := race(3,
		contender{"native", 1, func() error { _, err := l.evaluate("home", native); return err }},
		contender{"docker", 1, func() error { _, err := l.evaluate("docker-trials", docker); return err }})
	return []row{{"a trivial trial", "the docker engine", medians["native"] / native, medians["docker"] / docker, "ms", 0.1}}, err
}

// trialMemory compares a run's peak memory with that of one a tenth as long.
func (l *lab) trialMemory() ([]row, error) {
	const few, all = 1000, 10_000
	if err := l.writeTasks(1, few, all); err != nil {
		return nil, err
	}
	peaks := map[int]float64{}
	for _, n := range []int{1, few, all} { // the first unpacks the image
		var err error
		if peaks[n], err = l.evaluate("home", n); err != nil {
			return nil, err
		}
	}
	return []row{{"peak memory of 10,000 trials", "1,000 trials", peaks[all], peaks[few], "MiB", 1.2}}, durable.RemoveAll(l.path("runs"))
}
