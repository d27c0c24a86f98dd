//go:build linux

// Command hlm measures the HLM workbench through the command line, and fails if it misses a target.
// A model wrote its facts and its similar prompts.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/durable"
)

const modelName = "measured"

// lab is a scratch Cordon home with the model in it.
type lab struct {
	dir, cordon, python, controls string
	env                           []string
	rounds                        int
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench-hlm:", err)
		os.Exit(1)
	}
}

func run() error {
	prepared := flag.String("env", "", "the `DIR` that `make hlm-test-env` prints")
	model := flag.String("model", "", "measure the model in `DIR`, and not distilgpt2")
	only := flag.String("only", "facts,together,cost", "the measurements to take")
	bin := flag.String("bin", "bin", "the `DIR` with Cordon's programs")
	rounds := flag.Int("rounds", 7, "how often to time each operation")
	flag.Parse()
	measurements := map[string]func(*lab) error{"facts": (*lab).facts, "together": (*lab).together, "cost": (*lab).cost}
	names := strings.Split(*only, ",")
	if *prepared == "" || *rounds < 1 || slices.ContainsFunc(names, func(name string) bool { return measurements[name] == nil }) {
		return errors.New("run `make bench-hlm`; -only takes facts, together and cost, and -rounds is at least 1")
	}
	dir, err := os.MkdirTemp("/var/tmp", "cordon-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = durable.RemoveAll(dir) }()
	l := &lab{dir: dir, python: filepath.Join(*prepared, "env/bin/python3"), rounds: *rounds}
	if err := l.prepare(*prepared, *bin, cmp.Or(*model, filepath.Join(*prepared, "distilgpt2"))); err != nil {
		return err
	}
	for _, name := range names {
		err = errors.Join(err, measurements[name](l))
	}
	return err
}

func (l *lab) prepare(prepared, bin, model string) error {
	here, err := os.Getwd()
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(here, path)
	}
	l.cordon, l.controls = absolute(bin+"/cordon"), absolute("examples/hlm/controls.json")
	l.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir + "/user", "CORDON_HOME=" + l.dir + "/home"}
	err = errors.Join(err, os.Mkdir(l.dir+"/home", 0o700))
	// Root's images are in a system store, and anyone else's in a home.
	if _, missing := os.Stat(prepared + "/policy.toml"); missing == nil {
		l.env = append(l.env, "CORDON_POLICY="+prepared+"/policy.toml")
	} else {
		err = errors.Join(err, os.Symlink(prepared+"/home/images", l.dir+"/home/images"))
	}
	if err != nil {
		return err
	}
	return decode(l.hlm("import", "", "import", modelName, absolute(model)), new(any))
}

// hlm returns a command of the workbench, in a workspace that it makes if need be.
func (l *lab) hlm(workspace, stdin string, args ...string) *exec.Cmd {
	cmd := exec.Command(l.cordon, append([]string{"hlm", args[0], "--json"}, args[1:]...)...)
	cmd.Dir, cmd.Env, cmd.Stdin = filepath.Join(l.dir, "workspaces", workspace), l.env, strings.NewReader(stdin)
	_ = os.MkdirAll(cmd.Dir, 0o700) // or the command fails
	return cmd
}

// decode runs cmd. A report counts as its result even with status 1, which a failed check gives.
func decode(cmd *exec.Cmd, result any) error {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if len(out) == 0 {
		return fmt.Errorf("%s: %w: %s", cmd, cmp.Or(err, errors.New("no output")), stderr.String())
	}
	return json.Unmarshal(out, result)
}
